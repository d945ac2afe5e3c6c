//! Checkpoints: what the consumer has taken, in a form that can be stored.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result, error};
use crate::source::{Cursor, Feed, Position};
use crate::stages::Change;

const VERSION: u32 = 1;

/// Where a pipeline stands after the last batch that was taken, with the changes to its parameters.
///
/// Serde writes it as plain JSON data, which every later release reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    batches: u64,
    /// Its index and their count. Older checkpoints lack it.
    #[serde(default)]
    shard: Option<(u64, u64)>,
    next: Cursor,
    changes: Vec<Change>,
    /// What must be the same in the pipeline that resumes.
    pipeline: Value,
    #[serde(skip)]
    fits_any_pipeline: bool,
}

fn known_version<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(serde::de::Error::custom(format_args!(
            "its version is {other}, which needs a later release than this one"
        ))),
    }
}

/// Each place at which two trees differ, in words. A missing key counts as null.
fn differences(path: &str, saved: &Value, own: &Value) -> Vec<String> {
    let within = |key: &dyn std::fmt::Display| format!("{path}.{key}");
    match (saved, own) {
        _ if path.ends_with("dataset.contents") || path.ends_with("source.contents") => {
            let is_changed =
                |(name, digest): &(&String, &Value)| own.get(name).is_some_and(|own| own != *digest);
            let changed = saved.as_object().into_iter().flatten().filter(is_changed);
            changed.map(|(name, _)| format!("{name} has changed")).collect()
        }
        // A run that has ended by asking for this key must resume once it is added.
        (Value::Null, _) if path.ends_with(".mask_fill") => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.flat_map(|key| differences(&within(key), &saved[key], &own[key])).collect()
        }
        (Value::Array(a), Value::Array(b)) => {
            (0..a.len().max(b.len())).flat_map(|at| differences(&within(&at), &saved[at], &own[at])).collect()
        }
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {
            Vec::new()
        }
        _ if saved == own => Vec::new(),
        _ => {
            let shown = |value: &Value| {
                if value.is_null() {
                    "not set".into()
                } else {
                    value.to_string().chars().take(80).collect::<String>()
                }
            };
            vec![format!(
                "`{}` was {}, and is now {}",
                path.trim_start_matches('.'),
                shown(saved),
                shown(own)
            )]
        }
    }
}

/// Waits until the names in a folder are on disk.
pub(crate) fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}

impl Checkpoint {
    pub(crate) fn new(
        pipeline: Value,
        shard: (u64, u64),
        (next, batches, changes): (Cursor, u64, Vec<Change>),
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

    pub(crate) fn damaged() -> Error {
        error!(Spec, "the checkpoint is damaged: it names no place in the stream")
            .with_help("use an earlier one, or start afresh without it")
    }

    /// The `dataset` of the `pipeline` is taken from the `feed`.
    pub(crate) fn check(&self, pipeline: &Value, feed: &dyn Feed) -> Result<()> {
        if [self.batches, self.position().epoch, self.position().index].iter().any(|&count| count >= 1 << 62)
        {
            return Err(Self::damaged());
        }
        let mut pipeline = pipeline.clone();
        pipeline["dataset"] = feed.identity_like(&self.pipeline["dataset"])?;
        let found = match self.fits_any_pipeline && feed.inbox().is_some() {
            true => {
                differences("dataset.kind", &self.pipeline["dataset"]["kind"], &pipeline["dataset"]["kind"])
            }
            false => differences("", &self.pipeline, &pipeline),
        };
        match &found[..] {
            [] => Ok(()),
            all => Err(error!(
                Spec,
                "the checkpoint is from another pipeline\n  {}",
                all[..all.len().min(8)].join("\n  ")
            )
            .with_help(
                feed.advice(&self.pipeline["dataset"])
                    .as_deref()
                    .unwrap_or("undo the difference, or start afresh without the checkpoint"),
            )),
        }
    }

    pub(crate) fn into_run(self) -> (Cursor, u64, Vec<Change>) {
        (self.next, self.batches, self.changes)
    }

    /// The next batch.
    pub fn position(&self) -> Position {
        self.next.position
    }

    /// The batches that were taken before it, over all epochs and resumes.
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// The index of the shard that it was taken on, and the count of shards. `None` if it does not say.
    pub fn shard(&self) -> Option<(u64, u64)> {
        self.shard
    }

    /// In words, what would keep the pipeline of `later` from resuming from this checkpoint. Empty if nothing would.
    pub fn differences(&self, later: &Self) -> Vec<String> {
        differences("", &self.pipeline, &later.pipeline)
    }

    /// Lets a pipeline on the same kind of live source resume from it, whatever its seed, operators and outputs. The
    /// source then does not give its finished samples again. Changes to parameters are dropped.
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
        serde_json::from_slice(&std::fs::read(&path).map_err(|cause| unreadable(&cause))?)
            .map_err(|cause| unreadable(&cause))
    }

    /// Replaces the file at `path`, whole or not at all, by way of `PATH.new`. Blocks until it is on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, new) = (path.as_ref(), path.as_ref().with_added_extension("new"));
        let save = || {
            let mut file = std::fs::File::create(&new)?;
            file.write_all(&serde_json::to_vec(self)?).and_then(|()| file.sync_data())?;
            std::fs::rename(&new, path)?;
            sync_folder(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))
        };
        save().map_err(|cause| {
            error!(Usage, "cannot write the checkpoint {}: {cause}", path.display())
                .with_help("check that its folder exists and is writable, and that its disk has room")
        })
    }
}
