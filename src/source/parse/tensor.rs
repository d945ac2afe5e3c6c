//! Reads one of `source.tensors`, for any kind of source.

use crate::base::error::Result;
use crate::base::format::{DType, Keyword};
use crate::data::field::{Mixing, NumberField};
use crate::tree::TreeNode;

const DTYPES: [DType; 3] = [DType::F32, DType::F64, DType::I64];

/// Gives the tensor, and the node that says where its numbers are. Its width is `length`, or else 1.
pub fn read<'a>(node: &TreeNode<'a>) -> Result<(NumberField, TreeNode<'a>)> {
    let plain = NumberField::new(check_name(node)?, None);
    if !node.value.is_object() {
        return Ok((plain, node.clone()));
    }
    node.allow(&["from", "dtype", "length", "mix"])?;
    let from = node.require("from", "name the columns, member or feature that hold the numbers")?;
    let dtype = node.read("dtype", |dtype| dtype.choice("dtype", &DTYPES.map(DType::word)))?;
    let tensor = NumberField {
        width: node.read("length", |length| length.count(1 << 20))?.unwrap_or(1),
        dtype: dtype.map(|index| DTYPES[index]),
        mix: node.read("mix", TreeNode::keyword)?,
        ..plain
    };
    if tensor.mix == Some(Mixing::Blend) && tensor.dtype() == DType::I64 {
        return Err(node
            .error(format_args!("the tensor `{}` has whole numbers, which cannot be blended", tensor.name))
            .with_help("set `mix = \"own\"`, or a `dtype` of floats"));
    }
    Ok((tensor, from))
}

/// The node's key, if a tensor may be called that.
pub fn check_name(node: &TreeNode) -> Result<String> {
    match node.key() {
        name if name.is_empty()
            || name.contains('.')
            || ["label", "valid", "__metadata__"].contains(&name) =>
        {
            Err(node
                .error(format_args!("a tensor cannot be called `{name}`"))
                .with_help("`label`, `valid` and names with a dot are kept for feedmill's own tensors"))
        }
        name => Ok(name.to_owned()),
    }
}
