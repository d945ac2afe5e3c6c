//! Decodes chosen frames of one video, exactly, and with as little else as it can.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ffmpeg_next::{Discard, Packet, codec, ffi, frame};

use super::decoder::{DecodedPacket, VideoDecoder};
use super::ffmpeg::{self, REORDERING, Track, changed};
use super::index::{Index, Key, mark};
use super::memory::{self, DecoderLimits};
use super::pixels;
use crate::base::error::{Result, error};

/// The most bytes of frames that are kept for the clips to come.
pub const MOST_KEPT: usize = 512 << 20;

/// Decoding this many packets costs no more than a seek past them.
const NOT_WORTH_A_SEEK: usize = 4;

/// And reading this many no more than that.
const WORTH_READING: usize = 64;

pub type Open<'a> = &'a dyn Fn() -> Result<Track>;

/// Frames by their number, each with its place.
pub type Wanted<'a> = BTreeMap<usize, &'a mut [u8]>;

pub struct Player {
    index: Arc<Index>,
    track: Track,
    decoder: VideoDecoder,
    allowance: DecoderLimits,
    /// The packet that the track gives next, and that itself if a seek has read it.
    next: usize,
    peeked: Option<Packet>,
    /// While the decoder can go on from `next`: the packet at which the group after the one that it began with begins.
    warm: Option<usize>,
    /// The highest frame that has come out since the last seek.
    reached: Option<usize>,
    /// Frames for later clips: those that the decoder still holds, and those that it has given.
    promised: BTreeSet<usize>,
    kept: BTreeMap<usize, frame::Video>,
}

impl Player {
    pub fn new(index: Arc<Index>, open: Open, allowance: DecoderLimits) -> Result<Self> {
        let track = open()?;
        let decoder = VideoDecoder::new(&track, REORDERING, &allowance)?.for_seeking();
        let (promised, kept) = (BTreeSet::new(), BTreeMap::new());
        Ok(Self {
            index,
            track,
            decoder,
            allowance,
            next: 0,
            peeked: None,
            warm: None,
            reached: None,
            promised,
            kept,
        })
    }

    fn packet(&self, frame: usize) -> usize {
        self.index.packets[frame] as usize
    }

    /// Whether it gets to a frame without a seek, and no slower than with one.
    pub fn leads_to(&self, frame: usize) -> bool {
        let key = self.index.keys[self.index.key_of(frame)].packet;
        self.kept.contains_key(&frame)
            || self.warm.is_some()
                && (self.promised.contains(&frame) || (key..=self.packet(frame)).contains(&self.next))
    }

    /// Fills the `wanted` frames. It keeps those `ahead` that it comes by, and stays ready to go on to the others.
    /// After an error it is of no further use.
    pub fn play(&mut self, wanted: &mut Wanted, ahead: &BTreeSet<usize>, open: Open) -> Result<()> {
        let frames = Vec::from_iter(wanted.keys().copied());
        let goes_on = |&a: &usize, &b: &usize| {
            let key = self.index.keys[self.index.key_of(b)].packet;
            let is_at_hand = b == a + 1 || self.kept.contains_key(&b) || self.promised.contains(&b);
            is_at_hand
                || key <= self.packet(a) + NOT_WORTH_A_SEEK
                || ahead.first().is_some_and(|&next| next <= b)
        };
        let (stretches, nothing) = (Vec::from_iter(frames.chunk_by(goes_on)), BTreeSet::new());
        for (left, stretch) in (0..stretches.len()).rev().zip(stretches) {
            self.stretch(stretch, wanted, if left == 0 { ahead } else { &nothing }, open)?;
        }
        self.kept.retain(|frame, _| ahead.contains(frame));
        Ok(())
    }

    /// A failure is always that of a fresh start, so that it does not depend on what was played before.
    fn stretch(
        &mut self,
        frames: &[usize],
        wanted: &mut Wanted,
        ahead: &BTreeSet<usize>,
        open: Open,
    ) -> Result<()> {
        let is_to_come = |frame: &usize| {
            self.warm.is_some() && (self.promised.contains(frame) || self.packet(*frame) >= self.next)
        };
        let can_go_on = self.leads_to(frames[0])
            && frames.iter().all(|frame| self.kept.contains_key(frame) || is_to_come(frame));
        if can_go_on && self.run(frames, wanted, ahead).is_ok_and(|missing| missing.is_none()) {
            return Ok(());
        }
        let key = self.index.key_of(frames[0]);
        if !ahead.is_empty() {
            self.seek(key, open)?;
            if self.run(frames, wanted, ahead).is_ok_and(|missing| missing.is_none()) {
                return Ok(());
            }
        }
        // A keyframe may turn out to need the packets before it.
        let mut missing = None;
        for key in (key.saturating_sub(1)..=key).rev() {
            self.seek(key, open)?;
            missing = self.run(frames, wanted, &BTreeSet::new())?;
            if missing.is_none() {
                break;
            }
        }
        missing.map_or(Ok(()), |frame| {
            Err(error!(Sample, "frame {frame} is damaged: the decoder does not give it"))
        })
    }

    /// Decodes on until the `frames` are there and all that they rest on is known to be sound. Gives one that did not come.
    fn run(
        &mut self,
        frames: &[usize],
        wanted: &mut Wanted,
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
        let last = frames.iter().map(|&frame| self.packet(frame)).max().unwrap_or(0);
        let has_second_field =
            index.is_interlaced && index.entries.get(last + 1).is_some_and(|entry| entry.frame.is_none());
        let last = last + usize::from(has_second_field);
        // A frame may rest on one that is shown after it.
        let horizon =
            index.entries[last.saturating_sub(32)..=last].iter().filter_map(|entry| entry.frame).max();
        let is_h264 = self.track.stream().parameters().id() == codec::Id::H264;
        while let Some(second_group) = self.warm {
            let is_fed = self.next > last;
            if is_fed
                && !ahead.is_empty()
                && missing.is_empty()
                && self.reached >= horizon.map(|frame| frame as usize)
            {
                break;
            }
            let is_excused = |packet: usize| {
                packet < second_group && index.entries.get(packet).is_none_or(|entry| entry.is_leading)
            };
            let (number, entry) =
                (self.next, index.entries.get(self.next).filter(|_| !(is_fed && ahead.is_empty())));
            let DecodedPacket { frames, fault } = match entry {
                Some(entry) => {
                    let needed = entry
                        .frame
                        .map(|frame| frame as usize)
                        .filter(|frame| missing.contains(frame) || ahead.contains(frame));
                    self.promised.extend(needed);
                    // Nothing rests on such frames in H.264. In HEVC those of a higher temporal layer may.
                    self.decoder.context.skip_frame(if is_h264 && !index.is_interlaced && needed.is_none() {
                        Discard::NonReference
                    } else {
                        Discard::Default
                    });
                    let mut packet = self
                        .read()
                        .filter(|packet| packet.size() == entry.size as usize)
                        .ok_or_else(changed)?;
                    mark(&mut packet, number);
                    tracing::trace!(packet = number, "decoding");
                    let yielded = self.decoder.decode(Some(&packet))?;
                    DecodedPacket { fault: yielded.fault.filter(|_| !is_excused(number)), ..yielded }
                }
                None => {
                    self.warm = None;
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
                if ffmpeg::is_damaged(&frame) && !is_excused(packet) {
                    return Err(error!(Sample, "it is damaged at frame {}", number.unwrap_or(0)));
                }
                let Some(number) = number.filter(|_| !is_excused(packet)) else { continue };
                self.reached = self.reached.max(Some(number));
                if self.promised.remove(&number) {
                    self.check_form(&frame, number)?;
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
        let spare = self.allowance.bytes.saturating_sub(self.index.decoder_bytes);
        self.kept.len() * self.index.raw.len() < MOST_KEPT
            && (self.kept.len() as u64 + 1) * memory::bytes_of(frame) <= spare
    }

    fn check_form(&self, frame: &frame::Video, number: usize) -> Result<()> {
        let (usual, own) = (self.index.raw, pixels::describe(frame, self.index.raw.orientation));
        let change = match own {
            _ if own == usual => return Ok(()),
            _ if own.size == usual.size => {
                format!("its pixel format or colours have changed by frame {number}")
            }
            _ => format!("its size changes: it begins at {}, but frame {number} is {}", usual.size, own.size),
        };
        Err(error!(Sample, "{change}").with_help("split the video there, or encode it anew"))
    }

    fn read(&mut self) -> Option<Packet> {
        self.next += 1;
        self.peeked.take().or_else(|| self.track.read().ok())
    }

    /// Makes the decoder begin afresh at a key.
    fn seek(&mut self, key: usize, open: Open) -> Result<()> {
        let index = self.index.clone();
        let target = &index.keys[key];
        // Demuxers may land after the time that they are asked for, so earlier ones are tried too.
        let mut tries = [0, 1, 3].into_iter().filter_map(|back| key.checked_sub(back));
        let is_near = (self.next..=self.next + WORTH_READING).contains(&target.packet);
        let is_there =
            is_near || (target.packet > 0 && tries.any(|from| self.jump(&index.keys[from], target)));
        if !is_there {
            (self.track, self.next, self.peeked) = (open()?, 0, None);
        }
        while self.next < target.packet {
            self.read().ok_or_else(changed)?;
        }
        self.decoder.context.flush();
        self.promised.clear();
        self.kept.clear();
        (self.warm, self.reached) =
            (Some(index.keys.get(key + 1).map_or(usize::MAX, |next| next.packet)), None);
        Ok(())
    }

    /// Seeks to `from`, and reads on to the `target`, which it knows by its place in the file.
    fn jump(&mut self, from: &Key, target: &Key) -> bool {
        let has_no_index =
            ["mpegts", "mpeg", "h264", "hevc", "mjpeg"].contains(&self.track.input.format().name());
        let (to, how) = match from.pts.or(from.dts).filter(|_| !has_no_index) {
            Some(time) => (time, ffi::AVSEEK_FLAG_BACKWARD),
            None => (from.position as i64, ffi::AVSEEK_FLAG_BYTE),
        };
        // SAFETY: the context is open, and has this stream.
        let status =
            unsafe { ffi::av_seek_frame(self.track.input.as_mut_ptr(), self.track.stream as i32, to, how) };
        if status < 0 || target.position < 0 {
            return false;
        }
        let packets = std::iter::from_fn(|| self.track.read().ok());
        let is_target = |packet: &Packet| {
            packet.position() == target.position
                && packet.size() == self.index.entries[target.packet].size as usize
                && (has_no_index || packet.pts().zip(target.pts).is_none_or(|(own, known)| own == known))
        };
        self.peeked = packets.take_while(|packet| packet.position() <= target.position).find(is_target);
        self.next = target.packet;
        self.peeked.is_some()
    }
}
