//! The kernels of a user's program, and whether one fits an operator.

use std::fmt;

use cl3::kernel::*;
use cl3::program::{CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS, get_program_info};
use serde::{Deserialize, Serialize};

use super::cl::{self, Explain, Program};
use crate::base::error::Result;
use crate::base::format::DType;

/// One kernel of a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name.
    pub name: String,
    /// Its parameters, such as `"global float* edges"`, or `"?"` where the driver does not tell.
    pub parameters: Vec<String>,
}

impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.parameters.join(", "))
    }
}

/// Drivers describe parameters only for a program that was just built from source.
pub fn list(program: &Program) -> Result<Vec<KernelInfo>> {
    let query = |key| get_program_info(program.raw(), key).explain("list the kernels");
    // Where there are none, PoCL gives stray bytes for their names.
    if usize::from(query(CL_PROGRAM_NUM_KERNELS)?) == 0 {
        return Ok(Vec::new());
    }
    let describe = |name: &str| {
        let kernel = cl::Kernel::create(program, name)?;
        let parameter = |at: u32| {
            let about = |key| get_kernel_arg_info(kernel.raw(), at, key).ok();
            let space = match about(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.into() {
                CL_KERNEL_ARG_ADDRESS_GLOBAL => "global ",
                CL_KERNEL_ARG_ADDRESS_CONSTANT => "constant ",
                CL_KERNEL_ARG_ADDRESS_LOCAL => "local ",
                _ => "",
            };
            Some(format!(
                "{space}{} {}",
                String::from(about(CL_KERNEL_ARG_TYPE_NAME)?),
                String::from(about(CL_KERNEL_ARG_NAME)?)
            ))
        };
        let count: u32 = get_kernel_info(kernel.raw(), CL_KERNEL_NUM_ARGS).explain("query a kernel")?.into();
        Ok(KernelInfo {
            name: name.into(),
            parameters: (0..count).map(|at| parameter(at).unwrap_or("?".into())).collect(),
        })
    };
    String::from(query(CL_PROGRAM_KERNEL_NAMES)?)
        .split(';')
        .filter(|name| !name.is_empty())
        .map(describe)
        .collect()
}

/// What an operator passes to its kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub name: String,
    /// `None` is an image.
    pub dtype: Option<DType>,
    pub is_scalar: bool,
}

const BUILT_IN: [&str; 11] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];

impl Argument {
    /// The type of an element, and others that serve as well.
    pub fn types(&self) -> &'static [&'static str] {
        match self.dtype {
            None => &["uchar4", "uchar", "uint"],
            Some(DType::F32) => &["float"],
            Some(_) if self.is_scalar => &["int", "uint"],
            Some(DType::U32) => &["uint"],
            Some(DType::I32) => &["int"],
            Some(DType::I8) => &["char"],
            Some(DType::Bool) => &["uchar", "char"],
            Some(_) => &["uchar"],
        }
    }

    /// Whether a kernel's `parameter` can take it. A type with a name of the user's own is taken on trust.
    pub fn fits(&self, parameter: &str) -> bool {
        let (is_buffer, name) = match parameter.split_whitespace().collect::<Vec<_>>()[..] {
            ["local", ..] => return false,
            ["global" | "constant", name, ..] if !name.starts_with("image") => {
                (true, name.trim_end_matches('*'))
            }
            ["?"] => return true,
            [name, ..] => (false, name),
            [] => return true,
        };
        let element = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_right =
            self.types().contains(&if is_buffer { element } else { name }) || !BUILT_IN.contains(&element);
        is_buffer != self.is_scalar && is_right
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (space, star) = if self.is_scalar { ("", "") } else { ("global ", "*") };
        write!(f, "{space}{}{star} {}", self.types()[0], self.name)
    }
}
