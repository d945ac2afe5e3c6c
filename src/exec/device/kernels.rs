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
    /// In the order of [`BuiltIn::KERNELS`].
    pub(super) steps: Vec<Kernel>,
    pub(super) frame: Kernel,
    pub(super) users: Vec<UserKernelLauncher>,
    pub jpeg: Option<jpeg::Decoder>,
}

impl Kernels {
    /// Also compiles what outputs of `dtypes` need, so that no batch waits for the compiler.
    pub fn compile(
        device: &Device,
        dtypes: &[DType],
        decodes: bool,
        users: &[UserKernel],
        progress: &mut dyn FnMut(&WarmProgress),
    ) -> Result<Self> {
        let sources = users.iter().map(UserKernel::source).collect::<Result<Vec<_>>>()?;
        warm(device, &[&sources[..], &needed(device, dtypes, decodes)].concat(), progress)?;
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
            jpeg: if decodes { jpeg::Decoder::new(device)? } else { None },
        })
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
fn needed(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<ProgramSource> {
    let mut sources = vec![steps::source()];
    sources.extend(jpeg::Shape::new(device.info()).filter(|_| decodes).map(jpeg::Shape::source));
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
        warm(self, &needed(self, &DType::FOR_IMAGES, true), &mut progress)
    }
}
