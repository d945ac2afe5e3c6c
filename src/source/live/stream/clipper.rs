//! Puts a camera's frames together into clips, as they come.

use std::collections::VecDeque;

use crate::codec::RawFrame;
use crate::data::stamp::FrameStamp;
use crate::source::clips::{CapturedClip, CapturedFrame, ClipSampling, ClipStarts, TIME_TOLERANCE};

/// With `fps`, frames that are further apart than this many seconds are in no clip together.
const LONGEST_GAP: f64 = 10.0;

/// Collects one camera's frames into clips, which may overlap.
pub struct ClipAssembler {
    sampling: ClipSampling,
    /// The ticks since the last restart. A tick is a frame, or with `fps` a moment of that rate.
    ticks: usize,
    /// The times of the first and the last frame since the last restart, and the layout of those frames.
    segment: Option<(f64, f64, RawFrame)>,
    /// The unfinished clips, each with its first tick.
    unfinished: VecDeque<(usize, CapturedClip)>,
}

impl ClipAssembler {
    pub fn new(sampling: ClipSampling) -> Self {
        Self { sampling, ticks: 0, segment: None, unfinished: VecDeque::new() }
    }

    /// The most frames that the unfinished clips hold.
    pub fn max_frames(&self) -> usize {
        let ClipStarts::Every(step) = self.sampling.starts else { unreachable!("a stream has no length") };
        (self.sampling.span().div_ceil(step) * self.sampling.frames()).min(self.sampling.span())
    }

    /// Drops the unfinished clips, so that no clip spans a break in the stream.
    pub fn restart(&mut self) {
        *self = Self::new(self.sampling);
    }

    /// Gives the clips that a frame completes. `time` is the frame's time in the stream. `copy` is called if a clip has the
    /// frame. If that fails, the same frame may be pushed again.
    pub fn push<E>(
        &mut self,
        stamp: FrameStamp,
        time: f64,
        raw: RawFrame,
        copy: impl FnOnce() -> Result<CapturedFrame, E>,
    ) -> Result<Vec<CapturedClip>, E> {
        let ClipSampling { stride, starts: ClipStarts::Every(step), fps, .. } = self.sampling else {
            unreachable!("a stream has no length")
        };
        let has_jumped = |last: f64| fps.is_some() && !(0.0..LONGEST_GAP).contains(&(time - last));
        if self.segment.is_some_and(|(_, last, layout)| layout != raw || has_jumped(last)) {
            self.restart();
        }
        let first = self.segment.map_or(time, |(first, ..)| first);
        // A tick takes the first frame that is due, which does not have to wait for the one after it.
        let due = fps.map_or(self.ticks + 1, |fps| ((time - first + TIME_TOLERANCE) * fps) as usize + 1);
        let is_taken =
            |tick| tick % step == 0 || self.unfinished.iter().any(|(start, _)| (tick - start) % stride == 0);
        let pixels = (self.ticks..due).any(is_taken).then(copy).transpose()?;
        self.segment = Some((first, time, raw));
        let mut complete = Vec::new();
        for tick in std::mem::replace(&mut self.ticks, due)..due {
            if tick % step == 0 {
                self.unfinished
                    .push_back((tick, CapturedClip { stamps: Vec::new(), frames: Vec::new(), raw }));
            }
            for (_, clip) in self.unfinished.iter_mut().filter(|(start, _)| (tick - start) % stride == 0) {
                clip.frames.push(pixels.clone().expect("the frame is taken"));
                clip.stamps.push(stamp);
            }
            let is_complete = |clip: &CapturedClip| clip.frames.len() == self.sampling.frames();
            if let Some((_, clip)) = self.unfinished.pop_front_if(|(_, clip)| is_complete(clip)) {
                complete.push(clip);
            }
        }
        Ok(complete)
    }
}
