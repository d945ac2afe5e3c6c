//! What steps read and write.

use std::fmt;
use std::sync::Arc;

use crate::base::element::ElementType;
use crate::base::format::DType;
use crate::base::geometry::{Region, Size};
use crate::base::pixel::PixelType;

/// An index into a plan's values.
pub type Slot = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Image(PixelType, Size),
    /// What a user's operator takes or gives.
    Tensor(DType, Arc<[usize]>),
}

/// A tensor is stored as one row of words of this many bytes, which steps copy as they do 8-bit pixels.
const WORD: usize = 4;

impl Shape {
    pub fn element(&self) -> ElementType {
        match self {
            Self::Image(pixel, _) => ElementType::Pixel(*pixel),
            Self::Tensor(dtype, _) => ElementType::Number(*dtype),
        }
    }

    /// A picture's size in pixels, or a tensor's in words.
    pub fn size(&self) -> Size {
        match self {
            Self::Image(_, size) => *size,
            Self::Tensor(..) => Size::new(1, self.bytes().div_ceil(WORD)),
        }
    }

    /// A picture of the same pixels with another size. A tensor stays as it is.
    pub fn resized(&self, size: Size) -> Self {
        if let Self::Image(pixel, _) = self { Self::Image(*pixel, size) } else { self.clone() }
    }

    /// The bytes of its elements.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Image(pixel, size) => pixel.bytes() * size.area(),
            Self::Tensor(dtype, axes) => dtype.size() * axes.iter().product::<usize>(),
        }
    }

    /// The bytes that it takes in memory, where a tensor fills whole words.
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

#[derive(Clone, Debug)]
pub struct Value {
    pub shape: Shape,
    /// The part that is needed. Only this is made and stored, row after row.
    pub window: Region,
    pub place: ValuePlace,
}

impl Value {
    /// The bytes that its window takes in memory.
    pub fn stored_bytes(&self) -> usize {
        self.shape.resized(self.window.size()).stored_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValuePlace {
    Unused,
    /// It comes from a decoder. Only resamplings read it, as its rows arrive.
    Source,
    /// An earlier plan left it, whole, in the batch's pictures. Only compositions read it.
    Carried {
        view: usize,
        picture: usize,
    },
    /// At this offset in bytes within the plan's arena.
    Arena(usize),
    /// It is this one of the plan's views. No step reads it, and no user's operator writes it.
    View(usize),
}
