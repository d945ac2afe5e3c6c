//! Reads the weights by which samples are drawn.

use crate::base::error::Result;
use crate::source::balance::ClassBalance;
use crate::tree::TreeNode;

/// Reads `balanced` and `class_weights`.
pub fn balance(node: &TreeNode) -> Result<Option<ClassBalance>> {
    let balanced = node.read("balanced", TreeNode::flag)?.unwrap_or(false);
    let Some(class_weights) = node.get("class_weights") else {
        return Ok(balanced.then_some(ClassBalance::Equal));
    };
    if balanced {
        return Err(class_weights
            .error("`balanced` gives all classes the same share, but `class_weights` gives each its own")
            .with_help("remove one of them"));
    }
    let is_by_name = class_weights.value.is_object();
    let items = if is_by_name { class_weights.entries()? } else { class_weights.items() };
    let weights: Vec<_> = items.iter().map(weight).collect::<Result<_>>()?;
    check_any_positive(&class_weights, weights.iter().copied())?;
    Ok(Some(match is_by_name {
        true => ClassBalance::ByName(items.iter().map(|item| item.key().into()).zip(weights).collect()),
        false => ClassBalance::ByLabel(weights),
    }))
}

/// Reads one weight. The bounds keep sums and products of weights from overflowing or vanishing.
pub fn weight(node: &TreeNode) -> Result<f64> {
    let weight = node.value.as_f64().filter(|weight| *weight == 0.0 || (1e-30..=1e30).contains(weight));
    weight.ok_or_else(|| node.expected("0, or a number from 1e-30 to 1e30"))
}

/// Refuses weights that are all 0.
pub fn check_any_positive(node: &TreeNode, mut weights: impl Iterator<Item = f64>) -> Result<()> {
    if weights.any(|weight| weight > 0.0) {
        return Ok(());
    }
    Err(node.error(format_args!("no weight in `{}` is above 0", node.key())).with_help("raise one of them"))
}

/// Reads `epoch_size`, which only a source that is drawn by weight may have.
pub fn epoch_size(source: &TreeNode, is_weighted: bool) -> Result<Option<u64>> {
    let Some(node) = source.get("epoch_size") else { return Ok(None) };
    let size = node.integer(1..=1 << 40)?;
    if !is_weighted {
        return Err(node
            .error("`epoch_size` is for a source that is drawn by weight")
            .with_help("remove it, or use it with a mix, `balanced` or `class_weights`"));
    }
    Ok(Some(size))
}
