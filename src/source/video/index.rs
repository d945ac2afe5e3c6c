//! What one pass over a video tells: which packet is which frame, when each is shown, and where decoding can begin.

use ffmpeg_next::packet::{Mut, Ref};
use ffmpeg_next::{Packet, codec, ffi, frame};

use super::decoder::VideoDecoder;
use super::ffmpeg::{REORDERING, Track, changed, lacks_times};
use super::memory::{self, DecoderLimits};
use super::pixels;
use crate::base::error::{Result, error};
use crate::codec::RawFrame;
use crate::source::clips::VideoLength;

/// One packet.
#[derive(Clone, Copy)]
pub struct IndexedPacket {
    pub size: u32,
    /// `None` for one that shows nothing, such as those that an edit list hides.
    pub frame: Option<u32>,
    /// Whether it is shown before its keyframe, and so may need the packets before that.
    pub is_leading: bool,
}

/// A packet at which decoding can begin.
#[derive(Clone, Copy)]
pub struct Key {
    pub packet: usize,
    /// The first frame that comes of it.
    pub frame: usize,
    /// Its place in the file, or -1.
    pub position: isize,
    pub pts: Option<i64>,
    pub dts: Option<i64>,
}

pub struct Index {
    /// In the order of decoding.
    pub entries: Vec<IndexedPacket>,
    /// The first is the start of the file.
    pub keys: Vec<Key>,
    /// For each frame.
    pub packets: Vec<u32>,
    pub times: Vec<f64>,
    pub raw: RawFrame,
    pub extent: VideoLength,
    /// What its decoder is expected to hold at most.
    pub decoder_bytes: u64,
    pub ending: Ending,
    /// Whether a frame may have a packet for each of its two fields.
    pub is_interlaced: bool,
}

/// What the container tells of whether a video is whole.
#[derive(Clone, Copy)]
pub enum Ending {
    Whole,
    /// Its frames fall well short of the stated length, by these seconds.
    Early(f64),
    /// The file ends within a packet.
    Torn,
    /// The container states no length.
    Unknown,
}

/// The frames whose order is checked against their times. A stream that was wrapped carelessly has them rising
/// in the order of decoding.
const PROBE: usize = 3;

/// The lengths that the packets of an MPEG transport stream may have.
const TRANSPORT_PACKETS: [i64; 3] = [188, 192, 204];

struct Seen {
    pts: Option<i64>,
    dts: Option<i64>,
    duration: i64,
    position: isize,
    size: u32,
    flags: i32,
}

/// Has a packet's frame come out with the packet's `number` for a time, also if it is hidden.
pub fn mark(packet: &mut Packet, number: usize) {
    packet.set_pts(Some(number as i64));
    packet.set_dts(None);
    // SAFETY: the packet is ours. The wrapper's flags lack this one.
    unsafe { (*packet.as_mut_ptr()).flags &= !ffi::AV_PKT_FLAG_DISCARD };
}

/// What a pass has found.
struct Pass {
    seen: Vec<Seen>,
    /// The packets whose frames were decoded and are shown, in the order of that.
    shown: Vec<usize>,
    first: Option<frame::Video>,
}

impl Pass {
    /// Decodes the first few frames, or with `decodes_all` to the end.
    fn run(track: &mut Track, decodes_all: bool, allowance: &DecoderLimits) -> Result<Self> {
        let mut decoder = VideoDecoder::new(track, REORDERING, allowance)?;
        let mut pass = Self { seen: Vec::new(), shown: Vec::new(), first: None };
        loop {
            // Like FFmpeg's own command, it ends at the first packet that cannot be read.
            let mut packet = track.read().ok();
            if let Some(packet) = &mut packet {
                let (pts, dts, duration, position) =
                    (packet.pts(), packet.dts(), packet.duration(), packet.position());
                // SAFETY: the packet is ours.
                let mut flags = unsafe { (*packet.as_ptr()).flags };
                if packet.is_key() && !track.is_whole_picture(packet) {
                    flags &= !ffi::AV_PKT_FLAG_KEY;
                }
                pass.seen.push(Seen { pts, dts, duration, position, size: packet.size() as u32, flags });
                mark(packet, pass.seen.len() - 1);
            }
            if decodes_all || pass.shown.len() < PROBE {
                for frame in decoder.decode(packet.as_ref())?.frames {
                    let number = frame.pts().and_then(|number| usize::try_from(number).ok());
                    if let Some(number) =
                        number.filter(|&number| pass.seen.get(number).is_some_and(Seen::is_shown))
                    {
                        pass.shown.push(number);
                        pass.first.get_or_insert(frame);
                    }
                }
            }
            if packet.is_none() {
                return Ok(pass);
            }
        }
    }

    /// The order of the frames by their timestamps, where those can be trusted to tell it.
    fn by_time(&self, track: &Track) -> Option<Vec<usize>> {
        use codec::Id::{AV1, H264, HEVC, MJPEG, PRORES, VP9};
        // With these codecs each packet is one frame, unless it is a field. AVI has no times of display.
        let codec = track.stream().parameters().id();
        let is_plain = [H264, HEVC, VP9, AV1, MJPEG, PRORES].contains(&codec)
            && !self.first.as_ref()?.is_interlaced()
            && (track.input.format().name() != "avi" || ![H264, HEVC].contains(&codec))
            && self.seen.iter().all(|seen| seen.pts.is_some())
            && self.seen.iter().filter_map(|seen| seen.dts).is_sorted();
        // Frames before the first that decodes lack their references.
        let start = self.seen[*self.shown.first()?].pts;
        let mut order = Vec::from_iter(
            (0..self.seen.len()).filter(|&at| self.seen[at].is_shown() && self.seen[at].pts >= start),
        );
        order.sort_by_key(|&at| self.seen[at].pts);
        let is_distinct = order.windows(2).all(|pair| self.seen[pair[0]].pts < self.seen[pair[1]].pts);
        (is_plain && is_distinct && order.starts_with(&self.shown)).then_some(order)
    }

    /// The time of each frame, and the duration of all.
    fn times(&self, track: &Track) -> (Vec<f64>, f64) {
        let stream = track.stream();
        let seconds =
            |ticks: i64| ticks as f64 * f64::from(stream.time_base().0) / f64::from(stream.time_base().1);
        let rate = [stream.avg_frame_rate(), stream.rate()]
            .map(f64::from)
            .into_iter()
            .find(|rate| rate.is_normal() && *rate > 0.0);
        let interval = rate.unwrap_or(25.0).recip();
        let of_shown = |time: fn(&Seen) -> Option<i64>| {
            self.shown.iter().map(move |&at| time(&self.seen[at])).collect::<Option<Vec<_>>>()
        };
        let decoded =
            of_shown(|seen| seen.dts).filter(|_| self.seen.iter().filter_map(|seen| seen.dts).is_sorted());
        let ticks =
            of_shown(|seen| seen.pts).filter(|ticks| ticks.is_sorted()).or(decoded.map(|mut ticks| {
                ticks.sort_unstable();
                ticks
            }));
        let counted = || (0..self.shown.len()).map(|frame| frame as f64 * interval).collect();
        let times: Vec<f64> = ticks.map_or_else(counted, |ticks| ticks.into_iter().map(seconds).collect());
        let stated =
            Some(self.seen[self.shown[times.len() - 1]].duration).filter(|&ticks| ticks > 0).map(seconds);
        let last = stated.or(times.last_chunk().map(|[before, last]| last - before)).unwrap_or(interval);
        let duration = times[times.len() - 1] - times[0] + last;
        (times, duration)
    }
}

impl Seen {
    fn is_shown(&self) -> bool {
        self.flags & ffi::AV_PKT_FLAG_DISCARD == 0
    }
}

impl Ending {
    /// `start` and `duration` are those of the frames that are there.
    fn of(track: &Track, last: &Seen, start: f64, duration: f64) -> Self {
        let (stream, format) = (track.stream(), track.input.format());
        // FFmpeg shortens an AVI's duration in step with the file. The count of frames is as the header has it.
        let ticks =
            if format.name() == "avi" { stream.frames().max(stream.duration()) } else { stream.duration() };
        let stated = match ticks {
            1.. => ticks as f64 * f64::from(stream.time_base()),
            _ => track.input.duration() as f64 / 1e6 - start,
        };
        // SAFETY: the context is open, and reads a file.
        let len = unsafe { ffi::avio_size((*track.input.as_ptr()).pb) };
        let is_torn = last.flags & ffi::AV_PKT_FLAG_CORRUPT != 0
            || format.name() == "mpegts" && TRANSPORT_PACKETS.iter().all(|packet| len % packet != 0);
        let states_length = !["mpegts", "mpeg"].contains(&format.name()) && !lacks_times(&track.input);
        if states_length && stated - duration > (duration / 10.0).max(0.5) {
            Self::Early(stated - duration)
        } else if is_torn {
            Self::Torn
        } else if !states_length {
            Self::Unknown
        } else {
            Self::Whole
        }
    }
}

impl Index {
    pub fn scan(open: impl Fn() -> Result<Track>, allowance: &DecoderLimits) -> Result<Self> {
        let mut track = open()?;
        let mut pass = Pass::run(&mut track, false, allowance)?;
        let first = pass.first.as_ref().ok_or_else(|| error!(Sample, "none of its frames can be decoded"))?;
        let raw = pixels::describe(first, track.orientation(first));
        let decoder_bytes = memory::expected_bytes(track.stream().parameters().id(), first);
        let is_interlaced = first.is_interlaced();
        match pass.by_time(&track) {
            Some(order) => pass.shown = order,
            None => {
                drop(pass);
                pass = Pass::run(&mut open()?, true, allowance)?;
            }
        }
        let (mut frames, mut packets) = (vec![None; pass.seen.len()], Vec::new());
        for &at in &pass.shown {
            if frames[at].replace(packets.len() as u32).is_some() {
                return Err(error!(Sample, "its packets hold several frames each")
                    .with_help("encode it anew, as H.264"));
            }
            packets.push(at as u32);
        }
        if packets.is_empty() {
            return Err(changed());
        }
        let (entries, keys) = group(&pass.seen, &frames);
        let (times, duration) = pass.times(&track);
        let ends = keys.iter().map(|key| key.frame).skip(1).chain([packets.len()]);
        let longest_group = ends.zip(&keys).map(|(end, key)| end - key.frame).max().unwrap_or(1);
        let extent =
            VideoLength { frames: packets.len(), duration, frame_bytes: raw.len() as u64, longest_group };
        let ending = Ending::of(&track, &pass.seen[pass.seen.len() - 1], times[0], duration);
        Ok(Self { entries, keys, packets, times, raw, extent, decoder_bytes, ending, is_interlaced })
    }

    /// The last key from which a frame can be decoded, by its place among them.
    pub fn key_of(&self, frame: usize) -> usize {
        self.keys.partition_point(|key| key.frame <= frame) - 1
    }
}

/// Divides the packets at their keyframes. `frames` has that of each.
fn group(seen: &[Seen], frames: &[Option<u32>]) -> (Vec<IndexedPacket>, Vec<Key>) {
    let (mut entries, mut keys) = (Vec::with_capacity(seen.len()), Vec::<Key>::new());
    let mut key = 0;
    for (at, (&Seen { pts, dts, position, size, flags, .. }, &frame)) in seen.iter().zip(frames).enumerate() {
        if at == 0 || flags & ffi::AV_PKT_FLAG_KEY != 0 {
            let first = frame.or_else(|| frames[at..].iter().flatten().min().copied());
            let first = if at == 0 { Some(0) } else { first.map(|frame| frame as usize) };
            if let Some(frame) = first.filter(|&frame| keys.last().is_none_or(|last| last.frame <= frame)) {
                keys.push(Key { packet: at, frame, position, pts, dts });
                key = at;
            }
        }
        let is_leading = frames[key].map_or(pts < seen[key].pts, |own| frame.is_none_or(|frame| frame < own));
        entries.push(IndexedPacket { size, frame, is_leading });
    }
    (entries, keys)
}
