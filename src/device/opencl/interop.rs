//! Contexts and buffers that the embedding program has created with OpenCL itself.

use std::ffi::c_void;

use opencl3::context::context::retain_context;
use opencl3::memory::{Buffer, CL_MEM_READ_ONLY, ClMem, retain_mem_object};

use super::objects::{OrFault, Owned};
use super::{OpenClBackend, discovery};
use crate::base::error::{Result, error};
use crate::device::{Device, DeviceBuffer};

impl Device {
    /// Wraps your own context, so that tensors can be used with your kernels and buffers. Pass the
    /// result to [`Spec::on_device`](crate::Spec::on_device). It takes its own reference to the context.
    ///
    /// # Safety
    /// `context` is a valid `cl_context`, and `device` is one of its `cl_device_id`s.
    pub unsafe fn from_raw(context: *mut c_void, device: *mut c_void) -> Result<Self> {
        let listed = discovery::devices().into_iter().find(|info| info.adapter.handle().0 == device);
        let info = listed.unwrap_or_else(|| discovery::describe(device.into()));
        // SAFETY: the caller vouches for the context and the device, and retaining the context gives us a reference.
        let backend = unsafe {
            retain_context(context).or_fault("retain the context")?;
            OpenClBackend::new(context, &info)
        };
        Self::new(Box::new(backend), info)
    }
}

impl DeviceBuffer {
    /// Takes a reference of its own to a caller's buffer.
    ///
    /// # Safety
    /// `raw` is a valid `cl_mem`.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the buffer.
        unsafe { retain_mem_object(raw) }.or_fault("query the buffer")?;
        let buffer = Owned::new(Buffer::<u8>::new(raw));
        if buffer.context().or_fault("query the buffer")? != device.raw_context() {
            return Err(error!(Usage, "the buffer belongs to another OpenCL context than the device")
                .with_help("wrap your context with `Device::from_raw`, and run the pipeline on that"));
        }
        if buffer.flags().or_fault("query the buffer")? & CL_MEM_READ_ONLY != 0 {
            return Err(error!(Usage, "kernels may not write to the buffer")
                .with_help("create it without CL_MEM_READ_ONLY"));
        }
        let len = buffer.size().or_fault("query the buffer")?;
        Ok(Self::of(device, Box::new(buffer), len))
    }
}
