//! The `video` source, on FFmpeg's libraries.

pub mod ffmpeg;
mod index;
pub mod pixels;
mod player;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ffmpeg::{Track, changed};
use index::Index;
use parking_lot::Mutex;
use player::Player;

use super::archive;
use super::clips::{Clipper, Extent, Footage, Look, Reels};
use super::file::Files;
use crate::error::{ErrorKind, Result};
use crate::ops::Stamp;
use crate::runtime::{cache, workers::cores};

/// The packets whose indexes are kept, at 24 bytes each. An index counts as this many more.
const MOST_INDEXED: usize = 2 << 20;
const INDEX_OVERHEAD: usize = 32;

/// Filled by the first thread that needs it, while the others wait.
type Slot = Arc<Mutex<Option<Arc<Index>>>>;

#[derive(Default)]
struct Indexes {
    slots: HashMap<usize, Slot>,
    /// The oldest first, each with its packets.
    ages: VecDeque<(usize, usize)>,
    packets: usize,
}

struct Videos {
    root: PathBuf,
    paths: Vec<Box<Path>>,
    extents: Vec<Result<Extent>>,
    indexes: Mutex<Indexes>,
    /// Each with its video, the longest idle first.
    idle: Mutex<Vec<(usize, Player)>>,
    most_idle: usize,
}

/// Each video is read once, unless its length is in the cache.
pub fn open(files: &Files) -> Result<Box<dyn Reels>> {
    let mut videos = Videos {
        root: files.root.clone(),
        paths: files.samples.iter().map(|sample| sample.0.clone()).collect(),
        extents: Vec::new(),
        indexes: Mutex::default(),
        idle: Mutex::default(),
        most_idle: cores() + 2,
    };
    let (all, announce) = (Vec::from_iter(0..videos.paths.len()), std::sync::Once::new());
    videos.extents =
        archive::channel::map(&all, cores().max(4), |&video| match videos.measure(video, &announce) {
            Err(outage) if outage.kind() != ErrorKind::Sample => Err(outage),
            extent => Ok(extent),
        })?;
    Ok(Box::new(videos))
}

impl Videos {
    fn open(&self, video: usize) -> Result<Track> {
        Track::of_file(&self.root, &self.root.join(&self.paths[video]))
    }

    fn cache_entry(&self, video: usize) -> Option<PathBuf> {
        let path = self.root.join(&self.paths[video]).canonicalize().ok()?;
        let metadata = path.metadata().ok()?;
        // Another FFmpeg may find other frames.
        let versions =
            (env!("CARGO_PKG_VERSION"), ffmpeg_next::format::version(), ffmpeg_next::codec::version());
        let name = cache::digest([format!(
            "{path:?} {} {:?} {versions:?}",
            metadata.len(),
            metadata.modified().ok()?
        )]);
        Some(cache::folder()?.join("videos").join(name))
    }

    fn measure(&self, video: usize, announce: &std::sync::Once) -> Result<Extent> {
        let entry = self.cache_entry(video);
        let cached = entry
            .as_ref()
            .and_then(|entry| serde_json::from_slice::<Extent>(&std::fs::read(entry).ok()?).ok());
        if let Some(extent) = cached.filter(|extent| extent.frames > 0) {
            return Ok(extent);
        }
        announce.call_once(|| tracing::info!("counting the frames of {} video(s), once", self.paths.len()));
        let index = self.index(video)?;
        if let Some(missing) = index.missing {
            tracing::warn!(
                "the frames of {} end {missing:.1} s early: it may be cut short",
                self.paths[video].display()
            );
        } else if let Some(entry) = entry {
            // Without the cache, the next start only takes longer.
            _ = std::fs::create_dir_all(entry.with_file_name(""))
                .and_then(|()| std::fs::write(&entry, serde_json::to_vec(&index.extent)?));
        }
        Ok(index.extent)
    }

    fn index(&self, video: usize) -> Result<Arc<Index>> {
        let slot = self.indexes.lock().slots.entry(video).or_default().clone();
        let mut slot = slot.lock();
        if let Some(index) = &*slot {
            return Ok(index.clone());
        }
        let index = slot.insert(Arc::new(Index::scan(|| self.open(video))?)).clone();
        let (Indexes { slots, ages, packets }, own) =
            (&mut *self.indexes.lock(), index.entries.len() + INDEX_OVERHEAD);
        *packets += own;
        while let Some((oldest, its)) = ages.pop_front_if(|_| *packets > MOST_INDEXED) {
            slots.remove(&oldest);
            *packets -= its;
        }
        ages.push_back((video, own));
        Ok(index)
    }
}

impl Reels for Videos {
    fn extent(&self, video: usize) -> Result<&Extent> {
        self.extents[video].as_ref().map_err(Clone::clone)
    }

    fn footage(&self, video: usize, clips: Clipper) -> Result<Box<dyn Footage + '_>> {
        let index = self.index(video)?;
        if index.extent != *self.extent(video)? {
            return Err(changed());
        }
        let mut clips = clips(&|frame| index.times[frame]).into_iter();
        let stamps = clips.next().expect("the first is the clip itself");
        let ahead = clips.flatten().map(|stamp| stamp.number as usize).collect();
        Ok(Box::new(Clip { videos: self, video, index, stamps, ahead }))
    }
}

struct Clip<'a> {
    videos: &'a Videos,
    video: usize,
    index: Arc<Index>,
    stamps: Vec<Stamp>,
    /// The frames of the clips that come next.
    ahead: BTreeSet<usize>,
}

impl Footage for Clip<'_> {
    fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    fn look(&self, _: usize) -> Result<Look> {
        Ok(Look::Decoded(self.index.raw))
    }

    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()> {
        let (Self { videos, video, stamps, .. }, open) = (self, || self.videos.open(self.video));
        let mut wanted: player::Wanted =
            frames.iter_mut().map(|(at, into)| (stamps[*at].number as usize, &mut **into)).collect();
        let Some(&first) = wanted.keys().next() else { return Ok(()) };
        let waiting = {
            let mut idle = videos.idle.lock();
            let own = (0..idle.len()).filter(|&at| idle[at].0 == *video);
            own.max_by_key(|&at| (idle[at].1.leads_to(first), std::cmp::Reverse(at)))
                .map(|at| idle.remove(at).1)
        };
        let mut player = waiting.map_or_else(|| Player::new(self.index.clone(), &open), Ok)?;
        player.play(&mut wanted, &self.ahead, &open).map_err(|cause| {
            cause.context(format_args!("frames {} to {}", stamps[0].number, stamps[stamps.len() - 1].number))
        })?;
        let mut idle = videos.idle.lock();
        idle.push((*video, player));
        let oldest = (idle.len() > videos.most_idle).then(|| idle.remove(0));
        // Closing takes a while.
        drop((idle, oldest));
        Ok(())
    }
}
