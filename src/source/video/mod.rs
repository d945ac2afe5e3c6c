//! The `video` source, on FFmpeg's libraries.

pub mod decoder;
pub mod ffmpeg;
mod index;
pub mod memory;
mod mp4;
pub mod pixels;
mod player;
mod pool;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ffmpeg::{Track, changed};
use index::{Ending, Index};
use parking_lot::Mutex;
use player::{MOST_KEPT, Player, Wanted};
use pool::Pool;

use super::archive;
use super::clips::{Clip, ClipFrame, Clipper, VideoLength, VideoSet};
use super::file::{Files, open_regular};
use crate::base::error::{ErrorKind, Result};
use crate::data::limits::Limits;
use crate::data::stamp::FrameStamp;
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
    extents: Vec<Result<VideoLength>>,
    indexes: Mutex<Indexes>,
    pool: Pool,
}

/// What the cache holds of a video.
#[derive(serde::Serialize, serde::Deserialize)]
struct Cached {
    extent: VideoLength,
    /// Of one frame.
    pixels: u64,
    decoder_bytes: u64,
    /// What suggests that it is cut short.
    cut_short: Option<String>,
}

/// How many videos are counted at once.
fn counting_threads() -> usize {
    cores().max(4)
}

/// Each video is read once, unless its length is in the cache.
pub fn open(files: &Files, limits: Limits) -> Result<Box<dyn VideoSet>> {
    let mut videos = Videos {
        root: files.root.clone(),
        paths: files.samples.iter().map(|sample| sample.0.clone()).collect(),
        extents: Vec::new(),
        indexes: Mutex::default(),
        pool: Pool::new(limits, cores() + 2),
    };
    let (all, announce) = (Vec::from_iter(0..videos.paths.len()), std::sync::Once::new());
    videos.extents =
        archive::channel::map(&all, counting_threads(), |&video| match videos.measure(video, &announce) {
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
            "whole {path:?} {} {:?} {versions:?}",
            metadata.len(),
            metadata.modified().ok()?
        )]);
        Some(cache::folder()?.join("videos").join(name))
    }

    fn measure(&self, video: usize, announce: &std::sync::Once) -> Result<VideoLength> {
        let entry = self.cache_entry(video);
        let cached = entry
            .as_ref()
            .and_then(|entry| serde_json::from_slice::<Cached>(&std::fs::read(entry).ok()?).ok());
        // A video that the limits may refuse is read again, so that its samples do not depend on the cache.
        let is_usable = |cached: &Cached| {
            cached.extent.frames > 0 && self.pool.admits(cached.pixels, cached.decoder_bytes)
        };
        let cached = match cached.filter(is_usable) {
            Some(cached) => cached,
            None => {
                announce.call_once(|| {
                    tracing::info!("counting the frames of {} video(s), once", self.paths.len())
                });
                let counted = self.count(video)?;
                if let Some(entry) = entry {
                    // Without the cache, the next start only takes longer.
                    _ = std::fs::create_dir_all(entry.with_file_name(""))
                        .and_then(|()| std::fs::write(&entry, serde_json::to_vec(&counted)?));
                }
                counted
            }
        };
        if let Some(sign) = &cached.cut_short {
            tracing::warn!("{} {sign}: it may be cut short", self.paths[video].display());
        }
        Ok(cached.extent)
    }

    fn count(&self, video: usize) -> Result<Cached> {
        let index = self.index(video)?;
        let cut_short = match index.ending {
            Ending::Early(missing) => Some(format!("has frames that end {missing:.1} s early")),
            _ => self.ends_within_frame(video, &index).then(|| "ends within a frame".into()),
        };
        let pixels = index.raw.size.area() as u64;
        Ok(Cached { extent: index.extent, pixels, decoder_bytes: index.decoder_bytes, cut_short })
    }

    /// Where the container states no length, only decoding the last packet can tell.
    fn ends_within_frame(&self, video: usize, index: &Arc<Index>) -> bool {
        match index.ending {
            Ending::Whole | Ending::Early(_) => false,
            Ending::Torn => true,
            Ending::Unknown => {
                let mut last_packets = index.entries.iter().rev().take(1 + usize::from(index.is_interlaced));
                let Some(last) = last_packets.find_map(|entry| entry.frame) else { return true };
                let open = || self.open(video);
                let decoded = self.pool.within(index.decoder_bytes, |lease| {
                    let mut pixels = vec![0; index.raw.len()];
                    let mut wanted = Wanted::from([(last as usize, &mut pixels[..])]);
                    let mut player = Player::new(index.clone(), &open, lease.allowance.clone())?;
                    match player.play(&mut wanted, &BTreeSet::new(), &open) {
                        Err(refusal) if lease.allowance.is_exceeded() => Err(refusal),
                        outcome => Ok(outcome.is_ok()),
                    }
                });
                decoded == Ok(false)
            }
        }
    }

    fn index(&self, video: usize) -> Result<Arc<Index>> {
        let slot = self.indexes.lock().slots.entry(video).or_default().clone();
        let mut slot = slot.lock();
        if let Some(index) = &*slot {
            return Ok(index.clone());
        }
        let (file, len) = open_regular(&self.root, &self.root.join(&self.paths[video]))?;
        mp4::check_sample_count(file, len)?;
        let share = self.pool.total / counting_threads() as u64;
        let index = self.pool.within(share, |lease| Index::scan(|| self.open(video), &lease.allowance))?;
        let index = slot.insert(Arc::new(index)).clone();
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

impl VideoSet for Videos {
    fn extent(&self, video: usize) -> Result<&VideoLength> {
        self.extents[video].as_ref().map_err(Clone::clone)
    }

    fn clip(&self, video: usize, clips: Clipper) -> Result<Box<dyn Clip + '_>> {
        let index = self.index(video)?;
        if index.extent != *self.extent(video)? {
            return Err(changed());
        }
        let mut clips = clips(&|frame| index.times[frame]).into_iter();
        let stamps = clips.next().expect("the first is the clip itself");
        let ahead = clips.flatten().map(|stamp| stamp.number as usize).collect();
        Ok(Box::new(VideoClip { videos: self, video, index, stamps, ahead }))
    }
}

struct VideoClip<'a> {
    videos: &'a Videos,
    video: usize,
    index: Arc<Index>,
    stamps: Vec<FrameStamp>,
    /// The frames of the clips that come next.
    ahead: BTreeSet<usize>,
}

impl Clip for VideoClip<'_> {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn look(&self, _: usize) -> Result<ClipFrame> {
        Ok(ClipFrame::Decoded(self.index.raw))
    }

    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()> {
        let (Self { videos, video, stamps, .. }, open) = (self, || self.videos.open(self.video));
        let mut wanted: Wanted =
            frames.iter_mut().map(|(at, into)| (stamps[*at].number as usize, &mut **into)).collect();
        let Some(&first) = wanted.keys().next() else { return Ok(()) };
        let mut play = |lease: pool::Lease, mut player: Player| {
            player.play(&mut wanted, &self.ahead, &open).map_err(|cause| {
                cause.context(format_args!(
                    "frames {} to {}",
                    stamps[0].number,
                    stamps[stamps.len() - 1].number
                ))
            })?;
            lease.park(*video, player);
            Ok(())
        };
        if let Some((player, lease)) = videos.pool.resume(*video, first) {
            let allowance = lease.allowance.clone();
            match play(lease, player) {
                Err(_) if allowance.is_exceeded() => {}
                outcome => return outcome,
            }
        }
        // A kept frame takes up to twice its pixels' bytes.
        let kept = 2 * (self.ahead.len() * self.index.raw.len()).min(MOST_KEPT) as u64;
        videos.pool.within(self.index.decoder_bytes + kept, |lease| {
            let player = Player::new(self.index.clone(), &open, lease.allowance.clone())?;
            play(lease, player)
        })
    }
}
