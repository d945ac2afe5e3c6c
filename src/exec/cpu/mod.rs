//! The steps of a plan on the CPU. Each has a twin in `kernels/`.

mod compose;
mod convolve;
mod effects;
mod host;
pub mod masks;
mod measure;
mod render;
mod resample;
mod tones;
mod warp;

pub use host::call;
pub use render::{Encoded, Pictures, needs, render};

use crate::base::geometry::{Pixel, Region, Size, Span};

/// The `window` of a picture of `size`, for a step to read.
#[derive(Clone, Copy)]
struct Frame<'a> {
    pixels: &'a [Pixel],
    window: Region,
    size: Size,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    fn row(&self, y: usize, columns: Span) -> &'a [Pixel] {
        &self.pixels[(y - self.window.y.start) * self.window.x.len() + columns.start - self.window.x.start..]
            [..columns.len()]
    }
}

/// The `window` of a picture, for a step to fill.
struct Target<'a> {
    pixels: &'a mut [Pixel],
    window: Region,
}

impl<'a> Target<'a> {
    #[inline(always)]
    fn rows(self) -> impl Iterator<Item = (usize, &'a mut [Pixel])> {
        self.window.y.range().zip(self.pixels.chunks_exact_mut(self.window.x.len()))
    }
}

#[inline(always)]
fn split(pixel: Pixel) -> [i32; 3] {
    [(pixel & 255) as i32, (pixel >> 8 & 255) as i32, (pixel >> 16 & 255) as i32]
}

/// A pixel from what `level` gives for each channel, clamped. `array::from_fn` would not vectorise.
#[inline(always)]
fn join(level: impl Fn(usize) -> i32) -> Pixel {
    (level(0).clamp(0, 255) | level(1).clamp(0, 255) << 8 | level(2).clamp(0, 255) << 16) as Pixel
}
