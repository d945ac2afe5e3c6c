//! Decides whether a pipeline may resume from a checkpoint.

use crate::base::error::{Result, error};
use crate::data::checkpoint::Checkpoint;
use crate::source::Feed;
use crate::spec::Spec;

/// A refusal names this many differences.
const MOST_LISTED: usize = 8;

/// Fails unless the pipeline that `spec` describes, reading from `feed`, would go on with the same batches.
pub fn check(checkpoint: &Checkpoint, spec: &Spec, feed: &dyn Feed) -> Result<()> {
    if checkpoint.is_damaged() {
        return Err(Checkpoint::damaged());
    }
    let identity = spec.identity(feed.identity_like(checkpoint.source_identity())?);
    let mut differences = checkpoint.differences_from(&identity, feed.inbox().is_some());
    if differences.is_empty() {
        return Ok(());
    }
    differences.truncate(MOST_LISTED);
    let advice = feed.advice(checkpoint.source_identity());
    Err(error!(Spec, "the checkpoint is from another pipeline\n  {}", differences.join("\n  ")).with_help(
        advice.as_deref().unwrap_or("undo the difference, or start afresh without the checkpoint"),
    ))
}
