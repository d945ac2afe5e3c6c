//! The Rust types of a tensor's elements.

use half::{bf16, f16};

use super::pixel::PixelType;
use crate::base::format::DType;

mod sealed {
    /// Keeps other crates from implementing `Element`.
    pub trait Sealed: bytemuck::CheckedBitPattern + bytemuck::NoUninit {}
}

/// A Rust type that a tensor's elements can have.
pub trait Element: sealed::Sealed {
    /// The matching dtype.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),+) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )+};
}
elements!(u8: U8, f16: F16, bf16: BF16, f32: F32, i64: I64, bool: Bool, i8: I8, i32: I32, u32: U32, f64: F64, u16: U16);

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
