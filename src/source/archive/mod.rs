//! The `tar` and `tfrecord` sources, whose files are read from start to end.
//!
//! `shard` finds the files, `deal` gives a rank its pieces of them, a `lane` reads one piece, the `mixer`
//! puts the lanes' samples in order, and `tickets` cuts them into batches.

pub(super) mod channel;
mod counts;
mod deal;
mod example;
mod input;
mod lane;
mod layout;
mod mixer;
mod pattern;
mod samples;
mod shard;
mod tar;
mod tfrecord;
mod tickets;
mod unpack;
mod webdataset;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::runtime::cache::digest;
pub use counts::Counts;
pub use layout::{Layout, Selector};
use serde_json::{Value, json};

use self::shard::Shard;
use super::remote::{self, RemoteConfig};
use super::{Cursor, Feed, LastBatch, Order, Outline, TensorConfig, Tickets};
use crate::error::{Error, Result, error};
use crate::format::Keyword;

/// Remote files that have this much in all are opened before their turn, which hides the wait for each.
const EARLY_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Tar,
    TfRecord,
}

impl Format {
    pub fn name(self) -> &'static str {
        if self == Self::Tar { "tar" } else { "tfrecord" }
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

struct Archive {
    config: ArchiveConfig,
    order: Order,
    max_bytes: u64,
    shards: Vec<Shard>,
    counts: Option<Vec<u64>>,
    outline: Outline,
    /// The files that are read at once, in their turn or before it.
    open_files: usize,
}

impl ArchiveConfig {
    pub fn tensors(&self) -> impl Iterator<Item = &TensorConfig> {
        self.layout.tensors.iter().map(|(tensor, _)| tensor)
    }

    /// Finds the files, and may scan them.
    pub fn open(&self, order: Order, max_bytes: u64) -> Result<Arc<dyn Feed>> {
        if self.paths.is_empty() {
            return Err(
                error!(Spec, "`source` needs `path`").with_help("add it to the file, or give --input")
            );
        }
        let found = channel::map(&self.paths, 16, |path| shard::find(path, self.format, &self.remote))?;
        let shards = Vec::from_iter(found.into_iter().flatten());
        let needs_counts =
            order.shards > 1 && order.last_batch != LastBatch::Keep || order.shards > shards.len() as u64;
        let counts = self.counts.as_ref().or(needs_counts.then_some(&Counts::Scan));
        let counts = counts.map(|counts| counts.of(&shards, self.format)).transpose()?;
        let samples = counts.as_ref().map(|counts| counts.iter().sum::<u64>());
        if samples == Some(0) {
            return Err(no_samples(&shards));
        }
        let uncounted = Outline { rows: order.batch_size, ..Outline::default() };
        let outline = Outline {
            classes: self.classes.clone(),
            labels: Some(self.classes.len()).filter(|&classes| classes > 0),
            ..samples.map_or(Ok(uncounted), |samples| order.outline(samples))?
        };
        let mean_size = shards.iter().map(|shard| shard.size / shards.len() as u64).sum::<u64>();
        let early = if shards.iter().any(Shard::is_remote) { EARLY_BYTES / mean_size.max(1) } else { 0 };
        let open_files = self.interleave + early.clamp(2, 32) as usize;
        let config = self.clone();
        Ok(Arc::new(Arc::new(Archive { config, order, max_bytes, shards, counts, outline, open_files })))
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
}

impl Feed for Arc<Archive> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn identity(&self) -> Value {
        let (config, order) = (&self.config, &self.order);
        let if_shuffled = |setting: u64| order.shuffle.then_some(setting);
        json!({
            "kind": config.format.name(),
            "files": self.shards.len(),
            "names_and_sizes": digest(self.shards.iter().map(|shard| format!("{} {}", shard.file_name(), shard.size))),
            "counts": self.counts.as_ref().map(|counts| digest(counts.iter().map(u64::to_string))),
            "shard": format!("{}/{}", order.shard, order.shards),
            "batch_size": order.batch_size,
            "last_batch": order.last_batch.word(),
            "interleave": if_shuffled(config.interleave as u64),
            "shuffle_buffer": if_shuffled(config.shuffle_buffer as u64),
            "buffer_bytes": if_shuffled(config.buffer_bytes),
            "image_label_and_tensors": digest(config.layout.described().chain(config.classes.iter().cloned())),
        })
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
