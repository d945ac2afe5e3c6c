//! Builds OpenCL programs, and describes their kernels.

use std::ffi::CString;
use std::ptr::null_mut;

use opencl3::device::Device;
use opencl3::kernel::{
    CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_LOCAL, Kernel,
};
use opencl3::program::{Program, build_program};

use super::OpenClBackend;
use super::objects::{OrFault, Owned};
use crate::device::KernelInfo;
use crate::device::backend::{self, DeviceFault, Function, RawHandle};
use crate::device::programs::ProgramSource;

/// A program that was built for one device.
pub struct OpenClProgram {
    program: Owned<Program>,
    device: Device,
}

impl OpenClProgram {
    pub fn compile(backend: &OpenClBackend, source: &ProgramSource) -> Result<Self, DeviceFault> {
        let created = if source.is_spirv {
            Program::create_from_il(&backend.context, &source.code)
        } else {
            // The text is never empty: to the driver, a length of 0 means that it ends at a zero byte.
            Program::create_from_source(&backend.context, &(String::from_utf8_lossy(&source.code) + "\n"))
        };
        Self::build(created, backend.device, source)
    }

    pub fn load(backend: &OpenClBackend, source: &ProgramSource, binary: &[u8]) -> Result<Self, DeviceFault> {
        // SAFETY: the device is the context's own, and the binary came from this driver.
        let created =
            unsafe { Program::create_from_binary(&backend.context, &[backend.device.id()], &[binary]) };
        Self::build(created, backend.device, source)
    }

    fn build(
        created: opencl3::Result<Program>,
        device: Device,
        source: &ProgramSource,
    ) -> Result<Self, DeviceFault> {
        let program = Owned::new(created.or_fault("create a program")?);
        let options = CString::new(source.options.as_str()).unwrap_or_default();
        // `Program::build` would also keep the kernels' names on the heap, which `Owned` never frees.
        let built = build_program(program.get(), &[device.id()], &options, None, null_mut());
        if let Err(cause) = built.or_fault("build") {
            let log = program.get_build_log(device.id()).unwrap_or_default();
            return Err(DeviceFault::Compile(format!("{cause}\n{}", log.trim())));
        }
        Ok(Self { program, device })
    }

    fn kernel(&self, name: &str) -> Result<Owned<Kernel>, DeviceFault> {
        Ok(Owned::new(Kernel::create(&self.program, name).or_fault(&format!("find the kernel `{name}`"))?))
    }

    fn describe_kernel(&self, name: &str) -> Result<KernelInfo, DeviceFault> {
        let kernel = self.kernel(name)?;
        let parameter = |index: u32| {
            let space = match kernel.get_arg_address_qualifier(index).ok()? {
                CL_KERNEL_ARG_ADDRESS_GLOBAL => "global ",
                CL_KERNEL_ARG_ADDRESS_CONSTANT => "constant ",
                CL_KERNEL_ARG_ADDRESS_LOCAL => "local ",
                _ => "",
            };
            Some(format!(
                "{space}{} {}",
                kernel.get_arg_type_name(index).ok()?,
                kernel.get_arg_name(index).ok()?
            ))
        };
        let count = kernel.num_args().or_fault("query a kernel")?;
        let parameters = (0..count).map(|index| parameter(index).unwrap_or("?".into())).collect();
        Ok(KernelInfo { name: name.into(), parameters })
    }
}

impl backend::Program for OpenClProgram {
    fn binary(&self) -> Option<Vec<u8>> {
        // A context may have several devices, of which only one was built for.
        self.program.get_binaries().ok()?.into_iter().find(|binary| !binary.is_empty())
    }

    fn describe(&self) -> Result<Vec<KernelInfo>, DeviceFault> {
        // Where there are no kernels, PoCL gives stray bytes for their names.
        if self.program.get_num_kernels().or_fault("list the kernels")? == 0 {
            return Ok(Vec::new());
        }
        let names = self.program.get_kernel_names().or_fault("list the kernels")?;
        names.split(';').filter(|name| !name.is_empty()).map(|name| self.describe_kernel(name)).collect()
    }

    fn function(&self, name: &str) -> Result<Box<dyn Function>, DeviceFault> {
        Ok(Box::new(OpenClFunction { kernel: self.kernel(name)?, device: self.device }))
    }

    fn takes_32_bit_values(&self, name: &str, parameters: &[usize]) -> Result<bool, DeviceFault> {
        let probe = self.kernel(name)?;
        // SAFETY: no other thread has this kernel object, and the driver copies the word.
        Ok(parameters.iter().all(|&index| unsafe { probe.set_arg(index as u32, &0u32) }.is_ok()))
    }
}

/// A kernel object, and the device that its limits are asked for.
struct OpenClFunction {
    kernel: Owned<Kernel>,
    device: Device,
}

// SAFETY: all calls on a kernel object are thread-safe but setting its arguments, which only its one scheduler does.
unsafe impl Sync for OpenClFunction {}

impl Function for OpenClFunction {
    fn handle(&self) -> RawHandle {
        RawHandle(self.kernel.get())
    }

    fn max_group(&self) -> Result<usize, DeviceFault> {
        self.kernel.get_work_group_size(self.device.id()).or_fault("query a kernel")
    }

    fn has_local_variables(&self) -> Result<bool, DeviceFault> {
        // NVIDIA's driver counts one byte where there are none.
        Ok(self.kernel.get_local_mem_size(self.device.id()).or_fault("query a kernel")? > 1)
    }
}
