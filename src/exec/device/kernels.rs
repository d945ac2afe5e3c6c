//! The built-in and users' kernels that a pipeline launches.

use std::sync::OnceLock;

use super::launcher::UserKernelLauncher;
use super::{jpeg, masks, steps};
use crate::base::error::Result;
use crate::base::format::DType;
use crate::device::programs::{Kernel, ProgramSource, warm};
use crate::device::{Device, UserKernel, WarmProgress};
use crate::plan::{Plan, Step};
use crate::steps::BuiltIn;

/// The kernels with which a pipeline works on samples.
pub struct Kernels {
    /// The built-in steps' kernels, in the order of [`BuiltIn::KERNELS`]. Those of the first program are always there,
    /// and another program is compiled when a batch first needs it.
    steps: Vec<OnceLock<Kernel>>,
    /// Converts frames of plain pixels.
    pub(super) frame: Kernel,
    pub(super) users: Vec<UserKernelLauncher>,
    /// `None` where the device decodes no JPEG.
    pub jpeg: Option<jpeg::JpegKernels>,
}

impl Kernels {
    /// Compiles these kernels, and also those that outputs of `dtypes` need, so that no batch waits for the compiler.
    pub fn compile(
        device: &Device,
        dtypes: &[DType],
        decodes: bool,
        users: &[UserKernel],
        progress: &mut dyn FnMut(&WarmProgress),
    ) -> Result<Self> {
        let sources = users.iter().map(UserKernel::source).collect::<Result<Vec<_>>>()?;
        warm(device, &[&sources[..], &built_in_programs(device, dtypes, decodes)].concat(), progress)?;
        let kernels = Self {
            steps: vec![OnceLock::new(); BuiltIn::KERNELS.len()],
            frame: Kernel::new(device, &steps::source(&BuiltIn::PROGRAMS[0]), steps::FRAME_KERNEL)?,
            users: users
                .iter()
                .zip(&sources)
                .map(|(user, source)| UserKernelLauncher::new(device, user, source))
                .collect::<Result<_>>()?,
            jpeg: if decodes { jpeg::JpegKernels::new(device)? } else { None },
        };
        kernels.compile_steps(device, BuiltIn::PROGRAMS[0].name)?;
        Ok(kernels)
    }

    /// Compiles the steps' program with this name. Blocks meanwhile.
    pub(super) fn compile_steps(&self, device: &Device, name: &str) -> Result<()> {
        let program =
            BuiltIn::PROGRAMS.iter().find(|program| program.name == name).expect("a step has named it");
        let source = steps::source(program);
        for (kernel, slot) in
            BuiltIn::KERNELS.iter().zip(&self.steps).filter(|(kernel, _)| kernel.program == name)
        {
            _ = slot.set(Kernel::new(device, &source, kernel.name)?);
        }
        Ok(())
    }

    /// The name of a program that a plan needs, and that is not compiled yet.
    pub(super) fn missing_program(&self, plan: &Plan) -> Option<&'static str> {
        let mut kernels = plan.steps.iter().filter_map(Step::as_built_in).map(BuiltIn::kernel);
        kernels
            .find(|&kernel| self.steps[kernel].get().is_none())
            .map(|kernel| BuiltIn::KERNELS[kernel].program)
    }

    /// The kernel with this index in [`BuiltIn::KERNELS`].
    pub(super) fn step(&self, kernel: usize) -> &Kernel {
        self.steps[kernel].get().expect("a batch compiles its programs first")
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
fn built_in_programs(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<ProgramSource> {
    let mut sources = vec![steps::source(&BuiltIn::PROGRAMS[0])];
    sources.extend(jpeg::GroupSizes::new(device.info()).filter(|_| decodes).map(jpeg::GroupSizes::source));
    for source in dtypes.iter().map(|&dtype| ProgramSource::convert(dtype)) {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

impl Device {
    /// Compiles every built-in program now, and into the cache on disk. Blocks until it is done.
    pub fn warm(&self, mut progress: impl FnMut(&WarmProgress)) -> Result<()> {
        let mut sources = built_in_programs(self, &DType::FOR_IMAGES, true);
        sources.extend(BuiltIn::PROGRAMS[1..].iter().map(steps::source));
        sources.extend([ProgramSource::convert_bands(), masks::source()]);
        warm(self, &sources, &mut progress)
    }
}
