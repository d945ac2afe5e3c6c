//! The types of pixels, and of whatever else a wire of the graph carries.

use std::fmt;

use super::format::DType;
use super::geometry::Size;

/// How the pixels of a picture are stored between steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelType {
    /// Each is an [`Rgb8`].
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

/// What a picture or a tensor is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    Pixel(PixelType),
    Number(DType),
}

impl ElementType {
    pub const RGB8: Self = Self::Pixel(PixelType::Rgb8);

    /// The bytes of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::Pixel(pixel) => pixel.bytes(),
            Self::Number(dtype) => dtype.size(),
        }
    }

    pub fn is_pixel(self) -> bool {
        matches!(self, Self::Pixel(_))
    }

    /// The type of a tensor's numbers, or `None` for a picture.
    pub fn dtype(self) -> Option<DType> {
        if let Self::Number(dtype) = self { Some(dtype) } else { None }
    }
}

/// What errors call something that is made of these elements.
impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pixel(PixelType::Rgb8) => "an image of 8-bit RGB",
            Self::Number(_) => "a tensor",
        })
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

#[inline(always)]
pub fn grey(pixel: Rgb8) -> u32 {
    (GREY[0] * (pixel & 255) + GREY[1] * (pixel >> 8 & 255) + GREY[2] * (pixel >> 16 & 255) + (1 << 15)) >> 16
}

/// Consecutive rows of a region, on their way from a decoder to the first step.
///
/// `pixels` goes on for [`Rows::slack`] past the last row, so vector code may read beyond a row's end.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The index of the first row within the region.
    pub first: usize,
    pub size: Size,
    pub pixels: &'a [Rgb8],
}

impl Rows<'_> {
    pub fn slack(width: usize) -> usize {
        width + 4
    }
}
