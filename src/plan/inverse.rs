//! The map from a picture's pixels back to those of its source, which masks follow.

use crate::base::geometry::{Region, Size};
use crate::steps::{WarpMap, fixed_ratio};

/// What one operator did to the positions of a picture's pixels.
#[derive(Clone, Copy, Debug)]
pub(super) enum GeometryChange {
    /// Each coordinate was divided by `ratio` and moved by `offset`. `visible` is where the input landed.
    Axes { ratio: [f64; 2], offset: [f64; 2], visible: Region },
    /// A resize without antialiasing, in which each pixel shows the input's pixel under its top left corner.
    Corners { from: Size, to: Size },
    /// A warp, with the size of its input.
    Warp(WarpMap, Size),
    /// Another picture was laid over this region.
    Hidden(Region),
}

/// Maps a picture's pixels back to the source's by undoing each change so far, to the nearest pixel.
#[derive(Clone, Debug, Default)]
pub struct InverseMap(pub(super) Vec<GeometryChange>);

/// A [`GeometryChange`] with the tables that undo it.
struct InvertedChange<'a> {
    change: &'a GeometryChange,
    /// For each axis of a change that treats them separately, the input's pixel for each visible pixel of the result.
    input_pixels: [Vec<u32>; 2],
}

impl<'a> InvertedChange<'a> {
    fn new(change: &'a GeometryChange) -> Self {
        let table = |axis: usize| {
            if let GeometryChange::Corners { from, to } = change {
                let [from, to] = [from, to].map(|size| [size.width, size.height][axis]);
                let ratio = fixed_ratio(from, to);
                return (0..to).map(|pixel| (pixel as f64 * ratio) as u32).collect();
            }
            let GeometryChange::Axes { ratio, offset, visible } = change else { return Vec::new() };
            let span = [visible.x, visible.y][axis];
            // Adding up the steps decides ties as a `nearest` resize does, and as Pillow does.
            let first = (span.start as f64 + 0.5 - offset[axis]) * ratio[axis];
            let centres = std::iter::successors(Some(first), |centre| Some(centre + ratio[axis]));
            centres.take(span.len()).map(|centre| centre as u32).collect()
        };
        Self { change, input_pixels: [0, 1].map(table) }
    }

    /// Appends the change's tables or its map to `words`, and gives its `Change` of `kernels/masks.cl`.
    fn encode(&self, words: &mut Vec<u32>) -> [u32; 6] {
        // A map has numbers of 64 bits.
        words.resize(words.len().next_multiple_of(2), 0);
        let place = words.len();
        let [columns, rows] = &self.input_pixels;
        words.extend(columns.iter().chain(rows));
        let (kind, region) = match *self.change {
            GeometryChange::Axes { visible, .. } => (0, visible),
            GeometryChange::Corners { to, .. } => (0, Region::whole(to)),
            GeometryChange::Warp(map, size) => {
                words.extend(bytemuck::cast_slice::<i64, u32>(&map.encoded()));
                (1, Region::whole(size))
            }
            GeometryChange::Hidden(region) => (2, region),
        };
        [kind, place, region.x.start, region.y.start, region.x.len(), region.y.len()]
            .map(|number| number as u32)
    }

    /// The input's pixel on one axis, for a change that treats the axes separately.
    #[inline(always)]
    fn undo_along(&self, axis: usize, pixel: usize) -> Option<usize> {
        let start = match self.change {
            GeometryChange::Axes { visible, .. } => [visible.x, visible.y][axis].start,
            _ => 0,
        };
        self.input_pixels[axis].get(pixel.wrapping_sub(start)).map(|&input| input as usize)
    }

    /// The input's pixel, or `None` where the result does not show the input.
    #[inline(always)]
    fn undo(&self, [x, y]: [usize; 2]) -> Option<[usize; 2]> {
        match self.change {
            GeometryChange::Axes { .. } | GeometryChange::Corners { .. } => {
                Some([self.undo_along(0, x)?, self.undo_along(1, y)?])
            }
            GeometryChange::Warp(map, size) => {
                let [x, y] = map.position(x as i64, y as i64, *size);
                let (x, y) = ((x >> 16) as usize, (y >> 16) as usize);
                (x < size.width && y < size.height).then_some([x, y])
            }
            GeometryChange::Hidden(region) => {
                (!(region.x.range().contains(&x) && region.y.range().contains(&y))).then_some([x, y])
            }
        }
    }
}

impl InverseMap {
    /// What [`InverseMap::source_indices`] gives for a pixel that shows nothing of the source.
    pub const NONE: u32 = u32::MAX;

    /// Makes the last change, which is a resize between these sizes, pick pixels as OpenCV's nearest filter does.
    pub(super) fn sample_last_at_corners(&mut self, from: Size, to: Size) {
        self.0.pop();
        self.0.push(GeometryChange::Corners { from, to });
    }

    /// Whether the changes only scale, shift and flip, so that the source shows in one rectangle.
    pub fn keeps_axes(&self) -> bool {
        self.0
            .iter()
            .all(|change| matches!(change, GeometryChange::Axes { .. } | GeometryChange::Corners { .. }))
    }

    /// A function that tells whether a pixel, given as x and y, shows the source.
    pub fn coverage(&self) -> impl Fn([usize; 2]) -> bool {
        let changes: Vec<_> = self.0.iter().map(InvertedChange::new).collect();
        move |pixel| changes.iter().try_rfold(pixel, |pixel, change| change.undo(pixel)).is_some()
    }

    /// Appends the changes to `words` as `kernels/masks.cl` reads them, the last first. Gives their place and number.
    pub fn encode(&self, words: &mut Vec<u32>) -> [u32; 2] {
        let records =
            Vec::from_iter(self.0.iter().rev().map(|change| InvertedChange::new(change).encode(words)));
        let place = words.len();
        words.extend(records.as_flattened());
        [place as u32, records.len() as u32]
    }

    /// Gives each pixel of a picture of `size` the index of its source's pixel. `strides` are what a step in x and a
    /// step in y add to that index.
    pub fn source_indices(&self, size: Size, strides: [usize; 2], into: &mut [u32]) {
        let index = |pixel: Option<usize>| pixel.map_or(Self::NONE, |index| index as u32);
        let lines = into.chunks_exact_mut(size.width).enumerate();
        let changes: Vec<_> = self.0.iter().map(InvertedChange::new).collect();
        if self.keeps_axes() {
            let along = |axis: usize, pixel: usize| {
                index(
                    changes
                        .iter()
                        .try_rfold(pixel, |pixel, change| change.undo_along(axis, pixel))
                        .map(|source| source * strides[axis]),
                )
            };
            let columns: Vec<_> = (0..size.width).map(|x| along(0, x)).collect();
            for (y, line) in lines {
                let start = along(1, y);
                for (into, column) in line.iter_mut().zip(&columns) {
                    *into = start.saturating_add(*column);
                }
            }
            return;
        }
        for (y, line) in lines {
            for (x, into) in line.iter_mut().enumerate() {
                let source = changes.iter().try_rfold([x, y], |pixel, change| change.undo(pixel));
                *into = index(source.map(|[x, y]| x * strides[0] + y * strides[1]));
            }
        }
    }
}
