//! The `tar` and `tfrecord` sources, whose files are read from start to end.
//!
//! `shard` finds the files, `deal` gives a rank its ranges of their samples, a `lane` reads one range, the `mixer`
//! interleaves and shuffles the lanes' samples, and `tickets` cuts them into batches. A lane's `samples` come from
//! a `webdataset` or `tfrecord` parser over an `input`, and their bytes wait in `storage`.
//!
//! A shard is one file here, and a rank is one of the processes that share the source. An outage is a failure to
//! fetch bytes, and ends the run. Damage is a fault in the bytes themselves, and only fails samples.

pub(super) mod channel;
mod counts;
mod deal;
mod example;
#[cfg(any(fuzzing, test))]
mod fuzz;
mod identity;
mod input;
mod lane;
mod layout;
mod members;
pub(super) mod memory;
mod mixer;
mod optional;
pub(super) mod part;
mod pattern;
mod samples;
pub(super) mod shard;
mod splits;
mod state;
pub(super) mod storage;
mod tar;
mod tfrecord;
mod tickets;
mod unpack;
mod videos;
mod webdataset;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use bytesize::ByteSize;
pub use counts::Counts;
#[cfg(fuzzing)]
pub use fuzz::{fuzz_tar, fuzz_tfrecord};
pub use layout::SampleLayout;
#[cfg(feature = "parquet")]
pub use layout::listed;
pub use part::FileRange;
use serde_json::Value;
#[cfg(feature = "video")]
pub use videos::OpenVideo;
pub use videos::{ShardClip, ShardVideos};

use self::memory::MemoryPlan;
use self::optional::ScanResults;
use self::shard::{CONCURRENT_REQUESTS, Shard, ShardNames};
use self::storage::BlobStorage;
use super::declare::{FeedConfig, KindConfig, missing_path};
use super::remote::{self, RemoteConfig};
use super::{Feed, LastBatch, OrderConfig, SourceOutline, Tickets};
use crate::base::error::{Error, Result, error};
use crate::data::position::Cursor;
use crate::data::schema::Schema;

/// As many remote files are opened ahead as have this many bytes in all, which hides the wait for each.
const EARLY_BYTES: u64 = 64 << 20;
/// A rank asks for the sizes of this many of its first files at the start, which shows a wrong address at once.
const FIRST_FILES: usize = 4;

/// The container format of a source's shards.
#[derive(Clone, Copy, PartialEq)]
pub enum ShardFormat {
    Tar,
    TfRecord,
}

impl ShardFormat {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tar => "tar",
            Self::TfRecord => "tfrecord",
        }
    }
}

impl ShardNames for ShardFormat {
    fn format(&self) -> &'static str {
        self.name()
    }

    fn is_shard_name(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let compressions = [".gz", ".gzip", ".zst", ".zstd", ".zlib", ".zz", ".z"];
        let name = compressions.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
        let is_numbered = || name.rsplit_once("-of-").is_some_and(|(_, total)| total.parse::<u32>().is_ok());
        match self {
            Self::Tar => has_suffix(&[".tar", ".tgz", ".tzst"]),
            Self::TfRecord => has_suffix(&[".tfrecord", ".tfrecords", ".tfrec", ".record"]) || is_numbered(),
        }
    }
}

/// The settings of a `tar` or `tfrecord` source.
#[derive(Clone)]
pub struct ArchiveConfig {
    pub format: ShardFormat,
    pub paths: Vec<PathBuf>,
    pub remote: RemoteConfig,
    pub layout: SampleLayout,
    pub classes: Vec<String>,
    pub counts: Option<Counts>,
    /// How many files are read in turn when shuffling.
    pub interleave: usize,
    /// The most samples in one shuffle window.
    pub shuffle_buffer: usize,
    /// The bytes at which a shuffle window is full.
    pub buffer_bytes: u64,
}

/// What the readers of all shards need to turn bytes into samples.
struct ReadContext {
    format: ShardFormat,
    layout: SampleLayout,
    /// `limits.max_bytes`: the size of the largest sample allowed.
    max_bytes: u64,
    storage: Arc<BlobStorage>,
}

impl ReadContext {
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

/// An opened source: its shards, and what all its threads share.
struct Archive {
    config: ArchiveConfig,
    order: OrderConfig,
    context: ReadContext,
    shards: Vec<Shard>,
    /// Whether all shards were found with their sizes.
    has_sizes: bool,
    /// The number of samples in each shard, if stated or scanned.
    counts: Option<Vec<u64>>,
    outline: SourceOutline,
    /// How many files are read at once, including those that are opened ahead.
    open_files: usize,
    scan_results: ScanResults,
    /// Logs the unused tar members only once.
    unused_report: Once,
}

impl KindConfig for ArchiveConfig {
    fn clips(&self) -> Option<Option<usize>> {
        self.layout.videos.as_ref().map(|videos| videos.cutter.sampling.length)
    }

    fn has_video(&self) -> bool {
        self.layout.videos.is_some()
    }

    fn schema(&self) -> Schema {
        self.layout.side.schema()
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
        // Videos leave half of the source's memory to their decoders.
        let shares = if self.layout.videos.is_some() { 2 } else { 1 };
        let order = OrderConfig { source_memory: order.source_memory.map(|bytes| bytes / shares), ..order };
        let per_path = channel::map(&self.paths, 16, |path| shard::find(path, &self.format, &self.remote))?;
        let shards = Vec::from_iter(per_path.into_iter().flatten());
        let has_sizes = shards.iter().all(|shard| shard.size.get().is_some());
        let is_remote = shards.iter().any(Shard::is_remote);
        let interleaved = if order.shuffle { self.interleave.min(shards.len()) } else { 1 };
        let plan = MemoryPlan::new(order.source_memory, interleaved, is_remote)?;
        let storage = Arc::new(BlobStorage::new(plan));
        let context = ReadContext { format: self.format, layout: self.layout.clone(), max_bytes, storage };
        let has_few_files = order.shards > shards.len() as u64;
        let needs_counts = order.shards > 1 && order.last_batch != LastBatch::Keep || has_few_files;
        let counts = self.counts.as_ref().or(needs_counts.then_some(&Counts::Scan));
        // Sizes show whether cached counts still hold. With several ranks and many files, a rank does not ask for
        // them all.
        if counts == Some(&Counts::Scan) && (order.shards == 1 || has_few_files) {
            channel::map(&shards, CONCURRENT_REQUESTS, Shard::find_size)?;
        }
        let counts = counts.map(|counts| counts.of(&shards, &context)).transpose()?;
        let samples = counts.as_ref().map(|counts| counts.iter().sum::<u64>());
        if samples == Some(0) {
            return Err(no_samples(&shards));
        }
        let uncounted = SourceOutline { rows: order.batch_size, ..SourceOutline::default() };
        let outline = SourceOutline {
            classes: self.classes.clone(),
            // No video has been seen yet.
            max_decoded_bytes: self.layout.videos.as_ref().map(|_| 1),
            labels: Some(self.classes.len()).filter(|&classes| classes > 0),
            ..samples.map_or(Ok(uncounted), |samples| order.outline(samples))?
        };
        let mut archive = Archive {
            config: self.clone(),
            order,
            scan_results: ScanResults::new(&context.layout),
            context,
            shards,
            has_sizes,
            counts,
            outline,
            open_files: 0,
            unused_report: Once::new(),
        };
        let early = if is_remote { EARLY_BYTES / archive.mean_size()?.max(1) } else { 0 };
        archive.open_files = (self.interleave + early.clamp(2, 32) as usize).min(plan.max_open_files);
        Ok(Arc::new(Arc::new(archive)))
    }
}

impl fmt::Display for ArchiveConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.format.name())?;
        if let Some(path) = self.paths.first() {
            write!(f, " {}", remote::shown(path))?;
        }
        if self.paths.len() > 1 { write!(f, " and {} more", self.paths.len() - 1) } else { Ok(()) }
    }
}

impl Archive {
    /// How many files are interleaved.
    fn lanes(&self) -> usize {
        if self.order.shuffle { self.config.interleave } else { 1 }
    }

    /// The mean size of the first files that this rank reads.
    fn mean_size(&self) -> Result<u64> {
        let first = Vec::from_iter(self.ranges(0).into_iter().take(FIRST_FILES));
        let sizes = channel::map(&first, FIRST_FILES, |range| self.shards[range.file].find_size())?;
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
        let delivered = cursor.position.index.saturating_mul(self.order.batch_size as u64);
        Some(self.outline.dealt?.saturating_sub(delivered))
    }
}

fn no_samples(shards: &[Shard]) -> Error {
    let others = if shards.len() > 1 { " or the other shards" } else { "" };
    error!(Source, "there are no samples in {}{others}", shards[0].display_path())
        .with_help("check `source.path`; in a tar, a sample is files such as `0001.jpg` and `0001.cls`")
}
