//! One row of a tensor as a file in NumPy's format, version 1.0.

use crate::base::error::Result;
use crate::base::format::DType;
use crate::tensor::Tensor;

/// NumPy's name for a type, if it has one.
pub fn type_name(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::U8 | DType::U16 | DType::U32 => 'u',
        DType::I8 | DType::I32 | DType::I64 => 'i',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        DType::BF16 => return None,
    };
    Some(format!("<{kind}{}", dtype.size()))
}

/// `tensor` must be on the host, and of a type that NumPy has.
pub fn row_file(tensor: &Tensor, row: usize) -> Result<Vec<u8>> {
    let axes = String::from_iter(tensor.shape()[1..].iter().map(|len| format!("{len},")));
    let dtype = type_name(tensor.dtype()).unwrap_or_default();
    let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({axes}), }}");
    // The elements begin at a multiple of 64, after ten bytes, the header and a line break.
    let padded = (10 + header.len() + 1).next_multiple_of(64) - 10;
    let header = format!("{header:width$}\n", width = padded - 1);
    let elements = tensor.as_bytes()?;
    let len = elements.len() / tensor.shape()[0];
    Ok([
        b"\x93NUMPY\x01\x00",
        &(padded as u16).to_le_bytes()[..],
        header.as_bytes(),
        &elements[row * len..][..len],
    ]
    .concat())
}
