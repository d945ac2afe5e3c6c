//! Which frames of a video make up each of its clips.
//!
//! Clips are laid over **ticks**: the frames themselves, or the moments of a target frame rate.

use crate::base::random::DrawKey;
use crate::data::stamp::FrameStamp;

/// Containers round times to milliseconds, so a frame that is this little late is on time.
pub const TIME_TOLERANCE: f64 = 0.001;

/// The rule by which clips are cut from a video.
#[derive(Clone, Copy, Debug)]
pub struct ClipSampling {
    /// The frames of a clip. `None` is one frame, with no axis for it.
    pub length: Option<usize>,
    /// The ticks from one frame of a clip to the next.
    pub stride: usize,
    /// Whether a clip's frames are spread over the whole video, in place of `stride`.
    pub is_spread: bool,
    pub starts: ClipStarts,
    /// The target frame rate. `None` makes each frame a tick.
    pub fps: Option<f64>,
    /// Whether a video that is too short repeats its last frame. Otherwise it has no clips.
    pub pads: bool,
}

/// Where in a video its clips begin.
#[derive(Clone, Copy, Debug)]
pub enum ClipStarts {
    /// A clip begins every this many ticks.
    Every(usize),
    /// This many clips, evenly spread.
    Even(usize),
    /// This many clips, each at a random tick.
    Random(usize),
}

/// The length of a video.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct VideoLength {
    pub frames: usize,
    /// In seconds, to the end of the last frame.
    pub duration: f64,
    /// The bytes of one decoded frame. 0 where the frames are files.
    pub frame_bytes: u64,
    /// The most frames from one keyframe to the next.
    pub longest_group: usize,
}

impl ClipSampling {
    pub fn frames(&self) -> usize {
        self.length.unwrap_or(1)
    }

    /// The ticks from a clip's first frame to its last, both included.
    pub fn span(&self) -> usize {
        (self.frames() - 1) * self.stride + 1
    }

    /// The length of a video in ticks.
    fn ticks(&self, video: &VideoLength) -> usize {
        // The cap is for a damaged timestamp.
        self.fps.map_or(video.frames, |fps| {
            (((video.duration - TIME_TOLERANCE) * fps).ceil() as usize).clamp(1, 1024 * video.frames)
        })
    }

    /// The number of clips in a video.
    pub fn count(&self, video: &VideoLength) -> usize {
        match (self.ticks(video).checked_sub(self.span()), self.starts) {
            (None, _) if !self.pads => 0,
            (_, ClipStarts::Every(_)) if self.is_spread => 1,
            (last, ClipStarts::Every(step)) => last.unwrap_or(0) / step + 1,
            (_, ClipStarts::Even(count) | ClipStarts::Random(count)) => count,
        }
    }

    /// The number of clips in any video, where that does not depend on its length.
    pub fn fixed_count(&self) -> Option<usize> {
        match self.starts {
            ClipStarts::Every(_) => self.is_spread.then_some(1),
            ClipStarts::Even(count) | ClipStarts::Random(count) => Some(count),
        }
        .filter(|_| self.pads)
    }

    /// The first tick of a video's clip with this `number`.
    pub fn start(&self, video: &VideoLength, number: usize, draws: DrawKey) -> usize {
        let last = self.ticks(video).saturating_sub(self.span());
        match self.starts {
            ClipStarts::Every(step) => number * step,
            ClipStarts::Even(1) => last / 2,
            ClipStarts::Even(count) => (number as f64 * last as f64 / (count - 1) as f64).round() as usize,
            ClipStarts::Random(_) => draws.with_name("clip").generator().index(last + 1),
        }
    }

    /// The frames of a video's clip with this `number`. `time` gives each frame's time, which never decreases.
    pub fn stamps(
        &self,
        video: &VideoLength,
        number: usize,
        draws: DrawKey,
        time: &dyn Fn(usize) -> f64,
    ) -> Vec<FrameStamp> {
        let stamp = |frame: usize| FrameStamp { number: frame as i64, time: time(frame) };
        if self.is_spread {
            return self.spread_frames(video.frames, number, draws).map(stamp).collect();
        }
        let start = self.start(video, number, draws);
        let frame_at = |tick: usize| {
            let Some(fps) = self.fps else { return tick.min(video.frames - 1) };
            let moment = time(0) + tick as f64 / fps + TIME_TOLERANCE;
            // A binary search for the last frame that begins by that moment.
            let (mut low, mut high) = (0, video.frames);
            while high - low > 1 {
                let middle = low.midpoint(high);
                if time(middle) <= moment {
                    low = middle;
                } else {
                    high = middle;
                }
            }
            low
        };
        (0..self.frames()).map(|index| stamp(frame_at(start + index * self.stride))).collect()
    }

    /// The frames of a clip that is spread over `len` frames. A video's only clip runs from the first to the last. Where
    /// `clips` is given, each takes a frame from each of equal parts.
    fn spread_frames(&self, len: usize, number: usize, draws: DrawKey) -> impl Iterator<Item = usize> {
        let parts = self.frames();
        let mut generator = draws.with_name("clip").generator();
        (0..parts).map(move |part| match self.starts {
            ClipStarts::Every(_) if parts == 1 => len / 2,
            ClipStarts::Every(_) => {
                (part as f64 * ((len - 1) as f64 / (parts - 1) as f64)).round_ties_even() as usize
            }
            ClipStarts::Even(count) => (2 * count * part + 2 * number + 1) * len / (2 * count * parts),
            ClipStarts::Random(_) => (part * len + generator.index(len)) / parts,
        })
    }

    /// About how many frames a number of ticks covers.
    pub fn frames_in(&self, video: &VideoLength, ticks: usize) -> usize {
        (ticks as f64 * video.frames as f64 / self.ticks(video) as f64) as usize
    }
}
