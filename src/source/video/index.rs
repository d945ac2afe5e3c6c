//! What one pass over a video tells: which packet is which frame, when each is shown, and where decoding can begin.

use std::sync::atomic::AtomicBool;

use ffmpeg_next::packet::{Mut, Ref};
use ffmpeg_next::{Packet, codec, ffi, frame, picture};

use super::bitstream::stream_header;
use super::colours::ColourTags;
use super::decoder::VideoDecoder;
use super::ffmpeg::{REORDERING, VideoTrack, file_changed, lacks_timestamps};
use super::file::{ReadPurpose, VideoFile};
use super::headers::HeaderFinder;
use super::memory::{self, DecoderLimits};
use super::mp4;
use super::pixels::{PixelOptions, VideoLayout};
use crate::base::error::{Result, error};
use crate::device::video::{Refusal, StreamFormat, refusals};
use crate::source::clips::VideoLength;
use crate::source::columns::TimeRange;

/// What the index keeps of one packet.
#[derive(Clone, Copy)]
pub struct IndexedPacket {
    /// The packet's offset in the file, or -1.
    pub position: isize,
    pub size: u32,
    /// The packet's frame. `None` for a packet that shows nothing, such as those that an edit list hides.
    pub frame: Option<u32>,
    /// Whether the frame is shown before its keyframe, and so may need the packets before that.
    pub is_leading: bool,
    /// Whether it brings another sequence parameter set than the last one.
    pub begins_sequence: bool,
}

/// A packet at which decoding can begin.
#[derive(Clone, Copy)]
pub struct Keyframe {
    pub packet: usize,
    /// The first frame that decoding from here gives.
    pub frame: usize,
    pub pts: Option<i64>,
    pub dts: Option<i64>,
}

/// The packets, keyframes and frame times of one video.
pub struct VideoIndex {
    pub file: VideoFile,
    /// The packets, in the order of decoding.
    pub entries: Vec<IndexedPacket>,
    /// The first keyframe is the start of the file.
    pub keyframes: Vec<Keyframe>,
    /// The packet of each frame.
    pub packets: Vec<u32>,
    /// The time of each frame, in seconds.
    pub times: Vec<f64>,
    /// The layout to which all frames are brought, which is the first one's.
    pub layout: VideoLayout,
    pub first_colours: ColourTags,
    /// The stream as a device's decoder sees it, or why only the CPU can give its frames.
    pub format: Result<StreamFormat, Refusal>,
    /// The first packet's [`stream_header`].
    pub first_header: Option<u32>,
    pub length: VideoLength,
    /// What the video's decoder is expected to hold at most.
    pub decoder_bytes: u64,
    pub completeness: Completeness,
    /// Whether a frame may have a packet for each of its two fields.
    pub is_interlaced: bool,
    /// Whether the keyframes are the container's word, and their packets have not been looked at.
    pub is_from_header: bool,
    /// Whether the packets that were looked at have any parameter sets, and whether they have others than the container.
    pub has_own_headers: bool,
    pub has_changing_headers: bool,
    /// Set once a packet has shown that the container's word on the keyframes will not do.
    pub has_false_keyframe: AtomicBool,
}

/// How much of a file is looked at to index it. The first few frames are always decoded.
#[derive(Clone, Copy, PartialEq)]
enum ScanDepth {
    /// The container's list of the packets.
    Header,
    Packets,
    /// Every frame is decoded.
    Frames,
}

/// What the container tells of whether a video is whole.
#[derive(Clone, Copy)]
pub enum Completeness {
    Whole,
    /// The frames fall well short of the stated length, by these seconds.
    Early(f64),
    /// The file ends within a packet.
    Torn,
    /// The container states no length.
    Unknown,
}

/// How many frames are decoded to check their order against their times. A stream that was wrapped carelessly has
/// times that rise in the order of decoding.
const PROBE_FRAMES: usize = 3;

/// The lengths that the packets of an MPEG transport stream may have.
const TRANSPORT_PACKETS: [i64; 3] = [188, 192, 204];

/// What the demuxer says of one packet.
struct DemuxedPacket {
    pts: Option<i64>,
    dts: Option<i64>,
    duration: i64,
    position: isize,
    size: u32,
    flags: i32,
    /// A checksum of the sequence parameter set that it has.
    sequence: Option<u32>,
}

/// Gives a packet its `number` as its time, so that the decoded frame tells which packet it came from. A hidden
/// packet is made to give its frame too.
pub fn tag_with_number(packet: &mut Packet, number: usize) {
    packet.set_pts(Some(number as i64));
    packet.set_dts(None);
    // SAFETY: the packet is ours. The wrapper's flags lack this one.
    unsafe { (*packet.as_mut_ptr()).flags &= !ffi::AV_PKT_FLAG_DISCARD };
}

/// The result of reading all of a video's packets once.
struct PacketScan {
    packets: Vec<DemuxedPacket>,
    /// The packets whose frames were decoded and are not hidden, in the order of display.
    display_order: Vec<usize>,
    /// The first of those frames.
    first: Option<frame::Video>,
    first_header: Option<u32>,
    has_changing_headers: bool,
}

impl PacketScan {
    fn run(track: &mut VideoTrack, depth: ScanDepth, limits: &DecoderLimits) -> Result<Self> {
        let mut decoder = VideoDecoder::new(track, REORDERING, limits)?;
        let mut scan = Self {
            packets: Vec::new(),
            display_order: Vec::new(),
            first: None,
            first_header: None,
            has_changing_headers: false,
        };
        let finder = HeaderFinder::new(track);
        if depth == ScanDepth::Header {
            track.skip_parsing();
        }
        loop {
            let decodes = depth == ScanDepth::Frames || scan.display_order.len() < PROBE_FRAMES;
            let has_data = decodes || depth != ScanDepth::Header;
            if !has_data {
                track.reads.set_purpose(ReadPurpose::Sizes);
            }
            let mut packet = track.next_packet()?;
            if let Some(packet) = &mut packet {
                // SAFETY: the packet is ours.
                let mut flags = unsafe { (*packet.as_ptr()).flags };
                if has_data && packet.is_key() && !track.is_whole_picture(packet) {
                    flags &= !ffi::AV_PKT_FLAG_KEY;
                }
                let headers = if has_data { finder.find(packet) } else { Default::default() };
                scan.has_changing_headers |= headers.is_new;
                if scan.packets.is_empty() {
                    scan.first_header = stream_header(&finder, packet);
                }
                scan.packets.push(DemuxedPacket {
                    pts: packet.pts(),
                    dts: packet.dts(),
                    duration: packet.duration(),
                    position: packet.position(),
                    size: packet.size() as u32,
                    flags,
                    sequence: headers.sequence.map(crc32c::crc32c),
                });
                tag_with_number(packet, scan.packets.len() - 1);
            }
            if decodes {
                for frame in decoder.decode(packet.as_ref())?.frames {
                    let number = frame.pts().and_then(|number| usize::try_from(number).ok());
                    if let Some(number) = number
                        .filter(|&number| scan.packets.get(number).is_some_and(DemuxedPacket::is_displayed))
                    {
                        // H.263's parser calls every packet a keyframe, whatever the container says.
                        if matches!(frame.kind(), picture::Type::P | picture::Type::B) {
                            scan.packets[number].flags &= !ffi::AV_PKT_FLAG_KEY;
                        }
                        scan.display_order.push(number);
                        scan.first.get_or_insert(frame);
                    }
                }
            }
            if packet.is_none() {
                return Ok(scan);
            }
        }
    }

    /// Whether the container calls every packet a keyframe, as one without a list of them does, though its codec may have
    /// other frames.
    fn has_doubtful_keyframes(&self, track: &VideoTrack) -> bool {
        ![codec::Id::MJPEG, codec::Id::PRORES].contains(&track.stream().parameters().id())
            && self.packets.iter().all(|packet| packet.flags & ffi::AV_PKT_FLAG_KEY != 0)
    }

    /// The order of the frames by their timestamps, where those can be trusted to tell it.
    fn order_by_timestamps(&self, track: &VideoTrack) -> Option<Vec<usize>> {
        use codec::Id::{AV1, H264, HEVC, MJPEG, PRORES, VP9};
        // With these codecs each packet is one frame, unless it is a field. AVI has no times of display.
        let codec = track.stream().parameters().id();
        let is_plain = [H264, HEVC, VP9, AV1, MJPEG, PRORES].contains(&codec)
            && !self.first.as_ref()?.is_interlaced()
            && (track.input.format().name() != "avi" || ![H264, HEVC].contains(&codec))
            && self.packets.iter().all(|packet| packet.pts.is_some())
            && self.packets.iter().filter_map(|packet| packet.dts).is_sorted();
        // Frames before the first that decodes lack their references.
        let start = self.packets[*self.display_order.first()?].pts;
        let mut order = Vec::from_iter(
            (0..self.packets.len())
                .filter(|&packet| self.packets[packet].is_displayed() && self.packets[packet].pts >= start),
        );
        order.sort_by_key(|&packet| self.packets[packet].pts);
        let is_distinct = order.windows(2).all(|pair| self.packets[pair[0]].pts < self.packets[pair[1]].pts);
        (is_plain && is_distinct && order.starts_with(&self.display_order)).then_some(order)
    }

    /// The time of each frame, and the duration of all.
    fn times(&self, track: &VideoTrack) -> (Vec<f64>, f64) {
        let stream = track.stream();
        let seconds =
            |ticks: i64| ticks as f64 * f64::from(stream.time_base().0) / f64::from(stream.time_base().1);
        let rate = [stream.avg_frame_rate(), stream.rate()]
            .map(f64::from)
            .into_iter()
            .find(|rate| rate.is_normal() && *rate > 0.0);
        let interval = rate.unwrap_or(25.0).recip();
        let in_display_order = |time: fn(&DemuxedPacket) -> Option<i64>| {
            self.display_order
                .iter()
                .map(move |&packet| time(&self.packets[packet]))
                .collect::<Option<Vec<_>>>()
        };
        let decode_ticks = in_display_order(|packet| packet.dts)
            .filter(|_| self.packets.iter().filter_map(|packet| packet.dts).is_sorted());
        let ticks = in_display_order(|packet| packet.pts).filter(|ticks| ticks.is_sorted()).or(decode_ticks
            .map(|mut ticks| {
                ticks.sort_unstable();
                ticks
            }));
        let from_rate = || (0..self.display_order.len()).map(|frame| frame as f64 * interval).collect();
        let times: Vec<f64> = ticks.map_or_else(from_rate, |ticks| ticks.into_iter().map(seconds).collect());
        // In an MP4 with reordered frames, any other packet's duration is the time until the next is decoded.
        let stated_last =
            self.packets.last().map(|packet| packet.duration).filter(|&ticks| ticks > 0).map(seconds);
        let last = stated_last.or(times.last_chunk().map(|[before, last]| last - before)).unwrap_or(interval);
        let duration = times[times.len() - 1] - times[0] + last;
        (times, duration)
    }
}

impl DemuxedPacket {
    /// Whether the packet's frame is meant to be displayed, and is not hidden, as by an edit list.
    fn is_displayed(&self) -> bool {
        self.flags & ffi::AV_PKT_FLAG_DISCARD == 0
    }
}

impl Completeness {
    /// Compares the length that the container states with the `start` and `duration` of the frames that are there.
    /// `last` is the last packet.
    fn of(track: &VideoTrack, last: &DemuxedPacket, start: f64, duration: f64) -> Self {
        let stream = track.stream();
        let format = track.input.format();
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
        let states_length = !["mpegts", "mpeg"].contains(&format.name()) && !lacks_timestamps(&track.input);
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

impl VideoIndex {
    /// Indexes a video, from its header where that lists the packets and `trusts_header` is set. If timestamps do not tell
    /// the order of the frames, it is decoded to its end.
    pub fn scan(
        file: &VideoFile,
        options: PixelOptions,
        trusts_header: bool,
        limits: &DecoderLimits,
    ) -> Result<Self> {
        let is_listed = mp4::lists_all_samples(file.open()?)?;
        let mut track = VideoTrack::of_file(file)?;
        let is_listed = is_listed && track.input.format().name().starts_with("mov,");
        let depth = if is_listed && trusts_header { ScanDepth::Header } else { ScanDepth::Packets };
        let mut scan = PacketScan::run(&mut track, depth, limits)?;
        let mut is_from_header = depth == ScanDepth::Header;
        if is_from_header && (scan.has_changing_headers || scan.has_doubtful_keyframes(&track)) {
            drop(scan);
            return Self::scan(file, options, false, limits);
        }
        let first = scan.first.as_ref().ok_or_else(|| error!(Sample, "none of its frames can be decoded"))?;
        let layout = VideoLayout::new(&track, first, track.orientation(first), options);
        let decoder_bytes =
            memory::expected_bytes(track.stream().parameters().id(), first) + layout.further_bytes(0);
        let first_colours = ColourTags::of(first);
        let is_interlaced = first.is_interlaced();
        let format = layout.stream_format(&track, first);
        match scan.order_by_timestamps(&track) {
            Some(order) => scan.display_order = order,
            None => {
                drop(scan);
                is_from_header = false;
                scan = PacketScan::run(&mut VideoTrack::of_file(file)?, ScanDepth::Frames, limits)?;
            }
        }
        let mut frames = vec![None; scan.packets.len()];
        let mut packets = Vec::new();
        for &packet in &scan.display_order {
            if frames[packet].replace(packets.len() as u32).is_some() {
                return Err(error!(Sample, "its packets hold several frames each")
                    .with_help("encode it anew, as H.264"));
            }
            packets.push(packet as u32);
        }
        if packets.is_empty() {
            return Err(file_changed());
        }
        let (entries, keyframes) = split_at_keyframes(&scan, &frames);
        let (times, duration) = scan.times(&track);
        let ends = keyframes.iter().map(|keyframe| keyframe.frame).skip(1).chain([packets.len()]);
        let longest_group =
            ends.zip(&keyframes).map(|(end, keyframe)| end - keyframe.frame).max().unwrap_or(1);
        let length = VideoLength {
            frames: packets.len(),
            duration,
            frame_bytes: layout.raw.len() as u64,
            longest_group,
        };
        let completeness =
            Completeness::of(&track, &scan.packets[scan.packets.len() - 1], times[0], duration);
        Ok(Self {
            file: file.clone(),
            entries,
            keyframes,
            packets,
            times,
            layout,
            first_colours,
            format: if scan.has_changing_headers {
                format.and(Err(refusals::CHANGING_FORMAT))
            } else {
                format
            },
            first_header: scan.first_header,
            length,
            decoder_bytes,
            completeness,
            is_interlaced,
            is_from_header,
            has_own_headers: scan.packets.iter().any(|packet| packet.sequence.is_some()),
            has_changing_headers: scan.has_changing_headers,
            has_false_keyframe: AtomicBool::new(false),
        })
    }

    /// The first frame within a `range`, and the length of the part that begins there.
    pub fn part(&self, range: TimeRange) -> Result<(usize, VideoLength)> {
        if range == TimeRange::WHOLE {
            return Ok((0, self.length));
        }
        // A time that is written in decimals may fall just past the frame that it means.
        let frames_before =
            |seconds: f64| self.times.partition_point(|time| time - self.times[0] < seconds - 1e-6);
        let (first, end) = (frames_before(range.start), frames_before(range.end));
        if first == end {
            let duration = self.length.duration;
            return Err(error!(Sample, "it lasts {duration:.3} s, and has no frame {range}")
                .with_help("`start` and `end` count seconds from the first frame of the file"));
        }
        let end_time = self.times.get(end).copied().unwrap_or(self.times[0] + self.length.duration);
        Ok((
            first,
            VideoLength { frames: end - first, duration: end_time - self.times[first], ..self.length },
        ))
    }

    /// About the memory that the index holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.entries[..])
            + size_of_val(&self.keyframes[..])
            + size_of_val(&self.packets[..])
            + size_of_val(&self.times[..])
            + self.file.kept_bytes()
    }

    pub fn packet_of(&self, frame: usize) -> usize {
        self.packets[frame] as usize
    }

    /// The packet of the last keyframe from which a frame can be decoded.
    pub fn key_packet_of(&self, frame: usize) -> usize {
        self.keyframes[self.keyframe_of(frame)].packet
    }

    /// The packet of the keyframe that follows the one with this index, or `usize::MAX`.
    pub fn packet_after_group(&self, keyframe: usize) -> usize {
        self.keyframes.get(keyframe + 1).map_or(usize::MAX, |next| next.packet)
    }

    /// Cuts `frames`, which are in order, into the runs that are decoded from one keyframe.
    pub fn by_keyframe<'a>(&self, frames: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
        frames.chunk_by(|&a, &b| self.keyframe_of(a) == self.keyframe_of(b))
    }

    /// The index in `keyframes` of the last one from which a frame can be decoded.
    pub fn keyframe_of(&self, frame: usize) -> usize {
        self.keyframes.partition_point(|keyframe| keyframe.frame <= frame) - 1
    }
}

/// Divides the packets into groups at their keyframes. `frames` has the frame of each packet.
fn split_at_keyframes(scan: &PacketScan, frames: &[Option<u32>]) -> (Vec<IndexedPacket>, Vec<Keyframe>) {
    let packets = &scan.packets;
    let mut last_sequence = None;
    let mut entries = Vec::with_capacity(packets.len());
    let mut keyframes = Vec::<Keyframe>::new();
    let mut key_packet = 0;
    for (number, (packet, &frame)) in packets.iter().zip(frames).enumerate() {
        let DemuxedPacket { pts, dts, position, size, flags, sequence, .. } = *packet;
        let is_key = flags & ffi::AV_PKT_FLAG_KEY != 0 && (sequence.is_some() || !scan.has_changing_headers);
        if number == 0 || is_key {
            let first = frame.or_else(|| frames[number..].iter().flatten().min().copied());
            let first = if number == 0 { Some(0) } else { first.map(|frame| frame as usize) };
            if let Some(frame) =
                first.filter(|&frame| keyframes.last().is_none_or(|last| last.frame <= frame))
            {
                keyframes.push(Keyframe { packet: number, frame, pts, dts });
                key_packet = number;
            }
        }
        let is_leading = match frames[key_packet] {
            Some(first) => frame.is_none_or(|frame| frame < first),
            None => pts < packets[key_packet].pts,
        };
        let begins_sequence =
            sequence.is_some_and(|sequence| last_sequence.replace(sequence) != Some(sequence));
        entries.push(IndexedPacket { position, size, frame, is_leading, begins_sequence });
    }
    (entries, keyframes)
}
