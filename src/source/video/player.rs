//! Decodes chosen frames of one video, exactly, and with as little else as it can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ffmpeg_next::{Discard, codec, frame};

use super::decoder::{DecodedPacket, VideoDecoder};
use super::ffmpeg::{self, REORDERING, VideoTrack};
use super::index::{VideoIndex, tag_with_number};
use super::memory::{self, DecoderLimits};
use super::packets::PacketReader;
use super::scaler::Scaler;
use crate::base::error::{Result, error};

/// The most bytes of frames that are kept for the clips to come.
pub const MAX_KEPT_BYTES: usize = 512 << 20;

/// Decoding this many packets costs no more than a seek past them.
const DECODES_PER_SEEK: usize = 4;

/// Frames by their number, each with the buffer that its pixels go to.
pub type WantedFrames<'a> = BTreeMap<usize, &'a mut [u8]>;

/// A demuxer and a decoder at some position in one video, with the frames that are kept for later clips.
pub struct Player {
    pub index: Arc<VideoIndex>,
    packets: PacketReader,
    decoder: VideoDecoder,
    scaler: Scaler,
    limits: DecoderLimits,
    /// The first packet of the second group of pictures since the last seek. `None` while the decoder cannot go on
    /// from the next packet: before the first seek, and once it is drained.
    second_group: Option<usize>,
    /// The highest frame that has come out since the last seek.
    highest_decoded: Option<usize>,
    /// The needed frames whose packets the decoder has been given, and which it still holds back.
    pending: BTreeSet<usize>,
    /// Decoded frames that later clips need.
    kept: BTreeMap<usize, frame::Video>,
}

fn new_decoder(index: &VideoIndex, track: &VideoTrack, limits: &DecoderLimits) -> Result<VideoDecoder> {
    let mut decoder = VideoDecoder::new(track, REORDERING, limits)?.for_seeking();
    decoder.reserve(index.layout.further_bytes(0));
    Ok(decoder)
}

impl Player {
    pub fn new(index: Arc<VideoIndex>, limits: DecoderLimits) -> Result<Self> {
        let packets = PacketReader::new(&index)?;
        let decoder = new_decoder(&index, &packets.track, &limits)?;
        Ok(Self {
            index,
            packets,
            decoder,
            scaler: Scaler::default(),
            limits,
            second_group: None,
            highest_decoded: None,
            pending: BTreeSet::new(),
            kept: BTreeMap::new(),
        })
    }

    /// Whether the player gets to a frame without a seek, and no slower than with one.
    pub fn reaches_without_seek(&self, frame: usize) -> bool {
        let key_packet = self.index.key_packet_of(frame);
        self.kept.contains_key(&frame)
            || self.second_group.is_some()
                && (self.pending.contains(&frame)
                    || (key_packet..=self.index.packet_of(frame)).contains(&self.packets.next))
    }

    /// Decodes the `wanted` frames into their buffers. Keeps the frames in `ahead` that it passes, and stays ready to
    /// go on to the others. After an error the player is of no further use.
    pub fn play(&mut self, wanted: &mut WantedFrames, ahead: &BTreeSet<usize>) -> Result<()> {
        let frames = Vec::from_iter(wanted.keys().copied());
        let needs_no_seek = |&a: &usize, &b: &usize| {
            let key_packet = self.index.key_packet_of(b);
            let is_at_hand = b == a + 1 || self.kept.contains_key(&b) || self.pending.contains(&b);
            is_at_hand
                || key_packet <= self.index.packet_of(a) + DECODES_PER_SEEK
                || ahead.first().is_some_and(|&next| next <= b)
        };
        let runs = Vec::from_iter(frames.chunk_by(needs_no_seek));
        let nothing = BTreeSet::new();
        for (left, run) in (0..runs.len()).rev().zip(runs) {
            self.play_run(run, wanted, if left == 0 { ahead } else { &nothing })?;
        }
        self.kept.retain(|frame, _| ahead.contains(frame));
        Ok(())
    }

    /// Decodes a run of frames with no seek between them. A failure is always that of a fresh start, so that it does
    /// not depend on what was played before.
    fn play_run(
        &mut self,
        frames: &[usize],
        wanted: &mut WantedFrames,
        ahead: &BTreeSet<usize>,
    ) -> Result<()> {
        self.packets.announce_reads(frames, ahead);
        let is_to_come = |frame: &usize| {
            self.second_group.is_some()
                && (self.pending.contains(frame) || self.index.packet_of(*frame) >= self.packets.next)
        };
        let can_go_on = self.reaches_without_seek(frames[0])
            && frames.iter().all(|frame| self.kept.contains_key(frame) || is_to_come(frame));
        if can_go_on && self.decode_frames(frames, wanted, ahead).is_ok_and(|missing| missing.is_none()) {
            return Ok(());
        }
        let keyframe = self.index.keyframe_of(frames[0]);
        if !ahead.is_empty() {
            self.seek(keyframe)?;
            if self.decode_frames(frames, wanted, ahead).is_ok_and(|missing| missing.is_none()) {
                return Ok(());
            }
        }
        // A keyframe may turn out to need the packets before it.
        let mut missing = None;
        for keyframe in (keyframe.saturating_sub(1)..=keyframe).rev() {
            self.seek(keyframe)?;
            missing = self.decode_frames(frames, wanted, &BTreeSet::new())?;
            if missing.is_none() {
                break;
            }
        }
        match missing {
            Some(frame) => Err(error!(Sample, "frame {frame} is damaged: the decoder does not give it")),
            None => Ok(()),
        }
    }

    /// Decodes on until the `frames` are there and all their reference frames are known to be intact. Returns the
    /// first frame that did not come, if any.
    fn decode_frames(
        &mut self,
        frames: &[usize],
        wanted: &mut WantedFrames,
        ahead: &BTreeSet<usize>,
    ) -> Result<Option<usize>> {
        let mut missing = BTreeSet::new();
        for &frame in frames {
            match self.kept.get(&frame) {
                Some(kept) => self.index.layout.copy(
                    kept,
                    &mut self.scaler,
                    wanted.get_mut(&frame).expect("it is wanted"),
                )?,
                None => _ = missing.insert(frame),
            }
        }
        self.kept.retain(|frame, _| ahead.contains(frame));
        let index = self.index.clone();
        let last = frames.iter().map(|&frame| self.index.packet_of(frame)).max().unwrap_or(0);
        let has_second_field =
            index.is_interlaced && index.entries.get(last + 1).is_some_and(|entry| entry.frame.is_none());
        let last = last + usize::from(has_second_field);
        // A frame may refer to one that is shown after it.
        let last_reference =
            index.entries[last.saturating_sub(32)..=last].iter().filter_map(|entry| entry.frame).max();
        let is_h264 = self.packets.track.stream().parameters().id() == codec::Id::H264;
        while let Some(second_group) = self.second_group {
            let has_all_packets = self.packets.next > last;
            if has_all_packets
                && !ahead.is_empty()
                && missing.is_empty()
                && self.highest_decoded >= last_reference.map(|frame| frame as usize)
            {
                break;
            }
            // The leading frames of the first group lack their references after a seek, which is no damage.
            let lacks_references = |packet: usize| {
                packet < second_group && index.entries.get(packet).is_none_or(|entry| entry.is_leading)
            };
            let number = self.packets.next;
            let entry = index.entries.get(number).filter(|_| !(has_all_packets && ahead.is_empty()));
            let DecodedPacket { frames, fault } = match entry {
                Some(entry) => {
                    let needed = entry
                        .frame
                        .map(|frame| frame as usize)
                        .filter(|frame| missing.contains(frame) || ahead.contains(frame));
                    self.pending.extend(needed);
                    // No frame refers to a non-reference frame in H.264. In HEVC, one of a higher temporal layer may.
                    self.decoder.context.skip_frame(if is_h264 && !index.is_interlaced && needed.is_none() {
                        Discard::NonReference
                    } else {
                        Discard::Default
                    });
                    let mut packet = self.packets.read_indexed()?;
                    if entry.begins_sequence && index.has_changing_headers {
                        self.decoder.set_colours(index.first_colours);
                    }
                    tag_with_number(&mut packet, number);
                    tracing::trace!(packet = number, "decoding");
                    let decoded = self.decoder.decode(Some(&packet))?;
                    DecodedPacket { fault: decoded.fault.filter(|_| !lacks_references(number)), ..decoded }
                }
                None => {
                    self.second_group = None;
                    self.decoder.decode(None)?
                }
            };
            if let Some(fault) = fault {
                let near = index.entries[..self.packets.next]
                    .iter()
                    .rev()
                    .find_map(|entry| entry.frame)
                    .unwrap_or(0);
                return Err(error!(Sample, "it is damaged at frame {near}: {fault}"));
            }
            for frame in frames.into_iter().filter(|frame| !(is_h264 && frame.is_corrupt())) {
                let packet = frame.pts().unwrap_or(-1) as usize;
                let number =
                    index.entries.get(packet).and_then(|entry| entry.frame).map(|number| number as usize);
                if ffmpeg::is_damaged(&frame) && !lacks_references(packet) {
                    return Err(error!(Sample, "it is damaged at frame {}", number.unwrap_or(0)));
                }
                let Some(number) = number.filter(|_| !lacks_references(packet)) else { continue };
                self.highest_decoded = self.highest_decoded.max(Some(number));
                if self.pending.remove(&number) {
                    if missing.remove(&number) {
                        index.layout.copy(
                            &frame,
                            &mut self.scaler,
                            wanted.get_mut(&number).expect("it is wanted"),
                        )?;
                    }
                    if ahead.contains(&number) && self.has_room_to_keep(&frame) {
                        self.kept.insert(number, frame);
                    }
                }
            }
        }
        Ok(missing.first().copied())
    }

    fn has_room_to_keep(&self, frame: &frame::Video) -> bool {
        let spare = self.limits.bytes.saturating_sub(self.index.decoder_bytes);
        self.kept.len() * self.index.layout.raw.len() < MAX_KEPT_BYTES
            && (self.kept.len() as u64 + 1) * memory::bytes_of(frame) <= spare
    }

    /// Makes the decoder begin afresh at the keyframe with this index.
    fn seek(&mut self, keyframe: usize) -> Result<()> {
        let index = &self.index;
        self.packets.seek(keyframe)?;
        if index.has_changing_headers {
            self.decoder = new_decoder(index, &self.packets.track, &self.limits)?;
            self.decoder.set_colours(index.first_colours);
        }
        self.decoder.context.flush();
        self.pending.clear();
        self.kept.clear();
        self.second_group = Some(index.packet_after_group(keyframe));
        self.highest_decoded = None;
        Ok(())
    }
}
