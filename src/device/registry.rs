//! The programs of a device, compiled on first use and one at a time.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::backend::{DeviceFault, Program};
use super::programs::ProgramSource;
use super::{Device, KernelInfo, cache};
use crate::base::error::{Error, ErrorKind, Result, error};

/// A program that is ready on a device.
pub struct BuiltProgram {
    pub program: Box<dyn Program>,
    /// Listed only for a user's program.
    pub kernels: Vec<KernelInfo>,
}

/// The programs that one context has built.
#[derive(Default)]
pub struct ProgramRegistry(Mutex<HashMap<ProgramSource, Arc<BuiltProgram>>>);

impl ProgramRegistry {
    /// The program from memory, the disk or the compiler, and whether it was there without compiling.
    fn get(&self, device: &Device, source: &ProgramSource) -> Result<(Arc<BuiltProgram>, bool)> {
        // A program with includes is never cached: its key would not tell when an included file has changed.
        let has_includes =
            source.is_user_program && memchr::memmem::find(&source.code, b"#include").is_some();
        let mut programs = self.0.lock();
        if let Some(compiled) = programs.get(source).filter(|_| !has_includes) {
            return Ok((compiled.clone(), true));
        }
        let _span = tracing::debug_span!("compile", program = source.name).entered();
        // The same bytes are another program when they are read as SPIR-V.
        let options = format!("{}{}", if source.is_spirv { "SPIR-V " } else { "" }, source.options);
        let cache_file =
            cache::ProgramFile::new(&source.code, &options, device.info()).filter(|_| !has_includes);
        let loaded = cache_file
            .as_ref()
            .and_then(cache::ProgramFile::load)
            .and_then(|contents| load(device, source, &contents));
        let cached = loaded.is_some();
        let compiled = Arc::new(loaded.map_or_else(|| compile(device, source), Ok)?);
        if let Some(cache_file) = cache_file.filter(|_| !cached)
            && let Some(contents) = cache_contents(&compiled)
            && let Err(cause) = cache_file.store(&contents)
        {
            tracing::warn!("cannot write the program cache in {cause}; FEEDMILL_CACHE_DIR moves it");
        }
        programs.insert(source.clone(), compiled.clone());
        Ok((compiled, cached))
    }
}

impl Device {
    /// The program, which is compiled on first use, and whether it was there without compiling.
    pub(crate) fn program(&self, source: &ProgramSource) -> Result<(Arc<BuiltProgram>, bool)> {
        self.0.programs.get(self, source)
    }
}

/// What the cache keeps: a line of JSON with the kernels, which a binary does not describe, and the binary.
fn cache_contents(compiled: &BuiltProgram) -> Option<Vec<u8>> {
    let binary = compiled.program.binary()?;
    Some([serde_json::to_vec(&compiled.kernels).ok()?, binary].join(&b'\n'))
}

/// Builds a program from what [`cache_contents`] gave. `None` if that fails.
fn load(device: &Device, source: &ProgramSource, contents: &[u8]) -> Option<BuiltProgram> {
    let (line, rest) = contents.split_at(memchr::memchr(b'\n', contents)?);
    let kernels = serde_json::from_slice(line).ok()?;
    Some(BuiltProgram { program: device.backend().load(source, &rest[1..]).ok()?, kernels })
}

fn compile(device: &Device, source: &ProgramSource) -> Result<BuiltProgram> {
    const SPIRV_MAGIC: u32 = 0x0723_0203;
    let (name, device_name) = (&source.name, &device.info().name);
    if source.is_spirv && !device.backend().takes_spirv() {
        return Err(error!(Spec, "{name} is SPIR-V, which {device_name} does not take")
            .with_help("give the program as OpenCL C, in a `.cl` file"));
    }
    if source.is_spirv && !source.code.starts_with(&SPIRV_MAGIC.to_ne_bytes()) {
        return Err(
            error!(Spec, "{name} is not a SPIR-V module").with_help("OpenCL C belongs in a `.cl` file")
        );
    }
    let program = device.backend().compile(source).map_err(|fault| match fault {
        DeviceFault::Compile(log) => {
            let kind = if source.is_user_program { ErrorKind::Spec } else { ErrorKind::Device };
            let log = log.replace('\n', "\n  ");
            Error::new(kind, format_args!("the program `{name}` does not compile for {device_name}: {log}"))
        }
        fault => fault.into(),
    })?;
    let kernels = if source.is_user_program { program.describe()? } else { Vec::new() };
    Ok(BuiltProgram { program, kernels })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceChoice;

    #[test]
    fn a_failed_build_shows_its_whole_log() {
        let device = Device::open(DeviceChoice::OpenCl(0)).unwrap().unwrap();
        let source = "kernel void a() { first_mistake = 1; }\nkernel void b() { last_mistake = 2; }";
        let error = device.program(&ProgramSource::new("broken", source, "")).err().unwrap().to_string();
        assert!(
            ["`broken`", "first_mistake", "last_mistake"].iter().all(|part| error.contains(part)),
            "{error}"
        );
    }
}
