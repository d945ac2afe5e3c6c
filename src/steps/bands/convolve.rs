//! Convolutions in floats.

use bytemuck::{Pod, Zeroable};

use super::clip;
use crate::base::geometry::{Region, Size, Span, reflect};
use crate::base::pixel::Bands;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, Convolve, StepInput, StepTarget};

/// A [`Convolve`] of each band of a general picture.
pub struct BandConvolve {
    pub convolve: Convolve,
    pub bands: Bands,
}

/// Mirrors `Sharpening` in `kernels/steps/bands/convolve.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sharpening {
    factor: f32,
    range: [f32; 2],
    colours: u32,
}

impl BandConvolve {
    fn sharpening(&self) -> Option<Sharpening> {
        let range = self.bands.depth.range();
        self.convolve.sharpen.map(|factor| Sharpening { factor, range, colours: self.bands.colours() as u32 })
    }
}

impl BuiltInStep for BandConvolve {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        self.convolve.needs(window, number, size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        convolve(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments {
            count: self.convolve.neighbours.len() as u32,
            first: self.sharpening().map_or(0, |sharpening| encoder.put(&[sharpening])),
            ..StepArguments::for_bands(encoder.put(&self.convolve.neighbours), self.bands.count)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.bands.count
    }
}

vectorised! {
    fn convolve(step: &BandConvolve, input: StepInput<'_>, target: StepTarget<'_>) {
        let bands = step.bands.count;
        let columns = target.window.x;
        let (width, height) = (input.size.width as i64, input.size.height as i64);
        let len = columns.len() as i64;
        for (y, sums) in target.band_rows(bands) {
            sums.fill(0.0);
            for neighbour in &step.convolve.neighbours {
                let weight = neighbour.weight as f32 / 65_536.0;
                let line = reflect(y as i64 + i64::from(neighbour.y), height) as usize;
                let first = columns.start as i64 + i64::from(neighbour.x);
                // Adds the `count` pixels from `column` on to the sums from `x` on.
                let mut add = |x: i64, column: i64, count: i64| {
                    let numbers = input.band_row(line, Span::new(column as usize, (column + count) as usize), bands);
                    for (sum, number) in sums[x as usize * bands..].iter_mut().zip(numbers) {
                        *sum += number * weight;
                    }
                };
                let inside = (-first).clamp(0, len)..(width - first).clamp(0, len);
                if !inside.is_empty() {
                    add(inside.start, first + inside.start, inside.end - inside.start);
                }
                for x in (0..inside.start).chain(inside.end..len) {
                    add(x, reflect(first + x, width), 1);
                }
            }
            if let Some(sharpening) = step.sharpening() {
                sharpen(sharpening, input, y, columns, sums);
            }
        }
    }
}

/// Turns the `blurred` pixels for `columns` of line `y` into sharpened ones. Alpha and the outermost pixels stay.
#[inline(always)]
fn sharpen(sharpening: Sharpening, input: StepInput, y: usize, columns: Span, blurred: &mut [f32]) {
    let bands = blurred.len() / columns.len();
    let originals = input.band_row(y, columns, bands).chunks_exact(bands);
    for ((x, pixel), original) in columns.range().zip(blurred.chunks_exact_mut(bands)).zip(originals) {
        let is_outermost = x == 0 || y == 0 || x + 1 == input.size.width || y + 1 == input.size.height;
        for (band, (number, &original)) in (0..).zip(pixel.iter_mut().zip(original)) {
            *number = if is_outermost || band >= sharpening.colours {
                original
            } else {
                clip(*number + sharpening.factor * (original - *number), sharpening.range)
            };
        }
    }
}
