//! The types of pixels.

use std::fmt;

use super::geometry::Size;

/// The most bands that a picture may have.
pub const MAX_BANDS: usize = 64;

/// How the pixels of a picture are stored between steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelType {
    /// Each pixel is an [`Rgb8`]. This is the fast type, with the same bytes on every device.
    Rgb8,
    /// Each pixel is an `f32` for each band, one after another. This is the general type, for all other pictures.
    Bands(Bands),
}

impl PixelType {
    /// The 32-bit words of one pixel.
    pub fn words(self) -> usize {
        match self {
            Self::Rgb8 => 1,
            Self::Bands(bands) => bands.count,
        }
    }

    /// The bytes of one pixel.
    pub fn bytes(self) -> usize {
        4 * self.words()
    }

    /// What the pixels stand for, however they are stored.
    pub fn bands(self) -> Bands {
        match self {
            Self::Rgb8 => Bands::RGB8,
            Self::Bands(bands) => bands,
        }
    }
}

/// What the floats of a general picture stand for. They are the file's own numbers, and are not rounded between steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bands {
    /// From 1 to [`MAX_BANDS`], with any alpha.
    pub count: usize,
    /// Whether the last band is alpha. The others are not multiplied by it.
    pub has_alpha: bool,
    pub depth: Depth,
}

impl Bands {
    pub const RGB8: Self = Self { count: 3, has_alpha: false, depth: Depth::U8 };

    /// The bands other than alpha. One is grey, and three are red, green and blue.
    pub fn colours(self) -> usize {
        self.count - usize::from(self.has_alpha)
    }
}

/// Describes a picture in messages, as in "13 bands of 16 bits".
impl fmt::Display for Bands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alpha = if self.has_alpha { " and alpha" } else { "" };
        match self.colours() {
            1 => write!(f, "1 band{alpha} of {}", self.depth),
            colours => write!(f, "{colours} bands{alpha} of {}", self.depth),
        }
    }
}

/// The type of a file's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Whole numbers from 0 to this.
    Unsigned(u64),
    /// Whole numbers up to this, and down to one below its negative.
    Signed(u64),
    Float,
    /// What were whole numbers with this white, and are no longer held to their type's range.
    Unclipped(u64),
}

impl Depth {
    pub const U8: Self = Self::Unsigned(255);

    /// Whole numbers of 1 to 64 `bits`.
    pub fn of_bits(bits: u32, is_signed: bool) -> Self {
        let all_ones = u64::MAX >> (64 - bits);
        if is_signed { Self::Signed(all_ones >> 1) } else { Self::Unsigned(all_ones) }
    }

    /// The number that stands for white: the type's largest, or 1 for floats.
    pub fn white(self) -> f32 {
        match self {
            Self::Unsigned(largest) | Self::Signed(largest) | Self::Unclipped(largest) => largest as f32,
            Self::Float => 1.0,
        }
    }

    /// The depth with the same white and no bounds.
    pub fn unclipped(self) -> Self {
        if let Self::Unsigned(largest) | Self::Signed(largest) = self {
            Self::Unclipped(largest)
        } else {
            self
        }
    }

    /// The number that an 8-bit `level` stands for.
    pub fn number_of_level(self, level: f64) -> f32 {
        (level * f64::from(self.white()) / 255.0) as f32
    }

    /// The type's lowest and highest number.
    pub fn range(self) -> [f32; 2] {
        match self {
            Self::Unsigned(largest) => [0.0, largest as f32],
            Self::Signed(largest) => [-(largest as f32) - 1.0, largest as f32],
            Self::Float | Self::Unclipped(_) => [f32::NEG_INFINITY, f32::INFINITY],
        }
    }
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unsigned(largest) | Self::Unclipped(largest) => {
                write!(f, "{} bits", 64 - largest.leading_zeros())
            }
            Self::Signed(largest) => write!(f, "{} signed bits", 65 - largest.leading_zeros()),
            Self::Float => f.write_str("floats"),
        }
    }
}

/// Which of a file's bands its picture has. The `channels` of the outputs that show the picture decide that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeptBands {
    /// Grey or RGB, with any alpha blended or dropped. A file with further bands fails.
    #[default]
    Colours,
    /// RGB and alpha, which is opaque where the file has none. A file with further bands fails.
    Rgba,
    /// Every band, as the file has it.
    All,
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

/// The luma of red, green and blue in floats. A grey keeps its number exactly.
#[inline(always)]
pub fn grey_of_floats([red, green, blue]: [f32; 3]) -> f32 {
    if red == green && green == blue { green } else { 0.299 * red + 0.587 * green + 0.114 * blue }
}

/// Consecutive scanlines of a region, on their way from a decoder to the first step.
///
/// `pixels` goes on for [`DecodedRows::slack`] past the last line, so vector code may read beyond a line's end.
#[derive(Clone, Copy)]
pub struct DecodedRows<'a> {
    /// The index of the first line within the region.
    pub first: usize,
    pub size: Size,
    /// An [`Rgb8`] for each pixel, or the bits of each of its floats.
    pub pixels: &'a [u32],
}

impl DecodedRows<'_> {
    /// How many spare pixels follow the last line.
    pub fn slack(width: usize) -> usize {
        width + 4
    }
}
