//! Reads a video's packets by their number in its index.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ffmpeg_next::{Packet, ffi};

use super::ffmpeg::{VideoTrack, file_changed};
use super::file::ReadPurpose;
use super::headers::HeaderFinder;
use super::index::{Keyframe, VideoIndex};
use crate::base::error::{Error, Result};

/// Reading this many packets without decoding them costs no more than a seek past them.
const READS_PER_SEEK: usize = 64;

/// A demuxer at a known packet.
pub struct PacketReader {
    index: Arc<VideoIndex>,
    pub track: VideoTrack,
    finder: HeaderFinder,
    /// The number of the packet that is read next.
    pub next: usize,
    /// That packet, if a seek has read it already.
    peeked: Option<Packet>,
}

impl PacketReader {
    pub fn new(index: &Arc<VideoIndex>) -> Result<Self> {
        let track = VideoTrack::of_file(&index.file)?;
        Ok(Self { index: index.clone(), finder: HeaderFinder::new(&track), track, next: 0, peeked: None })
    }

    /// Tells the file's reader which bytes it takes to decode `frames`, and those of `ahead` that need no further keyframe.
    pub fn announce_reads(&self, frames: &[usize], ahead: &BTreeSet<usize>) {
        let index = &self.index;
        let last_own = frames.iter().map(|&frame| index.packet_of(frame)).max().unwrap_or(0);
        let near = ahead.iter().take_while(|&&frame| index.key_packet_of(frame) <= last_own);
        let last = index.entries[near.map(|&frame| index.packet_of(frame)).fold(last_own, usize::max)];
        let key_packet = index.entries[index.key_packet_of(frames[0])];
        let bytes = key_packet.position.max(0) as u64..last.position.max(0) as u64 + u64::from(last.size);
        self.track.reads.set_purpose(ReadPurpose::Packets(bytes));
    }

    /// The next packet, which the index has. Fails if it is not as the index says.
    pub fn read_indexed(&mut self) -> Result<Packet> {
        let size = self.index.entries[self.next].size as usize;
        let packet = self.read()?.filter(|packet| packet.size() == size).ok_or_else(file_changed)?;
        if self.index.is_from_header && self.finder.find(&packet).is_new {
            return Err(self.distrust_index());
        }
        Ok(packet)
    }

    fn read(&mut self) -> Result<Option<Packet>> {
        self.next += 1;
        self.peeked.take().map_or_else(|| self.track.next_packet(), |packet| Ok(Some(packet)))
    }

    /// Goes to the keyframe with this index.
    pub fn seek(&mut self, keyframe: usize) -> Result<()> {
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
