//! NVIDIA's OpenCL driver where no ICD file names it, as in most containers.
//!
//! OpenCL's loader passes each call on through a table that the driver's own objects point to. So a platform that
//! comes straight from the driver works with the loader, although the loader does not list it.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;
use opencl3::platform::Platform;

use crate::device::backend::RawHandle;

pub const LIBRARY: &str = "libnvidia-opencl.so.1";

/// `clIcdGetPlatformIDsKHR`
type ListPlatforms = unsafe extern "system" fn(u32, *mut *mut c_void, *mut u32) -> i32;
/// `clGetExtensionFunctionAddress`, which every driver exports for the loader.
type FindFunction = unsafe extern "system" fn(*const c_char) -> Option<ListPlatforms>;

/// The driver's platform, if its library is installed and finds a card.
pub fn nvidia_platform() -> Option<Platform> {
    static PLATFORM: LazyLock<Option<RawHandle>> = LazyLock::new(|| {
        let mut platform = std::ptr::null_mut();
        // SAFETY: these are the loader's own steps, with the types of `cl_khr_icd`. The library is never unloaded.
        let status = unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(LIBRARY).ok()?);
            let find = library.get::<FindFunction>(b"clGetExtensionFunctionAddress").ok()?;
            find(c"clIcdGetPlatformIDsKHR".as_ptr())?(1, &raw mut platform, &mut 0)
        };
        (status == 0 && !platform.is_null()).then_some(RawHandle(platform))
    });
    PLATFORM.map(|platform| Platform::new(platform.0))
}
