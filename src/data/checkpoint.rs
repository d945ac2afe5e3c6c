//! Checkpoints: what the consumer has taken, in a form that can be stored.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result, error};
use crate::base::files;
use crate::data::position::{Cursor, ParamChange, Position};

const VERSION: u32 = 1;

/// Where a pipeline stands after the last batch that was taken, with the changes to its parameters.
///
/// Serde writes it as plain JSON data, which every later release reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    batches: u64,
    /// The index of the shard, and the count of shards. Older checkpoints lack this field.
    #[serde(default)]
    shard: Option<(u64, u64)>,
    next: Cursor,
    changes: Vec<ParamChange>,
    /// What must be the same in the pipeline that resumes.
    pipeline: Value,
    /// Set by [`Checkpoint::for_any_pipeline`].
    #[serde(skip)]
    fits_any_pipeline: bool,
}

/// Reads the `version` field, and refuses any version but [`VERSION`].
fn known_version<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(serde::de::Error::custom(format_args!(
            "its version is {other}, which needs a later release than this one"
        ))),
    }
}

/// Each place at which two trees differ, in words. A missing key counts as null.
fn differences(path: &str, saved: &Value, current: &Value) -> Vec<String> {
    let child_path = |key: &dyn std::fmt::Display| format!("{path}.{key}");
    match (saved, current) {
        _ if path.ends_with("dataset.contents") || path.ends_with("source.contents") => {
            let is_changed = |(name, digest): &(&String, &Value)| {
                current.get(name).is_some_and(|current| current != *digest)
            };
            let changed = saved.as_object().into_iter().flatten().filter(is_changed);
            changed.map(|(name, _)| format!("{name} has changed")).collect()
        }
        // A run that has ended by asking for this key must resume once it is added.
        (Value::Null, _) if path.ends_with(".mask_fill") => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.flat_map(|key| differences(&child_path(key), &saved[key], &current[key])).collect()
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len()))
            .flat_map(|index| differences(&child_path(&index), &saved[index], &current[index]))
            .collect(),
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {
            Vec::new()
        }
        _ if saved == current => Vec::new(),
        _ => {
            let describe = |value: &Value| {
                if value.is_null() {
                    "not set".into()
                } else {
                    value.to_string().chars().take(80).collect::<String>()
                }
            };
            vec![format!(
                "`{}` was {}, and is now {}",
                path.trim_start_matches('.'),
                describe(saved),
                describe(current)
            )]
        }
    }
}

impl Checkpoint {
    pub(crate) fn new(
        pipeline: Value,
        shard: (u64, u64),
        (next, batches, changes): (Cursor, u64, Vec<ParamChange>),
    ) -> Self {
        Self {
            version: VERSION,
            batches,
            shard: Some(shard),
            next,
            changes,
            pipeline,
            fits_any_pipeline: false,
        }
    }

    /// The error for a checkpoint that names no place in the stream.
    pub(crate) fn damaged() -> Error {
        error!(Spec, "the checkpoint is damaged: it names no place in the stream")
            .with_help("use an earlier one, or start afresh without it")
    }

    /// The identity that the source had when the checkpoint was taken.
    pub(crate) fn source_identity(&self) -> &Value {
        &self.pipeline["dataset"]
    }

    /// Whether the checkpoint has a count that no run can reach.
    pub(crate) fn is_damaged(&self) -> bool {
        [self.batches, self.position().epoch, self.position().index].iter().any(|&count| count >= 1 << 62)
    }

    /// In words, what keeps the pipeline with this `identity` from resuming.
    pub(crate) fn differences_from(&self, identity: &Value, is_live: bool) -> Vec<String> {
        if self.fits_any_pipeline && is_live {
            differences("dataset.kind", &self.source_identity()["kind"], &identity["dataset"]["kind"])
        } else {
            differences("", &self.pipeline, identity)
        }
    }

    /// What a run resumes with: the cursor, the count of batches taken, and the changes to parameters.
    pub(crate) fn into_run(self) -> (Cursor, u64, Vec<ParamChange>) {
        (self.next, self.batches, self.changes)
    }

    /// The position of the next batch.
    pub fn position(&self) -> Position {
        self.next.position
    }

    /// The batches that were taken before the checkpoint, over all epochs and resumes.
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// The index of the shard that the checkpoint was taken on, and the count of shards. `None` if not recorded.
    pub fn shard(&self) -> Option<(u64, u64)> {
        self.shard
    }

    /// In words, what would keep the pipeline of `later` from resuming from this checkpoint. Empty if nothing would.
    pub fn differences(&self, later: &Self) -> Vec<String> {
        differences("", &self.pipeline, &later.pipeline)
    }

    /// Lets a pipeline on the same kind of live source resume from this checkpoint, whatever its seed, operators and
    /// outputs. The source then does not give its finished samples again. Changes to parameters are dropped.
    #[must_use]
    pub fn for_any_pipeline(self) -> Self {
        Self { changes: Vec::new(), fits_any_pipeline: true, ..self }
    }

    /// Reads a file that [`Checkpoint::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            error!(Spec, "cannot read the checkpoint {}: {cause}", path.as_ref().display())
                .with_help("name a checkpoint that feedmill wrote, or start afresh without one")
        };
        serde_json::from_slice(&std::fs::read(&path).map_err(|cause| unreadable(&cause).with_source(cause))?)
            .map_err(|cause| unreadable(&cause).with_source(cause))
    }

    /// Replaces the file at `path`, whole or not at all, by way of `PATH.new`. Blocks until it is on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let save = || files::replace(path, &serde_json::to_vec(self)?);
        save().map_err(|cause| {
            error!(Usage, "cannot write the checkpoint {}: {cause}", path.display())
                .with_help("check that its folder exists and is writable, and that its disk has room")
                .with_source(cause)
        })
    }
}
