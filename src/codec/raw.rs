//! Frames of plain pixels.

use super::Strip;
use crate::error::{Result, error};
use crate::geometry::{Region, Size, pixel};

/// The bytes of one pixel in a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Red, green and blue.
    Rgb,
    /// Blue, green and red, as OpenCV has them.
    Bgr,
    /// Red, green, blue and a byte that is left out.
    Rgba,
    /// Blue, green, red and a byte that is left out.
    Bgra,
    /// One grey.
    Gray,
}

#[derive(Clone, Copy, Debug)]
pub struct Raw {
    pub size: Size,
    pub format: PixelFormat,
    /// The bytes from row to row, where rows are padded.
    pub stride: Option<usize>,
}

impl Raw {
    /// The bytes of a pixel, and the places of red, green and blue among them.
    fn layout(&self) -> (usize, [usize; 3]) {
        match self.format {
            PixelFormat::Rgb => (3, [0, 1, 2]),
            PixelFormat::Bgr => (3, [2, 1, 0]),
            PixelFormat::Rgba => (4, [0, 1, 2]),
            PixelFormat::Bgra => (4, [2, 1, 0]),
            PixelFormat::Gray => (1, [0; 3]),
        }
    }

    pub(super) fn check(&self, len: usize) -> Result<()> {
        let (Self { size, format, stride }, row) = (*self, self.size.width.saturating_mul(self.layout().0));
        let stride = stride.unwrap_or(row);
        let most = stride as u128 * size.height as u128;
        // The last row may come without its padding.
        let fits =
            stride >= row && (most.saturating_sub((stride - row) as u128)..=most).contains(&(len as u128));
        if !fits || len == 0 {
            return Err(error!(
                Sample,
                "{len} bytes are no {format:?} frame of {size} with {stride} bytes from row to row"
            )
            .with_help("the size is [height, width]; give padded rows a `stride`"));
        }
        Ok(())
    }

    pub(super) fn decode(&self, bytes: &[u8], region: Region, strip: &mut Strip) {
        let (width, [red, green, blue]) = self.layout();
        for y in region.y.range() {
            let row = &bytes[y * self.stride.unwrap_or(width * self.size.width) + region.x.start * width..];
            for (into, from) in strip.next_row().iter_mut().zip(row.chunks_exact(width)) {
                *into = pixel(from[red], from[green], from[blue]);
            }
        }
    }
}
