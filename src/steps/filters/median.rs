//! The step that takes the median of a square around each pixel.

use bytemuck::{cast_slice, cast_slice_mut};

use super::visit_shifted;
use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::{PixelType, pixel};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// The outermost pixels go on beyond the edge. A square with NaN in it gives NaN.
pub struct Median {
    /// The pixels to each side of the centre.
    pub radius: usize,
    pub pixel: PixelType,
}

/// The widest square for which counting with vectors beats a sliding histogram.
const COUNTED_SIDE: usize = 11;

/// The pixels whose medians are searched side by side.
const LANES: usize = 32;

impl Median {
    fn side(&self) -> usize {
        2 * self.radius + 1
    }

    /// The number of values before the median, once they are sorted.
    fn rank(&self) -> usize {
        self.side().pow(2) / 2
    }

    /// The lines or columns of the square around `centre`, on an axis of `len` pixels.
    #[inline(always)]
    fn around(&self, centre: usize, len: usize) -> impl Iterator<Item = usize> {
        (centre..centre + self.side()).map(move |place| place.saturating_sub(self.radius).min(len - 1))
    }
}

impl BuiltInStep for Median {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        window.grown(Size::new(self.radius, self.radius), size)
    }

    fn scratch_bytes(&self) -> usize {
        BumpAllocator::bytes::<f32>(self.side().pow(2))
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, scratch: &mut BumpAllocator) {
        match self.pixel {
            PixelType::Rgb8 if self.side() <= COUNTED_SIDE => by_counting(self, inputs[0], target),
            PixelType::Rgb8 => by_histogram(self, inputs[0], target),
            PixelType::Bands(_) => by_selection(self, inputs[0], target, scratch.take(self.side().pow(2))),
        }
    }

    fn encode(&self, _: &StepWindows, _: &mut Encoder) -> StepArguments {
        StepArguments { first: self.radius as u32, ..StepArguments::for_pixels(0, self.pixel) }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.pixel.words()
    }
}

vectorised! {
    /// Finds each median bit by bit: a bit is set if no more levels than the rank lie below the result with it.
    fn by_counting(step: &Median, input: StepInput<'_>, target: StepTarget<'_>) {
        let left = target.window.x.start;
        let (side, rank) = (step.side(), step.rank() as u8);
        let mut lines = [[0u32; LANES + COUNTED_SIDE]; COUNTED_SIDE];
        for (y, row) in target.rows() {
            for (start, strip) in (left..).step_by(LANES).zip(row.chunks_mut(LANES)) {
                let columns = Span::new(start, start + strip.len() + side - 1);
                for (line, y) in lines.iter_mut().zip(step.around(y, input.size.height)) {
                    let edge = |column: i64| Some(column.clamp(0, input.size.width as i64 - 1));
                    visit_shifted(input, (y, columns), -(step.radius as i64), 1, edge, |index, run| {
                        line[index..][..run.len()].copy_from_slice(run);
                    });
                }
                let mut medians = [0u8; 4 * LANES];
                for bit in (0..8).rev() {
                    let mut below = [0u8; 4 * LANES];
                    for line in &lines[..side] {
                        for pixels in line.windows(LANES).take(side) {
                            let levels: &[u8] = &cast_slice(pixels)[..4 * LANES];
                            for lane in 0..4 * LANES {
                                below[lane] = below[lane].wrapping_add((levels[lane] < medians[lane] | 1 << bit).into());
                            }
                        }
                    }
                    for (median, below) in medians.iter_mut().zip(below) {
                        *median |= u8::from(below <= rank) << bit;
                    }
                }
                let strip: &mut [u8] = cast_slice_mut(strip);
                strip.copy_from_slice(&medians[..strip.len()]);
            }
        }
    }
}

/// Slides a histogram of each channel along each line.
fn by_histogram(step: &Median, input: StepInput, target: StepTarget) {
    let left = target.window.x.start;
    let last = input.size.width - 1;
    for (y, row) in target.rows() {
        let mut histograms = [[0i32; 256]; 3];
        let count = |histograms: &mut [[i32; 256]; 3], x: usize, change: i32| {
            for y in step.around(y, input.size.height) {
                let levels = input.row(y, Span::new(x, x + 1))[0].to_le_bytes();
                for (counts, level) in histograms.iter_mut().zip(levels) {
                    counts[usize::from(level)] += change;
                }
            }
        };
        for x in step.around(left, input.size.width).take(step.side() - 1) {
            count(&mut histograms, x, 1);
        }
        for (x, into) in (left..).zip(row) {
            count(&mut histograms, (x + step.radius).min(last), 1);
            let [red, green, blue] = histograms.each_ref().map(|counts| {
                let mut reached = 0;
                let is_before = |count: &&i32| {
                    reached += **count;
                    reached <= step.rank() as i32
                };
                counts.iter().take_while(is_before).count() as u8
            });
            *into = pixel(red, green, blue);
            count(&mut histograms, x.saturating_sub(step.radius), -1);
        }
    }
}

/// Copies each band's numbers into `square`, and selects the middle one.
fn by_selection(step: &Median, input: StepInput, target: StepTarget, square: &mut [f32]) {
    let bands = step.pixel.words();
    let left = target.window.x.start;
    for (y, row) in target.band_rows(bands) {
        for (x, pixel) in (left..).zip(row.chunks_exact_mut(bands)) {
            for (band, into) in pixel.iter_mut().enumerate() {
                for (line, y) in square.chunks_exact_mut(step.side()).zip(step.around(y, input.size.height)) {
                    let numbers = input.band_row(y, input.window.x, bands);
                    for (number, x) in line.iter_mut().zip(step.around(x, input.size.width)) {
                        *number = numbers[(x - input.window.x.start) * bands + band];
                    }
                }
                *into = if square.iter().any(|number| number.is_nan()) {
                    f32::NAN
                } else {
                    *square.select_nth_unstable_by(step.rank(), f32::total_cmp).1
                };
            }
        }
    }
}
