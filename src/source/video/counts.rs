//! Counts a video's frames, and keeps the count in the cache folder.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::index::{Completeness, VideoIndex};
use super::player::{Player, WantedFrames};
use super::{VideoFiles, VideoPlace};
use crate::base::error::{ErrorKind, Result};
use crate::runtime::cache;
use crate::source::clips::VideoLength;

/// What the cache on disk holds of a video.
#[derive(serde::Serialize, serde::Deserialize)]
struct CountedVideo {
    length: VideoLength,
    /// The pixels of one frame.
    pixels: u64,
    decoder_bytes: u64,
    /// What suggests that the video is cut short, in the words of the warning.
    cut_short: Option<String>,
}

impl VideoFiles {
    /// A video's length, by its index. Warns if it seems cut short.
    pub(super) fn measure(&self, video: usize) -> Result<VideoLength> {
        Ok(self.report(video, self.count(video)?))
    }

    /// [`Self::measure`], unless the result is in the cache. `announce` logs the first count.
    pub(super) fn measure_once(&self, video: usize, announce: &std::sync::Once) -> Result<VideoLength> {
        let entry = self.cache_entry(video);
        let cached = entry
            .as_ref()
            .and_then(|entry| serde_json::from_slice::<CountedVideo>(&std::fs::read(entry).ok()?).ok());
        // A video that the limits may refuse is read again, so that its samples do not depend on the cache.
        let is_usable = |cached: &CountedVideo| {
            cached.length.frames > 0 && self.pool.admits(cached.pixels, cached.decoder_bytes)
        };
        if let Some(cached) = cached.filter(is_usable) {
            return Ok(self.report(video, cached));
        }
        announce.call_once(|| tracing::info!("counting the frames of {} video(s), once", self.paths.len()));
        let counted = self.count(video)?;
        if let Some(entry) = entry {
            // Without the cache, the next start only takes longer.
            _ = std::fs::create_dir_all(entry.with_file_name(""))
                .and_then(|()| std::fs::write(&entry, serde_json::to_vec(&counted)?));
        }
        Ok(self.report(video, counted))
    }

    fn report(&self, video: usize, counted: CountedVideo) -> VideoLength {
        if let Some(sign) = counted.cut_short.filter(|_| self.file_of(video) == video) {
            tracing::warn!("{} {sign}: it may be cut short", self.paths[video].display());
        }
        counted.length
    }

    /// The path of a video's file in the cache, which changes with the video, the settings and FFmpeg's version.
    fn cache_entry(&self, video: usize) -> Option<PathBuf> {
        let file = match &self.place {
            VideoPlace::Shard(_) => return None,
            VideoPlace::Server(objects) => {
                let (store, path) = (&objects.store, objects.locate(&self.paths[video]).ok()?);
                format!("{} {} {}", store.shown(&path), store.size(&path).ok()?, store.version(&path)?)
            }
            VideoPlace::Folder(root) => {
                let path = root.join(&self.paths[video]).canonicalize().ok()?;
                let metadata = path.metadata().ok()?;
                format!("{path:?} {} {:?}", metadata.len(), metadata.modified().ok()?)
            }
        };
        // Another FFmpeg may find other frames.
        let versions =
            (env!("CARGO_PKG_VERSION"), ffmpeg_next::format::version(), ffmpeg_next::codec::version());
        let name = cache::digest([format!("{file} {} {:?} {versions:?}", self.range(video), self.options)]);
        Some(cache::folder()?.join("videos").join(name))
    }

    fn count(&self, video: usize) -> Result<CountedVideo> {
        let index = self.index(video)?;
        let cut_short = match index.completeness {
            Completeness::Whole => None,
            Completeness::Early(missing) => Some(format!("has frames that end {missing:.1} s early")),
            Completeness::Unknown if self.file_of(video) != video || self.has_whole_last_frame(&index)? => {
                None
            }
            Completeness::Unknown | Completeness::Torn => Some("ends within a frame".into()),
        };
        let (_, length) = index.part(self.range(video))?;
        let pixels = index.layout.raw.size.area() as u64;
        Ok(CountedVideo { length, pixels, decoder_bytes: index.decoder_bytes, cut_short })
    }

    /// Where the container states no length, only decoding the last packet can tell whether it is whole.
    fn has_whole_last_frame(&self, index: &Arc<VideoIndex>) -> Result<bool> {
        let mut last_packets = index.entries.iter().rev().take(1 + usize::from(index.is_interlaced));
        let Some(last) = last_packets.find_map(|entry| entry.frame) else { return Ok(false) };
        let is_decoded = self.pool.with_lease(index.decoder_bytes, |lease| {
            let mut pixels = vec![0; index.layout.raw.len()];
            let mut wanted = WantedFrames::from([(last as usize, &mut pixels[..])]);
            let mut player = Player::new(index.clone(), lease.limits.clone())?;
            match player.play(&mut wanted, &BTreeSet::new()) {
                Err(cause) if lease.limits.is_exceeded() || cause.kind() != ErrorKind::Sample => Err(cause),
                outcome => Ok(outcome.is_ok()),
            }
        });
        // A refusal for the video's size says nothing about its end.
        is_decoded.or_else(|cause| if cause.kind() == ErrorKind::Sample { Ok(true) } else { Err(cause) })
    }
}
