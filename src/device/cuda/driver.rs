//! The part of CUDA's driver API that sharing memory needs, loaded at run time. The types are those of `cuda.h`.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::LazyLock;

use libloading::Library;

use crate::base::error::{Error, ErrorKind, Result, error};

/// A context or an event.
pub type CudaHandle = usize;

/// `CUmemLocation`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryLocation {
    kind: c_int,
    device: c_int,
}

/// `CUmemAllocationProp`
#[repr(C)]
pub struct AllocationProperties {
    kind: c_int,
    handle_types: c_int,
    location: MemoryLocation,
    unused: [u64; 2],
}

/// `CUmemAccessDesc`
#[repr(C)]
pub struct AccessDescriptor {
    location: MemoryLocation,
    flags: c_int,
}

/// `CUDA_ERROR_OUT_OF_MEMORY`
const OUT_OF_MEMORY: c_int = 2;
/// `CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR`
pub const POSIX_DESCRIPTOR: c_int = 1;
/// `CU_STREAM_CAPTURE_MODE_RELAXED`
pub const CAPTURE_RELAXED: c_int = 2;
/// `CU_EVENT_BLOCKING_SYNC` and `CU_EVENT_DISABLE_TIMING`: waiting for such an event does not spin.
pub const BLOCKING_EVENT: c_uint = 1 | 2;

impl AllocationProperties {
    /// Pinned memory on a device, which can be exported as a descriptor.
    pub fn exportable(device: c_int) -> Self {
        Self {
            kind: 1,
            handle_types: POSIX_DESCRIPTOR,
            location: MemoryLocation { kind: 1, device },
            unused: [0; 2],
        }
    }

    /// Access for reading and writing, from the device that the memory is on.
    pub fn access(&self) -> AccessDescriptor {
        AccessDescriptor { location: self.location, flags: 3 }
    }
}

/// Declares [`Driver`], with a method for each function that turns its status into a `Result`.
macro_rules! functions {
    ($($name:ident = $symbol:literal ($($argument:ident: $type:ty),*);)+) => {
        /// The driver's library and its functions. A function that this version lacks is `None`.
        pub struct Driver {
            $($name: Option<unsafe extern "system" fn($($type),*) -> c_int>,)+
            error_name: Option<unsafe extern "system" fn(c_int, *mut *const c_char) -> c_int>,
            _library: Library,
        }

        impl Driver {
            fn of(library: Library) -> Self {
                // SAFETY: each function has the type that `cuda.h` declares, and the library is kept with them.
                unsafe {
                    Self {
                        $($name: library.get($symbol.as_bytes()).ok().map(|symbol| *symbol),)+
                        error_name: library.get(b"cuGetErrorName").ok().map(|symbol| *symbol),
                        _library: library,
                    }
                }
            }

            $(
                /// # Safety
                /// As CUDA's manual says of the function.
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    let function = self.$name.ok_or_else(|| error!(Device, "CUDA's driver lacks {}", $symbol))?;
                    // SAFETY: the caller follows CUDA's manual.
                    self.check($symbol, unsafe { function($($argument),*) })
                }
            )+
        }
    };
}

functions! {
    init = "cuInit" (flags: c_uint);
    count = "cuDeviceGetCount" (count: &mut c_int);
    device = "cuDeviceGet" (device: &mut c_int, ordinal: c_int);
    uuid = "cuDeviceGetUuid_v2" (uuid: &mut [u8; 16], device: c_int);
    retain_context = "cuDevicePrimaryCtxRetain" (context: &mut CudaHandle, device: c_int);
    release_context = "cuDevicePrimaryCtxRelease_v2" (device: c_int);
    push_context = "cuCtxPushCurrent_v2" (context: CudaHandle);
    pop_context = "cuCtxPopCurrent_v2" (context: &mut CudaHandle);
    swap_capture_mode = "cuThreadExchangeStreamCaptureMode" (mode: &mut c_int);
    granularity = "cuMemGetAllocationGranularity" (bytes: &mut usize, properties: &AllocationProperties, option: c_int);
    create = "cuMemCreate" (handle: &mut u64, len: usize, properties: &AllocationProperties, flags: u64);
    release = "cuMemRelease" (handle: u64);
    export = "cuMemExportToShareableHandle" (descriptor: &mut c_int, handle: u64, kind: c_int, flags: u64);
    reserve = "cuMemAddressReserve" (address: &mut u64, len: usize, alignment: usize, hint: u64, flags: u64);
    unreserve = "cuMemAddressFree" (address: u64, len: usize);
    map = "cuMemMap" (address: u64, len: usize, offset: usize, handle: u64, flags: u64);
    unmap = "cuMemUnmap" (address: u64, len: usize);
    set_access = "cuMemSetAccess" (address: u64, len: usize, access: &AccessDescriptor, count: usize);
    create_event = "cuEventCreate" (event: &mut CudaHandle, flags: c_uint);
    destroy_event = "cuEventDestroy_v2" (event: CudaHandle);
    record_context = "cuCtxRecordEvent" (context: CudaHandle, event: CudaHandle);
    wait_for_event = "cuEventSynchronize" (event: CudaHandle);
    wait_for_context = "cuCtxSynchronize" ();
}

impl Driver {
    /// Loads and initialises the driver, once. It is never unloaded.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(|| {
            // SAFETY: loading the driver only sets up its own state.
            let library = unsafe { Library::new("libcuda.so.1") };
            let driver =
                Driver::of(library.map_err(|cause| error!(Device, "cannot load CUDA's driver: {cause}"))?);
            // SAFETY: the flags must be 0.
            unsafe { driver.init(0) }?;
            Ok(driver)
        });
        DRIVER.as_ref().map_err(Clone::clone)
    }

    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: on success, `name` points to a static string.
        let name = unsafe {
            let is_known = self.error_name.is_some_and(|function| function(status, &raw mut name) == 0);
            if is_known { CStr::from_ptr(name).to_string_lossy() } else { status.to_string().into() }
        };
        // A full card is no fault, and a fresh context would not mend it.
        let kind = if status == OUT_OF_MEMORY { ErrorKind::Overload } else { ErrorKind::Device };
        Err(Error::new(kind, format_args!("{function} failed with {name}")))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[test]
    fn a_full_card_is_overload_and_no_fault() {
        let driver = Driver::of(libloading::os::unix::Library::this().into());
        let kind = |status| driver.check("cuMemCreate", status).unwrap_err().kind();
        // `CUDA_ERROR_OUT_OF_MEMORY` and `CUDA_ERROR_ILLEGAL_ADDRESS`
        assert_eq!((kind(2), kind(700)), (ErrorKind::Overload, ErrorKind::Device));
    }
}
