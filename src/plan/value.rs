//! The values that a plan's steps read and write: their shapes, and their places in memory.

use std::fmt;
use std::sync::Arc;

use crate::base::element::ElementType;
use crate::base::format::DType;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{Bands, PixelType};

/// An index into a plan's values.
pub type Slot = usize;

/// The element type and the dimensions of a picture or a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Image(PixelType, Size),
    /// What a user's operator takes or gives.
    Tensor(DType, Arc<[usize]>),
}

/// A tensor is stored as one line of words of this many bytes, which steps copy as they do 8-bit pixels.
const WORD: usize = 4;

impl Shape {
    pub fn element(&self) -> ElementType {
        match self {
            Self::Image(pixel, _) => ElementType::Pixel(*pixel),
            Self::Tensor(dtype, _) => ElementType::Number(*dtype),
        }
    }

    /// A picture's pixel type. A tensor's words are copied as 8-bit pixels are.
    pub fn pixel(&self) -> PixelType {
        if let Self::Image(pixel, _) = self { *pixel } else { PixelType::Rgb8 }
    }

    /// What a picture of the general pixel type holds.
    pub fn bands(&self) -> Option<Bands> {
        if let Self::Image(PixelType::Bands(bands), _) = self { Some(*bands) } else { None }
    }

    /// A picture's size in pixels, or a tensor's in words.
    pub fn size(&self) -> Size {
        match self {
            Self::Image(_, size) => *size,
            Self::Tensor(..) => Size::new(1, self.bytes().div_ceil(WORD)),
        }
    }

    /// The shape with the same pixel type and another size. A tensor's shape stays as it is.
    pub fn resized(&self, size: Size) -> Self {
        if let Self::Image(pixel, _) = self { Self::Image(*pixel, size) } else { self.clone() }
    }

    /// The bytes of the elements, without padding.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Image(pixel, size) => pixel.bytes() * size.area(),
            Self::Tensor(dtype, axes) => dtype.size() * axes.iter().product::<usize>(),
        }
    }

    /// The bytes taken in memory, where a tensor fills whole words.
    pub fn stored_bytes(&self) -> usize {
        self.bytes().next_multiple_of(WORD)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(_, size) => size.fmt(f),
            Self::Tensor(dtype, axes) => write!(f, "{dtype} {axes:?}"),
        }
    }
}

/// A picture or a tensor within a plan: a source image, a step's result or an earlier phase's view.
#[derive(Clone, Debug)]
pub struct Value {
    pub shape: Shape,
    /// The part that is needed. Only this is made and stored, line after line.
    pub window: Region,
    pub place: ValuePlace,
    /// For a source whose numbers are to become elements that may not hold them: the highest that they may be, and
    /// the type that they become.
    pub limit: Option<(f32, DType)>,
}

impl Value {
    /// The bytes that the window takes in memory.
    pub fn stored_bytes(&self) -> usize {
        self.shape.resized(self.window.size()).stored_bytes()
    }
}

/// Where a value's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValuePlace {
    /// No view depends on the value, so it is not made.
    Unused,
    /// The value comes from a decoder. Only resamplings read it, as its lines arrive.
    Source,
    /// An earlier phase left the value, whole, in the batch's pictures. Only compositions read it.
    EarlierPhase { view: usize, picture: usize },
    /// At this offset in bytes within the plan's arena.
    Arena(usize),
    /// The value is the plan's view with this index. No step reads it, and no user's operator writes it.
    View(usize),
}
