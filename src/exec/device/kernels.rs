//! The built-in and users' kernels that a pipeline launches.

use super::launcher::UserKernelLauncher;
use super::{UserKernel, jpeg, steps};
use crate::base::error::Result;
use crate::base::format::DType;
use crate::device::programs::{Kernel, Recipe, warm};
use crate::device::{Device, WarmProgress};

/// The kernels with which a pipeline works on samples.
pub struct Kernels {
    /// In the order of [`steps::KERNELS`].
    pub(super) steps: Vec<Kernel>,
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
        let recipes = users.iter().map(UserKernel::recipe).collect::<Result<Vec<_>>>()?;
        warm(device, &[&recipes[..], &needed(device, dtypes, decodes)].concat(), progress)?;
        Ok(Self {
            steps: steps::KERNELS
                .iter()
                .map(|name| Kernel::new(device, &steps::recipe(), name))
                .collect::<Result<_>>()?,
            users: users
                .iter()
                .zip(&recipes)
                .map(|(user, recipe)| user.compile(device, recipe))
                .collect::<Result<_>>()?,
            jpeg: if decodes { jpeg::Decoder::new(device)? } else { None },
        })
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
fn needed(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<Recipe> {
    let mut recipes = vec![steps::recipe()];
    recipes.extend(jpeg::Shape::new(device.info()).filter(|_| decodes).map(jpeg::Shape::recipe));
    for recipe in dtypes.iter().map(|&dtype| Recipe::convert(dtype)) {
        if !recipes.contains(&recipe) {
            recipes.push(recipe);
        }
    }
    recipes
}

impl Device {
    /// Compiles every built-in program now, and into the cache on disk. Blocks until it is done.
    pub fn warm(&self, mut progress: impl FnMut(&WarmProgress)) -> Result<()> {
        warm(self, &needed(self, &DType::FOR_IMAGES, true), &mut progress)
    }
}
