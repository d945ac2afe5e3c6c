//! The file in which `run` keeps its checkpoint current.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::cli::{CommandError, CommandResult, drive, signals};
use crate::sink::WatchState;
use crate::spec::SinkConfig;
use crate::store::{IfTaken, LockFile, OutputStore};
use crate::{Checkpoint, Handle, Pipeline, SinkWriter};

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

/// Where a checkpoint is saved.
enum CheckpointPlace {
    File {
        path: PathBuf,
        /// Keeps other runs from the file.
        lock: LockFile,
        /// Whether other runs save to the same file, so that each holds the lock only while it saves.
        is_shared: bool,
    },
    /// A file of this name in a sink's folder on S3.
    Object(OutputStore, String),
}

/// A checkpoint's file, and when it is next due to be saved.
pub struct CheckpointFile {
    place: CheckpointPlace,
    /// Whether the source is live, and so saves only what is acknowledged, whenever it is asked.
    is_live: bool,
    /// The sink's commits before the last save.
    commits: u64,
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
    fn new(place: CheckpointPlace) -> Self {
        Self { place, is_live: false, commits: 0, size: 0, unsaved: None, pause_ends: Instant::now() }
    }

    /// As [`Self::lock`], and first creates the sink's folder if the file lies in it.
    pub fn lock_beside(path: &Path, sink: &SinkConfig, if_busy: IfBusy) -> CommandResult<Self> {
        if let Some(out) = sink.folder().map(|folder| &folder.place.path)
            && std::path::absolute(path)
                .is_ok_and(|path| std::path::absolute(out).is_ok_and(|out| path.starts_with(out)))
        {
            std::fs::create_dir_all(out).map_err(|cause| CommandError::cannot_write(out, cause))?;
        }
        Self::lock(path, if_busy)
    }

    /// Opens the file in which a sink's folder keeps the state of a watched one, and reads it.
    pub fn of_watched_folder(state: WatchState) -> CommandResult<(Self, Option<Checkpoint>)> {
        match state {
            WatchState::File(path) => Ok((Self::lock(&path, IfBusy::Wait)?, load(&path)?)),
            WatchState::Object(store, name) => {
                let parsed = store.get(&name)?.map(|text| serde_json::from_slice(&text)).transpose();
                let checkpoint = parsed.map_err(|cause| {
                    let help =
                        "remove it, and the files that are still in the watched folder are stored again";
                    CommandError::usage(format_args!(
                        "cannot read the sink's checkpoint {name}: {cause}\n  help: {help}"
                    ))
                })?;
                Ok((Self::new(CheckpointPlace::Object(store, name)), checkpoint))
            }
        }
    }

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
        Ok(Self::new(CheckpointPlace::File { path: path.into(), lock, is_shared: if_busy == IfBusy::Share }))
    }

    pub fn save(&mut self, pipeline: &Pipeline) -> CommandResult {
        let start = Instant::now();
        self.is_live = pipeline.summary().is_live;
        self.commits = pipeline.handle().sink_commits();
        let checkpoint = pipeline.checkpoint();
        let size = match &mut self.place {
            CheckpointPlace::File { path, lock, is_shared } => {
                let saved = if *is_shared {
                    lock.while_locked(|_| checkpoint.save(&path))
                } else {
                    checkpoint.save(&path)
                };
                saved.map_err(CommandError::runtime)?;
                path.metadata().map_or(0, |file| file.len())
            }
            CheckpointPlace::Object(store, name) => {
                let text = Bytes::from(serde_json::to_vec(&checkpoint).map_err(CommandError::runtime)?);
                // The sink is then down too. A crash before the next save repeats some files, and loses none.
                if let Err(cause) = store.put(name, &text.clone().into(), IfTaken::Replace) {
                    tracing::warn!("the checkpoint is not saved for now: {}", cause.message());
                    self.size = u64::MAX;
                    self.pause_ends = Instant::now() + MIN_PAUSE;
                    return Ok(());
                }
                text.len() as u64
            }
        };
        self.size = if self.is_live { size } else { 0 };
        self.unsaved = None;
        self.pause_ends = Instant::now() + MIN_PAUSE.max(PAUSE_FACTOR * start.elapsed());
        Ok(())
    }

    /// Records that the sink has taken a batch of `samples` samples.
    pub fn record_batch(&mut self, samples: usize) {
        *self.unsaved.get_or_insert(0) += samples as u64;
    }

    /// Whether to save now: there is something durable to record, and saving does not cost too much.
    pub fn is_due(&self, writer: Option<&SinkWriter>, pipeline: &Handle) -> bool {
        let has_commits = pipeline.sink_commits() > self.commits;
        let is_committed = writer.is_some_and(SinkWriter::is_committed);
        let has_news = is_committed && self.unsaved.is_some() || self.is_live && has_commits;
        let is_cheap = self.size <= SMALL_CHECKPOINT.max(self.unsaved.unwrap_or(0) * BYTES_PER_SAMPLE);
        has_news && (is_cheap || Instant::now() >= self.pause_ends)
    }
}
