//! Runs a resampling of either pixel type while its source is being decoded.

use super::BuiltIn;
use super::bands::BandResampler;
use super::resample::Resampler;
use crate::base::pixel::DecodedRows;
use crate::runtime::host::BumpAllocator;

/// A step that reads a source: `push` the decoder's rows, and then `finish`.
pub enum SourceReader<'a> {
    Rgb8(Resampler<'a>),
    Bands(BandResampler<'a>),
}

impl<'a> SourceReader<'a> {
    /// Takes the step's [`scratch_bytes`](super::BuiltInStep::scratch_bytes).
    pub fn new(step: &BuiltIn, scratch: &mut BumpAllocator<'a>) -> Self {
        match step {
            BuiltIn::Resample(step) => Self::Rgb8(Resampler::new(step, scratch)),
            BuiltIn::BandResample(step) => Self::Bands(BandResampler::new(step, scratch)),
            _ => unreachable!("only a resampling reads a source"),
        }
    }

    /// Takes the next rows. Lines of the `result` may be written as soon as their input is complete.
    pub fn push(&mut self, rows: DecodedRows, result: &mut [u32]) {
        match self {
            Self::Rgb8(resampler) => resampler.push(rows),
            Self::Bands(resampler) => resampler.push(rows, bytemuck::cast_slice_mut(result)),
        }
    }

    /// Writes the rest of the `result`, once all rows are in.
    pub fn finish(self, result: &mut [u32]) {
        match self {
            Self::Rgb8(resampler) => resampler.finish(result),
            Self::Bands(resampler) => resampler.finish(bytemuck::cast_slice_mut(result)),
        }
    }
}
