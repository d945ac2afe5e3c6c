//! The step that takes any weighted sum of each pixel's neighbours.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::visit_shifted;
use crate::base::geometry::{Region, Size, Span, reflect};
use crate::base::pixel::{Bands, PixelType};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::bands::clip;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// An offset and its weight. Mirrors its namesake in `kernels/steps/filters/linear.cl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tap {
    pub x: i16,
    pub y: i16,
    pub weight: f32,
}

/// Adds the taps to `offset` in floats and in their order, and clips. Beyond the edge lies the mirror image. Alpha stays.
pub struct LinearFilter {
    pub taps: Vec<Tap>,
    pub offset: f32,
    pub pixel: PixelType,
}

impl BuiltInStep for LinearFilter {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        let reach = |tap: &Tap| Size::new(tap.y.unsigned_abs().into(), tap.x.unsigned_abs().into());
        window.grown(self.taps.iter().map(reach).fold(Size::default(), Size::hull), size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        match self.pixel {
            PixelType::Rgb8 => filter_levels(self, inputs[0], target),
            PixelType::Bands(bands) => filter_bands(self, bands, inputs[0], target),
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let bands = self.pixel.bands();
        let [lowest, highest] = bands.depth.range();
        StepArguments {
            count: self.taps.len() as u32,
            first: encoder.put(&[self.offset, lowest, highest, bands.colours() as f32]),
            ..StepArguments::for_pixels(encoder.put(&self.taps), self.pixel)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.pixel.words()
    }
}

impl LinearFilter {
    /// Writes the sums for `columns` of line `y`. A word of the input holds elements of type `T`, each with a sum.
    #[inline(always)]
    fn sum<T: Pod + Into<f32>>(&self, input: StepInput, y: usize, columns: Span, sums: &mut [f32]) {
        let elements = sums.len() / columns.len();
        sums.fill(self.offset);
        for tap in &self.taps {
            let line = reflect(y as i64 + i64::from(tap.y), input.size.height as i64) as usize;
            visit_shifted(
                input,
                (line, columns),
                tap.x.into(),
                self.pixel.words(),
                |column| Some(reflect(column, input.size.width as i64)),
                #[inline(always)]
                |index, run| {
                    for (sum, &element) in sums[index * elements..].iter_mut().zip(cast_slice::<_, T>(run)) {
                        *sum += element.into() * tap.weight;
                    }
                },
            );
        }
    }
}

/// The pixels of 8-bit RGB whose sums are held at a time.
const STRIP: usize = 256;

vectorised! {
    fn filter_levels(step: &LinearFilter, input: StepInput<'_>, target: StepTarget<'_>) {
        let left = target.window.x.start;
        let mut sums = [0.0; 4 * STRIP];
        for (y, row) in target.rows() {
            for (start, strip) in (left..).step_by(STRIP).zip(row.chunks_mut(STRIP)) {
                let sums = &mut sums[..4 * strip.len()];
                step.sum::<u8>(input, y, Span::new(start, start + strip.len()), sums);
                for (level, &sum) in cast_slice_mut::<_, u8>(strip).iter_mut().zip(&*sums) {
                    // Adding 2²³ rounds to a whole number, which the lowest bits then hold.
                    *level = (clip(sum, [0.0, 255.0]) + 8_388_608.0).to_bits() as u8;
                }
            }
        }
    }
}

vectorised! {
    fn filter_bands(step: &LinearFilter, bands: Bands, input: StepInput<'_>, target: StepTarget<'_>) {
        let columns = target.window.x;
        let range = bands.depth.range();
        for (y, sums) in target.band_rows(bands.count) {
            step.sum::<f32>(input, y, columns, sums);
            for sum in &mut *sums {
                *sum = clip(*sum, range);
            }
            if bands.has_alpha {
                let originals = input.band_row(y, columns, bands.count);
                for alpha in (bands.colours()..sums.len()).step_by(bands.count) {
                    sums[alpha] = originals[alpha];
                }
            }
        }
    }
}
