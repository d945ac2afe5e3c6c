//! Makes an OpenCL buffer of a file descriptor, by `cl_khr_external_memory`.

use std::ffi::c_void;
use std::fs::File;
use std::ptr::{null, null_mut};

use opencl3::command_queue::CommandQueue;
use opencl3::device::Device;
use opencl3::memory::Buffer;

use super::OpenClBackend;
use super::objects::Owned;
use crate::device::MemoryKind;
use crate::device::backend::{DeviceFault, RawHandle};

/// The type of `clEnqueueAcquireExternalMemObjectsKHR`, and of the call that releases.
type Handover = unsafe extern "C" fn(
    *mut c_void,
    u32,
    *const *mut c_void,
    u32,
    *const *mut c_void,
    *mut *mut c_void,
) -> i32;

/// The calls that take an imported buffer from its exporter, and give it back.
#[derive(Clone, Copy)]
pub struct ExternalMemory {
    acquire: Handover,
    release: Handover,
}

impl ExternalMemory {
    /// The loader exports no function of an extension, so the two calls are asked of the platform. `None` where
    /// the device lacks the extension.
    #[cfg(unix)]
    pub fn of(device: Device, extensions: &[String]) -> Option<Self> {
        type Lookup = unsafe extern "C" fn(*mut c_void, *const std::ffi::c_char) -> Option<Handover>;
        extensions.iter().find(|extension| extension.starts_with("cl_khr_external_memory"))?;
        let platform = device.platform().ok()?;
        // SAFETY: the loader is loaded already and stays so, and the types are those of OpenCL's headers.
        unsafe {
            let loader = libc::dlopen(c"libOpenCL.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
            let loader = std::ptr::NonNull::new(loader)?;
            let lookup = libc::dlsym(loader.as_ptr(), c"clGetExtensionFunctionAddressForPlatform".as_ptr());
            let lookup = std::mem::transmute::<*mut c_void, Option<Lookup>>(lookup)?;
            Some(Self {
                acquire: lookup(platform, c"clEnqueueAcquireExternalMemObjectsKHR".as_ptr())?,
                release: lookup(platform, c"clEnqueueReleaseExternalMemObjectsKHR".as_ptr())?,
            })
        }
    }

    #[cfg(not(unix))]
    pub fn of(_: Device, _: &[String]) -> Option<Self> {
        None
    }

    /// Enqueues `command` between acquiring and releasing an imported buffer.
    ///
    /// # Safety
    /// The buffer is of the queue's context, and lives until the queue has released it again.
    pub unsafe fn with_acquired<T>(
        self,
        queue: &CommandQueue,
        buffer: RawHandle,
        command: impl FnOnce() -> Result<T, i32>,
    ) -> Result<T, i32> {
        // SAFETY: the caller vouches for the buffer, and the list of one is only read during the call.
        let hand_over =
            |call: Handover| unsafe { call(queue.get(), 1, &raw const buffer.0, 0, null(), null_mut()) };
        let code = hand_over(self.acquire);
        if code != 0 {
            return Err(code);
        }
        let enqueued = command()?;
        // The command's event must be kept. A queue that refuses this call refuses the job's next command too.
        hand_over(self.release);
        Ok(enqueued)
    }
}

/// A buffer for the memory behind `file`. The driver gets a copy of the descriptor.
#[cfg(unix)]
pub fn import(
    backend: &OpenClBackend,
    file: &File,
    kind: MemoryKind,
    len: usize,
) -> Result<Owned<Buffer<u8>>, DeviceFault> {
    use std::os::fd::AsRawFd;

    use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, error_text};
    use opencl3::memory::CL_MEM_READ_WRITE;

    /// `CL_MEM_DEVICE_HANDLE_LIST_KHR`
    const DEVICE_LIST: u64 = 0x2051;
    let (extension, handle_type) = match kind {
        MemoryKind::Opaque => ("cl_khr_external_memory_opaque_fd", 0x2060),
        MemoryKind::DmaBuf => ("cl_khr_external_memory_dma_buf", 0x2067),
        MemoryKind::Shared => {
            return Err(DeviceFault::Unsupported("OpenCL does not import shared memory".into()));
        }
    };
    let extensions = backend.device.extensions().unwrap_or_default();
    if backend.external.is_none() || !extensions.split_whitespace().any(|name| name == extension) {
        return Err(DeviceFault::Unsupported(format!("it lacks {extension}")));
    }
    let copy = file.try_clone().map_err(|cause| DeviceFault::Unsupported(cause.to_string()))?;
    let properties = [handle_type, copy.as_raw_fd() as u64, DEVICE_LIST, backend.device.id() as u64, 0, 0];
    // SAFETY: both lists end in 0, and the driver checks the descriptor.
    let buffer = unsafe {
        Buffer::create_with_properties(
            &backend.context,
            properties.as_ptr(),
            CL_MEM_READ_WRITE,
            len,
            null_mut(),
        )
    };
    let buffer = buffer.map_err(|cause| match cause.0 {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
            DeviceFault::OutOfMemory(error_text(cause.0).into())
        }
        code => DeviceFault::Unsupported(error_text(code).into()),
    })?;
    // The driver now owns the copy of the descriptor.
    std::mem::forget(copy);
    Ok(Owned::new(buffer))
}

#[cfg(not(unix))]
pub fn import(
    _: &OpenClBackend,
    _: &File,
    _: MemoryKind,
    _: usize,
) -> Result<Owned<Buffer<u8>>, DeviceFault> {
    Err(DeviceFault::Unsupported("this system has no file descriptors".into()))
}
