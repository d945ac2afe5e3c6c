//! Puts a camera's frames together into clips, as they come.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::base::error::Result;
use crate::codec::RawFrame;
use crate::data::stamp::FrameStamp;
use crate::source::clips::{CapturedClip, ClipSampling, ClipStarts, SLACK};

/// With `fps`, frames that are further apart than this many seconds are in no clip together.
const LONGEST_GAP: f64 = 10.0;

pub struct Clipper {
    sampling: ClipSampling,
    /// The ticks so far.
    ticks: usize,
    /// The times of the first frame and of the last, and their form.
    run: Option<(f64, f64, RawFrame)>,
    /// The clips that are begun, each with its first tick.
    begun: VecDeque<(usize, CapturedClip)>,
}

impl Clipper {
    pub fn new(sampling: ClipSampling) -> Self {
        Self { sampling, ticks: 0, run: None, begun: VecDeque::new() }
    }

    /// The most frames that its unfinished clips hold.
    pub fn most_frames(&self) -> usize {
        let ClipStarts::Every(step) = self.sampling.starts else { unreachable!("a stream has no length") };
        (self.sampling.span().div_ceil(step) * self.sampling.frames()).min(self.sampling.span())
    }

    /// No clip spans a break.
    pub fn restart(&mut self) {
        *self = Self::new(self.sampling);
    }

    /// Gives the clips that a frame completes. `time` is the stream's own. `copy` is called if a clip has the frame.
    pub fn push(
        &mut self,
        stamp: FrameStamp,
        time: f64,
        raw: RawFrame,
        copy: impl Fn() -> Result<Bytes>,
    ) -> Result<Vec<CapturedClip>> {
        let ClipSampling { stride, starts: ClipStarts::Every(step), fps, .. } = self.sampling else {
            unreachable!("a stream has no length")
        };
        let has_jumped = |last: f64| fps.is_some() && !(0.0..LONGEST_GAP).contains(&(time - last));
        if self.run.is_some_and(|(_, last, form)| form != raw || has_jumped(last)) {
            self.restart();
        }
        let first = self.run.map_or(time, |run| run.0);
        self.run = Some((first, time, raw));
        // A tick takes the first frame that is due, which does not have to wait for the one after it.
        let due = fps.map_or(self.ticks + 1, |fps| ((time - first + SLACK) * fps) as usize + 1);
        let (mut pixels, mut complete) = (None, Vec::new());
        for tick in std::mem::replace(&mut self.ticks, due)..due {
            if tick % step == 0 {
                self.begun.push_back((tick, CapturedClip { stamps: Vec::new(), frames: Vec::new(), raw }));
            }
            for (_, clip) in self.begun.iter_mut().filter(|(start, _)| (tick - start) % stride == 0) {
                let bytes = pixels.take().map_or_else(&copy, Ok)?;
                clip.frames.push(pixels.insert(bytes).clone());
                clip.stamps.push(stamp);
            }
            complete.extend(
                self.begun
                    .pop_front_if(|(_, clip)| clip.frames.len() == self.sampling.frames())
                    .map(|clip| clip.1),
            );
        }
        Ok(complete)
    }
}
