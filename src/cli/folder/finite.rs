//! The folder of a finite run. It holds the batches of one pipeline, data set and shard, and of no other.

use std::path::Path;

use crate::{Batch, Checkpoint, Pipeline, Spec};
use serde_json::json;

use super::manifest::{FiniteOwner, Manifest, Owner};
use super::{Contents, Failure, Folder, LockFile, Outcome};

/// A run that asks for a folder.
pub struct FiniteRun<'a> {
    pub spec: &'a Spec,
    /// It has given no batch yet.
    pub pipeline: &'a Pipeline,
    pub resumed: Option<&'a Checkpoint>,
    /// The batches that it will write, where that is known.
    pub batches: Option<u64>,
    pub overwrite: bool,
    pub reshard: bool,
}

pub struct FiniteFolder {
    folder: Folder,
    manifest: Manifest,
    next: u64,
}

/// The source with its path resolved, so that it reads the same from any working directory.
fn resolved(source: &str) -> String {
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
    fn as_owner(&self) -> FiniteOwner {
        let setting = |key| json!(self.spec.get(key));
        FiniteOwner {
            source: resolved(&self.pipeline.summary().source),
            start: self.pipeline.checkpoint(),
            batch_size: setting("batch_size").as_f64().unwrap_or_default() as u64,
            last_batch: setting("last_batch").as_str().unwrap_or("keep").trim().to_lowercase(),
            epochs: self.pipeline.summary().epochs,
            is_adopted: false,
            // Without a manifest, nothing is known against the earlier batches.
            has_rows: self.resumed.is_some_and(|checkpoint| checkpoint.batches() > 0),
        }
    }

    /// Why the batches of `earlier`, which reach up to the number `end`, are another run's. Empty if they are its own.
    fn differences(&self, own: &FiniteOwner, earlier: &FiniteOwner, end: u64) -> Vec<String> {
        let mut differences = earlier.start.differences(&own.start);
        let mut compare = |name: &str, was: String, is: String| {
            if was != is {
                differences.push(format!("{name} was {was}, and is now {is}"));
            }
        };
        // A new rank takes over the folder of an old one, but must replace nothing that another new rank has written.
        let takes_over = |resumed: &Checkpoint| {
            let is_old_rank = shard_count(&earlier.start) != shard_count(&own.start);
            self.reshard && (is_old_rank || end <= resumed.batches())
        };
        if !self.resumed.is_some_and(takes_over) {
            compare("the shard", shard_name(&earlier.start), shard_name(&own.start));
        }
        // A resume may change these, since its checkpoint ties it to the earlier batches.
        if self.resumed.is_none() {
            compare("the source", earlier.source.clone(), own.source.clone());
            compare("`batch_size`", earlier.batch_size.to_string(), own.batch_size.to_string());
            compare("`last_batch`", earlier.last_batch.clone(), own.last_batch.clone());
            if let Some(batches) = self.batches.filter(|&batches| batches < end && !earlier.is_adopted) {
                differences.push(format!("it has {end} batches, and this run makes only {batches}"));
            }
            if self.batches.is_none() && own.epochs.unwrap_or(u64::MAX) < earlier.epochs.unwrap_or(u64::MAX) {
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
    pub fn open(path: &Path, run: &FiniteRun) -> Outcome<Self> {
        let folder = Folder::lock(path, LockFile::try_lock)?;
        let mut manifest = Manifest::load(&folder)?;
        let mut own = run.as_owner();
        let (first, end) = (own.start.batches(), folder.end()?);
        let mut is_dealt_anew = false;
        let clears = match &manifest.owner {
            _ if end == 0 => false,
            Some(Owner::Live) => {
                return Err(Failure::call(format_args!(
                    "{} holds the batches of a live run, which cannot be made again\n  help: choose another --out; even --overwrite leaves them",
                    path.display()
                )));
            }
            Some(Owner::Finite(earlier)) => {
                let differences = run.differences(&own, earlier, end);
                if !differences.is_empty() && !run.overwrite {
                    return Err(Failure::call(format_args!(
                        "{} holds the batches of another run\n  {}\n  help: give each run and each shard its own --out, or add --overwrite to clear it",
                        path.display(),
                        differences[..differences.len().min(8)].join("\n  ")
                    )));
                }
                is_dealt_anew = (earlier.start.shard(), earlier.batch_size, &earlier.last_batch)
                    != (own.start.shard(), own.batch_size, &own.last_batch);
                own.is_adopted = earlier.is_adopted;
                own.has_rows &= earlier.has_rows;
                !differences.is_empty() || run.overwrite && first == 0
            }
            None => {
                own.is_adopted = end > first;
                run.overwrite && first == 0
            }
        };
        if clears {
            own.is_adopted = false;
            folder.remove_batches_from(0)?;
        } else if own.is_adopted && first == 0 {
            let path = path.display();
            tracing::warn!("{path} already has batch files; those with the same numbers are replaced");
        } else if !own.is_adopted && is_dealt_anew {
            // The checkpoint does not cover these, and their samples now come in other batches.
            folder.remove_batches_from(first)?;
        }
        folder.remove_staged_files()?;
        manifest.owner = Some(Owner::Finite(own.into()));
        manifest.save(&folder)?;
        Ok(Self { folder, manifest, next: first })
    }

    fn owner(&mut self) -> &mut FiniteOwner {
        match &mut self.manifest.owner {
            Some(Owner::Finite(owner)) => owner,
            _ => unreachable!("opening the folder made the run its owner"),
        }
    }

    /// Whether there are batches, those before a resume included, and no sample in them was good.
    pub fn has_only_failures(&mut self) -> bool {
        self.next > 0 && !self.owner().has_rows
    }

    pub fn write(&mut self, batch: &Batch) -> Outcome {
        let (contents, file) = (Contents::new(batch)?, self.folder.file(self.next));
        if !self.owner().has_rows && batch.tensor("valid")?.to_host()?.as_bytes()?.contains(&1) {
            self.owner().has_rows = true;
            self.manifest.save(&self.folder)?;
        }
        let write = || {
            self.folder.stage(self.next, &contents)?.persist(&file)?;
            self.folder.sync()
        };
        write().map_err(|cause| Failure::write(&file, cause))?;
        self.next += 1;
        Ok(())
    }

    /// The run has come to its end. Removes what a longer run of the same pipeline has left beyond that.
    pub fn finish(&mut self) -> Outcome {
        if self.owner().is_adopted { Ok(()) } else { self.folder.remove_batches_from(self.next) }
    }
}
