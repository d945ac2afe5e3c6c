//! What a program is built from, and the kernels of one that is built.

use std::sync::Arc;

use super::Device;
use super::backend::Function;
use crate::base::error::Result;
use crate::base::format::DType;

/// What a program is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProgramSource {
    pub name: String,
    pub code: Vec<u8>,
    pub options: String,
    /// Whether the program is a user's, and not built in.
    pub is_user_program: bool,
    pub is_spirv: bool,
}

impl ProgramSource {
    /// One of the built-in programs.
    pub fn new(name: impl Into<String>, code: &str, options: &str) -> Self {
        let options = format!("-cl-std=CL1.2 {options}");
        Self { name: name.into(), code: code.into(), options, is_user_program: false, is_spirv: false }
    }

    /// A user's program. It is built so that the driver can describe its kernels' parameters.
    pub fn user_program(name: String, code: Vec<u8>, is_spirv: bool, options: &str) -> Self {
        Self {
            name,
            code,
            options: format!("-cl-kernel-arg-info {options}"),
            is_user_program: true,
            is_spirv,
        }
    }

    /// The built-in program that converts between pictures and tensors of `dtype`.
    pub fn convert(dtype: DType) -> Self {
        let element = ["uchar", "ushort", "uint"][dtype.size().ilog2() as usize];
        let name = format!("convert ({} bits)", 8 * dtype.size());
        Self::new(name, include_str!("../../kernels/convert.cl"), &format!("-DELEMENT={element}"))
    }

    /// The built-in program that writes general pictures into tensors.
    pub fn convert_bands() -> Self {
        let code =
            concat!(include_str!("../../kernels/floats.cl"), include_str!("../../kernels/convert_bands.cl"));
        Self::new("convert (bands)", code, "")
    }
}

/// Reports one more program that is ready.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WarmProgress {
    /// The program's name.
    pub program: String,
    /// Whether it was found already compiled.
    pub cached: bool,
    /// The programs that are ready, with this one.
    pub done: usize,
    /// The programs in all.
    pub total: usize,
}

/// Builds each program that the device does not have yet.
pub fn warm(
    device: &Device,
    sources: &[ProgramSource],
    progress: &mut dyn FnMut(&WarmProgress),
) -> Result<()> {
    for (done, source) in (1..).zip(sources) {
        let (_, cached) = device.program(source)?;
        progress(&WarmProgress { program: source.name.clone(), cached, done, total: sources.len() });
    }
    Ok(())
}

/// A kernel that jobs can launch.
#[derive(Clone)]
pub struct Kernel {
    pub function: Arc<dyn Function>,
    /// What its launches are called in statistics.
    pub label: &'static str,
    /// The most work-items in one of its work-groups.
    pub max_group: usize,
}

impl Kernel {
    /// The kernel `name` of a program, which is compiled on first use.
    pub fn new(device: &Device, source: &ProgramSource, name: &'static str) -> Result<Self> {
        Self::labelled(device, source, name, name)
    }

    /// As [`Kernel::new`], with a `label` for statistics that differs from the kernel's name.
    pub fn labelled(
        device: &Device,
        source: &ProgramSource,
        name: &str,
        label: &'static str,
    ) -> Result<Self> {
        let (built, _) = device.program(source)?;
        let function = built.program.function(name)?;
        Ok(Self { max_group: function.max_group()?, function: function.into(), label })
    }
}
