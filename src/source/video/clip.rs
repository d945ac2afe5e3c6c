//! A clip of a video file, which is decoded when it is read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::VideoFiles;
use super::ffmpeg::file_changed;
use super::hardware;
use super::index::VideoIndex;
use super::player::{MAX_KEPT_BYTES, Player, WantedFrames};
use super::pool::DecoderLease;
use crate::base::error::Result;
use crate::data::stamp::FrameStamp;
use crate::device::video::{DeviceFrame, Refusal, StreamFormat, VideoSession};
use crate::source::clips::{Clip, ClipFrame, CodedClip, HardwareError};

pub struct VideoClip<'a> {
    pub(super) videos: &'a VideoFiles,
    pub video: usize,
    pub index: Arc<VideoIndex>,
    pub stamps: Vec<FrameStamp>,
    /// The frames of the clips that come next.
    pub ahead: BTreeSet<usize>,
}

impl VideoClip<'_> {
    /// The video's numbers for these frames of the clip.
    fn numbers_in_video(&self, frames: &[usize]) -> Vec<usize> {
        frames.iter().map(|&frame| self.stamps[frame].number as usize).collect()
    }

    /// Decodes with an idle player of the file, or else with a new one.
    fn play(&self, index: &Arc<VideoIndex>, wanted: &mut WantedFrames) -> Result<()> {
        let pool = &self.videos.pool;
        let Some(&first) = wanted.keys().next() else { return Ok(()) };
        let mut play = |lease: DecoderLease, mut player: Player| {
            player.play(wanted, &self.ahead).map_err(|cause| {
                let (first, last) = (self.stamps[0].number, self.stamps[self.stamps.len() - 1].number);
                cause.context(format_args!("frames {first} to {last}"))
            })?;
            lease.park(player);
            Ok(())
        };
        if let Some((player, lease)) = pool.resume(index, first) {
            let limits = lease.limits.clone();
            match play(lease, player) {
                Err(_) if limits.is_exceeded() => {}
                outcome => return outcome,
            }
        }
        // A kept frame takes up to twice its pixels' bytes.
        let kept = 2 * (self.ahead.len() * index.layout.raw.len()).min(MAX_KEPT_BYTES) as u64;
        pool.with_lease(index.decoder_bytes + kept, |lease| {
            let player = Player::new(index.clone(), lease.limits.clone())?;
            play(lease, player)
        })
    }
}

impl Clip for VideoClip<'_> {
    fn stamps(&self) -> &[FrameStamp] {
        &self.stamps
    }

    fn frame_info(&self, _: usize) -> Result<ClipFrame> {
        Ok(ClipFrame::Decoded(self.index.layout.raw))
    }

    fn read(&self, frames: &mut [(usize, &mut [u8])]) -> Result<()> {
        let mut wanted: WantedFrames = frames
            .iter_mut()
            .map(|(frame, into)| (self.stamps[*frame].number as usize, &mut **into))
            .collect();
        match self.play(&self.index, &mut wanted) {
            Err(_) if self.index.has_false_keyframe.load(Relaxed) => {
                let index = self.videos.index(self.video)?;
                if (&index.times, index.layout.raw) != (&self.index.times, self.index.layout.raw) {
                    return Err(file_changed());
                }
                self.play(&index, &mut wanted)
            }
            outcome => outcome,
        }
    }

    fn as_video(&self) -> Option<&dyn CodedClip> {
        Some(self)
    }
}

impl CodedClip for VideoClip<'_> {
    fn format(&self) -> Result<StreamFormat, Refusal> {
        self.index.format
    }

    fn pixels_to_decode(&self, frames: &[usize]) -> f64 {
        let index = &self.index;
        let wanted = self.numbers_in_video(frames);
        let packets = index.by_keyframe(&wanted).map(|group| {
            (index.packet_of(group[group.len() - 1]) + 1).saturating_sub(index.key_packet_of(group[0]))
        });
        packets.sum::<usize>() as f64 * index.layout.raw.size.area() as f64
    }

    fn decode(&self, frames: &[usize], session: VideoSession) -> Result<Vec<DeviceFrame>, HardwareError> {
        hardware::play(&self.index, &self.numbers_in_video(frames), &self.ahead, session)
    }
}
