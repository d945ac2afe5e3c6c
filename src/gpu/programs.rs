//! The programs of a device, compiled on first use and one at a time.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use cl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, get_kernel_work_group_info};
use cl3::program::*;
use parking_lot::Mutex;

use super::cl::{self, Explain, Program};
use super::{Device, cache, jpeg};
use crate::error::{Result, error};
use crate::format::DType;

/// What a program is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipe {
    name: String,
    source: &'static str,
    options: String,
}

impl Recipe {
    pub(super) fn new(name: impl Into<String>, source: &'static str, options: &str) -> Self {
        Self { name: name.into(), source, options: format!("-cl-std=CL1.2 {options}") }
    }

    fn resample() -> Self {
        Self::new(
            "resample",
            concat!(include_str!("../../kernels/slice.cl"), include_str!("../../kernels/resample.cl")),
            "",
        )
    }

    pub(super) fn convert(dtype: DType) -> Self {
        let element = ["uchar", "ushort", "uint"][dtype.size().ilog2() as usize];
        let name = format!("convert ({} bits)", 8 * dtype.size());
        Self::new(name, include_str!("../../kernels/convert.cl"), &format!("-DELEMENT={element}"))
    }
}

/// The programs for outputs of `dtypes`, and for decoding if `decodes`.
pub fn needed(device: &Device, dtypes: &[DType], decodes: bool) -> Vec<Recipe> {
    let mut recipes = vec![Recipe::resample()];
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
    pub(super) name: &'static str,
    /// What its launches are called in statistics.
    pub(super) label: &'static str,
    /// The most items in one of its work-groups.
    pub(super) max_group: usize,
}

impl Kernel {
    pub(super) fn new(device: &Device, recipe: &Recipe, name: &'static str) -> Result<Self> {
        let (program, _) = device.0.programs.get(device, recipe)?;
        let probe = cl::Kernel::create(&program, name)?;
        let max_group =
            get_kernel_work_group_info(probe.raw(), device.raw_device(), CL_KERNEL_WORK_GROUP_SIZE);
        Ok(Self { program, name, label: name, max_group: max_group.explain("query a kernel")?.into() })
    }
}

/// The kernels with which a pipeline works on samples.
pub struct Kernels {
    pub(super) resample: Kernel,
    pub jpeg: Option<jpeg::Decoder>,
}

impl Kernels {
    /// Also compiles what outputs of `dtypes` need, so that no batch waits for the compiler.
    pub fn compile(
        device: &Device,
        dtypes: &[DType],
        decodes: bool,
        progress: &mut dyn FnMut(&WarmProgress),
    ) -> Result<Self> {
        warm(device, &needed(device, dtypes, decodes), progress)?;
        Ok(Self {
            resample: Kernel::new(device, &Recipe::resample(), "resample")?,
            jpeg: if decodes { jpeg::Decoder::new(device)? } else { None },
        })
    }
}

#[derive(Default)]
pub struct Registry(Mutex<HashMap<Recipe, Arc<Program>>>);

impl Registry {
    /// The program, and whether it was there without compiling.
    fn get(&self, device: &Device, recipe: &Recipe) -> Result<(Arc<Program>, bool)> {
        let mut programs = self.0.lock();
        if let Some(program) = programs.get(recipe) {
            return Ok((program.clone(), true));
        }
        let _span = tracing::debug_span!("compile", program = recipe.name).entered();
        let entry = cache::Entry::new(recipe.source, &recipe.options, device.info());
        let loaded = entry.as_ref().and_then(cache::Entry::load).and_then(|binary| {
            // SAFETY: the device is the context's own, and the binary came from this driver.
            let created = unsafe {
                create_program_with_binary(device.raw_context(), &[device.raw_device()], &[&binary])
            };
            build(device, recipe, created).ok()
        });
        let cached = loaded.is_some();
        let compile =
            || build(device, recipe, create_program_with_source(device.raw_context(), &[recipe.source]));
        let program = Arc::new(loaded.map_or_else(compile, Ok)?);
        if let Some(entry) = entry.filter(|_| !cached)
            && let Some(binary) = binary(&program)
            && let Err(cause) = entry.store(&binary)
        {
            tracing::warn!("cannot write the program cache in {cause}; FEEDMILL_CACHE_DIR moves it");
        }
        programs.insert(recipe.clone(), program.clone());
        Ok((program, cached))
    }
}

fn build(device: &Device, recipe: &Recipe, created: Result<cl_program, i32>) -> Result<Program> {
    // SAFETY: the program is new, so its reference is ours.
    let program = unsafe { Program::new(created.explain("create a program")?) };
    let options = CString::new(recipe.options.as_str()).unwrap_or_default();
    if let Err(cause) =
        build_program(program.raw(), &[device.raw_device()], &options, None, null_mut()).explain("build")
    {
        let log = get_program_build_info(program.raw(), device.raw_device(), CL_PROGRAM_BUILD_LOG);
        let (name, log) = (&device.info().name, log.map(String::from).unwrap_or_default());
        return Err(error!(
            Device,
            "the program `{}` does not compile for {name}: {cause}\n{log}", recipe.name
        ));
    }
    Ok(program)
}

/// A context may have several devices, of which only one was built for.
fn binary(program: &Program) -> Option<Vec<u8>> {
    let binaries = get_program_info(program.raw(), CL_PROGRAM_BINARIES).ok()?.to_vec_vec_uchar();
    binaries.into_iter().find(|binary| !binary.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DeviceChoice;

    #[test]
    fn a_failed_build_shows_its_whole_log() {
        let device = Device::open(DeviceChoice::OpenCl(0)).unwrap().unwrap();
        let source = "kernel void a() { first_mistake = 1; }\nkernel void b() { last_mistake = 2; }";
        let error =
            device.0.programs.get(&device, &Recipe::new("broken", source, "")).err().unwrap().to_string();
        assert!(
            ["`broken`", "first_mistake", "last_mistake"].iter().all(|part| error.contains(part)),
            "{error}"
        );
    }
}
