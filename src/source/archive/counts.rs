//! How many samples each shard has: as stated, or from a scan that is made once.

use std::path::PathBuf;

use super::channel::{self, StopFlag};
use super::samples::{OpenPurpose, SampleReader};
use super::shard::{Shard, ShardLocation};
use super::{Archive, ReadContext, state};
use crate::base::error::{Error, Result, error};
use crate::runtime::cache::{self, digest};

/// `source.counts`: where the number of samples in each shard comes from.
#[derive(Clone, PartialEq)]
pub enum Counts {
    /// Every shard has this many.
    Each(u64),
    /// One number for each shard.
    Listed(Vec<u64>),
    Scan,
}

impl Counts {
    /// The number of samples in each of `shards`.
    pub(super) fn of(&self, shards: &[Shard], context: &ReadContext) -> Result<Vec<u64>> {
        match self {
            Self::Each(count) => Ok(vec![*count; shards.len()]),
            Self::Listed(counts) if counts.len() == shards.len() => Ok(counts.clone()),
            Self::Listed(counts) => Err(error!(
                Spec,
                "`source.counts` has {} number(s) for {} file(s)",
                counts.len(),
                shards.len()
            )
            .with_help("give one for each file, in their order, or set `counts = \"scan\"`")),
            Self::Scan => scan(shards, context),
        }
    }
}

/// Counts the samples in each shard, or takes the count from the cache.
fn scan(shards: &[Shard], context: &ReadContext) -> Result<Vec<u64>> {
    let announce = std::sync::Once::new();
    let warn = std::sync::Once::new();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let plan = &context.storage.plan;
    let threads = if plan.total.is_some() { plan.max_open_files } else { cores.clamp(8, 32) };
    channel::map(shards, threads, |shard| {
        let entry = CacheEntry::of_count(shard, context);
        if let Some(count) = entry.as_ref().and_then(CacheEntry::read) {
            return Ok(count);
        }
        announce.call_once(|| tracing::info!("counting the samples in {} shard(s), once", shards.len()));
        let mut samples = SampleReader::open(shard, context, OpenPurpose::Scan, &StopFlag::default())?;
        samples.skip_to(u64::MAX)?;
        // A damaged file may be mended without a change of its size.
        if let Some(entry) = entry.filter(|_| samples.damage.is_none())
            && let Err(cause) = entry.write(samples.number)
        {
            let path = entry.path.display();
            warn.call_once(|| {
                tracing::warn!("cannot keep a count in {path}: {cause}; FEEDMILL_CACHE_DIR moves it")
            });
        }
        Ok(samples.number)
    })
}

/// A file in the cache folder, with a number that it took a scan of a shard to find.
pub struct CacheEntry<'a> {
    path: PathBuf,
    shard: &'a Shard,
}

impl<'a> CacheEntry<'a> {
    fn of_count(shard: &'a Shard, context: &ReadContext) -> Option<Self> {
        Self::new(shard, context, "samples")
    }

    /// The entry for what `subject` names. `None` without a cache folder, or if the shard's path does not resolve.
    pub fn new(shard: &'a Shard, context: &ReadContext, subject: &str) -> Option<Self> {
        let location = match &shard.location {
            ShardLocation::Local(path, _) => format!("{:?}", path.canonicalize().ok()?),
            _ => shard.display_path(),
        };
        // How a tar's members are grouped depends on the images that the pipeline names, and on dotted side names.
        let layout = &context.layout;
        let dotted = layout.side_names().filter(|name| name.contains('.'));
        let clips = layout.videos.as_ref().map_or("", |videos| &videos.count_settings);
        let grouping = format!("{} {:?} {:?}{clips}", state::VERSION, layout.image, Vec::from_iter(dotted));
        let name = digest([context.format.name().into(), subject.into(), location, grouping]);
        Some(Self { path: cache::folder()?.join("counts").join(name), shard })
    }

    /// The shard's size and version, unless nobody has asked the server for them.
    fn stamp(&self) -> Option<String> {
        Some(digest([self.shard.size.get()?.to_string(), self.shard.version().unwrap_or_default()]))
    }

    /// The cached number, unless it is stale. It is trusted if the shard's stamp is unknown, and the rank that reads
    /// the shard finds out if that was wrong.
    pub fn read(&self) -> Option<u64> {
        let text = std::fs::read_to_string(&self.path).ok()?;
        // The line's end shows that the entry is whole.
        let (number, stamp) = text.strip_suffix('\n')?.split_once(' ')?;
        let is_current = self.stamp().is_none_or(|current| current == stamp);
        number.parse::<u32>().ok().filter(|_| is_current).map(u64::from)
    }

    pub fn write(&self, number: u64) -> std::io::Result<()> {
        if let Some(folder) = self.path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        std::fs::write(&self.path, format!("{number} {}\n", self.stamp().unwrap_or_default()))
    }
}

impl Archive {
    /// The error for a shard that has `found` samples, and not `count`. Removes the cached counts that are in doubt.
    pub(super) fn wrong_count(&self, shard: &Shard, count: u64, found: u64) -> Error {
        let path = shard.display_path();
        if self.config.counts.as_ref().is_some_and(|counts| *counts != Counts::Scan) {
            return error!(
                Source,
                "the shard {path} has {found} sample(s), but `source.counts` says {count}"
            )
            .with_help("correct that, or set `counts = \"scan\"`");
        }
        // The counts that were trusted may be as stale as this one.
        let suspects = self.shards.iter().filter(|other| other.is_remote()).chain([shard]);
        for entry in suspects.filter_map(|shard| CacheEntry::of_count(shard, &self.context)) {
            _ = std::fs::remove_file(entry.path);
        }
        error!(Source, "the shard {path} has {found} sample(s), but had {count} when it was scanned")
            .with_help("start again, which counts it anew")
    }
}
