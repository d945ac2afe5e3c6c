//! The folder of a finite run. It holds the batches of one pipeline, data set and shard, and of no other.

use std::path::Path;

use crate::{Batch, Checkpoint, Pipeline, Spec};
use serde_json::json;

use super::manifest::{FiniteOwner, FolderOwner, Manifest};
use super::{BatchFile, CommandError, CommandResult, LockFile, OutputFolder};

/// A finite run that is about to write to an output folder.
pub struct FiniteRun<'a> {
    pub spec: &'a Spec,
    /// The run's pipeline, which has given no batch yet.
    pub pipeline: &'a Pipeline,
    /// The checkpoint from which the run resumes.
    pub resumed: Option<&'a Checkpoint>,
    /// The number of batches that the run will write, where that is known.
    pub batches: Option<u64>,
    pub overwrite: bool,
    pub reshard: bool,
}

/// The output folder of a finite run, locked against all other runs.
pub struct FiniteFolder {
    folder: OutputFolder,
    manifest: Manifest,
    /// The number of the next batch file.
    next_number: u64,
}

/// The source with its path resolved, so that it reads the same from any working directory.
fn with_canonical_path(source: &str) -> String {
    let resolve = || {
        let (kind, path) = source.split_once(' ')?;
        Some(format!("{kind} {}", Path::new(path).canonicalize().ok()?.display()))
    };
    resolve().unwrap_or_else(|| source.into())
}

fn shard_count(checkpoint: &Checkpoint) -> Option<u64> {
    checkpoint.shard().map(|(_, count)| count)
}

impl FiniteRun<'_> {
    /// This run as the manifest records it.
    fn as_owner(&self) -> FiniteOwner {
        let setting = |key| json!(self.spec.get(key));
        FiniteOwner {
            source: with_canonical_path(&self.pipeline.summary().source),
            start: self.pipeline.checkpoint(),
            batch_size: setting("batch_size").as_f64().unwrap_or_default() as u64,
            last_batch: setting("last_batch").as_str().unwrap_or("keep").trim().to_lowercase(),
            epochs: self.pipeline.summary().epochs,
            is_adopted: false,
            // Without a manifest, the batches before the checkpoint are assumed to have had a good sample.
            has_rows: self.resumed.is_some_and(|checkpoint| checkpoint.batches() > 0),
        }
    }

    /// How the `current` run differs from the `earlier` one, whose batch files reach up to the number `end`. Empty if
    /// they count as the same run.
    fn differences(&self, current: &FiniteOwner, earlier: &FiniteOwner, end: u64) -> Vec<String> {
        let mut differences = earlier.start.differences(&current.start);
        let mut compare = |name: &str, was: String, is: String| {
            if was != is {
                differences.push(format!("{name} was {was}, and is now {is}"));
            }
        };
        // A new rank takes over the folder of an old one, but must replace nothing that another new rank has written.
        let takes_over = |resumed: &Checkpoint| {
            let is_old_rank = shard_count(&earlier.start) != shard_count(&current.start);
            self.reshard && (is_old_rank || end <= resumed.batches())
        };
        if !self.resumed.is_some_and(takes_over) {
            compare("the shard", shard_name(&earlier.start), shard_name(&current.start));
        }
        // A resume may change these, since its checkpoint ties it to the earlier batches.
        if self.resumed.is_none() {
            compare("the source", earlier.source.clone(), current.source.clone());
            compare("`batch_size`", earlier.batch_size.to_string(), current.batch_size.to_string());
            compare("`last_batch`", earlier.last_batch.clone(), current.last_batch.clone());
            if let Some(batches) = self.batches.filter(|&batches| batches < end && !earlier.is_adopted) {
                differences.push(format!("it has {end} batches, and this run makes only {batches}"));
            }
            if self.batches.is_none()
                && current.epochs.unwrap_or(u64::MAX) < earlier.epochs.unwrap_or(u64::MAX)
            {
                differences.push("it has more epochs than this run makes".into());
            }
        }
        differences
    }
}

fn shard_name(checkpoint: &Checkpoint) -> String {
    let (index, count) = checkpoint.shard().unwrap_or((0, 1));
    format!("{index}/{count}")
}

impl FiniteFolder {
    /// Locks the folder for `run`. Another run's batches are refused, or cleared with `--overwrite`.
    pub fn open(path: &Path, run: &FiniteRun) -> CommandResult<Self> {
        let folder = OutputFolder::lock(path, LockFile::try_lock)?;
        let mut manifest = Manifest::load(&folder)?;
        let mut current = run.as_owner();
        let first = current.start.batches();
        let end = folder.end()?;
        let mut is_batched_differently = false;
        let must_clear = match &manifest.owner {
            _ if end == 0 => false,
            Some(FolderOwner::Live) => {
                return Err(CommandError::usage(format_args!(
                    "{} holds the batches of a live run, which cannot be made again\n  help: choose another --out; even --overwrite leaves them",
                    path.display()
                )));
            }
            Some(FolderOwner::Finite(earlier)) => {
                let differences = run.differences(&current, earlier, end);
                if !differences.is_empty() && !run.overwrite {
                    return Err(CommandError::usage(format_args!(
                        "{} holds the batches of another run\n  {}\n  help: give each run and each shard its own --out, or add --overwrite to clear it",
                        path.display(),
                        differences[..differences.len().min(8)].join("\n  ")
                    )));
                }
                is_batched_differently = (earlier.start.shard(), earlier.batch_size, &earlier.last_batch)
                    != (current.start.shard(), current.batch_size, &current.last_batch);
                current.is_adopted = earlier.is_adopted;
                current.has_rows &= earlier.has_rows;
                !differences.is_empty() || run.overwrite && first == 0
            }
            None => {
                current.is_adopted = end > first;
                run.overwrite && first == 0
            }
        };
        if must_clear {
            current.is_adopted = false;
            folder.remove_batches_from(0)?;
        } else if current.is_adopted && first == 0 {
            let path = path.display();
            tracing::warn!("{path} already has batch files; those with the same numbers are replaced");
        } else if !current.is_adopted && is_batched_differently {
            // The checkpoint does not cover these, and their samples now come in other batches.
            folder.remove_batches_from(first)?;
        }
        folder.remove_staged_files()?;
        manifest.owner = Some(FolderOwner::Finite(current.into()));
        manifest.save(&folder)?;
        Ok(Self { folder, manifest, next_number: first })
    }

    fn owner(&mut self) -> &mut FiniteOwner {
        match &mut self.manifest.owner {
            Some(FolderOwner::Finite(owner)) => owner,
            _ => unreachable!("opening the folder made the run its owner"),
        }
    }

    /// Whether there are batches, those before a resume included, and no sample in them was good.
    pub fn has_only_failures(&mut self) -> bool {
        self.next_number > 0 && !self.owner().has_rows
    }

    /// Writes the next batch file, and waits until it is on disk.
    pub fn write(&mut self, batch: &Batch) -> CommandResult {
        let contents = BatchFile::new(batch)?;
        let file = self.folder.file(self.next_number);
        if !self.owner().has_rows && batch.tensor("valid")?.to_host()?.as_bytes()?.contains(&1) {
            self.owner().has_rows = true;
            self.manifest.save(&self.folder)?;
        }
        let write = || {
            self.folder.stage(self.next_number, &contents)?.persist(&file)?;
            self.folder.sync()
        };
        write().map_err(|cause| CommandError::cannot_write(&file, cause))?;
        self.next_number += 1;
        Ok(())
    }

    /// Removes the files that a longer run of the same pipeline has left beyond the last batch. Call it at the end of
    /// the stream.
    pub fn finish(&mut self) -> CommandResult {
        if self.owner().is_adopted { Ok(()) } else { self.folder.remove_batches_from(self.next_number) }
    }
}
