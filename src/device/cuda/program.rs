//! Programs that CUDA has loaded from OpenCL's PTX.

use std::collections::HashMap;
use std::ffi::{CString, c_int};
use std::sync::Arc;

use super::card::Card;
use super::driver::CudaHandle;
use super::ptx;
use crate::device::KernelInfo;
use crate::device::backend::{DeviceFault, Function, Program, RawHandle};

/// `CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK` and `CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES`
const MAX_GROUP: c_int = 0;
const LOCAL_BYTES: c_int = 1;

/// A loaded module. Its program and its kernels share it.
struct Module {
    card: Arc<Card>,
    handle: CudaHandle,
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: a job holds its kernels until it has ended, so none of them runs.
        _ = self.card.enter(|driver| unsafe { driver.unload_module(self.handle) });
    }
}

pub struct CudaProgram {
    module: Arc<Module>,
    /// The PTX as OpenCL gave it, so that both back ends share the cache on disk.
    binary: Vec<u8>,
    kernels: Vec<KernelInfo>,
    takes_32_bits: HashMap<String, Vec<bool>>,
}

fn c_string(text: &str) -> Result<CString, DeviceFault> {
    CString::new(text).map_err(|cause| DeviceFault::Unsupported(cause.to_string()))
}

impl CudaProgram {
    /// `kernels` is what OpenCL says of the program.
    pub fn load(card: &Arc<Card>, binary: &[u8], kernels: Vec<KernelInfo>) -> Result<Self, DeviceFault> {
        let adapted = ptx::adapt(&String::from_utf8_lossy(binary)).map_err(DeviceFault::Unsupported)?;
        let text = c_string(&adapted.text)?;
        let mut handle = 0;
        // SAFETY: the text ends in a zero, and the driver checks it.
        card.enter(|driver| unsafe { driver.load_module(&mut handle, text.as_ptr()) })?;
        let module = Arc::new(Module { card: card.clone(), handle });
        Ok(Self { module, binary: binary.into(), kernels, takes_32_bits: adapted.takes_32_bits })
    }
}

impl Program for CudaProgram {
    fn binary(&self) -> Option<Vec<u8>> {
        Some(self.binary.clone())
    }

    fn describe(&self) -> Result<Vec<KernelInfo>, DeviceFault> {
        Ok(self.kernels.clone())
    }

    fn function(&self, name: &str) -> Result<Box<dyn Function>, DeviceFault> {
        let Module { card, handle: module } = &*self.module;
        let name = c_string(name)?;
        let mut handle = 0;
        // SAFETY: the module is loaded, and the name ends in a zero.
        card.enter(|driver| unsafe { driver.function(&mut handle, *module, name.as_ptr()) })?;
        Ok(Box::new(CudaFunction { module: self.module.clone(), handle }))
    }

    fn takes_32_bit_values(&self, name: &str, parameters: &[usize]) -> Result<bool, DeviceFault> {
        let known = self.takes_32_bits.get(name).map_or(&[][..], Vec::as_slice);
        Ok(parameters.iter().all(|&index| known.get(index) == Some(&true)))
    }
}

struct CudaFunction {
    module: Arc<Module>,
    handle: CudaHandle,
}

impl CudaFunction {
    fn attribute(&self, attribute: c_int) -> Result<usize, DeviceFault> {
        let mut value = 0;
        let card = &self.module.card;
        // SAFETY: the function's module is loaded.
        card.enter(|driver| unsafe { driver.function_attribute(&mut value, attribute, self.handle) })?;
        Ok(value as usize)
    }
}

impl Function for CudaFunction {
    fn handle(&self) -> RawHandle {
        RawHandle(std::ptr::without_provenance_mut(self.handle))
    }

    fn max_group(&self) -> Result<usize, DeviceFault> {
        self.attribute(MAX_GROUP)
    }

    fn has_local_variables(&self) -> Result<bool, DeviceFault> {
        Ok(self.attribute(LOCAL_BYTES)? > 0)
    }
}
