//! How many samples each shard has: as stated, or from a scan that is made once.

use std::path::PathBuf;

use super::channel::{self, Stop};
use super::samples::{Mark, Samples};
use super::shard::{Location, Shard};
use super::{Archive, Format, digest};
use crate::error::{Error, Result, error};

#[derive(Clone, PartialEq)]
pub enum Counts {
    Each(u64),
    Listed(Vec<u64>),
    Scan,
}

impl Counts {
    pub fn of(&self, shards: &[Shard], format: Format) -> Result<Vec<u64>> {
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
            Self::Scan => scan(shards, format),
        }
    }
}

fn scan(shards: &[Shard], format: Format) -> Result<Vec<u64>> {
    let (announce, warn) = (std::sync::Once::new(), std::sync::Once::new());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    channel::map(shards, cores.clamp(8, 32), |shard| {
        let entry = cache_entry(shard, format);
        // The line's end shows that the entry is whole.
        let cached = |entry| std::fs::read_to_string(entry).ok()?.strip_suffix('\n')?.parse::<u32>().ok();
        if let Some(count) = entry.as_ref().and_then(cached) {
            return Ok(count.into());
        }
        announce.call_once(|| tracing::info!("counting the samples in {} shard(s), once", shards.len()));
        let mut samples = Samples::open(shard, format, Mark::default(), &Stop::default())?;
        samples.skip_to(u64::MAX)?;
        // A damaged file may be mended without a change of its size.
        if let Some(entry) = entry.filter(|_| samples.damage.is_none()) {
            let folder = entry.parent().map_or(Ok(()), std::fs::create_dir_all);
            if let Err(cause) = folder.and_then(|()| std::fs::write(&entry, format!("{}\n", samples.number)))
            {
                let entry = entry.display();
                warn.call_once(|| {
                    tracing::warn!("cannot keep a count in {entry}: {cause}; FEEDMILL_CACHE_DIR moves it")
                });
            }
        }
        Ok(samples.number)
    })
}

fn cache_entry(shard: &Shard, format: Format) -> Option<PathBuf> {
    let folder = crate::runtime::cache::folder()?;
    let place = match &shard.location {
        Location::Local(path, modified) => format!("{:?} {modified:?}", path.canonicalize().ok()?),
        Location::Remote(..) => shard.shown(),
    };
    Some(folder.join("counts").join(digest([format.name().into(), place, shard.size.to_string()])))
}

impl Archive {
    pub(super) fn wrong_count(&self, shard: &Shard, count: u64, found: u64) -> Error {
        let path = shard.shown();
        if self.config.counts.as_ref().is_some_and(|counts| *counts != Counts::Scan) {
            return error!(
                Source,
                "the shard {path} has {found} sample(s), but `source.counts` says {count}"
            )
            .with_help("correct that, or set `counts = \"scan\"`");
        }
        cache_entry(shard, self.config.format).map(std::fs::remove_file);
        error!(Source, "the shard {path} has {found} sample(s), but had {count} when it was scanned")
            .with_help("start again, which counts it anew")
    }
}
