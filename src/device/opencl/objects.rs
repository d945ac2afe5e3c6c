//! Ownership of OpenCL's objects, and its error codes as [`DeviceFault`]s.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use opencl3::command_queue::{CommandQueue, release_command_queue};
use opencl3::context::Context;
use opencl3::context::context::release_context;
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError, error_text};
use opencl3::event::{Event, release_event};
use opencl3::kernel::{Kernel, release_kernel};
use opencl3::memory::{Buffer, ClMem, release_mem_object};
use opencl3::program::{Program, release_program};

use crate::device::backend::DeviceFault;

/// Converts the result of an OpenCL call.
pub trait OrFault<T> {
    /// Turns an error code into a fault. `action` completes "OpenCL failed to ...".
    fn or_fault(self, action: &str) -> Result<T, DeviceFault>;
}

impl<T, E: Into<ClError>> OrFault<T> for Result<T, E> {
    fn or_fault(self, action: &str) -> Result<T, DeviceFault> {
        self.map_err(|cause| match cause.into().0 {
            code @ (CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY) => DeviceFault::OutOfMemory(
                format!("OpenCL has no memory left to {action}: {}", error_text(code)),
            ),
            code => DeviceFault::Lost(format!("OpenCL failed to {action}: {} ({code})", error_text(code))),
        })
    }
}

/// Owns one of `opencl3`'s objects, and ignores an error in releasing it. After a device fault every call may fail,
/// and the object's own destructor would panic.
///
/// That destructor never runs, so the object must own no heap memory.
pub struct Owned<T: Release>(ManuallyDrop<T>);

impl<T: Release> Owned<T> {
    pub fn new(object: T) -> Self {
        Self(ManuallyDrop::new(object))
    }
}

impl<T: Release> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Release> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object holds one reference, and is not used again.
        unsafe { self.0.release() }
    }
}

/// An OpenCL object whose references the driver counts.
pub trait Release {
    /// Gives the object's reference back to the driver.
    ///
    /// # Safety
    /// The object is neither used nor dropped afterwards.
    unsafe fn release(&self);
}

macro_rules! released_by {
    ($($object:ty: $release:ident;)+) => {$(
        impl Release for $object {
            unsafe fn release(&self) {
                // SAFETY: the caller gives up the object's reference. A driver that refuses has nothing left to free.
                _ = unsafe { $release(self.get()) };
            }
        }
    )+};
}

released_by! {
    Context: release_context;
    CommandQueue: release_command_queue;
    Buffer<u8>: release_mem_object;
    Program: release_program;
    Kernel: release_kernel;
    Event: release_event;
}
