//! Reads the weights by which samples are drawn.

use crate::base::error::Result;
use crate::source::balance::ClassBalance;
use crate::tree::TreeNode;

pub fn balance(entry: &TreeNode) -> Result<Option<ClassBalance>> {
    let balanced = entry.read("balanced", TreeNode::flag)?.unwrap_or(false);
    let Some(given) = entry.get("class_weights") else { return Ok(balanced.then_some(ClassBalance::Equal)) };
    if balanced {
        return Err(given
            .error("`balanced` gives all classes the same share, but `class_weights` gives each its own")
            .with_help("remove one of them"));
    }
    let named = given.value.is_object();
    let items = if named { given.entries()? } else { given.items() };
    let weights: Vec<_> = items.iter().map(weight).collect::<Result<_>>()?;
    check_some(&given, weights.iter().copied())?;
    Ok(Some(match named {
        true => ClassBalance::ByName(items.iter().map(|item| item.key().into()).zip(weights).collect()),
        false => ClassBalance::ByLabel(weights),
    }))
}

/// The bounds keep sums and products of weights from overflowing or vanishing.
pub fn weight(entry: &TreeNode) -> Result<f64> {
    let weight = entry.value.as_f64().filter(|weight| *weight == 0.0 || (1e-30..=1e30).contains(weight));
    weight.ok_or_else(|| entry.expected("0, or a number from 1e-30 to 1e30"))
}

pub fn check_some(entry: &TreeNode, mut weights: impl Iterator<Item = f64>) -> Result<()> {
    if weights.any(|weight| weight > 0.0) {
        return Ok(());
    }
    Err(entry.error(format_args!("no weight in `{}` is above 0", entry.key())).with_help("raise one of them"))
}

pub fn epoch_size(source: &TreeNode, is_weighted: bool) -> Result<Option<u64>> {
    let Some(entry) = source.get("epoch_size") else { return Ok(None) };
    let size = entry.integer(1..=1 << 40)?;
    if !is_weighted {
        return Err(entry
            .error("`epoch_size` is for a source that is drawn by weight")
            .with_help("remove it, or use it with a mix, `balanced` or `class_weights`"));
    }
    Ok(Some(size))
}
