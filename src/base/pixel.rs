//! The types of pixels.

use super::geometry::Size;

/// How the pixels of a picture are stored between steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelType {
    /// Each pixel is an [`Rgb8`].
    Rgb8,
}

impl PixelType {
    /// The bytes of one pixel.
    pub fn bytes(self) -> usize {
        match self {
            Self::Rgb8 => size_of::<Rgb8>(),
        }
    }
}

/// Red, green and blue in the low three bytes, red lowest. The top byte means nothing.
pub type Rgb8 = u32;

#[inline(always)]
pub fn pixel(red: u8, green: u8, blue: u8) -> Rgb8 {
    u32::from_le_bytes([red, green, blue, 0])
}

/// The weights of red, green and blue by ITU-R BT.601, in Pillow's parts of 65,536.
pub const GREY: [u32; 3] = [19_595, 38_470, 7471];

/// A pixel's luma from 0 to 255, rounded as in Pillow.
#[inline(always)]
pub fn grey(pixel: Rgb8) -> u32 {
    (GREY[0] * (pixel & 255) + GREY[1] * (pixel >> 8 & 255) + GREY[2] * (pixel >> 16 & 255) + (1 << 15)) >> 16
}

/// Consecutive scanlines of a region, on their way from a decoder to the first step.
///
/// `pixels` goes on for [`DecodedRows::slack`] past the last line, so vector code may read beyond a line's end.
#[derive(Clone, Copy)]
pub struct DecodedRows<'a> {
    /// The index of the first line within the region.
    pub first: usize,
    pub size: Size,
    pub pixels: &'a [Rgb8],
}

impl DecodedRows<'_> {
    /// How many spare pixels follow the last line.
    pub fn slack(width: usize) -> usize {
        width + 4
    }
}
