//! Hands `[source]` to the parser of its kind.

use super::config::limits_of;
use super::{OnError, Spec};
use crate::base::error::Result;
use crate::source::SourceConfig;
use crate::source::parse::{self, PipelineSettings};
use crate::tree::TreeNode;

/// Checks the `[source]` table.
pub fn read(node: &TreeNode, spec: &Spec) -> Result<SourceConfig> {
    let on_error = spec.root().read("on_error", TreeNode::keyword);
    let pipeline = PipelineSettings {
        root: spec.root(),
        base: &spec.base,
        input: spec.input.as_deref(),
        limits: limits_of(spec),
        ends_at_bad_sample: on_error.map(|policy| matches!(policy, None | Some(OnError::Fail))),
    };
    parse::read(node, &pipeline, &spec.attached)
}
