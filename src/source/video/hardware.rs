//! Decodes chosen frames of one video with a device's decoder. Whatever is out of the ordinary is left to the CPU's player.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::bitstream::{EntryPoint, NO_KEYFRAME, PacketAdapter};
use super::index::VideoIndex;
use super::packets::PacketReader;
use super::player::MAX_KEPT_BYTES;
use crate::base::error::{Error, ErrorKind};
use crate::device::video::{
    DeviceFrame, HardwareDecoder, StreamFormat, VideoDecoders, VideoSession, refusals,
};
use crate::source::clips::HardwareError;

/// A place in a video, at which a decoder stands too.
struct HardwarePlayer {
    index: Arc<VideoIndex>,
    format: StreamFormat,
    packets: PacketReader,
    adapter: PacketAdapter,
    /// The index of the keyframe at which decoding began.
    start: Option<usize>,
    /// Whether the frames that are shown before that keyframe lack their references.
    is_start_open: bool,
    /// The decoded frames that this clip or a later one needs.
    decoded: BTreeMap<usize, DeviceFrame>,
    /// Memory for further frames.
    spare: Vec<DeviceFrame>,
}

/// Decodes the `wanted` frames, which are in order. Keeps those in `ahead` that it passes, and stays ready to go on to the others.
pub fn play(
    index: &Arc<VideoIndex>,
    wanted: &[usize],
    ahead: &BTreeSet<usize>,
    mut session: VideoSession,
) -> Result<Vec<DeviceFrame>, HardwareError> {
    let format = index.format?;
    let decoders = session.decoders;
    let goes_on = |player: &HardwarePlayer| {
        Arc::ptr_eq(&player.index, index)
            && (player.decoded.contains_key(&wanted[0]) || player.reaches(wanted[0]))
    };
    let (decoder, resumed) = session.take(format, goes_on);
    let mut player = resumed.map_or_else(|| HardwarePlayer::new(index, format).map(Box::new), Ok)?;
    for group in index.by_keyframe(wanted) {
        player.packets.announce_reads(group, ahead);
        for &frame in group {
            player.decode_up_to(frame, wanted, ahead, decoder, decoders)?;
        }
    }
    decoder.finish()?;
    let frames = wanted.iter().map(|frame| player.decoded[frame].clone()).collect();
    if !ahead.is_empty() {
        player.decoded.retain(|frame, _| ahead.contains(frame));
        session.park(player);
    }
    Ok(frames)
}

/// A fault of the video is the CPU's to name. An outage is not tried twice.
fn unreadable(index: &VideoIndex, cause: Error) -> HardwareError {
    match cause.kind() {
        ErrorKind::Sample if index.has_false_keyframe.load(Relaxed) => NO_KEYFRAME.into(),
        ErrorKind::Sample => refusals::DAMAGED.into(),
        _ => HardwareError::Failed(cause),
    }
}

impl HardwarePlayer {
    fn new(index: &Arc<VideoIndex>, format: StreamFormat) -> Result<Self, HardwareError> {
        let packets = PacketReader::new(index).map_err(|cause| unreadable(index, cause))?;
        Ok(Self {
            index: index.clone(),
            format,
            adapter: PacketAdapter::new(&packets.track, format.codec, index.first_header),
            packets,
            start: None,
            is_start_open: false,
            decoded: BTreeMap::new(),
            spare: Vec::new(),
        })
    }

    /// Whether decoding on gives a frame, and no slower than a seek would.
    fn reaches(&self, frame: usize) -> bool {
        let index = &self.index;
        self.start.is_some_and(|start| start <= index.keyframe_of(frame))
            && (index.key_packet_of(frame)..=index.packet_of(frame)).contains(&self.packets.next)
    }

    /// Has `frame` decoded, and all frames on the way that are `wanted` or `ahead`.
    fn decode_up_to(
        &mut self,
        frame: usize,
        wanted: &[usize],
        ahead: &BTreeSet<usize>,
        decoder: &mut dyn HardwareDecoder,
        decoders: &VideoDecoders,
    ) -> Result<(), HardwareError> {
        if self.decoded.contains_key(&frame) {
            return Ok(());
        }
        let index = self.index.clone();
        if !self.reaches(frame) {
            if self.start.is_some() {
                decoder.finish()?;
            }
            let keyframe = index.keyframe_of(frame);
            self.packets.seek(keyframe).map_err(|cause| unreadable(&index, cause))?;
            decoder.begin(self.format)?;
            self.start = Some(keyframe);
        }
        while self.packets.next <= index.packet_of(frame) {
            let has_room = self.decoded.len() * self.format.frame_bytes() < MAX_KEPT_BYTES;
            let needed = index.entries[self.packets.next].frame.map(|frame| frame as usize).filter(|frame| {
                !self.decoded.contains_key(frame)
                    && (wanted.binary_search(frame).is_ok() || has_room && ahead.contains(frame))
            });
            if self.decode_next(needed.is_some(), decoder)?
                && let Some(needed) = needed
            {
                if self.spare.is_empty() {
                    let missing = wanted.iter().filter(|frame| !self.decoded.contains_key(frame));
                    self.spare = decoders.frames(self.format, missing.count())?;
                }
                let target = self.spare.pop().expect("there is at least one");
                decoder.copy_picture(&target)?;
                self.decoded.insert(needed, target);
            }
        }
        if self.decoded.contains_key(&frame) { Ok(()) } else { Err(NO_KEYFRAME.into()) }
    }

    /// Gives the decoder the next packet, unless nothing needs it. Returns whether the decoder now has its picture.
    fn decode_next(
        &mut self,
        is_needed: bool,
        decoder: &mut dyn HardwareDecoder,
    ) -> Result<bool, HardwareError> {
        let index = &*self.index;
        let start = self.start.expect("decoding has begun");
        let keyframe = index.keyframes[start];
        let number = self.packets.next;
        let entry = index.entries[number];
        let packet = self.packets.read_indexed().map_err(|cause| unreadable(index, cause))?;
        let adapted = self.adapter.adapt(&packet, number == keyframe.packet)?;
        if number == keyframe.packet {
            self.is_start_open = adapted.entry.ok_or(NO_KEYFRAME)? == EntryPoint::Open;
        }
        // A hidden frame counts as leading wherever it is shown.
        let is_leading = entry.is_leading
            && (entry.frame.is_some() || packet.pts().zip(keyframe.pts).is_some_and(|(pts, key)| pts < key));
        let lacks_references = self.is_start_open && is_leading && number < index.packet_after_group(start);
        if adapted.is_disposable && (lacks_references || !is_needed) {
            return Ok(false);
        }
        if lacks_references {
            decoder.pass_over(adapted.bytes)?;
            return Ok(false);
        }
        tracing::trace!(packet = number, "decoding");
        let has_picture = decoder.decode(adapted.bytes)?;
        if !has_picture && (adapted.has_picture || entry.frame.is_some()) {
            return Err(refusals::DAMAGED.into());
        }
        Ok(has_picture)
    }
}
