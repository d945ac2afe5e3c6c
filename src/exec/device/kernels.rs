//! The built-in and users' kernels that a pipeline launches.

use super::launcher::UserKernelLauncher;
use super::{jpeg, steps};
use crate::base::error::Result;
use crate::base::format::DType;
use crate::device::programs::{Kernel, ProgramSource, warm};
use crate::device::{Device, UserKernel, WarmProgress};
use crate::steps::BuiltIn;

/// The kernels with which a pipeline works on samples.
pub struct Kernels {
    /// The built-in steps' kernels, in the order of [`BuiltIn::KERNELS`].
    pub(super) steps: Vec<Kernel>,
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
        let steps = steps::source();
        Ok(Self {
            steps: BuiltIn::KERNELS
                .iter()
                .map(|name| Kernel::new(device, &steps, name))
                .collect::<Result<_>>()?,
            frame: Kernel::new(device, &steps, steps::FRAME_KERNEL)?,
            users: users
                .iter()
                .zip(&sources)
                .map(|(user, source)| UserKernelLauncher::new(device, user, source))
                .collect::<Result<_>>()?,
            jpeg: if decodes { jpeg::JpegKernels::new(device)? } else { None },
        })
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
fn built_in_programs(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<ProgramSource> {
    let mut sources = vec![steps::source()];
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
        warm(self, &built_in_programs(self, &DType::FOR_IMAGES, true), &mut progress)
    }
}
