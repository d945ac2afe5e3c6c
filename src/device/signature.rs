//! The kernels of a user's program, and whether one fits an operator.

use std::fmt;

use serde::{Deserialize, Serialize};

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

/// What an operator passes to its kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelArgument {
    pub name: String,
    /// `None` for an image.
    pub dtype: Option<DType>,
    pub is_scalar: bool,
}

/// The scalar types of OpenCL C.
const BUILT_IN: [&str; 11] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];

impl KernelArgument {
    /// The OpenCL C type of an element, and then the other types that a kernel may declare for it.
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

    /// Whether a kernel's `parameter` can take this argument. A type that the user has named is taken on trust.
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

impl fmt::Display for KernelArgument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (space, star) = if self.is_scalar { ("", "") } else { ("global ", "*") };
        write!(f, "{space}{}{star} {}", self.types()[0], self.name)
    }
}
