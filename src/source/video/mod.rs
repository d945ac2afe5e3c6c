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

use ffmpeg::{VideoTrack, file_changed};
use index::{Completeness, VideoIndex};
use parking_lot::Mutex;
use player::{MAX_KEPT_BYTES, Player, WantedFrames};
use pool::DecoderPool;

use super::archive;
use super::clips::{Clip, ClipChooser, ClipFrame, VideoLength, VideoSet};
use super::file::{Files, open_regular};
use crate::base::error::{ErrorKind, Result};
use crate::data::limits::Limits;
use crate::data::stamp::FrameStamp;
use crate::runtime::{cache, workers::cores};

/// The most packets in all the indexes that are kept, at 24 bytes each.
const MAX_INDEXED_PACKETS: usize = 2 << 20;
/// The packets that each index counts for beyond its own.
const INDEX_OVERHEAD: usize = 32;

/// One video's index. The first thread that needs it fills it, while the others wait.
type IndexSlot = Arc<Mutex<Option<Arc<VideoIndex>>>>;

/// The indexes in memory. Beyond `MAX_INDEXED_PACKETS` packets, the oldest are dropped.
#[derive(Default)]
struct IndexCache {
    slots: HashMap<usize, IndexSlot>,
    /// The indexed videos, the oldest first, each with the packets that it counts for.
    by_age: VecDeque<(usize, usize)>,
    /// The sum of the packets in `by_age`.
    packets: usize,
}

/// The videos of a `video` source, with their indexes and decoders.
struct VideoFiles {
    root: PathBuf,
    paths: Vec<Box<Path>>,
    lengths: Vec<Result<VideoLength>>,
    indexes: Mutex<IndexCache>,
    pool: DecoderPool,
}

/// What the cache on disk holds of a video.
#[derive(serde::Serialize, serde::Deserialize)]
struct CachedVideo {
    #[serde(rename = "extent")]
    length: VideoLength,
    /// The pixels of one frame.
    pixels: u64,
    decoder_bytes: u64,
    /// What suggests that the video is cut short, in the words of the warning.
    cut_short: Option<String>,
}

/// How many videos are counted at once.
fn counting_threads() -> usize {
    cores().max(4)
}

/// Finds the length of each video. Each is read once, unless its length is in the cache.
pub fn open(files: &Files, limits: Limits) -> Result<Box<dyn VideoSet>> {
    let mut videos = VideoFiles {
        root: files.root.clone(),
        paths: files.samples.iter().map(|sample| sample.0.clone()).collect(),
        lengths: Vec::new(),
        indexes: Mutex::default(),
        pool: DecoderPool::new(limits, cores() + 2),
    };
    let all = Vec::from_iter(0..videos.paths.len());
    let announce = std::sync::Once::new();
    videos.lengths =
        archive::channel::map(&all, counting_threads(), |&video| match videos.measure(video, &announce) {
            Err(outage) if outage.kind() != ErrorKind::Sample => Err(outage),
            length => Ok(length),
        })?;
    Ok(Box::new(videos))
}

impl VideoFiles {
    fn open(&self, video: usize) -> Result<VideoTrack> {
        VideoTrack::of_file(&self.root, &self.root.join(&self.paths[video]))
    }

    /// The path of a video's file in the cache, which changes with the video and with FFmpeg's version.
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

    /// A video's length, from the cache or else by counting its frames. `announce` logs the first count.
    fn measure(&self, video: usize, announce: &std::sync::Once) -> Result<VideoLength> {
        let entry = self.cache_entry(video);
        let cached = entry
            .as_ref()
            .and_then(|entry| serde_json::from_slice::<CachedVideo>(&std::fs::read(entry).ok()?).ok());
        // A video that the limits may refuse is read again, so that its samples do not depend on the cache.
        let is_usable = |cached: &CachedVideo| {
            cached.length.frames > 0 && self.pool.admits(cached.pixels, cached.decoder_bytes)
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
        Ok(cached.length)
    }

    /// Indexes a video, and gives what the cache is to hold of it.
    fn count(&self, video: usize) -> Result<CachedVideo> {
        let index = self.index(video)?;
        let cut_short = match index.completeness {
            Completeness::Early(missing) => Some(format!("has frames that end {missing:.1} s early")),
            _ => self.ends_within_frame(video, &index).then(|| "ends within a frame".into()),
        };
        let pixels = index.raw.size.area() as u64;
        Ok(CachedVideo { length: index.length, pixels, decoder_bytes: index.decoder_bytes, cut_short })
    }

    /// Whether the file ends in the middle of a frame. Where the container states no length, only decoding the last
    /// packet can tell.
    fn ends_within_frame(&self, video: usize, index: &Arc<VideoIndex>) -> bool {
        match index.completeness {
            Completeness::Whole | Completeness::Early(_) => false,
            Completeness::Torn => true,
            Completeness::Unknown => {
                let mut last_packets = index.entries.iter().rev().take(1 + usize::from(index.is_interlaced));
                let Some(last) = last_packets.find_map(|entry| entry.frame) else { return true };
                let open = || self.open(video);
                let decoded = self.pool.with_lease(index.decoder_bytes, |lease| {
                    let mut pixels = vec![0; index.raw.len()];
                    let mut wanted = WantedFrames::from([(last as usize, &mut pixels[..])]);
                    let mut player = Player::new(index.clone(), &open, lease.limits.clone())?;
                    match player.play(&mut wanted, &BTreeSet::new(), &open) {
                        Err(refusal) if lease.limits.is_exceeded() => Err(refusal),
                        outcome => Ok(outcome.is_ok()),
                    }
                });
                decoded == Ok(false)
            }
        }
    }

    /// A video's index, from memory or else by scanning the file.
    fn index(&self, video: usize) -> Result<Arc<VideoIndex>> {
        let slot = self.indexes.lock().slots.entry(video).or_default().clone();
        let mut slot = slot.lock();
        if let Some(index) = &*slot {
            return Ok(index.clone());
        }
        let (file, len) = open_regular(&self.root, &self.root.join(&self.paths[video]))?;
        mp4::check_sample_count(file, len)?;
        let share = self.pool.total / counting_threads() as u64;
        let index =
            self.pool.with_lease(share, |lease| VideoIndex::scan(|| self.open(video), &lease.limits))?;
        let index = slot.insert(Arc::new(index)).clone();
        let IndexCache { slots, by_age, packets } = &mut *self.indexes.lock();
        let cost = index.entries.len() + INDEX_OVERHEAD;
        *packets += cost;
        while let Some((oldest, oldest_cost)) = by_age.pop_front_if(|_| *packets > MAX_INDEXED_PACKETS) {
            slots.remove(&oldest);
            *packets -= oldest_cost;
        }
        by_age.push_back((video, cost));
        Ok(index)
    }
}

impl VideoSet for VideoFiles {
    fn length(&self, video: usize) -> Result<&VideoLength> {
        self.lengths[video].as_ref().map_err(Clone::clone)
    }

    fn clip(&self, video: usize, choose: ClipChooser) -> Result<Box<dyn Clip + '_>> {
        let index = self.index(video)?;
        if index.length != *self.length(video)? {
            return Err(file_changed());
        }
        let mut clips = choose(&|frame| index.times[frame]).into_iter();
        let stamps = clips.next().expect("the first is the clip itself");
        let ahead = clips.flatten().map(|stamp| stamp.number as usize).collect();
        Ok(Box::new(VideoClip { videos: self, video, index, stamps, ahead }))
    }
}

/// A clip of a video file, which is decoded when it is read.
struct VideoClip<'a> {
    videos: &'a VideoFiles,
    video: usize,
    index: Arc<VideoIndex>,
    stamps: Vec<FrameStamp>,
    /// The frames of the clips that come next.
    ahead: BTreeSet<usize>,
}

impl Clip for VideoClip<'_> {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn frame_info(&self, _: usize) -> Result<ClipFrame> {
        Ok(ClipFrame::Decoded(self.index.raw))
    }

    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()> {
        let Self { videos, video, stamps, .. } = self;
        let open = || self.videos.open(self.video);
        let mut wanted: WantedFrames =
            frames.iter_mut().map(|(frame, into)| (stamps[*frame].number as usize, &mut **into)).collect();
        let Some(&first) = wanted.keys().next() else { return Ok(()) };
        let mut play = |lease: pool::DecoderLease, mut player: Player| {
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
            let limits = lease.limits.clone();
            match play(lease, player) {
                Err(_) if limits.is_exceeded() => {}
                outcome => return outcome,
            }
        }
        // A kept frame takes up to twice its pixels' bytes.
        let kept = 2 * (self.ahead.len() * self.index.raw.len()).min(MAX_KEPT_BYTES) as u64;
        videos.pool.with_lease(self.index.decoder_bytes + kept, |lease| {
            let player = Player::new(self.index.clone(), &open, lease.limits.clone())?;
            play(lease, player)
        })
    }
}
