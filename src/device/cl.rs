//! Owned OpenCL handles, and OpenCL's errors in this crate's terms.
//!
//! These stand on `cl3`, the layer under `opencl3`, whose own destructors panic on a driver error.

use std::ffi::c_void;

use cl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, error_text};

use crate::base::error::{Result, error};

pub trait Explain<T> {
    /// `doing` completes "OpenCL failed to ...".
    fn explain(self, doing: &str) -> Result<T>;
}

impl<T> Explain<T> for Result<T, i32> {
    fn explain(self, doing: &str) -> Result<T> {
        self.map_err(|code| match code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
                error!(Overload, "OpenCL has no memory left to {doing}: {}", error_text(code))
                    .with_help("lower `limits.memory`, `prefetch` or `batch_size`")
            }
            _ => error!(Device, "OpenCL failed to {doing}: {} ({code})", error_text(code)),
        })
    }
}

/// A handle or an address that something else keeps valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Raw(pub *mut c_void);

// SAFETY: OpenCL objects may be used from any thread. The exception is setting a kernel's arguments,
// which only the scheduler's thread does.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

macro_rules! owned {
    ($($name:ident: $release:path;)+) => {$(
        /// Holds one reference to the driver's object.
        pub struct $name(Raw);

        impl $name {
            /// # Safety
            /// `raw` is such an object, and one of its references passes to the result.
            pub unsafe fn new(raw: *mut c_void) -> Self {
                Self(Raw(raw))
            }

            pub fn raw(&self) -> *mut c_void {
                self.0.0
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the reference is this value's. A driver that refuses has nothing left to free.
                let _ = unsafe { $release(self.raw()) };
            }
        }
    )+};
}

owned! {
    Context: cl3::context::release_context;
    Queue: cl3::command_queue::release_command_queue;
    Memory: cl3::memory::release_mem_object;
    Program: cl3::program::release_program;
    Kernel: cl3::kernel::release_kernel;
    Event: cl3::event::release_event;
}

impl Kernel {
    pub fn create(program: &Program, name: &str) -> Result<Self> {
        let doing = format!("find the kernel `{name}`");
        let name = std::ffi::CString::new(name).unwrap_or_default();
        // SAFETY: the kernel is new, so its reference is ours.
        cl3::kernel::create_kernel(program.raw(), &name).map(|raw| unsafe { Self::new(raw) }).explain(&doing)
    }
}
