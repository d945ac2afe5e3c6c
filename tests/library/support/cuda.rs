//! Memory on the first NVIDIA GPU, straight from CUDA's driver.
#![cfg(target_os = "linux")]

use std::ffi::CStr;
use std::os::fd::{FromRawFd, OwnedFd};

/// Calls a function whose arguments are all whole numbers or addresses, which travel in registers.
fn call<const N: usize>(name: &CStr, arguments: [usize; N]) {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> i32;
    let [a, b, c, d, e] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: each caller passes what `cuda.h` declares.
    let status = unsafe {
        let function = libc::dlsym(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW), name.as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<Function>>(function).expect("CUDA's driver is there")(
            a, b, c, d, e,
        )
    };
    assert_eq!(status, 0, "{name:?}");
}

fn at<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value).expose_provenance()
}

pub struct CudaMemory {
    address: usize,
    pub len: usize,
}

impl CudaMemory {
    /// The smallest allocation that can be exported, and its descriptor.
    pub fn new() -> (Self, OwnedFd) {
        let (mut context, mut len, mut handle, mut address, mut descriptor) = (0usize, 0, 0, 0, 0);
        // Pinned, for a file descriptor, on device 0; and then readable and writable from there.
        let (mut properties, mut access) = ([1i32, 1, 1, 0, 0, 0, 0, 0], [1i32, 0, 3]);
        call(c"cuInit", []);
        call(c"cuDevicePrimaryCtxRetain", [at(&mut context)]);
        call(c"cuCtxSetCurrent", [context]);
        call(c"cuMemGetAllocationGranularity", [at(&mut len), at(&mut properties)]);
        call(c"cuMemCreate", [at(&mut handle), len, at(&mut properties)]);
        call(c"cuMemAddressReserve", [at(&mut address), len]);
        call(c"cuMemMap", [address, len, 0, handle]);
        call(c"cuMemSetAccess", [address, len, at(&mut access), 1]);
        call(c"cuMemExportToShareableHandle", [at(&mut descriptor), handle, 1]);
        // SAFETY: the descriptor is new.
        (Self { address, len }, unsafe { OwnedFd::from_raw_fd(descriptor) })
    }

    pub fn fill(&self, bytes: &[u8]) {
        call(c"cuMemcpyHtoD_v2", [self.address, bytes.as_ptr().expose_provenance(), bytes.len()]);
        call(c"cuCtxSynchronize", []);
    }
}

pub fn read_with_cuda(address: u64, len: usize) -> Vec<u8> {
    let (mut context, mut bytes) = (0usize, vec![0u8; len]);
    call(c"cuDevicePrimaryCtxRetain", [at(&mut context)]);
    call(c"cuCtxSetCurrent", [context]);
    call(c"cuMemcpyDtoH_v2", [bytes.as_mut_ptr().expose_provenance(), address as usize, len]);
    bytes
}
