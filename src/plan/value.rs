//! What steps read and write.

use std::fmt;
use std::sync::Arc;

use crate::base::format::DType;
use crate::base::geometry::{Region, Size};

/// An index into a plan's values.
pub type Slot = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Image(Size),
    /// What a user's operator takes or gives.
    Tensor(DType, Arc<[usize]>),
}

impl Shape {
    /// A tensor is stored and copied as one row of pixels.
    pub fn size(&self) -> Size {
        match self {
            Self::Image(size) => *size,
            Self::Tensor(..) => Size::new(1, self.bytes().div_ceil(4)),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Image(size) => 4 * size.area(),
            Self::Tensor(dtype, axes) => dtype.size() * axes.iter().product::<usize>(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(size) => size.fmt(f),
            Self::Tensor(dtype, axes) => write!(f, "{dtype} {axes:?}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub shape: Shape,
    /// The part that is needed. Only this is made and stored, row after row.
    pub window: Region,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unused,
    /// It comes from a decoder. Only resamplings read it, as its rows arrive.
    Source,
    /// An earlier plan left it, whole, in the batch's pictures. Only compositions read it.
    Carried {
        view: usize,
        picture: usize,
    },
    /// At this word of the plan's arena.
    Arena(usize),
    /// It is this one of the plan's views. No step reads it, and no user's operator writes it.
    View(usize),
}
