//! The folder of a finite run. It holds the batches of one pipeline, data set and shard, and of no other.

use std::path::Path;

use serde_json::json;

use super::manifest::{FiniteOwner, FolderOwner, Manifest};
use super::{OutputFolder, file_name};
use crate::base::error::{Result, error};
use crate::data::checkpoint::Checkpoint;
use crate::sink::open::{FiniteOptions, RunInfo};
use crate::spec::{FileKind, FolderConfig};
use crate::store::{IfTaken, LockFile, OutputStore};

/// A finite run that is about to write to an output folder.
pub struct FiniteRun<'a> {
    run: &'a RunInfo,
    /// Where the run begins.
    start: Checkpoint,
    /// Whether it begins at a checkpoint, and not at the start.
    is_resumed: bool,
    /// The number of batches that the run will write, where that is known.
    batches: Option<u64>,
    options: FiniteOptions,
}

/// The output folder of a finite run, locked against all other runs.
pub struct FiniteFolder {
    folder: OutputFolder,
    manifest: Manifest,
    /// The number of the run's first batch.
    first: u64,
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

impl<'a> FiniteRun<'a> {
    pub fn new(run: &'a RunInfo, start: Checkpoint, options: FiniteOptions) -> Self {
        let left = run.summary.batches_after(start.batches());
        Self {
            run,
            is_resumed: run.setup.is_resumed || start.batches() > 0,
            batches: left.into_iter().chain(options.max_batches).min(),
            start,
            options,
        }
    }

    /// This run as the manifest records it.
    fn as_owner(&self, kind: FileKind) -> FiniteOwner {
        let setting = |key| json!(self.run.handle.spec().get(key));
        FiniteOwner {
            source: with_canonical_path(&self.run.summary.source),
            start: self.start.clone(),
            batch_size: setting("batch_size").as_f64().unwrap_or_default() as u64,
            last_batch: setting("last_batch").as_str().unwrap_or("keep").trim().to_lowercase(),
            epochs: self.run.summary.epochs,
            is_adopted: false,
            // Without a manifest, the batches before the checkpoint are assumed to have had a good sample.
            has_rows: self.start.batches() > 0,
            sink: kind.to_string(),
            shard_starts: Vec::new(),
        }
    }

    /// How the `current` run differs from the `earlier` one, whose batches reach up to the number `end`. Empty if
    /// they count as the same run.
    fn differences(&self, current: &FiniteOwner, earlier: &FiniteOwner, end: u64) -> Vec<String> {
        let mut differences = earlier.start.differences(&current.start);
        let mut compare = |name: &str, was: String, is: String| {
            if was != is {
                differences.push(format!("{name} was {was}, and is now {is}"));
            }
        };
        compare("the kind of files", earlier.kind().to_string(), current.kind().to_string());
        // A new rank takes over the folder of an old one, but must replace nothing that another new rank has written.
        let is_old_rank = shard_count(&earlier.start) != shard_count(&current.start);
        if !(self.is_resumed && self.options.reshard && (is_old_rank || end <= self.start.batches())) {
            compare("the shard", shard_name(&earlier.start), shard_name(&current.start));
        }
        // A resume may change these, since its checkpoint ties it to the earlier batches.
        if !self.is_resumed {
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

/// One more than the number of the last batch that an `earlier` run is known to have begun a file with, or 0 if the
/// folder is free.
fn end_of(earlier: &FiniteOwner, folder: &OutputFolder) -> Result<u64> {
    if earlier.kind() == FileKind::Batches {
        return folder.batch_files_end();
    }
    // On S3 nothing else tells of a run that is under way, and has stored no file yet.
    let is_free = folder.config.place.is_local() && folder.files_of(earlier.kind())?.is_empty();
    Ok(if is_free { 0 } else { earlier.shard_starts.last().map_or(1, |start| start + 1) })
}

impl FiniteFolder {
    /// Locks the folder for `run`. Another run's files are refused, or cleared with `overwrite`.
    pub fn open(config: &FolderConfig, run: &FiniteRun) -> Result<Self> {
        let folder = OutputFolder::lock(config, LockFile::try_lock)?;
        // On S3, a run that starts at the same moment may store its manifest first.
        loop {
            let mut manifest = Manifest::load(&folder)?;
            let is_first = manifest.owner.is_none() && !config.place.is_local();
            manifest.owner = Some(FolderOwner::Finite(Self::take_over(&folder, &manifest, run)?.into()));
            if manifest.save(&folder, if is_first { IfTaken::Keep } else { IfTaken::Replace })? {
                return Ok(Self { folder, manifest, first: run.start.batches() });
            }
        }
    }

    /// Checks what the folder holds, removes what `run` replaces, and gives the folder's new owner.
    fn take_over(folder: &OutputFolder, manifest: &Manifest, run: &FiniteRun) -> Result<FiniteOwner> {
        let FolderConfig { kind, ref place, overwrite, .. } = folder.config;
        let overwrite = overwrite || run.options.overwrite;
        let key = folder.path_key();
        let mut current = run.as_owner(kind);
        let first = run.start.batches();
        match &manifest.owner {
            Some(FolderOwner::Live) if manifest.has_live_sink || folder.batch_files_end()? > 0 => {
                return Err(error!(
                    Spec,
                    "{place} holds the batches of a live run, which cannot be made again"
                )
                .with_help(format_args!("choose another {key}; even --overwrite leaves them")));
            }
            Some(FolderOwner::Finite(earlier)) if let end @ 1.. = end_of(earlier, folder)? => {
                let differences = run.differences(&current, earlier, end);
                if differences.is_empty() && !(overwrite && first == 0 && kind != FileKind::Images) {
                    return Self::go_on_from(earlier, current, folder);
                }
                if !overwrite {
                    let listed = differences[..differences.len().min(8)].join("\n  ");
                    return Err(error!(Spec, "{place} holds the batches of another run\n  {listed}")
                        .with_help(format_args!(
                            "give each run and each shard its own {key}, or {}",
                            OutputFolder::way_to_clear(earlier)
                        )));
                }
                current.has_rows &= earlier.has_rows;
                folder.clear(earlier)?;
            }
            // The shards so far have been moved away, and the next must not take their names.
            Some(FolderOwner::Finite(earlier))
                if first > 0
                    && !earlier.shard_starts.is_empty()
                    && run.differences(&current, earlier, 0).is_empty() =>
            {
                return Self::go_on_from(earlier, current, folder);
            }
            _ => {}
        }
        // Nobody knows whose the files are that are still there.
        let files = folder.files_of(kind)?;
        match kind {
            _ if files.is_empty() => {}
            FileKind::Images => current.is_adopted = true,
            _ if overwrite && first == 0 => folder.store.remove(&files)?,
            FileKind::Batches => {
                current.is_adopted = folder.batch_files_end()? > first;
                if first == 0 {
                    tracing::warn!(
                        "{place} already has batch files; those with the same numbers are replaced"
                    );
                }
            }
            _ => {
                return Err(error!(Spec, "{place} already has shards, such as {}", files[0])
                    .with_help(format_args!("choose another {key}, or add --overwrite to clear them")));
            }
        }
        Ok(current)
    }

    /// Lets `current` go on where the `earlier` run of the same pipeline has been, or repeat it.
    fn go_on_from(
        earlier: &FiniteOwner,
        mut current: FiniteOwner,
        folder: &OutputFolder,
    ) -> Result<FiniteOwner> {
        let first = current.start.batches();
        current.is_adopted = earlier.is_adopted;
        current.has_rows &= earlier.has_rows;
        let is_batched_differently = (earlier.start.shard(), earlier.batch_size, &earlier.last_batch)
            != (current.start.shard(), current.batch_size, &current.last_batch);
        match current.kind() {
            FileKind::Images => {}
            FileKind::Batches if current.is_adopted && first == 0 => {
                let place = &folder.config.place;
                tracing::warn!("{place} already has batch files; those with the same numbers are replaced");
            }
            // The checkpoint does not cover these, and their samples now come in other batches.
            FileKind::Batches if is_batched_differently && !current.is_adopted => {
                folder.remove_from(FileKind::Batches, first)?
            }
            FileKind::Batches => {}
            // Shards need not end where they did before, so those that the checkpoint does not cover go.
            shards => {
                current.shard_starts =
                    earlier.shard_starts.iter().copied().filter(|&start| start < first).collect();
                folder.remove_from(shards, current.shard_starts.len() as u64)?;
            }
        }
        Ok(current)
    }

    fn owner(&self) -> &FiniteOwner {
        match &self.manifest.owner {
            Some(FolderOwner::Finite(owner)) => owner,
            _ => unreachable!("opening the folder made the run its owner"),
        }
    }

    /// Changes what the manifest says of the run, and stores it.
    fn update(&mut self, change: impl FnOnce(&mut FiniteOwner)) -> Result<()> {
        if let Some(FolderOwner::Finite(owner)) = &mut self.manifest.owner {
            change(owner);
        }
        self.manifest.save(&self.folder, IfTaken::Replace).map(drop)
    }

    pub fn store(&self) -> &OutputStore {
        &self.folder.store
    }

    /// The number of the run's first batch, counted over all resumes.
    pub fn first_batch(&self) -> u64 {
        self.first
    }

    /// Whether any sample has been good so far, over all resumes.
    pub fn has_rows(&self) -> bool {
        self.owner().has_rows
    }

    pub fn record_rows(&mut self) -> Result<()> {
        if self.has_rows() { Ok(()) } else { self.update(|owner| owner.has_rows = true) }
    }

    /// Records a shard that begins with the batch of this number, and gives its name. It may be called again.
    pub fn add_shard(&mut self, first_batch: u64) -> Result<String> {
        self.update(|owner| {
            owner.has_rows = true;
            if owner.shard_starts.last() != Some(&first_batch) {
                owner.shard_starts.push(first_batch);
            }
        })?;
        Ok(file_name(self.folder.config.kind, self.owner().shard_starts.len() - 1))
    }

    /// Removes the batch files from the number `end` on, which a longer run of the same pipeline has left.
    pub fn remove_batch_files_from(&self, end: u64) -> Result<()> {
        if self.owner().is_adopted { Ok(()) } else { self.folder.remove_from(FileKind::Batches, end) }
    }
}
