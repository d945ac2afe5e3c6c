//! The programs of a device, compiled on first use and one at a time.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use cl3::program::*;
use parking_lot::Mutex;

use super::cl::{Explain, Program};
use super::programs::Recipe;
use super::signature::{self, KernelInfo};
use super::{Device, cache};
use crate::base::error::{Error, ErrorKind, Result, error};

pub struct Compiled {
    pub program: Arc<Program>,
    /// Listed only for a user's program.
    pub kernels: Vec<KernelInfo>,
}

#[derive(Default)]
pub struct Registry(Mutex<HashMap<Recipe, Arc<Compiled>>>);

impl Registry {
    fn get(&self, device: &Device, recipe: &Recipe) -> Result<(Arc<Compiled>, bool)> {
        // A key would not tell when an included file has changed.
        let includes = recipe.is_users && memchr::memmem::find(&recipe.code, b"#include").is_some();
        let mut programs = self.0.lock();
        if let Some(compiled) = programs.get(recipe).filter(|_| !includes) {
            return Ok((compiled.clone(), true));
        }
        let _span = tracing::debug_span!("compile", program = recipe.name).entered();
        // The same bytes are another program when they are read as SPIR-V.
        let options = format!("{}{}", if recipe.is_spirv { "SPIR-V " } else { "" }, recipe.options);
        let entry = cache::ProgramFile::new(&recipe.code, &options, device.info()).filter(|_| !includes);
        let loaded = entry
            .as_ref()
            .and_then(cache::ProgramFile::load)
            .and_then(|contents| load(device, recipe, &contents));
        let cached = loaded.is_some();
        let compiled = Arc::new(loaded.map_or_else(|| compile(device, recipe), Ok)?);
        if let Some(entry) = entry.filter(|_| !cached)
            && let Some(contents) = contents(&compiled)
            && let Err(cause) = entry.store(&contents)
        {
            tracing::warn!("cannot write the program cache in {cause}; FEEDMILL_CACHE_DIR moves it");
        }
        programs.insert(recipe.clone(), compiled.clone());
        Ok((compiled, cached))
    }
}

impl Device {
    /// The program, which is compiled on first use, and whether it was there without compiling.
    pub(crate) fn program(&self, recipe: &Recipe) -> Result<(Arc<Compiled>, bool)> {
        self.0.programs.get(self, recipe)
    }
}

/// What the cache keeps: a line of JSON with the kernels, which a binary does not describe, and the binary.
fn contents(compiled: &Compiled) -> Option<Vec<u8>> {
    let binaries = get_program_info(compiled.program.raw(), CL_PROGRAM_BINARIES).ok()?.to_vec_vec_uchar();
    // A context may have several devices, of which only one was built for.
    let binary = binaries.into_iter().find(|binary| !binary.is_empty())?;
    Some([serde_json::to_vec(&compiled.kernels).ok()?, binary].join(&b'\n'))
}

fn load(device: &Device, recipe: &Recipe, contents: &[u8]) -> Option<Compiled> {
    let (line, rest) = contents.split_at(memchr::memchr(b'\n', contents)?);
    let kernels = serde_json::from_slice(line).ok()?;
    // SAFETY: the device is the context's own, and the binary came from this driver.
    let created =
        unsafe { create_program_with_binary(device.raw_context(), &[device.raw_device()], &[&rest[1..]]) };
    Some(Compiled { program: build(device, recipe, created).ok()?, kernels })
}

fn compile(device: &Device, recipe: &Recipe) -> Result<Compiled> {
    let created = if recipe.is_spirv {
        let versions = cl3::device::get_device_info(device.raw_device(), cl3::device::CL_DEVICE_IL_VERSION)
            .map(String::from);
        if !versions.is_ok_and(|versions| versions.contains("SPIR-V")) {
            return Err(error!(
                Spec,
                "{} is SPIR-V, which {} does not take",
                recipe.name,
                device.info().name
            )
            .with_help("give the program as OpenCL C, in a `.cl` file"));
        }
        if !recipe.code.starts_with(&0x0723_0203u32.to_ne_bytes()) {
            return Err(error!(Spec, "{} is not a SPIR-V module", recipe.name)
                .with_help("OpenCL C belongs in a `.cl` file"));
        }
        create_program_with_il(device.raw_context(), &recipe.code)
    } else {
        // To the driver a length of 0 means that the text ends at a zero byte.
        create_program_with_source(device.raw_context(), &[&(String::from_utf8_lossy(&recipe.code) + "\n")])
    };
    let program = build(device, recipe, created)?;
    Ok(Compiled { kernels: if recipe.is_users { signature::list(&program)? } else { Vec::new() }, program })
}

fn build(device: &Device, recipe: &Recipe, created: Result<cl_program, i32>) -> Result<Arc<Program>> {
    // SAFETY: the program is new, so its reference is ours.
    let program = unsafe { Program::new(created.explain("create a program")?) };
    let options = CString::new(recipe.options.as_str()).unwrap_or_default();
    if let Err(cause) =
        build_program(program.raw(), &[device.raw_device()], &options, None, null_mut()).explain("build")
    {
        let log = get_program_build_info(program.raw(), device.raw_device(), CL_PROGRAM_BUILD_LOG);
        let (name, log) = (&device.info().name, log.map(String::from).unwrap_or_default());
        let log = log.trim().replace('\n', "\n  ");
        let kind = if recipe.is_users { ErrorKind::Spec } else { ErrorKind::Device };
        return Err(Error::new(
            kind,
            format_args!("the program `{}` does not compile for {name}: {cause}\n  {log}", recipe.name),
        ));
    }
    Ok(Arc::new(program))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceChoice;

    #[test]
    fn a_failed_build_shows_its_whole_log() {
        let device = Device::open(DeviceChoice::OpenCl(0)).unwrap().unwrap();
        let source = "kernel void a() { first_mistake = 1; }\nkernel void b() { last_mistake = 2; }";
        let error = device.program(&Recipe::new("broken", source, "")).err().unwrap().to_string();
        assert!(
            ["`broken`", "first_mistake", "last_mistake"].iter().all(|part| error.contains(part)),
            "{error}"
        );
    }
}
