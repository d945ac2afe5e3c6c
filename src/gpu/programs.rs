//! The programs that a pipeline needs, and their kernels.

use std::borrow::Cow;
use std::sync::Arc;

use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, get_kernel_work_group_info};

use super::caller::Caller;
use super::cl::{self, Explain, Program};
use super::{Device, UserKernel, jpeg, steps};
use crate::error::Result;
use crate::format::DType;

/// What a program is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub(super) name: String,
    pub(super) code: Cow<'static, [u8]>,
    pub(super) options: String,
    pub(super) is_users: bool,
    pub(super) is_spirv: bool,
}

impl Recipe {
    pub(super) fn new(name: impl Into<String>, source: &'static str, options: &str) -> Self {
        let options = format!("-cl-std=CL1.2 {options}");
        Self { name: name.into(), code: source.as_bytes().into(), options, is_users: false, is_spirv: false }
    }

    pub(super) fn users(name: String, code: Vec<u8>, is_spirv: bool, options: &str) -> Self {
        Self {
            name,
            code: code.into(),
            options: format!("-cl-kernel-arg-info {options}"),
            is_users: true,
            is_spirv,
        }
    }

    pub(super) fn convert(dtype: DType) -> Self {
        let element = ["uchar", "ushort", "uint"][dtype.size().ilog2() as usize];
        let name = format!("convert ({} bits)", 8 * dtype.size());
        Self::new(name, include_str!("../../kernels/convert.cl"), &format!("-DELEMENT={element}"))
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
pub fn needed(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<Recipe> {
    let mut recipes = vec![steps::recipe()];
    recipes.extend(jpeg::Shape::new(device.info()).filter(|_| decodes).map(jpeg::Shape::recipe));
    for recipe in dtypes.iter().map(|&dtype| Recipe::convert(dtype)) {
        if !recipes.contains(&recipe) {
            recipes.push(recipe);
        }
    }
    recipes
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

pub fn warm(device: &Device, recipes: &[Recipe], progress: &mut dyn FnMut(&WarmProgress)) -> Result<()> {
    for (done, recipe) in (1..).zip(recipes) {
        let (_, cached) = device.0.programs.get(device, recipe)?;
        progress(&WarmProgress { program: recipe.name.clone(), cached, done, total: recipes.len() });
    }
    Ok(())
}

/// A kernel of a compiled program, by name. The kernel object itself is the scheduler's.
#[derive(Clone)]
pub struct Kernel {
    pub(super) program: Arc<Program>,
    pub(super) name: Arc<str>,
    /// What its launches are called in statistics.
    pub(super) label: &'static str,
    /// The most items in one of its work-groups.
    pub(super) max_group: usize,
}

impl Kernel {
    pub(super) fn new(device: &Device, recipe: &Recipe, name: &'static str) -> Result<Self> {
        Self::named(device, recipe, name, name)
    }

    pub(super) fn named(device: &Device, recipe: &Recipe, name: &str, label: &'static str) -> Result<Self> {
        let program = device.0.programs.get(device, recipe)?.0.program.clone();
        let probe = cl::Kernel::create(&program, name)?;
        let max_group =
            get_kernel_work_group_info(probe.raw(), device.raw_device(), CL_KERNEL_WORK_GROUP_SIZE);
        Ok(Self { program, name: name.into(), label, max_group: max_group.explain("query a kernel")?.into() })
    }
}

/// The kernels with which a pipeline works on samples.
pub struct Kernels {
    /// In the order of [`steps::KERNELS`].
    pub(super) steps: Vec<Kernel>,
    pub(super) users: Vec<Caller>,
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
