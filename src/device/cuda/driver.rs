//! The part of CUDA's driver API that feedmill uses, loaded at run time. The types are those of `cuda.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::sync::LazyLock;

use libloading::Library;

use crate::base::error::{Error, Result, error};
use crate::device::backend::DeviceFault;

/// A context, a stream, an event, a module or another of the driver's objects.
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

/// `CUmemPoolProps`
#[repr(C)]
pub struct PoolProperties {
    kind: c_int,
    handle_types: c_int,
    location: MemoryLocation,
    unused: [u64; 9],
}

impl PoolProperties {
    pub fn on(device: c_int) -> Self {
        Self { kind: 1, handle_types: 0, location: MemoryLocation { kind: 1, device }, unused: [0; 9] }
    }
}

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`
#[repr(C)]
pub struct ExternalHandle {
    kind: c_int,
    padding: c_int,
    descriptor: c_int,
    unused_handle: [c_int; 3],
    len: u64,
    unused: [u64; 9],
}

impl ExternalHandle {
    pub fn opaque(descriptor: c_int, len: usize) -> Self {
        Self { kind: 1, padding: 0, descriptor, unused_handle: [0; 3], len: len as u64, unused: [0; 9] }
    }
}

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`
#[repr(C)]
pub struct ExternalRange {
    offset: u64,
    len: u64,
    unused: [u64; 9],
}

impl ExternalRange {
    pub fn first(len: usize) -> Self {
        Self { offset: 0, len: len as u64, unused: [0; 9] }
    }
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
pub struct RowCopy {
    pub from: DeviceRows,
    pub to: DeviceRows,
    pub row_bytes: usize,
    pub rows: usize,
}

/// One side of a [`RowCopy`].
#[repr(C)]
pub struct DeviceRows {
    origin: [usize; 2],
    memory_kind: c_int,
    unused_host: usize,
    address: u64,
    unused_array: CudaHandle,
    stride: usize,
}

impl DeviceRows {
    pub fn at(address: u64, stride: usize) -> Self {
        Self { origin: [0; 2], memory_kind: 2, unused_host: 0, address, unused_array: 0, stride }
    }
}

/// `CUDA_ERROR_OUT_OF_MEMORY`
const OUT_OF_MEMORY: c_int = 2;
/// `CUDA_ERROR_NOT_READY`
const NOT_READY: c_int = 600;

/// Whether every later call in the context gives this status too. These are an uncorrectable fault of the memory or
/// of a link, and a kernel's bad address, timeout, assertion, stack, instruction or other exception.
fn is_sticky(status: c_int) -> bool {
    matches!(status, 214 | 220 | 700 | 702 | 710 | 714..=719)
}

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

/// Declares a struct for a library, with a method for each function that turns its status into a `Result`.
macro_rules! functions {
    ($library:ident; $($name:ident = $symbol:literal ($($argument:ident: $type:ty),*);)+) => {
        /// One of the driver's libraries, and its functions. A function that this version lacks is `None`.
        pub struct $library {
            $($name: Option<unsafe extern "system" fn($($type),*) -> c_int>,)+
            _library: Library,
        }

        impl $library {
            fn of(library: Library) -> Self {
                // SAFETY: each function has the type that NVIDIA's header declares, and the library is kept with them.
                unsafe {
                    Self {
                        $($name: library.get($symbol.as_bytes()).ok().map(|symbol| *symbol),)+
                        _library: library,
                    }
                }
            }

            $(
                /// # Safety
                /// As NVIDIA's manual says of the function.
                #[allow(clippy::too_many_arguments, reason = "they are CUDA's")]
                pub unsafe fn $name(&self, $($argument: $type),*) -> CudaResult<()> {
                    let function = self.$name.ok_or(CudaError { function: $symbol, status: None })?;
                    // SAFETY: the caller follows the manual.
                    match unsafe { function($($argument),*) } {
                        0 => Ok(()),
                        status => Err(CudaError { function: $symbol, status: Some(status) }),
                    }
                }
            )+
        }
    };
}
pub(super) use functions;

functions! {
    Driver;
    error_name = "cuGetErrorName" (status: c_int, name: &mut *const c_char);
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
    capture_status = "cuStreamIsCapturing" (stream: CudaHandle, status: &mut c_int);
    record_event = "cuEventRecord" (event: CudaHandle, stream: CudaHandle);
    time_between = "cuEventElapsedTime" (milliseconds: &mut f32, start: CudaHandle, end: CudaHandle);
    priority_range = "cuCtxGetStreamPriorityRange" (least: &mut c_int, greatest: &mut c_int);
    create_stream = "cuStreamCreateWithPriority" (stream: &mut CudaHandle, flags: c_uint, priority: c_int);
    destroy_stream = "cuStreamDestroy_v2" (stream: CudaHandle);
    query_stream = "cuStreamQuery" (stream: CudaHandle);
    wait_for_stream = "cuStreamSynchronize" (stream: CudaHandle);
    create_pool = "cuMemPoolCreate" (pool: &mut CudaHandle, properties: &PoolProperties);
    set_pool_attribute = "cuMemPoolSetAttribute" (pool: CudaHandle, attribute: c_int, value: &u64);
    destroy_pool = "cuMemPoolDestroy" (pool: CudaHandle);
    allocate_in_order = "cuMemAllocFromPoolAsync" (address: &mut u64, len: usize, pool: CudaHandle, stream: CudaHandle);
    free_in_order = "cuMemFreeAsync" (address: u64, stream: CudaHandle);
    free = "cuMemFree_v2" (address: u64);
    pin = "cuMemHostAlloc" (address: &mut *mut c_void, len: usize, flags: c_uint);
    unpin = "cuMemFreeHost" (address: *mut c_void);
    import = "cuImportExternalMemory" (memory: &mut CudaHandle, handle: &ExternalHandle);
    map_import = "cuExternalMemoryGetMappedBuffer" (address: &mut u64, memory: CudaHandle, range: &ExternalRange);
    destroy_import = "cuDestroyExternalMemory" (memory: CudaHandle);
    upload = "cuMemcpyHtoDAsync_v2" (to: u64, from: *const c_void, len: usize, stream: CudaHandle);
    download = "cuMemcpyDtoHAsync_v2" (to: *mut c_void, from: u64, len: usize, stream: CudaHandle);
    copy = "cuMemcpyDtoDAsync_v2" (to: u64, from: u64, len: usize, stream: CudaHandle);
    copy_rows = "cuMemcpy2DAsync_v2" (copy: &RowCopy, stream: CudaHandle);
    load_module = "cuModuleLoadData" (module: &mut CudaHandle, text: *const c_char);
    unload_module = "cuModuleUnload" (module: CudaHandle);
    function = "cuModuleGetFunction" (function: &mut CudaHandle, module: CudaHandle, name: *const c_char);
    function_attribute = "cuFuncGetAttribute" (value: &mut c_int, attribute: c_int, function: CudaHandle);
    launch = "cuLaunchKernel" (
        function: CudaHandle, groups_x: c_uint, groups_y: c_uint, groups_z: c_uint, items_x: c_uint, items_y: c_uint,
        items_z: c_uint, shared_bytes: c_uint, stream: CudaHandle, arguments: *const *const c_void, extra: *const c_void
    );
}

/// The driver, or why it cannot be loaded. It is never unloaded.
static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(|| {
    // SAFETY: loading the driver only sets up its own state.
    let library = unsafe { Library::new("libcuda.so.1") };
    Ok(Driver::of(library.map_err(|cause| error!(Device, "cannot load CUDA's driver: {cause}"))?))
});

impl Driver {
    /// Loads and initialises the driver.
    pub fn get() -> Result<&'static Self> {
        let driver = DRIVER.as_ref().map_err(Clone::clone)?;
        // SAFETY: the flags must be 0. A further call changes nothing.
        unsafe { driver.init(0) }?;
        Ok(driver)
    }
}

pub type CudaResult<T> = Result<T, CudaError>;

/// A call of the driver that has failed.
#[derive(Clone, Copy, Debug)]
pub struct CudaError {
    pub(super) function: &'static str,
    /// `None` where the driver lacks the function.
    pub(super) status: Option<c_int>,
}

impl CudaError {
    /// Whether a query has only found the work unfinished.
    pub fn is_not_ready(self) -> bool {
        self.status == Some(NOT_READY)
    }

    pub fn is_out_of_memory(self) -> bool {
        self.status == Some(OUT_OF_MEMORY)
    }

    /// Whether the context will run nothing more, for any of its users.
    pub fn has_poisoned_context(self) -> bool {
        self.status.is_some_and(is_sticky)
    }
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(status) = self.status else { return write!(f, "CUDA's driver lacks {}", self.function) };
        let mut name = std::ptr::null();
        // SAFETY: on success, `name` points to a static string.
        let name = unsafe {
            let is_known = DRIVER.as_ref().is_ok_and(|driver| driver.error_name(status, &mut name).is_ok());
            if is_known { CStr::from_ptr(name).to_string_lossy() } else { status.to_string().into() }
        };
        write!(f, "{} failed with {name}", self.function)?;
        if self.has_poisoned_context() {
            f.write_str(
                ". That has poisoned CUDA's primary context, which also holds the program's own tensors, so nothing \
                 more can run on this card until the process is started again",
            )?;
        }
        Ok(())
    }
}

impl From<CudaError> for DeviceFault {
    /// A full card is no fault, and a fresh context would not mend it.
    fn from(cause: CudaError) -> Self {
        if cause.is_out_of_memory() {
            Self::OutOfMemory(cause.to_string())
        } else {
            Self::Lost(cause.to_string())
        }
    }
}

impl From<CudaError> for Error {
    fn from(cause: CudaError) -> Self {
        DeviceFault::from(cause).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;

    #[test]
    fn a_full_card_is_overload_and_only_a_sticky_fault_is_said_to_poison_the_context() {
        let outcome = |status| {
            let error = Error::from(CudaError { function: "cuMemCreate", status: Some(status) });
            (error.kind(), error.message().contains("poisoned"))
        };
        // `CUDA_ERROR_OUT_OF_MEMORY`, `CUDA_ERROR_INVALID_VALUE` and `CUDA_ERROR_ILLEGAL_ADDRESS`
        assert_eq!(
            [2, 1, 700].map(outcome),
            [(ErrorKind::Overload, false), (ErrorKind::Device, false), (ErrorKind::Device, true)]
        );
    }
}
