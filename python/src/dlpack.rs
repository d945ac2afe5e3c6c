//! DLPack capsules. The layouts are those of `dlpack.h`, version 1.0.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use feedmill::{DType, Tensor};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise;
use crate::process::Guarded;

/// The host's `DLDevice`: the type `kDLCPU`, and the number 0.
pub const HOST: (i32, i32) = (1, 0);
/// `kDLCUDA`
const CUDA: i32 = 2;
/// `DLPACK_FLAG_BITMASK_IS_COPIED`
const IS_COPIED: u64 = 2;

/// `DLTensor`
#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`
#[repr(C)]
struct DlManagedTensor {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
}

/// `DLManagedTensorVersioned`
#[repr(C)]
struct DlManagedTensorVersioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
    flags: u64,
    tensor: DlTensor,
}

/// One of the two structs that a capsule can point to.
trait Header {
    /// The capsule's name, until a consumer takes the tensor over and renames it.
    const NAME: &CStr;
}

impl Header for DlManagedTensor {
    const NAME: &CStr = c"dltensor";
}

impl Header for DlManagedTensorVersioned {
    const NAME: &CStr = c"dltensor_versioned";
}

/// A header, and what it points to.
#[repr(C)]
struct Export<H> {
    header: H,
    backing: Backing,
}

/// What a header points to: the tensor, its shape and its strides.
type Backing = (Guarded<Tensor>, [Vec<i64>; 2]);

/// The tensor's `DLDevice`: its type and its number.
pub fn device(tensor: &Tensor) -> (i32, i32) {
    tensor.cuda_device().map_or(HOST, |ordinal| (CUDA, ordinal as i32))
}

/// The `DLDataTypeCode` of a dtype.
fn type_code(dtype: DType) -> PyResult<u8> {
    match dtype {
        DType::I8 | DType::I32 | DType::I64 => Ok(0),
        DType::U8 | DType::U16 | DType::U32 => Ok(1),
        DType::F16 | DType::F32 | DType::F64 => Ok(2),
        DType::BF16 => Ok(4),
        DType::Bool => Ok(6),
        _ => Err(PyBufferError::new_err(format!("DLPack has no type for {dtype}"))),
    }
}

/// Wraps a tensor in a capsule.
///
/// The consumer may write to the tensor at any time, so this crate makes slices only of deep copies.
/// A pooled buffer is filled anew before its next use.
pub fn export(
    py: Python<'_>,
    tensor: Tensor,
    is_copied: bool,
    is_versioned: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    let shape = Vec::from_iter(tensor.shape().iter().map(|&side| side as i64));
    let strides = Vec::from_iter((1..=shape.len()).map(|later| shape[later..].iter().product()));
    let data = match tensor.cuda_pointer() {
        Some(address) => std::ptr::without_provenance_mut(address as usize),
        None => tensor.host_pointer().map_err(raise)?.cast(),
    };
    let dl_tensor = DlTensor {
        data,
        device: device(&tensor).into(),
        axes: shape.len() as i32,
        code: type_code(tensor.dtype())?,
        bits: 8 * tensor.dtype().size() as u8,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let backing = (Guarded::new(tensor), [shape, strides]);
    let context = std::ptr::null_mut();
    if is_versioned {
        let flags = if is_copied { IS_COPIED } else { 0 };
        let header = DlManagedTensorVersioned {
            version: [1, 0],
            context,
            deleter: delete::<DlManagedTensorVersioned>,
            flags,
            tensor: dl_tensor,
        };
        capsule(py, header, backing)
    } else {
        capsule(
            py,
            DlManagedTensor { tensor: dl_tensor, context, deleter: delete::<DlManagedTensor> },
            backing,
        )
    }
}

fn capsule<H: Header>(py: Python<'_>, header: H, backing: Backing) -> PyResult<Bound<'_, PyCapsule>> {
    let export = NonNull::from(Box::leak(Box::new(Export { header, backing }))).cast();
    // SAFETY: the export begins with the header that this name stands for, and is freed once: by the consumer's
    // call of `delete`, or else by `delete_unused`.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, export, H::NAME, Some(delete_unused::<H>)) }
}

/// DLPack's deleter. Consumers call it on any thread, with or without the GIL.
unsafe extern "C" fn delete<H>(export: *mut c_void) {
    // SAFETY: `capsule` made the box, and DLPack's deleter is called once.
    drop(unsafe { Box::from_raw(export.cast::<Export<H>>()) });
}

/// The capsule's destructor, which frees the export if no consumer has taken it over.
unsafe extern "C" fn delete_unused<H: Header>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name still owns the export.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, H::NAME.as_ptr()) != 0 {
            delete::<H>(ffi::PyCapsule_GetPointer(capsule, H::NAME.as_ptr()));
        }
    }
}
