//! Sources whose samples are clips: of video files, or of folders of frames.

pub mod frames;
mod sampling;
#[cfg(feature = "video")]
mod videos;

use std::borrow::Cow;
use std::path::Path;

use bytes::Bytes;
#[cfg(feature = "video")]
pub use sampling::SLACK;
pub use sampling::{ClipSampling, ClipStarts, VideoLength};
#[cfg(feature = "video")]
pub use videos::VideoConfig;

use super::file::Files;
use super::report::digest;
use super::zip::OrderedBy;
use super::{Dataset, DatasetFacts, Media, ReadFor, SampleStore, SourceSample};
use crate::base::error::{Result, error};
use crate::base::random::DrawKey;
use crate::codec::RawFrame;
use crate::data::stamp::FrameStamp;

/// One clip, whose frames are known and not yet read. They are counted by their place in it.
pub trait Clip {
    fn stamps(&self) -> &[FrameStamp];

    /// May block.
    fn look(&self, frame: usize) -> Result<ClipFrame>;

    /// Fills the bytes of each of these frames, which differ and are in order. May block.
    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()>;

    /// What errors call a frame that is a file of its own.
    fn name(&self, _frame: usize) -> Option<Cow<'_, str>> {
        None
    }
}

pub enum ClipFrame {
    /// An image file of this length.
    File(u64),
    /// Pixels that reading decodes.
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    Decoded(RawFrame),
    /// Pixels that need no reading.
    Held(Bytes, RawFrame),
}

/// A clip of a live stream.
pub struct CapturedClip {
    pub stamps: Vec<FrameStamp>,
    pub frames: Vec<Bytes>,
    pub raw: RawFrame,
}

impl Clip for &CapturedClip {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn look(&self, frame: usize) -> Result<ClipFrame> {
        Ok(ClipFrame::Held(self.frames[frame].clone(), self.raw))
    }

    fn read(&self, _: &mut [(usize, &mut [u8])]) -> Result<()> {
        Ok(())
    }
}

/// Videos of one kind, by their number.
pub trait VideoSet: Send + Sync {
    /// The error is that of a video that cannot be read.
    fn extent(&self, video: usize) -> Result<&VideoLength>;

    /// `clips` is given the time of each frame. It gives the clip, and then those that are to be read next.
    fn clip(&self, video: usize, clips: Clipper) -> Result<Box<dyn Clip + '_>>;

    /// See [`Dataset::contents`].
    fn contents(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

pub type Clipper<'a> = &'a dyn Fn(&dyn Fn(usize) -> f64) -> Vec<Vec<FrameStamp>>;

/// What gives the videos at `path` their order.
pub fn ordered(path: Option<&Path>) -> OrderedBy {
    if path.is_some_and(Path::is_dir) { OrderedBy::Sorting } else { OrderedBy::List }
}

/// How videos are cut into clips.
pub struct ClipsConfig {
    pub sampling: ClipSampling,
    /// Whether a video's clips are read one after another.
    pub is_in_order: bool,
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    pub limits: crate::data::limits::Limits,
}

impl ClipsConfig {
    /// The clips of the `videos` that were found at `path`.
    pub fn list(&self, path: &Path, mut videos: Files, video_set: Box<dyn VideoSet>) -> Result<Clips> {
        // A video that cannot be read is one sample, which fails in its turn.
        let counts = (0..videos.len())
            .map(|video| video_set.extent(video).map_or(1, |extent| self.sampling.count(extent)));
        let counts = Vec::from_iter(counts);
        let short = counts.iter().filter(|&&count| count == 0).count();
        if short == counts.len() {
            return Err(error!(
                Source,
                "no video in {} is as long as a clip, which spans {} frames",
                path.display(),
                self.sampling.span()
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
        let is_in_order = self.is_in_order && !matches!(self.sampling.starts, ClipStarts::Random(_));
        Ok(Clips { videos, video_set, ends, sampling: self.sampling, is_in_order })
    }
}

/// How far a decoder may run ahead of the frame that it is asked for.
const LOOKAHEAD: usize = 32;

pub struct Clips {
    videos: Files,
    video_set: Box<dyn VideoSet>,
    /// For each video, the clips up to and with its own.
    ends: Vec<usize>,
    sampling: ClipSampling,
    is_in_order: bool,
}

impl Clips {
    /// A clip's video, and its number there.
    fn locate(&self, index: usize) -> (usize, usize) {
        let video = self.ends.partition_point(|&end| end <= index);
        (video, index - video.checked_sub(1).map_or(0, |before| self.ends[before]))
    }

    /// The frames from the end of one clip to the start of a later one. `None` where they overlap.
    fn gap(&self, extent: &VideoLength, earlier: usize, later: usize) -> Option<usize> {
        let start = |number| self.sampling.start(extent, number, DrawKey::new(0));
        Some(
            self.sampling.frames_in(extent, start(later).checked_sub(start(earlier) + self.sampling.span())?),
        )
    }

    fn clip(&self, index: usize, draws: DrawKey) -> Result<Box<dyn Clip + '_>> {
        let ((video, number), sampling) = (self.locate(index), &self.sampling);
        let extent = self.video_set.extent(video)?;
        // The clips that begin within the decoder's reach, and one more, which tells that there is more to come.
        let later = (number + 1..sampling.count(extent)).take_while(|&later| {
            self.is_in_order
                && extent.frame_bytes > 0
                && self.gap(extent, number, later - 1).is_none_or(|gap| gap < LOOKAHEAD)
        });
        let starts = [number].into_iter().chain(later).map(|number| sampling.start(extent, number, draws));
        self.video_set
            .clip(video, &|time| starts.clone().map(|start| sampling.stamps(extent, start, time)).collect())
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
            |video| self.video_set.extent(video).map_or(0, |extent| extent.frames as u64).to_le_bytes();
        let lengths = ("the length of a video".to_owned(), digest((0..self.videos.len()).map(frames)));
        [vec![lengths], self.videos.contents(), self.video_set.contents()].concat()
    }
}

impl SampleStore for Clips {
    fn key(&self, index: usize) -> Cow<'_, str> {
        self.videos.key(self.locate(index).0)
    }

    fn read(&self, index: usize, purpose: ReadFor) -> SourceSample<'_> {
        let (video, _) = self.locate(index);
        let media = match purpose {
            ReadFor::Batch(draws) => self.clip(index, draws).map(Media::Clip),
            ReadFor::DeadLetter => self.videos.open(video).map(Media::Encoded),
        };
        SourceSample::new(media, self.videos.fields(video))
    }

    fn follows(&self, earlier: usize, index: usize) -> bool {
        let ((video, earlier), (own, number)) = (self.locate(earlier), self.locate(index));
        let shares_frames = |extent: &VideoLength| {
            extent.frame_bytes > 0
                && self.gap(extent, earlier, number).is_none_or(|gap| gap + 1 < extent.longest_group)
        };
        self.is_in_order
            && video == own
            && earlier < number
            && self.video_set.extent(video).is_ok_and(shares_frames)
    }

    fn decoded_bytes(&self, index: usize) -> Option<u64> {
        let frame_bytes = self
            .video_set
            .extent(self.locate(index).0)
            .map_or(Some(0), |extent| Some(extent.frame_bytes).filter(|&bytes| bytes > 0));
        Some(frame_bytes? * self.sampling.frames() as u64)
    }
}
