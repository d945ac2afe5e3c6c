//! The way back from a picture's pixels to those of its source, which masks follow.

use crate::base::geometry::{Region, Size};
use crate::steps::WarpMap;

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// Each coordinate was divided by `ratio` and moved by `offset`, and `shown` is where it landed.
    Axes { ratio: [f64; 2], offset: [f64; 2], shown: Region },
    /// With the size of its input.
    Warp(WarpMap, Size),
    /// Another picture was laid over this region.
    Hidden(Region),
}

/// Leads from a picture's pixels back to the source's, by the geometric moves so far. Each takes the nearest pixel.
#[derive(Clone, Debug, Default)]
pub struct InverseMap(pub(super) Vec<Move>);

/// A move with the tables that undo it.
struct Undo<'a> {
    step: &'a Move,
    /// For each axis of [`Move::Axes`], the input's pixel for each one that is shown.
    picks: [Vec<u32>; 2],
}

impl<'a> Undo<'a> {
    fn new(step: &'a Move) -> Self {
        let pick = |axis: usize| {
            let Move::Axes { ratio, offset, shown } = step else { return Vec::new() };
            let span = [shown.x, shown.y][axis];
            // Adding up the steps decides ties as a `nearest` resize does, and as Pillow does.
            let first = (span.start as f64 + 0.5 - offset[axis]) * ratio[axis];
            let centres = std::iter::successors(Some(first), |centre| Some(centre + ratio[axis]));
            centres.take(span.len()).map(|centre| centre as u32).collect()
        };
        Self { step, picks: [0, 1].map(pick) }
    }

    /// For a move that keeps the axes apart.
    #[inline(always)]
    fn back_along(&self, axis: usize, pixel: usize) -> Option<usize> {
        let Move::Axes { shown, .. } = self.step else { return None };
        self.picks[axis].get(pixel.wrapping_sub([shown.x, shown.y][axis].start)).map(|&at| at as usize)
    }

    #[inline(always)]
    fn back(&self, [x, y]: [usize; 2]) -> Option<[usize; 2]> {
        match self.step {
            Move::Axes { .. } => Some([self.back_along(0, x)?, self.back_along(1, y)?]),
            Move::Warp(map, size) => {
                let [x, y] = map.position(x as i64, y as i64, *size);
                let (x, y) = ((x >> 16) as usize, (y >> 16) as usize);
                (x < size.width && y < size.height).then_some([x, y])
            }
            Move::Hidden(region) => {
                (!(region.x.range().contains(&x) && region.y.range().contains(&y))).then_some([x, y])
            }
        }
    }
}

impl InverseMap {
    /// What [`InverseMap::source_places`] gives for a pixel that shows nothing of the source.
    pub const NONE: u32 = u32::MAX;

    /// Whether it only scales, shifts and flips, so that the source shows in one rectangle.
    pub fn keeps_axes(&self) -> bool {
        self.0.iter().all(|step| matches!(step, Move::Axes { .. }))
    }

    /// Tells of a pixel, given as x and y, whether it shows the source.
    pub fn coverage(&self) -> impl Fn([usize; 2]) -> bool {
        let steps: Vec<_> = self.0.iter().map(Undo::new).collect();
        move |pixel| steps.iter().try_rfold(pixel, |pixel, step| step.back(pixel)).is_some()
    }

    /// Gives each pixel of a picture of `size` the index of its source's pixel, where x and y count
    /// `strides`.
    pub fn source_places(&self, size: Size, strides: [usize; 2], into: &mut [u32]) {
        let index = |pixel: Option<usize>| pixel.map_or(Self::NONE, |index| index as u32);
        let rows = into.chunks_exact_mut(size.width).enumerate();
        let steps: Vec<_> = self.0.iter().map(Undo::new).collect();
        if self.keeps_axes() {
            let along = |axis: usize, pixel: usize| {
                index(
                    steps
                        .iter()
                        .try_rfold(pixel, |pixel, step| step.back_along(axis, pixel))
                        .map(|at| at * strides[axis]),
                )
            };
            let columns: Vec<_> = (0..size.width).map(|x| along(0, x)).collect();
            for (y, row) in rows {
                let start = along(1, y);
                row.iter_mut().zip(&columns).for_each(|(into, column)| *into = start.saturating_add(*column));
            }
            return;
        }
        for (y, row) in rows {
            for (x, into) in row.iter_mut().enumerate() {
                let source = steps.iter().try_rfold([x, y], |pixel, step| step.back(pixel));
                *into = index(source.map(|[x, y]| x * strides[0] + y * strides[1]));
            }
        }
    }
}
