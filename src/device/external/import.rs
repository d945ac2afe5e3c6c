//! Makes an OpenCL buffer of a file descriptor, by `cl_khr_external_memory`.

use std::ffi::c_void;
use std::fs::File;
use std::ptr::{null, null_mut};

use super::MemoryKind;
use crate::base::error::{Result, error};
use crate::device::cl::Raw;
use crate::device::{Device, DeviceBuffer};

/// `clEnqueueAcquireExternalMemObjectsKHR`, or the call that releases.
type Handover = unsafe extern "C" fn(
    *mut c_void,
    u32,
    *const *mut c_void,
    u32,
    *const *mut c_void,
    *mut *mut c_void,
) -> i32;

pub struct Imported {
    pub buffer: DeviceBuffer,
    handovers: [Handover; 2],
}

/// Takes an imported buffer from its exporter, or gives it back.
#[derive(Clone, Copy)]
pub struct Turn(Handover, Raw);

impl Turn {
    /// # Safety
    /// The buffer is alive, and `queue` is of its context.
    pub unsafe fn enqueue(self, queue: *mut c_void) -> Result<(), i32> {
        // SAFETY: passed on to the caller.
        match unsafe { self.0(queue, 1, &raw const self.1.0, 0, null(), null_mut()) } {
            0 => Ok(()),
            code => Err(code),
        }
    }
}

impl Imported {
    /// What comes before and after the commands that use it.
    pub fn turns(&self) -> [Turn; 2] {
        self.handovers.map(|handover| Turn(handover, Raw(self.buffer.raw())))
    }

    #[cfg(not(unix))]
    pub fn new(_: &Device, _: &File, _: MemoryKind, _: usize) -> Result<Self> {
        Err(error!(Sample, "this system has no file descriptors"))
    }

    /// Its errors are the sample's: the device is none the worse for a descriptor that it refuses.
    #[cfg(unix)]
    pub fn new(device: &Device, file: &File, kind: MemoryKind, len: usize) -> Result<Self> {
        use std::os::fd::AsRawFd;

        use cl3::memory::{CL_MEM_READ_WRITE, create_buffer_with_properties};

        use crate::device::cl::Memory;

        const DEVICE_LIST: u64 = 0x2051;
        let (extension, handle_type) = match kind {
            MemoryKind::Opaque => ("cl_khr_external_memory_opaque_fd", 0x2060),
            MemoryKind::DmaBuf => ("cl_khr_external_memory_dma_buf", 0x2067),
            MemoryKind::Shared => return Err(error!(Sample, "OpenCL does not import shared memory")),
        };
        let refused = |cause: &dyn std::fmt::Display| {
            error!(Sample, "{} cannot import its descriptor: {cause}", device.info().name).with_help(
                "an opaque one must come from this very device, with the size of its whole allocation",
            )
        };
        let handovers = Some(device)
            .filter(|device| device.info().extensions.iter().any(|own| own == extension))
            .and_then(handovers);
        let handovers = handovers.ok_or_else(|| refused(&format_args!("it lacks {extension}")))?;
        let copy = file.try_clone().map_err(|cause| refused(&cause))?;
        let properties =
            [handle_type, copy.as_raw_fd() as u64, DEVICE_LIST, device.raw_device() as u64, 0, 0];
        // SAFETY: both lists end in 0, the driver checks the descriptor, and the new reference is ours.
        let memory = unsafe {
            create_buffer_with_properties(
                device.raw_context(),
                properties.as_ptr(),
                CL_MEM_READ_WRITE,
                len,
                null_mut(),
            )
            .map(|raw| Memory::new(raw))
        };
        let memory = memory.map_err(|code| refused(&cl3::error_codes::error_text(code)))?;
        // The driver now owns the copy.
        std::mem::forget(copy);
        Ok(Self { buffer: DeviceBuffer::of(device, memory, len), handovers })
    }
}

/// The loader exports no function of an extension, so they are asked of the platform.
#[cfg(unix)]
fn handovers(device: &Device) -> Option<[Handover; 2]> {
    use cl3::device::{CL_DEVICE_PLATFORM, get_device_info};

    type Lookup = unsafe extern "C" fn(isize, *const std::ffi::c_char) -> Option<Handover>;
    let platform = get_device_info(device.raw_device(), CL_DEVICE_PLATFORM).ok()?.into();
    // SAFETY: the loader is loaded already and stays so, and the types are those of OpenCL's headers.
    unsafe {
        let loader = std::ptr::NonNull::new(libc::dlopen(
            c"libOpenCL.so.1".as_ptr(),
            libc::RTLD_NOW | libc::RTLD_NOLOAD,
        ))?;
        let lookup = libc::dlsym(loader.as_ptr(), c"clGetExtensionFunctionAddressForPlatform".as_ptr());
        let lookup = std::mem::transmute::<*mut c_void, Option<Lookup>>(lookup)?;
        Some([
            lookup(platform, c"clEnqueueAcquireExternalMemObjectsKHR".as_ptr())?,
            lookup(platform, c"clEnqueueReleaseExternalMemObjectsKHR".as_ptr())?,
        ])
    }
}
