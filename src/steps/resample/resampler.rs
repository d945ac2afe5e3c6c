//! Resampling. Rows are filtered as the decoder yields them, so the region is never held whole.

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::{Resample, Taps, plain};
use crate::base::geometry::{Size, Span};
use crate::base::pixel::{DecodedRows, Rgb8};
use crate::runtime::host::BumpAllocator;

/// Runs one [`Resample`] on the CPU: `push` its input's rows, and then `finish`.
pub struct Resampler<'a> {
    x: Taps<'a>,
    y: Taps<'a>,
    /// The size of the result, before any transposition.
    size: Size,
    /// The input rows that the result depends on.
    wanted: Span,
    /// The `wanted` rows, after the horizontal pass.
    filtered: &'a mut [Rgb8],
    /// A row of the result, on its way to becoming a column.
    to_transpose: Option<&'a mut [Rgb8]>,
}

impl<'a> Resampler<'a> {
    /// The scratch memory that [`Resampler::new`] takes.
    pub(super) fn bytes(step: &Resample) -> usize {
        let pixels = |rows: usize| BumpAllocator::bytes::<Rgb8>(rows * step.x.len());
        step.x.taps_shape().bytes()
            + step.y.taps_shape().bytes()
            + pixels(step.input_region().y.len())
            + pixels(1)
    }

    pub fn new(step: &Resample, scratch: &mut BumpAllocator<'a>) -> Self {
        let size = step.size();
        let wanted = step.input_region().y;
        Self {
            x: step.x.taps(scratch),
            y: step.y.taps(scratch),
            size,
            wanted,
            filtered: scratch.take(wanted.len() * size.width),
            to_transpose: step.transpose.then(|| scratch.take(size.width)),
        }
    }

    /// Runs the horizontal pass on those of `rows` that the result depends on.
    pub fn push(&mut self, rows: DecodedRows) {
        let start = rows.first.max(self.wanted.start);
        let end = (rows.first + rows.size.height).min(self.wanted.end);
        if start < end {
            let from = &rows.pixels[(start - rows.first) * rows.size.width..];
            let into = &mut self.filtered[(start - self.wanted.start) * self.size.width..];
            filter_rows(&self.x, from, rows.size.width, &mut into[..(end - start) * self.size.width]);
        }
    }

    /// Filters the columns, once all rows are in.
    pub fn finish(mut self, into: &mut [Rgb8]) {
        let Size { height, width } = self.size;
        for y in 0..height {
            let (start, weights) = self.y.for_output(y);
            let from = &self.filtered[start.saturating_sub(self.wanted.start) * width..];
            if let Some(row) = &mut self.to_transpose {
                filter_columns(weights, self.y.shift, from, row);
                for (into, &pixel) in into[y..].iter_mut().step_by(height).zip(&**row) {
                    *into = pixel;
                }
            } else {
                filter_columns(weights, self.y.shift, from, &mut into[y * width..][..width]);
            }
        }
    }
}

/// Fills the rows of `into` from rows that are `width` apart in `from`.
fn filter_rows(taps: &Taps, from: &[Rgb8], width: usize, into: &mut [Rgb8]) {
    #[cfg(target_arch = "x86_64")]
    if crate::base::simd::avx2() {
        // SAFETY: the processor has these instructions.
        return unsafe { avx2::filter_rows(taps, from, width, into) };
    }
    plain::filter_rows(taps, from, width, into);
}

/// Fills the row `into` from as many rows of its length as there are weights.
fn filter_columns(weights: &[i16], shift: u32, from: &[Rgb8], into: &mut [Rgb8]) {
    #[cfg(target_arch = "x86_64")]
    if crate::base::simd::avx2() && into.len() >= 8 {
        // SAFETY: the processor has these instructions.
        return unsafe { avx2::filter_columns(weights, shift, from, into) };
    }
    plain::filter_columns(weights, shift, from, into);
}
