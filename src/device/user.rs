//! Users' own kernels: finding, compiling and checking them.

use std::path::{Path, PathBuf};

use super::programs::{Kernel, ProgramSource};
use super::{Device, KernelArgument, KernelInfo};
use crate::base::error::{Result, error};

/// Where the code of a user's kernel is.
#[derive(Clone, PartialEq, Eq)]
pub enum UserProgram {
    Text(String),
    /// The first of these files that exists.
    Files(Vec<PathBuf>),
}

/// A kernel as a pipeline names it.
#[derive(Clone, PartialEq, Eq)]
pub struct UserKernel {
    pub name: String,
    pub program: UserProgram,
    pub options: String,
    pub arguments: Vec<KernelArgument>,
    /// The work-items in a work-group, where that is known before the run.
    pub group: Option<usize>,
}

/// Reads a `.spv` file as SPIR-V, and any other as OpenCL C.
fn read(path: &Path, options: &str) -> Result<ProgramSource> {
    let unreadable = |cause: std::io::Error| {
        error!(Spec, "cannot read the program {}: {cause}", path.display()).with_source(cause)
    };
    let name = path.display().to_string();
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("spv")) {
        return Ok(ProgramSource::user_program(
            name,
            std::fs::read(path).map_err(unreadable)?,
            true,
            options,
        ));
    }
    let text = std::fs::read_to_string(path)
        .map_err(|cause| unreadable(cause).with_help("give an OpenCL C file, saved as UTF-8"))?;
    Ok(ProgramSource::user_program(name, text.trim_start_matches('\u{feff}').into(), false, options))
}

impl UserKernel {
    /// Reads the kernel's program. The build options define `NAME_T` as the element type of each buffer.
    pub fn source(&self) -> Result<ProgramSource> {
        let buffers = self.arguments.iter().filter(|argument| !argument.is_scalar);
        let types: String = buffers
            .map(|buffer| format!("-D{}_T={} ", buffer.name.to_uppercase(), buffer.types()[0]))
            .collect();
        let options = types + &self.options;
        match &self.program {
            UserProgram::Text(text) => Ok(ProgramSource::user_program(self.name.clone(), text.clone().into(), false, &options)),
            UserProgram::Files(paths) => read(
                paths.iter().find(|path| path.exists()).ok_or_else(|| {
                    let tried: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
                    error!(Spec, "the kernel `{}` has no program: there is no {}", self.name, tried.join(" or "))
                        .with_help("correct `file` or `search`, which are relative to the pipeline file, or give `source`")
                })?,
                &options,
            ),
        }
    }

    /// Compiles the program, finds the kernel in it, and checks that the kernel takes the operator's arguments.
    pub fn compile(&self, device: &Device, source: &ProgramSource) -> Result<(Kernel, KernelInfo)> {
        let (compiled, _) = device.program(source)?;
        let Some(info) = compiled.kernels.iter().find(|info| info.name == self.name) else {
            let all: Vec<_> = compiled.kernels.iter().map(|info| format!("`{}`", info.name)).collect();
            return Err(error!(Spec, "the program `{}` has no kernel `{}`", source.name, self.name)
                .with_help(format_args!("set `name` to one of those that it has: [{}]", all.join(", "))));
        };
        let is_misplaced = |(argument, parameter): (&KernelArgument, &String)| {
            let parameter_name = parameter.rsplit(' ').next();
            let names_another_argument = self
                .arguments
                .iter()
                .any(|other| other.name != argument.name && Some(&*other.name) == parameter_name);
            names_another_argument || !argument.fits(parameter)
        };
        let kernel = Kernel::labelled(device, source, &self.name, "custom")?;
        let scalars =
            Vec::from_iter((0..self.arguments.len()).filter(|&index| self.arguments[index].is_scalar));
        if info.parameters.len() != self.arguments.len()
            || self.arguments.iter().zip(&info.parameters).any(is_misplaced)
            || !compiled.program.takes_32_bit_values(&self.name, &scalars)?
        {
            let given = KernelInfo {
                name: self.name.clone(),
                parameters: self.arguments.iter().map(ToString::to_string).collect(),
            };
            return Err(error!(Spec, "the kernel `{}` does not take its operator's arguments\n  it is       {info}\n  and must be {given}", self.name)
                .with_help("the inputs come first, then the `results`, and then the `scalars`, each in their order"));
        }
        Ok((kernel, info.clone()))
    }
}

impl Device {
    /// Compiles a `.cl` or `.spv` file with these build options, and lists its kernels. Blocks until it is
    /// done. The element types `IN0_T` to `IN7_T` and `OUT0_T` to `OUT7_T` are `uchar4` unless the options say otherwise.
    pub fn kernels(&self, file: impl AsRef<Path>, options: &str) -> Result<Vec<KernelInfo>> {
        let names = (0..8).flat_map(|number| [format!("IN{number}_T"), format!("OUT{number}_T")]);
        let types: String =
            names.filter(|name| !options.contains(name)).map(|name| format!("-D{name}=uchar4 ")).collect();
        Ok(self.program(&read(file.as_ref(), &(types + options))?)?.0.kernels.clone())
    }
}
