//! Which frames of a video make up each of its clips.
//!
//! Clips are laid over **ticks**: the frames themselves, or the moments of a target frame rate.

use crate::base::random::DrawKey;
use crate::data::stamp::FrameStamp;

/// Containers round times to milliseconds, so a frame that is this little late is on time.
pub const SLACK: f64 = 0.001;

#[derive(Clone, Copy)]
pub struct ClipSampling {
    /// `None` is one frame, with no axis for it.
    pub length: Option<usize>,
    pub stride: usize,
    pub starts: ClipStarts,
    pub fps: Option<f64>,
    /// Whether a video that is too short repeats its last frame. Otherwise it has no clips.
    pub pads: bool,
}

#[derive(Clone, Copy)]
pub enum ClipStarts {
    /// A step apart.
    Every(usize),
    /// This many.
    Even(usize),
    Random(usize),
}

/// The length of a video.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct VideoLength {
    pub frames: usize,
    /// In seconds, to the end of the last frame.
    pub duration: f64,
    /// Of one decoded frame. 0 where the frames are files.
    pub frame_bytes: u64,
    /// The most frames from one keyframe to the next.
    pub longest_group: usize,
}

impl ClipSampling {
    pub fn frames(&self) -> usize {
        self.length.unwrap_or(1)
    }

    /// The ticks from a clip's first to its last, with both.
    pub fn span(&self) -> usize {
        (self.frames() - 1) * self.stride + 1
    }

    fn ticks(&self, extent: &VideoLength) -> usize {
        // The cap is for a damaged timestamp.
        self.fps.map_or(extent.frames, |fps| {
            (((extent.duration - SLACK) * fps).ceil() as usize).clamp(1, 1024 * extent.frames)
        })
    }

    pub fn count(&self, extent: &VideoLength) -> usize {
        match (self.ticks(extent).checked_sub(self.span()), self.starts) {
            (None, _) if !self.pads => 0,
            (last, ClipStarts::Every(step)) => last.unwrap_or(0) / step + 1,
            (_, ClipStarts::Even(count) | ClipStarts::Random(count)) => count,
        }
    }

    /// The first tick of a video's clip with this `number`.
    pub fn start(&self, extent: &VideoLength, number: usize, draws: DrawKey) -> usize {
        let last = self.ticks(extent).saturating_sub(self.span());
        match self.starts {
            ClipStarts::Every(step) => number * step,
            ClipStarts::Even(1) => last / 2,
            ClipStarts::Even(count) => (number as f64 * last as f64 / (count - 1) as f64).round() as usize,
            ClipStarts::Random(_) => draws.with_name("clip").generator().index(last + 1),
        }
    }

    /// The frames of the clip that begins at a tick. `time` is that of each frame, and does not fall.
    pub fn stamps(&self, extent: &VideoLength, start: usize, time: &dyn Fn(usize) -> f64) -> Vec<FrameStamp> {
        let showing = |tick: usize| {
            let Some(fps) = self.fps else { return tick.min(extent.frames - 1) };
            let (moment, mut shown, mut later) = (time(0) + tick as f64 / fps + SLACK, 0, extent.frames);
            while later - shown > 1 {
                let middle = shown.midpoint(later);
                *(if time(middle) <= moment { &mut shown } else { &mut later }) = middle;
            }
            shown
        };
        let frames = (0..self.frames()).map(|at| showing(start + at * self.stride));
        frames.map(|frame| FrameStamp { number: frame as i64, time: time(frame) }).collect()
    }

    /// About how many frames a number of ticks covers.
    pub fn frames_in(&self, extent: &VideoLength, ticks: usize) -> usize {
        (ticks as f64 * extent.frames as f64 / self.ticks(extent) as f64) as usize
    }
}
