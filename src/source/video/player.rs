//! Decodes chosen frames of one video, exactly, and with as little else as it can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ffmpeg_next::{Discard, Packet, codec, ffi, frame};

use super::decoder::{DecodedPacket, VideoDecoder};
use super::ffmpeg::{self, REORDERING, VideoTrack, file_changed};
use super::index::{Keyframe, VideoIndex, tag_with_number};
use super::memory::{self, DecoderLimits};
use super::pixels;
use crate::base::error::{Result, error};

/// The most bytes of frames that are kept for the clips to come.
pub const MAX_KEPT_BYTES: usize = 512 << 20;

/// Decoding this many packets costs no more than a seek past them.
const DECODES_PER_SEEK: usize = 4;

/// Reading this many packets without decoding them costs no more than a seek past them.
const READS_PER_SEEK: usize = 64;

/// Opens the video anew, at its start.
pub type OpenTrack<'a> = &'a dyn Fn() -> Result<VideoTrack>;

/// Frames by their number, each with the buffer that its pixels go to.
pub type WantedFrames<'a> = BTreeMap<usize, &'a mut [u8]>;

/// A demuxer and a decoder at some position in one video, with the frames that are kept for later clips.
pub struct Player {
    index: Arc<VideoIndex>,
    track: VideoTrack,
    decoder: VideoDecoder,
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

impl Player {
    pub fn new(index: Arc<VideoIndex>, open: OpenTrack, limits: DecoderLimits) -> Result<Self> {
        let track = open()?;
        let decoder = VideoDecoder::new(&track, REORDERING, &limits)?.for_seeking();
        Ok(Self {
            index,
            track,
            decoder,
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

    /// Whether the player gets to a frame without a seek, and no slower than with one.
    pub fn reaches_without_seek(&self, frame: usize) -> bool {
        let key_packet = self.index.keyframes[self.index.keyframe_of(frame)].packet;
        self.kept.contains_key(&frame)
            || self.second_group.is_some()
                && (self.pending.contains(&frame)
                    || (key_packet..=self.packet_of(frame)).contains(&self.next))
    }

    /// Decodes the `wanted` frames into their buffers. Keeps the frames in `ahead` that it passes, and stays ready to
    /// go on to the others. After an error the player is of no further use.
    pub fn play(
        &mut self,
        wanted: &mut WantedFrames,
        ahead: &BTreeSet<usize>,
        open: OpenTrack,
    ) -> Result<()> {
        let frames = Vec::from_iter(wanted.keys().copied());
        let needs_no_seek = |&a: &usize, &b: &usize| {
            let key_packet = self.index.keyframes[self.index.keyframe_of(b)].packet;
            let is_at_hand = b == a + 1 || self.kept.contains_key(&b) || self.pending.contains(&b);
            is_at_hand
                || key_packet <= self.packet_of(a) + DECODES_PER_SEEK
                || ahead.first().is_some_and(|&next| next <= b)
        };
        let runs = Vec::from_iter(frames.chunk_by(needs_no_seek));
        let nothing = BTreeSet::new();
        for (left, run) in (0..runs.len()).rev().zip(runs) {
            self.play_run(run, wanted, if left == 0 { ahead } else { &nothing }, open)?;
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
        open: OpenTrack,
    ) -> Result<()> {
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
            self.seek(keyframe, open)?;
            if self.decode_frames(frames, wanted, ahead).is_ok_and(|missing| missing.is_none()) {
                return Ok(());
            }
        }
        // A keyframe may turn out to need the packets before it.
        let mut missing = None;
        for keyframe in (keyframe.saturating_sub(1)..=keyframe).rev() {
            self.seek(keyframe, open)?;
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
                Some(kept) => {
                    pixels::copy(kept, &self.index.raw, wanted.get_mut(&frame).expect("it is wanted"))?
                }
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
                        .read()
                        .filter(|packet| packet.size() == entry.size as usize)
                        .ok_or_else(file_changed)?;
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
                    self.check_layout(&frame, number)?;
                    if missing.remove(&number) {
                        pixels::copy(&frame, &index.raw, wanted.get_mut(&number).expect("it is wanted"))?;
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
        self.kept.len() * self.index.raw.len() < MAX_KEPT_BYTES
            && (self.kept.len() as u64 + 1) * memory::bytes_of(frame) <= spare
    }

    /// Fails if a frame's size, pixel format or colours differ from those of the video's first frame.
    fn check_layout(&self, frame: &frame::Video, number: usize) -> Result<()> {
        let expected = self.index.raw;
        let actual = pixels::describe(frame, expected.orientation);
        let change = match actual {
            _ if actual == expected => return Ok(()),
            _ if actual.size == expected.size => {
                format!("its pixel format or colours have changed by frame {number}")
            }
            _ => format!(
                "its size changes: it begins at {}, but frame {number} is {}",
                expected.size, actual.size
            ),
        };
        Err(error!(Sample, "{change}").with_help("split the video there, or encode it anew"))
    }

    fn read(&mut self) -> Option<Packet> {
        self.next += 1;
        self.peeked.take().or_else(|| self.track.read().ok())
    }

    /// Makes the decoder begin afresh at the keyframe with this index.
    fn seek(&mut self, keyframe: usize, open: OpenTrack) -> Result<()> {
        let index = self.index.clone();
        let target = &index.keyframes[keyframe];
        // Demuxers may land after the time that they are asked for, so earlier ones are tried too.
        let mut tries = [0, 1, 3].into_iter().filter_map(|back| keyframe.checked_sub(back));
        let is_near = (self.next..=self.next + READS_PER_SEEK).contains(&target.packet);
        let is_there = is_near
            || (target.packet > 0 && tries.any(|from| self.seek_demuxer(&index.keyframes[from], target)));
        if !is_there {
            self.track = open()?;
            self.next = 0;
            self.peeked = None;
        }
        while self.next < target.packet {
            self.read().ok_or_else(file_changed)?;
        }
        self.decoder.context.flush();
        self.pending.clear();
        self.kept.clear();
        self.second_group = Some(index.keyframes.get(keyframe + 1).map_or(usize::MAX, |next| next.packet));
        self.highest_decoded = None;
        Ok(())
    }

    /// Seeks the demuxer to `from`, and reads on to `target`, which it knows by its offset in the file. Returns
    /// whether it found that packet.
    fn seek_demuxer(&mut self, from: &Keyframe, target: &Keyframe) -> bool {
        let has_no_index =
            ["mpegts", "mpeg", "h264", "hevc", "mjpeg"].contains(&self.track.input.format().name());
        let (to, flags) = match from.pts.or(from.dts).filter(|_| !has_no_index) {
            Some(time) => (time, ffi::AVSEEK_FLAG_BACKWARD),
            None => (from.position as i64, ffi::AVSEEK_FLAG_BYTE),
        };
        // SAFETY: the context is open, and has this stream.
        let status =
            unsafe { ffi::av_seek_frame(self.track.input.as_mut_ptr(), self.track.stream as i32, to, flags) };
        if status < 0 || target.position < 0 {
            return false;
        }
        let packets = std::iter::from_fn(|| self.track.read().ok());
        let is_target = |packet: &Packet| {
            packet.position() == target.position
                && packet.size() == self.index.entries[target.packet].size as usize
                && (has_no_index || packet.pts().zip(target.pts).is_none_or(|(pts, known)| pts == known))
        };
        self.peeked = packets.take_while(|packet| packet.position() <= target.position).find(is_target);
        self.next = target.packet;
        self.peeked.is_some()
    }
}
