//! Sources whose samples are clips: of video files, or of folders of frames.

mod cutter;
pub mod frames;
mod sampling;
#[cfg(feature = "video")]
mod videos;

use std::borrow::Cow;
use std::path::Path;

use bytes::Bytes;
pub use cutter::ClipCutter;
#[cfg(feature = "video")]
pub use sampling::TIME_TOLERANCE;
pub use sampling::{ClipSampling, ClipStarts, VideoLength};
#[cfg(feature = "video")]
pub use videos::VideoConfig;

use super::file::Files;
use super::report::digest;
use super::zip::OrderedBy;
use super::{Dataset, DatasetFacts, Media, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Error, Result, error};
use crate::codec::RawFrame;
use crate::data::stamp::FrameStamp;
use crate::device::video::{DeviceFrame, Refusal, StreamFormat, VideoSession};

/// One clip, whose frames are known and not yet read. They are counted by their place in it.
pub trait Clip {
    /// The number and the time that each frame has in its video.
    fn stamps(&self) -> &[FrameStamp];

    /// Tells what kind of data a frame is, and its size, without reading it. May block.
    fn frame_info(&self, frame: usize) -> Result<ClipFrame>;

    /// Fills the bytes of each of these frames, which differ and are in order. May block.
    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()>;

    /// What errors call a frame that is a file of its own.
    fn name(&self, _frame: usize) -> Option<Cow<'_, str>> {
        None
    }

    /// `None` unless the frames are still to be decoded from a video.
    fn as_video(&self) -> Option<&dyn CodedClip> {
        None
    }
}

/// A clip that a device's video decoders may be able to decode.
pub trait CodedClip {
    /// The format of its stream, or why only the CPU can give its frames.
    fn format(&self) -> Result<StreamFormat, Refusal>;

    /// About how many pixels are decoded on the way to these frames, which are in order.
    fn pixels_to_decode(&self, frames: &[usize]) -> f64;

    /// Decodes these frames, which differ and are in order. May block.
    fn decode(&self, frames: &[usize], session: VideoSession) -> Result<Vec<DeviceFrame>, HardwareError>;
}

/// Why a device's decoder has not given frames.
pub enum HardwareError {
    /// The CPU is to decode them.
    Refused(Refusal),
    /// The CPU would fail too.
    Failed(Error),
}

impl From<Error> for HardwareError {
    fn from(cause: Error) -> Self {
        Self::Failed(cause)
    }
}

impl From<Refusal> for HardwareError {
    fn from(reason: Refusal) -> Self {
        Self::Refused(reason)
    }
}

/// What a frame of a clip is, as far as is known before it is read.
pub enum ClipFrame {
    /// An image file of this length.
    File(u64),
    /// Pixels that reading decodes.
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    Decoded(RawFrame),
    /// Pixels that need no reading.
    Held(CapturedFrame, RawFrame),
}

/// A decoded frame of a live stream.
#[derive(Clone)]
#[cfg_attr(not(feature = "video"), expect(dead_code))]
pub enum CapturedFrame {
    /// With why the CPU has decoded it, on a device that has decoders.
    OnHost(Bytes, Option<Refusal>),
    OnDevice(DeviceFrame),
}

/// A clip of a live stream.
pub struct CapturedClip {
    pub stamps: Vec<FrameStamp>,
    pub frames: Vec<CapturedFrame>,
    /// The layout of the frames on the host.
    pub raw: RawFrame,
}

impl Clip for &CapturedClip {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn frame_info(&self, frame: usize) -> Result<ClipFrame> {
        Ok(ClipFrame::Held(self.frames[frame].clone(), self.raw))
    }

    fn read(&self, _: &mut [(usize, &mut [u8])]) -> Result<()> {
        Ok(())
    }
}

/// Videos of one kind, by their number.
pub trait VideoSet: Send + Sync {
    /// The length of a video. The error is that of a video that cannot be read. May block, unless all were counted at
    /// the start.
    fn length(&self, video: usize) -> Result<&VideoLength>;

    /// The length of a video that has been counted and can be read.
    fn known_length(&self, video: usize) -> Option<&VideoLength> {
        self.length(video).ok()
    }

    /// Opens the clip of a video that `choose` picks.
    fn clip(&self, video: usize, choose: ClipChooser) -> Result<Box<dyn Clip + '_>>;

    /// See [`Dataset::contents`].
    fn contents(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// Picks frames of a video, given the time of each frame. It returns the frames of the clip to read, and then those
/// of the clips that are to be read next.
pub type ClipChooser<'a> = &'a dyn Fn(&dyn Fn(usize) -> f64) -> Vec<Vec<FrameStamp>>;

/// What gives the videos at `path` their order.
pub fn ordered(path: Option<&Path>) -> OrderedBy {
    if path.is_some_and(Path::is_dir) { OrderedBy::Sorting } else { OrderedBy::List }
}

/// How videos are cut into clips.
pub struct ClipsConfig {
    pub cutter: ClipCutter,
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    pub limits: crate::data::limits::Limits,
}

impl ClipsConfig {
    /// The clips of the `videos` that were found at `path`. Unless they are all counted, each has `fixed_count` clips.
    pub fn list(
        &self,
        path: &Path,
        mut videos: Files,
        video_set: Box<dyn VideoSet>,
        fixed_count: Option<usize>,
    ) -> Result<Clips> {
        let lengths = || (0..videos.len()).map(|video| video_set.known_length(video));
        // A video that is known to be unreadable is one sample, which fails when it is read.
        let count = |length: Option<_>| {
            fixed_count.or(length.map(|length| self.cutter.sampling.count(length))).unwrap_or(1)
        };
        let counts = Vec::from_iter(lengths().map(count));
        let usual_frame_bytes =
            fixed_count.map(|_| lengths().flatten().map(|length| length.frame_bytes).max().unwrap_or(1));
        let short = counts.iter().filter(|&&count| count == 0).count();
        if short == counts.len() {
            return Err(error!(
                Source,
                "no video in {} is as long as a clip, which spans {} frames",
                path.display(),
                self.cutter.sampling.span()
            )
            .with_help("lower `sequence_length` or `stride`, or set `short = \"pad\"`"));
        }
        if short > 0 {
            let note =
                format!("{short} of {} videos are too short for a clip, and are left out", counts.len());
            videos.report.notes.push(note);
        }
        let ends =
            counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count) + count)).collect();
        Ok(Clips { videos, video_set, ends, cutter: self.cutter, usual_frame_bytes })
    }
}

/// The dataset of all clips of a set of videos.
pub struct Clips {
    videos: Files,
    video_set: Box<dyn VideoSet>,
    /// For each video, the number of clips in it and in all before it.
    ends: Vec<usize>,
    cutter: ClipCutter,
    /// Where videos are counted when they are first read: the guess for a frame of those that have not been.
    usual_frame_bytes: Option<u64>,
}

impl Clips {
    /// A clip's video, and its number there.
    fn locate(&self, index: usize) -> (usize, usize) {
        let video = self.ends.partition_point(|&end| end <= index);
        (video, index - video.checked_sub(1).map_or(0, |before| self.ends[before]))
    }
}

impl Dataset for Clips {
    fn len(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    fn checkpoint_key(&self, index: usize) -> Cow<'_, str> {
        self.videos.checkpoint_key(self.locate(index).0)
    }

    fn label(&self, index: usize) -> i64 {
        self.videos.label(self.locate(index).0)
    }

    fn facts(&self) -> DatasetFacts {
        self.videos.facts()
    }

    fn contents(&self) -> Vec<(String, String)> {
        let frames =
            |video| self.video_set.known_length(video).map_or(0, |length| length.frames as u64).to_le_bytes();
        let lengths = || ("the length of a video".to_owned(), digest((0..self.videos.len()).map(frames)));
        let lengths = Vec::from_iter(self.usual_frame_bytes.is_none().then(lengths));
        [lengths, self.videos.contents(), self.video_set.contents()].concat()
    }
}

impl SampleStore for Clips {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.videos.key(self.locate(index).0)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let (video, number) = self.locate(index);
        let media = match purpose {
            ReadFor::Batch(draws) => {
                self.cutter.clip(&*self.video_set, video, number, draws).map(Media::Clip)
            }
            ReadFor::DeadLetter => self.videos.open(video).map(Media::Encoded),
        };
        self.videos.sample(video, media, purpose)
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        let (earlier_video, earlier) = self.locate(earlier);
        let (video, number) = self.locate(index);
        earlier_video == video && self.cutter.follows(self.video_set.known_length(video), earlier, number)
    }

    fn decoded_bytes(&self, index: usize) -> Option<u64> {
        let frame_bytes = match self.video_set.known_length(self.locate(index).0) {
            Some(length) => Some(length.frame_bytes).filter(|&bytes| bytes > 0)?,
            None => self.usual_frame_bytes.unwrap_or(0),
        };
        Some(frame_bytes * self.cutter.sampling.frames() as u64)
    }
}
