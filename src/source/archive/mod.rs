//! The `tar` and `tfrecord` sources, whose files are read from start to end.
//!
//! `shard` finds the files, `deal` gives a rank its pieces of them, a `lane` reads one piece, the `mixer`
//! puts the lanes' samples in order, and `tickets` cuts them into batches. A lane's `samples` come from a
//! `webdataset` or `tfrecord` parser over an `input`, and their bytes wait in `storage`.

pub(super) mod channel;
mod counts;
mod datum;
mod deal;
mod example;
#[cfg(any(fuzzing, test))]
mod fuzz;
mod identity;
mod input;
mod lane;
mod layout;
mod members;
mod memory;
mod mixer;
mod optional;
mod part;
mod pattern;
mod samples;
mod shard;
mod splits;
mod state;
mod storage;
mod tar;
mod tfrecord;
mod tickets;
mod unpack;
mod webdataset;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use bytesize::ByteSize;
pub use counts::Counts;
pub use datum::Selector;
#[cfg(fuzzing)]
pub use fuzz::{fuzz_tar, fuzz_tfrecord};
pub use layout::Layout;
pub use part::FileRange;
use serde_json::Value;

use self::memory::MemoryPlan;
use self::optional::Findings;
use self::shard::{REQUESTS, Shard};
use self::storage::Storage;
use super::declare::{FeedConfig, KindConfig, missing_path};
use super::remote::{self, RemoteConfig};
use super::{Feed, LastBatch, OrderConfig, SourceOutline, Tickets};
use crate::base::error::{Error, Result, error};
use crate::data::position::Cursor;
use crate::data::schema::Schema;

/// Remote files that have this much in all are opened before their turn, which hides the wait for each.
const EARLY_BYTES: u64 = 64 << 20;
/// A rank asks for the sizes of this many of its first files at the start, which shows a wrong address at once.
const FIRST_FILES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Tar,
    TfRecord,
}

impl Format {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tar => "tar",
            Self::TfRecord => "tfrecord",
        }
    }

    /// Whether a file in a folder is taken for a shard.
    fn has_name(self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let packed = [".gz", ".gzip", ".zst", ".zstd", ".zlib", ".zz", ".z"];
        let name = packed.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
        let has_end = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
        let is_numbered = || name.rsplit_once("-of-").is_some_and(|(_, total)| total.parse::<u32>().is_ok());
        match self {
            Self::Tar => has_end(&[".tar", ".tgz", ".tzst"]),
            Self::TfRecord => has_end(&[".tfrecord", ".tfrecords", ".tfrec", ".record"]) || is_numbered(),
        }
    }
}

#[derive(Clone)]
pub struct ArchiveConfig {
    pub format: Format,
    pub paths: Vec<PathBuf>,
    pub remote: RemoteConfig,
    pub layout: Layout,
    pub classes: Vec<String>,
    pub counts: Option<Counts>,
    pub interleave: usize,
    pub shuffle_buffer: usize,
    pub buffer_bytes: u64,
}

/// How the bytes of a shard become samples.
struct Reading {
    format: Format,
    layout: Layout,
    max_bytes: u64,
    storage: Arc<Storage>,
}

impl Reading {
    /// Refuses a sample of `len` bytes that the limits leave no room for.
    fn check_size(&self, len: u64) -> Result<()> {
        let (size, limit) = (ByteSize(len), ByteSize(self.max_bytes));
        if len > self.max_bytes {
            return Err(error!(Sample, "the sample has {size}, more than `limits.max_bytes` ({limit})")
                .with_help("raise that limit"));
        }
        if len > self.storage.plan.largest_sample() {
            return Err(error!(Sample, "the sample needs {size}, more than `limits.memory` leaves for it")
                .with_help("raise `limits.memory`"));
        }
        Ok(())
    }
}

struct Archive {
    config: ArchiveConfig,
    order: OrderConfig,
    reading: Reading,
    shards: Vec<Shard>,
    /// Whether all shards were found with their sizes.
    has_sizes: bool,
    counts: Option<Vec<u64>>,
    outline: SourceOutline,
    /// The files that are read at once, in their turn or before it.
    open_files: usize,
    findings: Findings,
    census_report: Once,
}

impl KindConfig for ArchiveConfig {
    fn schema(&self) -> Schema {
        let mut schema = Schema::with_tensors(self.layout.tensors.iter().map(|(tensor, _)| tensor.clone()));
        schema.bytes.clone_from(&self.layout.fields);
        schema
    }

    fn remotes(&self) -> Vec<&RemoteConfig> {
        vec![&self.remote]
    }
}

impl FeedConfig for ArchiveConfig {
    /// Finds the files, and may scan them.
    fn open(&self, order: OrderConfig, max_bytes: u64) -> Result<Arc<dyn Feed>> {
        if self.paths.is_empty() {
            return Err(missing_path());
        }
        let found = channel::map(&self.paths, 16, |path| shard::find(path, self.format, &self.remote))?;
        let shards = Vec::from_iter(found.into_iter().flatten());
        let has_sizes = shards.iter().all(|shard| shard.size.get().is_some());
        let is_remote = shards.iter().any(Shard::is_remote);
        let in_turn = if order.shuffle { self.interleave.min(shards.len()) } else { 1 };
        let plan = MemoryPlan::new(order.source_memory, in_turn, is_remote)?;
        let storage = Arc::new(Storage::new(plan));
        let reading = Reading { format: self.format, layout: self.layout.clone(), max_bytes, storage };
        let has_few_files = order.shards > shards.len() as u64;
        let needs_counts = order.shards > 1 && order.last_batch != LastBatch::Keep || has_few_files;
        let counts = self.counts.as_ref().or(needs_counts.then_some(&Counts::Scan));
        // Sizes show whether cached counts still hold. One of several ranks does not ask for all of many.
        if counts == Some(&Counts::Scan) && (order.shards == 1 || has_few_files) {
            channel::map(&shards, REQUESTS, Shard::find_size)?;
        }
        let counts = counts.map(|counts| counts.of(&shards, &reading)).transpose()?;
        let samples = counts.as_ref().map(|counts| counts.iter().sum::<u64>());
        if samples == Some(0) {
            return Err(no_samples(&shards));
        }
        let uncounted = SourceOutline { rows: order.batch_size, ..SourceOutline::default() };
        let outline = SourceOutline {
            classes: self.classes.clone(),
            labels: Some(self.classes.len()).filter(|&classes| classes > 0),
            ..samples.map_or(Ok(uncounted), |samples| order.outline(samples))?
        };
        let mut archive = Archive {
            config: self.clone(),
            order,
            findings: Findings::new(&reading.layout),
            reading,
            shards,
            has_sizes,
            counts,
            outline,
            open_files: 0,
            census_report: Once::new(),
        };
        let early = if is_remote { EARLY_BYTES / archive.mean_size()?.max(1) } else { 0 };
        archive.open_files = (self.interleave + early.clamp(2, 32) as usize).min(plan.most_open_files);
        Ok(Arc::new(Arc::new(archive)))
    }
}

impl fmt::Display for ArchiveConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.format.name())?;
        self.paths.iter().take(1).try_for_each(|path| write!(f, " {}", remote::shown(path)))?;
        if self.paths.len() > 1 { write!(f, " and {} more", self.paths.len() - 1) } else { Ok(()) }
    }
}

impl Archive {
    /// The files that are taken from in turn.
    fn lanes(&self) -> usize {
        if self.order.shuffle { self.config.interleave } else { 1 }
    }

    /// Of the first files that this rank reads.
    fn mean_size(&self) -> Result<u64> {
        let first = Vec::from_iter(self.pieces(0).into_iter().take(FIRST_FILES));
        let sizes = channel::map(&first, FIRST_FILES, |piece| self.shards[piece.file].find_size())?;
        Ok(sizes.iter().map(|size| size / sizes.len() as u64).sum())
    }
}

impl Feed for Arc<Archive> {
    fn outline(&self) -> &SourceOutline {
        &self.outline
    }

    fn identity(&self) -> Value {
        self.describe(self.has_sizes).unwrap_or_default()
    }

    fn identity_like(&self, saved: &Value) -> Result<Value> {
        self.describe_like(saved)
    }

    fn advice(&self, saved: &Value) -> Option<String> {
        self.advice_on_counts(saved)
    }

    fn tickets(&self, cursor: &Cursor, _in_flight: usize) -> Result<Tickets> {
        tickets::start(self.clone(), cursor)
    }

    fn remaining(&self, cursor: &Cursor) -> Option<u64> {
        Some(
            self.outline
                .dealt?
                .saturating_sub(cursor.position.index.saturating_mul(self.order.batch_size as u64)),
        )
    }
}

fn no_samples(shards: &[Shard]) -> Error {
    let others = if shards.len() > 1 { " or the other shards" } else { "" };
    error!(Source, "there are no samples in {}{others}", shards[0].shown())
        .with_help("check `source.path`; in a tar, a sample is files such as `0001.jpg` and `0001.cls`")
}
