//! The file in which `run` keeps its checkpoint current.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{Checkpoint, Pipeline};

use super::lock::LockFile;
use super::{CommandError, CommandResult, drive, signals};

/// The checkpoint of a watched folder grows with its files, and is written whole. It is saved after a batch if that
/// takes no more than this many bytes for each new sample, which keeps the work linear in the files.
const BYTES_PER_SAMPLE: u64 = 1 << 10;
/// A checkpoint of up to this size is saved after every batch.
const SMALL_CHECKPOINT: u64 = 16 << 10;
/// Any other checkpoint is saved after this pause, or after `PAUSE_FACTOR` times the duration of a save if that is
/// longer.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 20;

/// What a run does when another uses its checkpoint file.
#[derive(Clone, Copy, PartialEq)]
pub enum IfBusy {
    /// The run fails.
    Refuse,
    /// The run takes over when the other ends. A signal ends the wait.
    Wait,
    /// Both runs save to the file. The source keeps its own position, so the file only counts samples.
    Share,
}

/// A checkpoint's file, and the lock that keeps other runs from it.
pub struct CheckpointFile {
    path: PathBuf,
    lock: LockFile,
    /// Whether other runs save to the same file, so that each holds the lock only while it saves.
    is_shared: bool,
    /// The bytes of the last save. It stays 0 unless the source is live.
    size: u64,
    /// The samples since the last save, or `None` if there has been no batch.
    unsaved: Option<u64>,
    /// When the pause after the last save is over.
    pause_ends: Instant,
}

/// Reads a checkpoint, or returns `None` if there is no such file yet.
pub fn load(path: &Path) -> CommandResult<Option<Checkpoint>> {
    // A file that cannot be looked at is an error, and no reason to start afresh.
    if path.try_exists().unwrap_or(true) { Ok(Some(Checkpoint::load(path)?)) } else { Ok(None) }
}

impl CheckpointFile {
    /// Locks a hidden file beside `path`, since each save replaces the checkpoint's file itself.
    pub fn lock(path: &Path, if_busy: IfBusy) -> CommandResult<Self> {
        let mut name = std::ffi::OsString::new();
        if !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".") {
            name.push(".");
        }
        name.extend(path.file_name());
        let mut lock =
            LockFile::open(&path.with_file_name(name).with_added_extension("lock")).map_err(|cause| {
                let help = "check that its folder exists and is writable, and that its disk has room";
                CommandError::runtime(format_args!(
                    "cannot write the checkpoint {}: {cause}\n  help: {help}",
                    path.display()
                ))
            })?;
        if if_busy != IfBusy::Share && !lock.try_lock() {
            if if_busy == IfBusy::Refuse {
                return Err(CommandError::usage(format_args!(
                    "another run is using the checkpoint {}\n  help: give each run and each shard its own --checkpoint",
                    path.display()
                )));
            }
            tracing::warn!("waiting for another run to end, since it keeps its state in {}", path.display());
            while !lock.try_lock() {
                if drive::interrupted() {
                    return Err(CommandError::interrupted());
                }
                std::thread::sleep(signals::POLL_INTERVAL);
            }
        }
        Ok(Self {
            path: path.into(),
            lock,
            is_shared: if_busy == IfBusy::Share,
            size: 0,
            unsaved: None,
            pause_ends: Instant::now(),
        })
    }

    pub fn save(&mut self, pipeline: &Pipeline) -> CommandResult {
        let start = Instant::now();
        let save = || pipeline.checkpoint().save(&self.path).map_err(CommandError::runtime);
        if self.is_shared {
            self.lock.while_locked(|_| save())?;
        } else {
            save()?;
        }
        if pipeline.summary().is_live {
            self.size = self.path.metadata().map_or(0, |file| file.len());
        }
        self.unsaved = None;
        self.pause_ends = Instant::now() + MIN_PAUSE.max(PAUSE_FACTOR * start.elapsed());
        Ok(())
    }

    /// Records that a batch of `samples` samples is stored, and saves unless that would still cost too much.
    pub fn record_batch(&mut self, samples: usize, pipeline: &Pipeline) -> CommandResult {
        let unsaved = self.unsaved.get_or_insert(0);
        *unsaved += samples as u64;
        if self.size <= SMALL_CHECKPOINT.max(*unsaved * BYTES_PER_SAMPLE) {
            self.save(pipeline)
        } else {
            Ok(())
        }
    }

    /// When to save, even if no further batch comes.
    pub fn save_deadline(&self) -> Option<Instant> {
        self.unsaved.map(|_| self.pause_ends)
    }
}
