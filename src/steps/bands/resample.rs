//! Resampling in floats. Nothing is rounded or clipped, and a crop, a flip or `nearest` keeps each number exactly.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::DecodedRows;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::resample::{DeviceFilter, FloatTaps};
use crate::steps::{BuiltInStep, InputSlots, Resample, StepInput, StepTarget};

/// A [`Resample`] of a picture with this many `bands`.
#[derive(Clone, Copy, Debug)]
pub struct BandResample {
    pub resample: Resample,
    pub bands: usize,
}

impl BandResample {
    /// The floats of one line after the horizontal pass.
    fn line_len(&self) -> usize {
        self.resample.x.len() * self.bands
    }

    /// The lines that are kept after the horizontal pass, which are as many as one output can need.
    fn kept_lines(&self) -> usize {
        self.resample.y.taps_shape().stride
    }
}

impl BuiltInStep for BandResample {
    fn trim(&mut self, window: Region, inputs: &mut InputSlots) {
        self.resample.trim(window, inputs);
    }

    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        self.resample.needs(window, number, size)
    }

    fn scratch_bytes(&self) -> usize {
        let Resample { x, y, .. } = &self.resample;
        let lines = |count: usize| BumpAllocator::bytes::<f32>(count * self.line_len());
        x.taps_shape().float_bytes() + y.taps_shape().float_bytes() + lines(self.kept_lines()) + lines(1)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, scratch: &mut BumpAllocator) {
        let result = cast_slice_mut(target.pixels);
        let mut resampler = BandResampler::new(self, scratch);
        resampler
            .push(DecodedRows { first: 0, size: inputs[0].window.size(), pixels: inputs[0].pixels }, result);
        resampler.finish(result);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let filters = [&self.resample.x, &self.resample.y].map(|axis| DeviceFilter::of_floats(axis, encoder));
        StepArguments {
            first: self.resample.transpose.into(),
            ..StepArguments::for_bands(encoder.put(&filters), self.bands)
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.bands
    }
}

/// Runs one [`BandResample`] on the CPU. A line of the result is written as soon as its input has come, so that only a
/// few lines are held, and those stay in cache.
pub struct BandResampler<'a> {
    step: BandResample,
    x: FloatTaps<'a>,
    y: FloatTaps<'a>,
    /// The input lines that the result depends on.
    wanted: Span,
    /// The latest input lines after the horizontal pass. Line `y` lies at `y` modulo their number.
    ring: &'a mut [f32],
    /// A line of the result, on its way to becoming a column.
    to_transpose: &'a mut [f32],
    /// How many lines of the result are written, in the order of their inputs.
    written: usize,
}

impl<'a> BandResampler<'a> {
    pub fn new(step: &BandResample, scratch: &mut BumpAllocator<'a>) -> Self {
        Self {
            step: *step,
            x: step.resample.x.float_taps(scratch),
            y: step.resample.y.float_taps(scratch),
            wanted: step.resample.input_region().y,
            ring: scratch.take(step.kept_lines() * step.line_len()),
            to_transpose: scratch.take(step.line_len()),
            written: 0,
        }
    }

    /// Takes the next `rows` of the input, and writes the lines of the `result` that they complete.
    pub fn push(&mut self, rows: DecodedRows, result: &mut [f32]) {
        let len = self.step.line_len();
        let kept_lines = self.ring.len() / len;
        let lines = cast_slice::<_, f32>(rows.pixels).chunks_exact(rows.size.width * self.step.bands);
        for (y, line) in (rows.first..rows.first + rows.size.height).zip(lines) {
            if self.wanted.range().contains(&y) {
                filter_line(&self.x, self.step.bands, line, &mut self.ring[y % kept_lines * len..][..len]);
                self.write_lines(y + 1, result);
            }
        }
    }

    /// Writes the padding that is left, once all rows are in.
    pub fn finish(mut self, result: &mut [f32]) {
        self.write_lines(usize::MAX, result);
    }

    /// Writes the next lines of the `result`, as far as they need only the input before line `end`.
    fn write_lines(&mut self, end: usize, result: &mut [f32]) {
        let BandResample { resample, bands } = self.step;
        let height = resample.y.len();
        let len = self.step.line_len();
        while self.written < height {
            let y = if resample.y.is_reversed() { height - 1 - self.written } else { self.written };
            let (start, weights) = self.y.for_output(y);
            if start + weights.len() > end {
                return;
            }
            self.written += 1;
            if !resample.transpose {
                add_lines(self.ring, start, weights, &mut result[y * len..][..len]);
                continue;
            }
            add_lines(self.ring, start, weights, self.to_transpose);
            for (x, pixel) in self.to_transpose.chunks_exact(bands).enumerate() {
                result[(x * height + y) * bands..][..bands].copy_from_slice(pixel);
            }
        }
    }
}

vectorised! {
    /// The horizontal pass.
    fn filter_line(taps: &FloatTaps<'_>, bands: usize, line: &[f32], into: &mut [f32]) {
        match bands {
            1 => filter_in_groups::<1>(taps, 1, line, into),
            2 => filter_in_groups::<2>(taps, 2, line, into),
            3 => filter_in_groups::<3>(taps, 3, line, into),
            4..8 => filter_in_groups::<4>(taps, bands, line, into),
            _ => filter_in_groups::<8>(taps, bands, line, into),
        }
    }
}

/// Filters `N` bands at a time. The last group overlaps the one before it.
#[inline(always)]
fn filter_in_groups<const N: usize>(taps: &FloatTaps, bands: usize, line: &[f32], into: &mut [f32]) {
    for (x, into) in into.chunks_exact_mut(bands).enumerate() {
        let (start, weights) = taps.for_output(x);
        for group in 0..bands.div_ceil(N) {
            let first = (group * N).min(bands - N);
            let mut sums = [0.0; N];
            for (tap, weight) in weights.iter().enumerate() {
                let numbers = &line[(start + tap) * bands + first..][..N];
                for band in 0..N {
                    sums[band] += numbers[band] * weight;
                }
            }
            into[first..][..N].copy_from_slice(&sums);
        }
    }
}

vectorised! {
    /// The vertical pass: the weighted sum of the lines in `ring` from `start` on.
    fn add_lines(ring: &[f32], start: usize, weights: &[f32], into: &mut [f32]) {
        let len = into.len();
        let line = |y: usize| &ring[y % (ring.len() / len) * len..][..len];
        let Some((first, rest)) = weights.split_first() else { return into.fill(0.0) };
        for (sum, number) in into.iter_mut().zip(line(start)) {
            *sum = number * first;
        }
        for (y, weight) in (start + 1..).zip(rest) {
            for (sum, number) in into.iter_mut().zip(line(y)) {
                *sum += number * weight;
            }
        }
    }
}
