//! The Rust types of a tensor's elements.

use half::{bf16, f16};

use crate::base::format::DType;

mod sealed {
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
elements!(u8: U8, f16: F16, bf16: BF16, f32: F32, i64: I64, bool: Bool, i8: I8, i32: I32, u32: U32, f64: F64);
