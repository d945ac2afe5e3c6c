//! Video files, on FFmpeg's libraries.

pub mod bitstream;
mod clip;
mod colours;
mod counts;
pub mod decoder;
pub mod ffmpeg;
mod file;
mod form;
mod hardware;
mod hdr;
pub mod headers;
mod index;
mod indexes;
pub mod memory;
mod mp4;
mod packets;
pub mod pixels;
mod player;
mod pool;
mod remote;
pub mod scaler;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clip::VideoClip;
use ffmpeg::file_changed;
use file::VideoFile;
use index::VideoIndex;
use indexes::IndexCache;
use pixels::PixelOptions;
use pool::DecoderPool;
use remote::RemoteVideo;

use super::archive::{self, OpenVideo, storage::Blob};
use super::clips::{Clip, ClipChooser, VideoLength, VideoSet};
use super::columns::TimeRange;
use super::file::Files;
use super::remote::RemoteObjects;
use crate::base::error::{ErrorKind, Result};
use crate::data::limits::Limits;
use crate::data::stamp::FrameStamp;
use crate::runtime::workers::cores;

/// Where videos are counted when they are first read, this many are counted at the start, to size the buffers.
const SAMPLED_VIDEOS: usize = 8;

/// The videos of a `video` source, or one of a shard, with their indexes and decoders. A video is a file, or a range of one.
struct VideoFiles {
    place: VideoPlace,
    paths: Vec<Box<Path>>,
    /// Each video's range, and the first video of its file. Empty where all videos are whole files.
    parts: Vec<(TimeRange, usize)>,
    options: PixelOptions,
    /// An outage is not kept.
    lengths: Vec<OnceLock<Result<VideoLength>>>,
    indexes: IndexCache,
    pool: Arc<DecoderPool>,
}

/// Where the files of a set of videos lie.
enum VideoPlace {
    Folder(PathBuf),
    Server(RemoteObjects),
    /// The set's only file.
    Shard(Blob),
}

/// How many videos are counted at once.
fn counting_threads() -> usize {
    cores().max(4)
}

fn new_pool(limits: Limits) -> Arc<DecoderPool> {
    Arc::new(DecoderPool::new(limits, cores() + 2))
}

/// Opens the videos of shards, which share one pool of decoders.
pub fn shard_opener(options: PixelOptions, limits: Limits) -> OpenVideo {
    let pool = new_pool(limits);
    Arc::new(move |key, blob| {
        Arc::new(VideoFiles {
            place: VideoPlace::Shard(blob),
            paths: vec![Path::new(key).into()],
            parts: Vec::new(),
            options,
            lengths: vec![OnceLock::new()],
            indexes: IndexCache::default(),
            pool: pool.clone(),
        })
    })
}

/// With `counts_all`, finds the length of each video now. Otherwise most are counted when they are first read.
pub fn open(
    files: &Files,
    options: PixelOptions,
    limits: Limits,
    counts_all: bool,
) -> Result<Box<dyn VideoSet>> {
    let paths = Vec::from_iter(files.samples.iter().map(|sample| sample.0.clone()));
    let mut first_videos = HashMap::new();
    let parts = files.columns.ranges.iter().zip(&paths).enumerate();
    let parts =
        parts.map(|(video, (&range, path))| (range, *first_videos.entry(path).or_insert(video))).collect();
    let videos = VideoFiles {
        place: files
            .remote
            .clone()
            .map_or_else(|| VideoPlace::Folder(files.root.clone()), VideoPlace::Server),
        lengths: paths.iter().map(|_| OnceLock::new()).collect(),
        paths,
        parts,
        options,
        indexes: IndexCache::default(),
        pool: new_pool(limits),
    };
    let step = if counts_all { 1 } else { videos.paths.len().div_ceil(SAMPLED_VIDEOS) };
    let mut counted = Vec::from_iter((0..videos.paths.len()).step_by(step));
    // The ranges of a file then share one index, however many files there are.
    counted.sort_by_key(|&video| videos.file_of(video));
    let announce = std::sync::Once::new();
    archive::channel::map(&counted, counting_threads(), |&video| {
        let length = if counts_all { videos.measure_once(video, &announce) } else { videos.measure(video) };
        videos.keep_length(video, length).map(drop)
    })?;
    Ok(Box::new(videos))
}

impl VideoFiles {
    fn range(&self, video: usize) -> TimeRange {
        self.parts.get(video).map_or(TimeRange::WHOLE, |part| part.0)
    }

    /// The number of a video's file, which is that of the file's first video.
    fn file_of(&self, video: usize) -> usize {
        self.parts.get(video).map_or(video, |part| part.1)
    }

    /// Keeps a video's length, or why it has none. Fails at an outage.
    fn keep_length(&self, video: usize, length: Result<VideoLength>) -> Result<&Result<VideoLength>> {
        match length {
            Err(outage) if outage.kind() != ErrorKind::Sample => Err(outage),
            length => Ok(self.lengths[video].get_or_init(|| length)),
        }
    }

    /// The index of a video's file, from memory or else by scanning it.
    fn index(&self, video: usize) -> Result<Arc<VideoIndex>> {
        self.indexes.get(self.file_of(video), |trusts_header| {
            let path = &self.paths[video];
            let file = match &self.place {
                VideoPlace::Server(objects) => VideoFile::Remote(Arc::new(RemoteVideo::open(
                    objects.store.clone(),
                    objects.locate(path)?,
                )?)),
                VideoPlace::Folder(root) => VideoFile::Local { root: root.clone(), path: root.join(path) },
                VideoPlace::Shard(blob) => VideoFile::InShard(blob.clone()),
            };
            let share = self.pool.total / counting_threads() as u64;
            self.pool.with_lease(share, |lease| {
                VideoIndex::scan(&file, self.options, trusts_header, &lease.limits)
            })
        })
    }
}

impl VideoSet for VideoFiles {
    fn length(&self, video: usize) -> Result<&VideoLength> {
        let length =
            self.lengths[video].get().map_or_else(|| self.keep_length(video, self.measure(video)), Ok)?;
        length.as_ref().map_err(Clone::clone)
    }

    fn known_length(&self, video: usize) -> Option<&VideoLength> {
        self.lengths[video].get()?.as_ref().ok()
    }

    fn clip(&self, video: usize, choose: ClipChooser) -> Result<Box<dyn Clip + '_>> {
        let index = self.index(video)?;
        let (first, length) = index.part(self.range(video))?;
        let counted = *self.length(video)?;
        // A second scan may find other keyframes.
        if counted != (VideoLength { longest_group: counted.longest_group, ..length }) {
            return Err(file_changed());
        }
        let in_file = |stamp: FrameStamp| FrameStamp { number: first as i64 + stamp.number, ..stamp };
        let mut clips = choose(&|frame| index.times[first + frame]).into_iter();
        let stamps = clips.next().expect("the first is the clip itself").into_iter().map(in_file).collect();
        let ahead = clips.flatten().map(|stamp| in_file(stamp).number as usize).collect();
        Ok(Box::new(VideoClip { videos: self, video, index, stamps, ahead }))
    }

    fn contents(&self) -> Vec<(String, String)> {
        let PixelOptions { maps_hdr, makes_square } = self.options;
        vec![
            ("`source.hdr`".into(), maps_hdr.to_string()),
            ("`source.pixel_aspect`".into(), makes_square.to_string()),
        ]
    }
}
