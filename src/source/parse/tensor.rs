//! Reads one of `source.tensors`, for any kind of source.

use crate::base::error::Result;
use crate::base::format::{DType, Keyword};
use crate::data::field::{Mixing, NumberField};
use crate::tree::TreeNode;

const DTYPES: [DType; 3] = [DType::F32, DType::F64, DType::I64];

/// Gives the tensor, and the entry that says where its numbers are. Its width is `length`, or else 1.
pub fn read<'a>(entry: &TreeNode<'a>) -> Result<(NumberField, TreeNode<'a>)> {
    let plain = NumberField::new(check_name(entry)?, None);
    if !entry.value.is_object() {
        return Ok((plain, entry.clone()));
    }
    entry.allow(&["from", "dtype", "length", "mix"])?;
    let from = entry.require("from", "name the columns, member or feature that hold the numbers")?;
    let dtype = entry.read("dtype", |dtype| dtype.choice("dtype", &DTYPES.map(DType::word)))?;
    let tensor = NumberField {
        width: entry.read("length", |length| length.count(1 << 20))?.unwrap_or(1),
        dtype: dtype.map(|at| DTYPES[at]),
        mix: entry.read("mix", TreeNode::keyword)?,
        ..plain
    };
    if tensor.mix == Some(Mixing::Blend) && tensor.dtype() == DType::I64 {
        return Err(entry
            .error(format_args!("the tensor `{}` has whole numbers, which cannot be blended", tensor.name))
            .with_help("set `mix = \"own\"`, or a `dtype` of floats"));
    }
    Ok((tensor, from))
}

/// The entry's key, if a tensor may be called that.
pub fn check_name(entry: &TreeNode) -> Result<String> {
    match entry.key() {
        name if name.is_empty()
            || name.contains('.')
            || ["label", "valid", "__metadata__"].contains(&name) =>
        {
            Err(entry
                .error(format_args!("a tensor cannot be called `{name}`"))
                .with_help("`label`, `valid` and names with a dot are kept for feedmill's own tensors"))
        }
        name => Ok(name.to_owned()),
    }
}
