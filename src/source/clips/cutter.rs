//! Opens a video's clips by their number, and tells which of them share frames.

use super::{Clip, ClipSampling, ClipStarts, VideoLength, VideoSet};
use crate::base::error::Result;
use crate::base::random::DrawKey;

/// How far a decoder may run ahead of the frame that it is asked for.
const LOOKAHEAD: usize = 32;

/// The rule by which clips are cut, and the order in which they are read.
#[derive(Clone, Copy)]
pub struct ClipCutter {
    pub sampling: ClipSampling,
    /// Whether a video's clips follow each other in it, and are read one after another.
    is_in_order: bool,
}

impl ClipCutter {
    pub fn new(sampling: ClipSampling, is_read_in_order: bool) -> Self {
        let is_ordered = !sampling.is_spread && !matches!(sampling.starts, ClipStarts::Random(_));
        Self { sampling, is_in_order: is_read_in_order && is_ordered }
    }

    /// The frames from the end of one clip to the start of a later one. `None` where they overlap.
    fn gap(&self, length: &VideoLength, earlier: usize, later: usize) -> Option<usize> {
        let start = |number| self.sampling.start(length, number, DrawKey::new(0));
        Some(
            self.sampling.frames_in(length, start(later).checked_sub(start(earlier) + self.sampling.span())?),
        )
    }

    /// Opens a video's clip with this `number`, and tells the video which clips are to be read next. May block.
    pub fn clip<'a>(
        &self,
        videos: &'a dyn VideoSet,
        video: usize,
        number: usize,
        draws: DrawKey,
    ) -> Result<Box<dyn Clip + 'a>> {
        let sampling = &self.sampling;
        let length = videos.length(video)?;
        // The clips that begin within the decoder's reach, and one more, which tells that there is more to come.
        let later = (number + 1..sampling.count(length)).take_while(|&later| {
            self.is_in_order
                && length.frame_bytes > 0
                && self.gap(length, number, later - 1).is_none_or(|gap| gap < LOOKAHEAD)
        });
        let numbers = [number].into_iter().chain(later);
        videos.clip(video, &|time| {
            numbers.clone().map(|number| sampling.stamps(length, number, draws, time)).collect()
        })
    }

    /// Whether a video's clip is best decoded straight after an `earlier` one. It is taken to be where the `length` is not
    /// known.
    pub fn follows(&self, length: Option<&VideoLength>, earlier: usize, number: usize) -> bool {
        let shares_frames = |length: &VideoLength| {
            length.frame_bytes > 0
                && self.gap(length, earlier, number).is_none_or(|gap| gap + 1 < length.longest_group)
        };
        self.is_in_order && earlier < number && length.is_none_or(shares_frames)
    }
}
