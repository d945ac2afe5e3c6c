//! The step that takes the lowest or the highest of each pixel's neighbours.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::visit_shifted;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::PixelType;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// The offsets in one row of a structuring element, with both ends included. Mirrors its namesake in
/// `kernels/steps/filters/morphology.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ElementRow {
    pub y: i32,
    pub left: i32,
    pub right: i32,
}

/// An erosion or a dilation. The pixel itself always counts, and nothing beyond the edge does. NaN wins over any number.
pub struct Morphology {
    pub rows: Vec<ElementRow>,
    pub dilates: bool,
    pub pixel: PixelType,
}

impl BuiltInStep for Morphology {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        let reach =
            |row: &ElementRow| Size::new(row.y.unsigned_abs() as usize, row.right.max(-row.left) as usize);
        window.grown(self.rows.iter().map(reach).fold(Size::default(), Size::hull), size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        apply(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments {
            count: self.rows.len() as u32,
            first: self.dilates.into(),
            ..StepArguments::for_pixels(encoder.put(&self.rows), self.pixel)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.pixel.words()
    }
}

vectorised! {
    fn apply(step: &Morphology, input: StepInput<'_>, target: StepTarget<'_>) {
        match (step.pixel, step.dilates) {
            (PixelType::Rgb8, true) => step.fold(input, target, u8::max),
            (PixelType::Rgb8, false) => step.fold(input, target, u8::min),
            (_, true) => step.fold(input, target, |best: f32, next| if next > best || next.is_nan() { next } else { best }),
            (_, false) => step.fold(input, target, |best: f32, next| if next < best || next.is_nan() { next } else { best }),
        }
    }
}

impl Morphology {
    /// Lets `pick` choose between each element so far and the same element of each neighbour.
    #[inline(always)]
    fn fold<T: Pod>(&self, input: StepInput, target: StepTarget, pick: impl Fn(T, T) -> T) {
        let words = self.pixel.words();
        let columns = target.window.x;
        for (y, bests) in target.band_rows(words) {
            bests.copy_from_slice(input.band_row(y, columns, words));
            for row in &self.rows {
                let line = y.checked_add_signed(row.y as isize).filter(|&line| line < input.size.height);
                let Some(line) = line else { continue };
                for shift in row.left..=row.right {
                    visit_shifted(
                        input,
                        (line, columns),
                        shift.into(),
                        words,
                        |_| None,
                        #[inline(always)]
                        |index, run| {
                            let bests: &mut [T] = cast_slice_mut(&mut bests[index * words..]);
                            for (best, &next) in bests.iter_mut().zip(cast_slice::<_, T>(run)) {
                                *best = pick(*best, next);
                            }
                        },
                    );
                }
            }
        }
    }
}
