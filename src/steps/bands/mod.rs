//! The steps for the general pixel type, which has a float for each band.
//!
//! Their kernels are in `kernels/steps/bands`, and do the same arithmetic in the same order. A device may still round a
//! quotient or a power differently. Every kernel gets the number of bands as [`StepArguments::second`].

mod compose;
mod convert;
mod convolve;
mod measure;
mod point;
mod resample;
mod warp;

use bytemuck::{cast_slice, cast_slice_mut};
pub use compose::BandCompose;
pub use convert::ConvertPixels;
pub use convolve::BandConvolve;
pub use measure::BandMeasure;
pub use point::{BandOp, BandPointOps, Paint};
pub use resample::{BandResample, BandResampler};
use smallvec::SmallVec;
pub use warp::BandWarp;

use super::encode::StepArguments;
use super::{StepInput, StepTarget};
use crate::base::geometry::Span;
use crate::base::pixel::{Bands, Rgb8};

/// The numbers of one pixel.
pub type BandPixel = SmallVec<[f32; 4]>;

/// The pixel that an 8-bit `colour` stands for. Only RGB takes more than its red, and alpha is transparent.
pub fn pixel_of_colour(colour: Rgb8, bands: Bands) -> BandPixel {
    let levels = colour.to_le_bytes();
    let number = |band: usize| match bands.colours() {
        colours if band >= colours => 0.0,
        3 => bands.depth.number_of_level(levels[band].into()),
        _ => bands.depth.number_of_level(levels[0].into()),
    };
    (0..bands.count).map(number).collect()
}

/// `number` within a range. NaN stays NaN.
#[inline(always)]
pub fn clip(number: f32, [lowest, highest]: [f32; 2]) -> f32 {
    let number = if number < lowest { lowest } else { number };
    if number > highest { highest } else { number }
}

impl StepArguments {
    /// The arguments of a step on pictures with this many `bands`.
    pub fn for_bands(detail: u32, bands: usize) -> Self {
        Self { detail, second: bands as u32, ..Self::default() }
    }
}

impl<'a> StepInput<'a> {
    /// As [`StepInput::row`], for a picture with this many `bands`.
    #[inline(always)]
    pub fn band_row(&self, y: usize, columns: Span, bands: usize) -> &'a [f32] {
        let first = (y - self.window.y.start) * self.window.x.len() + columns.start - self.window.x.start;
        cast_slice(&self.pixels[first * bands..][..columns.len() * bands])
    }
}

impl<'a> StepTarget<'a> {
    /// As [`StepTarget::rows`], for a picture with this many `bands`.
    #[inline(always)]
    pub fn band_rows(self, bands: usize) -> impl Iterator<Item = (usize, &'a mut [f32])> {
        self.window.y.range().zip(cast_slice_mut(self.pixels).chunks_exact_mut(self.window.x.len() * bands))
    }
}
