//! The pictures that a step reads and writes on the CPU, and arithmetic on their pixels that steps share.

use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::Rgb8;

/// The `window` of a picture of `size`, for a step to read.
#[derive(Clone, Copy)]
pub struct StepInput<'a> {
    pub pixels: &'a [Rgb8],
    pub window: Region,
    pub size: Size,
}

impl<'a> StepInput<'a> {
    /// The pixels in `columns` of line `y`, both in the whole picture's coordinates.
    #[inline(always)]
    pub fn row(&self, y: usize, columns: Span) -> &'a [Rgb8] {
        &self.pixels[(y - self.window.y.start) * self.window.x.len() + columns.start - self.window.x.start..]
            [..columns.len()]
    }
}

/// The `window` of a picture, for a step to fill.
pub struct StepTarget<'a> {
    pub pixels: &'a mut [Rgb8],
    pub window: Region,
}

impl<'a> StepTarget<'a> {
    /// Each line of the window, with its y in the whole picture.
    #[inline(always)]
    pub fn rows(self) -> impl Iterator<Item = (usize, &'a mut [Rgb8])> {
        self.window.y.range().zip(self.pixels.chunks_exact_mut(self.window.x.len()))
    }
}

/// A pixel's red, green and blue levels.
#[inline(always)]
pub fn split(pixel: Rgb8) -> [i32; 3] {
    [(pixel & 255) as i32, (pixel >> 8 & 255) as i32, (pixel >> 16 & 255) as i32]
}

/// A pixel from what `level` gives for each channel, clamped. `array::from_fn` would not vectorise.
#[inline(always)]
pub fn join(level: impl Fn(usize) -> i32) -> Rgb8 {
    (level(0).clamp(0, 255) | level(1).clamp(0, 255) << 8 | level(2).clamp(0, 255) << 16) as Rgb8
}

/// Pillow's `blend`: one rounding after the product and one after the sum, then truncation.
#[inline(always)]
#[expect(clippy::manual_clamp, reason = "`clamp` lets NaN through")]
pub fn extrapolate(from: i32, to: i32, factor: f32) -> i32 {
    let level = (from as f32 + factor * (to - from) as f32).max(0.0).min(255.0);
    // SAFETY: `max` and `min` leave a number from 0 to 255, also for NaN. A checked cast does not vectorise.
    unsafe { level.to_int_unchecked() }
}
