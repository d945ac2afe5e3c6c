//! What a program is built from, and the kernels of one that is built.

use std::borrow::Cow;
use std::sync::Arc;

use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, get_kernel_work_group_info};

use super::Device;
use super::cl::{self, Explain, Program};
use crate::base::error::Result;
use crate::base::format::DType;

/// What a program is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub name: String,
    pub code: Cow<'static, [u8]>,
    pub options: String,
    pub is_users: bool,
    pub is_spirv: bool,
}

impl Recipe {
    pub fn new(name: impl Into<String>, source: &'static str, options: &str) -> Self {
        let options = format!("-cl-std=CL1.2 {options}");
        Self { name: name.into(), code: source.as_bytes().into(), options, is_users: false, is_spirv: false }
    }

    pub fn users(name: String, code: Vec<u8>, is_spirv: bool, options: &str) -> Self {
        Self {
            name,
            code: code.into(),
            options: format!("-cl-kernel-arg-info {options}"),
            is_users: true,
            is_spirv,
        }
    }

    pub fn convert(dtype: DType) -> Self {
        let element = ["uchar", "ushort", "uint"][dtype.size().ilog2() as usize];
        let name = format!("convert ({} bits)", 8 * dtype.size());
        Self::new(name, include_str!("../../kernels/convert.cl"), &format!("-DELEMENT={element}"))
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

pub fn warm(device: &Device, recipes: &[Recipe], progress: &mut dyn FnMut(&WarmProgress)) -> Result<()> {
    for (done, recipe) in (1..).zip(recipes) {
        let (_, cached) = device.program(recipe)?;
        progress(&WarmProgress { program: recipe.name.clone(), cached, done, total: recipes.len() });
    }
    Ok(())
}

/// A kernel of a compiled program, by name. The kernel object itself is the scheduler's.
#[derive(Clone)]
pub struct Kernel {
    pub program: Arc<Program>,
    pub name: Arc<str>,
    /// What its launches are called in statistics.
    pub label: &'static str,
    /// The most items in one of its work-groups.
    pub max_group: usize,
}

impl Kernel {
    pub fn new(device: &Device, recipe: &Recipe, name: &'static str) -> Result<Self> {
        Self::named(device, recipe, name, name)
    }

    pub fn named(device: &Device, recipe: &Recipe, name: &str, label: &'static str) -> Result<Self> {
        let program = device.program(recipe)?.0.program.clone();
        let probe = cl::Kernel::create(&program, name)?;
        let max_group =
            get_kernel_work_group_info(probe.raw(), device.raw_device(), CL_KERNEL_WORK_GROUP_SIZE);
        Ok(Self { program, name: name.into(), label, max_group: max_group.explain("query a kernel")?.into() })
    }
}

impl Kernel {
    /// Whether the driver takes 32 bits for each parameter that is said to be a scalar.
    pub fn takes_words(&self, are_scalars: impl Iterator<Item = bool>) -> Result<bool> {
        let (probe, word) = (cl::Kernel::create(&self.program, &self.name)?, 0u32);
        // SAFETY: no other thread has this kernel object, and the driver copies the word.
        let takes =
            |at| unsafe { cl3::kernel::set_kernel_arg(probe.raw(), at, 4, (&raw const word).cast()) }.is_ok();
        Ok((0..).zip(are_scalars).all(|(at, is_scalar)| !is_scalar || takes(at)))
    }
}
