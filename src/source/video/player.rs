//! Decodes chosen frames of one video, exactly, and with as little else as it can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ffmpeg_next::{Discard, Packet, codec, ffi, frame};

use super::decoder::{DecodedPacket, VideoDecoder};
use super::ffmpeg::{self, REORDERING, VideoTrack, file_changed};
use super::file::ReadPurpose;
use super::headers::HeaderFinder;
use super::index::{Keyframe, VideoIndex, tag_with_number};
use super::memory::{self, DecoderLimits};
use super::scaler::Scaler;
use crate::base::error::{Error, Result, error};

/// The most bytes of frames that are kept for the clips to come.
pub const MAX_KEPT_BYTES: usize = 512 << 20;

/// Decoding this many packets costs no more than a seek past them.
const DECODES_PER_SEEK: usize = 4;

/// Reading this many packets without decoding them costs no more than a seek past them.
const READS_PER_SEEK: usize = 64;

/// Frames by their number, each with the buffer that its pixels go to.
pub type WantedFrames<'a> = BTreeMap<usize, &'a mut [u8]>;

/// A demuxer and a decoder at some position in one video, with the frames that are kept for later clips.
pub struct Player {
    pub index: Arc<VideoIndex>,
    track: VideoTrack,
    decoder: VideoDecoder,
    finder: HeaderFinder,
    scaler: Scaler,
    limits: DecoderLimits,
    /// The number of the packet that is read next.
    next: usize,
    /// That packet, if a seek has read it already.
    peeked: Option<Packet>,
    /// The first packet of the second group of pictures since the last seek. `None` while the decoder cannot go on
    /// from `next`: before the first seek, and once it is drained.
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
        let track = VideoTrack::of_file(&index.file)?;
        let decoder = new_decoder(&index, &track, &limits)?;
        Ok(Self {
            finder: HeaderFinder::new(&track),
            index,
            track,
            decoder,
            scaler: Scaler::default(),
            limits,
            next: 0,
            peeked: None,
            second_group: None,
            highest_decoded: None,
            pending: BTreeSet::new(),
            kept: BTreeMap::new(),
        })
    }

    fn packet_of(&self, frame: usize) -> usize {
        self.index.packets[frame] as usize
    }

    /// The packet of the last keyframe from which a frame can be decoded.
    fn key_packet_of(&self, frame: usize) -> usize {
        self.index.keyframes[self.index.keyframe_of(frame)].packet
    }

    /// Whether the player gets to a frame without a seek, and no slower than with one.
    pub fn reaches_without_seek(&self, frame: usize) -> bool {
        let key_packet = self.key_packet_of(frame);
        self.kept.contains_key(&frame)
            || self.second_group.is_some()
                && (self.pending.contains(&frame)
                    || (key_packet..=self.packet_of(frame)).contains(&self.next))
    }

    /// Decodes the `wanted` frames into their buffers. Keeps the frames in `ahead` that it passes, and stays ready to
    /// go on to the others. After an error the player is of no further use.
    pub fn play(&mut self, wanted: &mut WantedFrames, ahead: &BTreeSet<usize>) -> Result<()> {
        let frames = Vec::from_iter(wanted.keys().copied());
        let needs_no_seek = |&a: &usize, &b: &usize| {
            let key_packet = self.key_packet_of(b);
            let is_at_hand = b == a + 1 || self.kept.contains_key(&b) || self.pending.contains(&b);
            is_at_hand
                || key_packet <= self.packet_of(a) + DECODES_PER_SEEK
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
        self.announce_reads(frames, ahead);
        let is_to_come = |frame: &usize| {
            self.second_group.is_some()
                && (self.pending.contains(frame) || self.packet_of(*frame) >= self.next)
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

    /// Tells the file's reader which bytes it takes to decode `frames`, and those of `ahead` that need no further keyframe.
    fn announce_reads(&self, frames: &[usize], ahead: &BTreeSet<usize>) {
        let last_own = frames.iter().map(|&frame| self.packet_of(frame)).max().unwrap_or(0);
        let near = ahead.iter().take_while(|&&frame| self.key_packet_of(frame) <= last_own);
        let last = self.index.entries[near.map(|&frame| self.packet_of(frame)).fold(last_own, usize::max)];
        let key_packet = self.index.entries[self.key_packet_of(frames[0])];
        let bytes = key_packet.position.max(0) as u64..last.position.max(0) as u64 + u64::from(last.size);
        self.track.reads.set_purpose(ReadPurpose::Packets(bytes));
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
        let last = frames.iter().map(|&frame| self.packet_of(frame)).max().unwrap_or(0);
        let has_second_field =
            index.is_interlaced && index.entries.get(last + 1).is_some_and(|entry| entry.frame.is_none());
        let last = last + usize::from(has_second_field);
        // A frame may refer to one that is shown after it.
        let last_reference =
            index.entries[last.saturating_sub(32)..=last].iter().filter_map(|entry| entry.frame).max();
        let is_h264 = self.track.stream().parameters().id() == codec::Id::H264;
        while let Some(second_group) = self.second_group {
            let has_all_packets = self.next > last;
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
            let number = self.next;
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
                    let mut packet = self
                        .read()?
                        .filter(|packet| packet.size() == entry.size as usize)
                        .ok_or_else(file_changed)?;
                    if index.is_from_header && self.finder.find(&packet).is_new {
                        return Err(self.distrust_index());
                    }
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
                let near = index.entries[..self.next].iter().rev().find_map(|entry| entry.frame).unwrap_or(0);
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

    fn read(&mut self) -> Result<Option<Packet>> {
        self.next += 1;
        self.peeked.take().map_or_else(|| self.track.next_packet(), |packet| Ok(Some(packet)))
    }

    /// Makes the decoder begin afresh at the keyframe with this index.
    fn seek(&mut self, keyframe: usize) -> Result<()> {
        let index = self.index.clone();
        let target = &index.keyframes[keyframe];
        // Demuxers may land after the time that they are asked for, so earlier ones are tried too.
        let mut tries = [0, 1, 3].into_iter().filter_map(|back| keyframe.checked_sub(back));
        let reach = if index.file.is_remote() { 0 } else { READS_PER_SEEK };
        let is_near = (self.next..=self.next + reach).contains(&target.packet);
        let is_there = is_near
            || (target.packet > 0 && tries.any(|from| self.seek_demuxer(&index.keyframes[from], target)));
        self.track.reads.check()?;
        if !is_there {
            self.track = VideoTrack::of_file(&index.file)?;
            self.next = 0;
            self.peeked = None;
        }
        while self.next < target.packet {
            self.read()?.ok_or_else(file_changed)?;
        }
        if keyframe > 0 && index.is_from_header {
            self.check_keyframe()?;
        }
        if index.has_changing_headers {
            self.decoder = new_decoder(&index, &self.track, &self.limits)?;
            self.decoder.set_colours(index.first_colours);
        }
        self.decoder.context.flush();
        self.pending.clear();
        self.kept.clear();
        self.second_group = Some(index.keyframes.get(keyframe + 1).map_or(usize::MAX, |next| next.packet));
        self.highest_decoded = None;
        Ok(())
    }

    /// Fails unless decoding can surely begin at the next packet.
    fn check_keyframe(&mut self) -> Result<()> {
        let packet = self.read()?.ok_or_else(file_changed)?;
        self.next -= 1;
        let packet = self.peeked.insert(packet);
        let may_lack_headers = self.index.has_own_headers && self.finder.find(packet).sequence.is_none();
        if may_lack_headers || !self.track.is_whole_picture(packet) {
            Err(self.distrust_index())
        } else {
            Ok(())
        }
    }

    /// Marks the index, so that the video is indexed again by its packets.
    fn distrust_index(&self) -> Error {
        self.index.has_false_keyframe.store(true, Relaxed);
        file_changed()
    }

    /// Seeks the demuxer to `from`, and reads on to `target`, which it knows by its offset in the file. Returns
    /// whether it found that packet.
    fn seek_demuxer(&mut self, from: &Keyframe, target: &Keyframe) -> bool {
        let has_no_index =
            ["mpegts", "mpeg", "h264", "hevc", "mjpeg"].contains(&self.track.input.format().name());
        let (to, flags) = match from.pts.or(from.dts).filter(|_| !has_no_index) {
            Some(time) => (time, ffi::AVSEEK_FLAG_BACKWARD),
            None => (self.index.entries[from.packet].position as i64, ffi::AVSEEK_FLAG_BYTE),
        };
        // SAFETY: the context is open, and has this stream.
        let status =
            unsafe { ffi::av_seek_frame(self.track.input.as_mut_ptr(), self.track.stream as i32, to, flags) };
        let entry = self.index.entries[target.packet];
        if status < 0 || entry.position < 0 {
            return false;
        }
        let packets = std::iter::from_fn(|| self.track.read().ok());
        let is_target = |packet: &Packet| {
            packet.position() == entry.position
                && packet.size() == entry.size as usize
                && (has_no_index || packet.pts().zip(target.pts).is_none_or(|(pts, known)| pts == known))
        };
        self.peeked = packets.take_while(|packet| packet.position() <= entry.position).find(is_target);
        self.next = target.packet;
        self.peeked.is_some()
    }
}
