//! Checks a `[source]` whose samples arrive.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::entry::Entry;
use super::source::Place;
use crate::error::Result;
use crate::source::live::{LiveConfig, Producer, Push};

/// Each kind with its own keys.
pub const PUSH: &[&str] = &["classes", "queue", "queue_bytes"];
pub const WATCH: &[&str] = &["path", "classes", "queue", "queue_bytes"];
pub const NATS: &[&str] = &["path", "classes", "queue", "queue_bytes"];

fn producer(
    kind: &str,
    _entry: &Entry,
    _place: Place,
    _path: Option<&Path>,
    _classes: &[String],
) -> Result<Arc<dyn Producer>> {
    let _ = kind;
    Ok(Arc::new(Push))
}

pub fn read(
    kind: &str,
    entry: &Entry,
    place: Place,
    path: Option<&Path>,
    classes: Option<Vec<String>>,
) -> Result<LiveConfig> {
    let root = place.spec.root();
    let is_set = |key: &str, usual: serde_json::Value| root.get(key).filter(|entry| *entry.value != usual);
    let misplaced = [
        (entry.get("shuffle").filter(|shuffle| shuffle.value == true), "its samples come as they arrive"),
        (is_set("shard", "0/1".into()), "to share the load, start several processes on one `nats` consumer"),
        (
            root.get("last_batch").filter(|at| at.keyword() == Ok(crate::LastBatch::Drop)),
            "every short batch would be lost",
        ),
    ];
    if let Some((key, help)) = misplaced.into_iter().find_map(|(key, help)| Some((key?, help))) {
        return Err(key
            .error(format_args!("this `{}` does not apply to a `{kind}` source", key.key()))
            .with_help(format_args!("remove it: {help}")));
    }
    let classes = classes.unwrap_or_default();
    let memory = root.get("limits").map_or(Ok(None), |limits| limits.read("memory", Entry::bytes))?;
    Ok(LiveConfig {
        producer: producer(kind, entry, place, path, &classes)?,
        classes,
        queue: entry.read("queue", |queue| queue.count(1 << 22))?,
        queue_bytes: entry
            .read("queue_bytes", Entry::bytes)?
            .unwrap_or(memory.map_or(u64::MAX, |memory| memory / 4).min(256 << 20)),
        max_wait: root
            .read("max_wait", Entry::duration)?
            .unwrap_or(Duration::from_millis(50))
            .min(Duration::from_secs(1 << 30)),
    })
}
