//! Reads the keys that all live sources have.

use std::sync::Arc;
use std::time::Duration;

use super::{SourceTable, tensor};
use crate::base::error::Result;
use crate::source::LastBatch;
use crate::source::live::{LiveConfig, LiveSource};
use crate::tree::TreeNode;

/// The default of `retry_for`.
pub const RETRY_FOR: Duration = Duration::from_secs(60);

/// Reads the duration under `key`, and caps it so that it can be added to any instant.
pub fn time(node: &TreeNode, key: &str, min: Duration, default: Duration) -> Result<Duration> {
    let read = |time: &TreeNode| match time.duration()? {
        duration if duration < min => Err(time.expected(format_args!("at least {min:?}"))),
        duration => Ok(duration.min(Duration::from_secs(1 << 30))),
    };
    Ok(node.read(key, read)?.unwrap_or(default))
}

/// Refuses the settings that need a source with an end.
pub(super) fn check_pipeline(table: &SourceTable) -> Result<()> {
    let node = table.entry;
    let root = &table.place.pipeline.root;
    let is_set =
        |key: &str, default: serde_json::Value| root.get(key).filter(|setting| *setting.value != default);
    let misplaced = [
        (node.get("shuffle").filter(|shuffle| shuffle.value == true), "its samples come as they arrive"),
        (
            is_set("shard", "0/1".into()),
            "to share the load, start several processes on one `nats` consumer or `kafka` group",
        ),
        (
            root.get("last_batch").filter(|setting| setting.keyword() == Ok(LastBatch::Drop)),
            "every short batch would be lost",
        ),
    ];
    if let Some((key, help)) = misplaced.into_iter().find_map(|(key, help)| Some((key?, help))) {
        return Err(key
            .error(format_args!("this `{}` does not apply to a `{}` source", key.key(), table.kind.name))
            .with_help(format_args!("remove it: {help}")));
    }
    Ok(())
}

/// Reads a live source of still images. `producer` reads the keys of its kind.
pub fn read<P: LiveSource>(
    table: &SourceTable,
    producer: impl FnOnce(&SourceTable) -> Result<P>,
) -> Result<LiveConfig> {
    with_producer(table, Arc::new(producer(table)?))
}

/// Reads the keys that every live source of still images has.
pub fn with_producer(table: &SourceTable, producer: Arc<dyn LiveSource>) -> Result<LiveConfig> {
    let node = table.entry;
    let root = &table.place.pipeline.root;
    let memory = root.get("limits").map_or(Ok(None), |limits| limits.read("memory", TreeNode::bytes))?;
    let max_wait = root.read("max_wait", TreeNode::duration)?;
    Ok(LiveConfig {
        kind: table.kind.name,
        path: table.path.clone(),
        producer,
        cameras: None,
        classes: table.classes.clone().unwrap_or_default(),
        clips: None,
        queue: node.read("queue", |queue| queue.count(1 << 22))?,
        queue_bytes: node
            .read("queue_bytes", TreeNode::bytes)?
            .unwrap_or(memory.map_or(u64::MAX, |memory| memory / 4).min(256 << 20)),
        max_wait: max_wait.map(|wait| wait.min(Duration::from_secs(1 << 30))),
        side: tensor::side_fields(node, tensor::plain_name)?,
        allowed_urls: None,
        needs_dead_letter: false,
    })
}

/// Reads `tls_cert` and `tls_key`, with which a client proves who it is. `path` reads a key that names a file.
#[cfg(any(feature = "nats", feature = "kafka"))]
pub fn tls_client<P>(node: &TreeNode, path: impl Fn(&TreeNode) -> Result<P>) -> Result<Option<(P, P)>> {
    if node.get("tls_cert").or(node.get("tls_key")).is_none() {
        return Ok(None);
    }
    let part = |key| path(&node.require(key, "`tls_cert` and `tls_key` go together")?);
    Ok(Some((part("tls_cert")?, part("tls_key")?)))
}
