//! Brings packets into the form that a device's decoder takes, and tells what each means for decoding.

use ffmpeg_next::{Packet, codec};

use super::ffmpeg::VideoTrack;
use super::headers::HeaderFinder;
use crate::device::video::{Refusal, VideoCodec, refusals};

/// The refusal of a stream that cannot be entered at its keyframe.
pub const NO_KEYFRAME: Refusal = "no clean keyframe";

/// The kinds of SEI message that matter.
const RECOVERY_POINT: usize = 6;
const FILM_GRAIN: usize = 19;

/// Adapts the packets of one track.
pub struct PacketAdapter {
    codec: VideoCodec,
    finder: HeaderFinder,
    /// The container's parameter sets, with start codes.
    sets: Vec<u8>,
    /// The only [`stream_header`] that packets may have.
    header: Option<u32>,
    /// HEVC's highest temporal layer, once that is known.
    top_layer: Option<u8>,
    bytes: Vec<u8>,
}

/// How decoding may begin at a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryPoint {
    /// All later packets can be decoded.
    Closed,
    /// The pictures that are shown before this one may need earlier packets.
    Open,
}

pub struct AdaptedPacket<'a> {
    pub bytes: &'a [u8],
    pub entry: Option<EntryPoint>,
    /// Whether a sound packet of this kind always shows a picture.
    pub has_picture: bool,
    /// Whether no other packet depends on it.
    pub is_disposable: bool,
}

/// What one unit of H.264 or HEVC is.
enum UnitKind {
    Slice {
        entry: Option<EntryPoint>,
        is_disposable: bool,
    },
    Sequence,
    /// SEI messages, after a header of this length.
    Messages(usize),
    /// A part of a further view or layer, or one that changes no picture.
    Ignored,
    Other,
}

/// A checksum of what a packet says of the stream's size, depth and colours, if it says that.
pub fn stream_header(finder: &HeaderFinder, packet: &Packet) -> Option<u32> {
    let data = packet.data()?;
    let header = match finder.codec {
        // The first byte says that it is a keyframe. Three fixed ones follow.
        codec::Id::VP9 => data.get(4..8).filter(|_| data[0] & 0x0c == 0),
        codec::Id::AV1 => av1_sequence(data),
        _ => finder.find(packet).sequence,
    };
    header.map(crc32c::crc32c)
}

/// The sequence header among a packet's units, each of which states its length.
fn av1_sequence(mut data: &[u8]) -> Option<&[u8]> {
    loop {
        let header = *data.split_off_first()?;
        let has_extension = header & 4 != 0;
        data.split_off(..usize::from(has_extension))?;
        let digits = data.iter().take(8).position(|digit| digit & 128 == 0).filter(|_| header & 2 != 0)? + 1;
        let len = data.split_off(..digits)?.iter().rfold(0, |high, digit| high << 7 | u64::from(digit & 127));
        let unit = data.split_off(..usize::try_from(len).ok()?)?;
        if header >> 3 == 1 {
            return Some(unit);
        }
    }
}

/// Calls `visit` with the kind and the payload of each SEI message in a unit.
fn visit_messages(escaped: &[u8], mut visit: impl FnMut(usize, &[u8])) -> Option<()> {
    let is_kept = |&at: &usize| !escaped[..=at].ends_with(&[0, 0, 3]);
    let bytes = Vec::from_iter((0..escaped.len()).filter(is_kept).map(|at| escaped[at]));
    let mut rest = &bytes[..];
    let split_off_sum = |rest: &mut &[u8]| {
        let len = rest.iter().position(|&byte| byte != 255)? + 1;
        Some(rest.split_off(..len)?.iter().map(|&byte| usize::from(byte)).sum::<usize>())
    };
    loop {
        let kind = split_off_sum(&mut rest)?;
        let len = split_off_sum(&mut rest)?;
        visit(kind, rest.split_off(..len)?);
    }
}

fn push_unit(bytes: &mut Vec<u8>, unit: &[u8]) {
    bytes.extend([0, 0, 0, 1]);
    bytes.extend(unit);
}

impl PacketAdapter {
    /// `header` is the [`stream_header`] of the packet whose frame gave the stream's layout.
    pub fn new(track: &VideoTrack, codec: VideoCodec, header: Option<u32>) -> Self {
        let finder = HeaderFinder::new(track);
        let mut adapter =
            Self { codec, finder, sets: Vec::new(), header, top_layer: None, bytes: Vec::new() };
        if matches!(codec, VideoCodec::H264 | VideoCodec::Hevc) {
            for unit in adapter.finder.configured_units() {
                push_unit(&mut adapter.sets, unit);
                if matches!(adapter.kind_of(unit), UnitKind::Sequence) {
                    adapter.header.get_or_insert(crc32c::crc32c(unit));
                    adapter.top_layer = adapter.top_layer.max(top_layer(unit));
                }
            }
        }
        adapter
    }

    fn kind_of(&self, unit: &[u8]) -> UnitKind {
        let slice = |entry, is_disposable| UnitKind::Slice { entry, is_disposable };
        if self.codec == VideoCodec::H264 {
            return match unit[0] & 31 {
                1 => slice(None, unit[0] >> 5 == 0),
                5 => slice(Some(EntryPoint::Closed), false),
                6 => UnitKind::Messages(1),
                7 => UnitKind::Sequence,
                9 | 12.. => UnitKind::Ignored,
                _ => UnitKind::Other,
            };
        }
        let second = unit.get(1).copied().unwrap_or(0);
        let is_on_top = self.top_layer.is_some_and(|top| top + 1 == second & 7);
        match unit[0] >> 1 & 63 {
            _ if unit[0] & 1 != 0 || second >> 3 != 0 => UnitKind::Ignored,
            kind @ 0..=15 => slice(None, kind % 2 == 0 && is_on_top),
            19 | 20 => slice(Some(EntryPoint::Closed), false),
            16..=21 => slice(Some(EntryPoint::Open), false),
            33 => UnitKind::Sequence,
            39 => UnitKind::Messages(2),
            35 | 38.. => UnitKind::Ignored,
            _ => UnitKind::Other,
        }
    }

    /// A packet that `is_first` gets the container's headers too.
    pub fn adapt<'a>(&'a mut self, packet: &'a Packet, is_first: bool) -> Result<AdaptedPacket<'a>, Refusal> {
        let header = stream_header(&self.finder, packet);
        if header.is_some() && header != self.header {
            return Err(refusals::CHANGING_FORMAT);
        }
        if packet.is_corrupt() {
            return Err(refusals::DAMAGED);
        }
        let mut data = packet.data().unwrap_or_default();
        if self.codec == VideoCodec::Vp9 {
            let entry = (header.is_some() && packet.is_key()).then_some(EntryPoint::Closed);
            return Ok(AdaptedPacket { bytes: data, entry, has_picture: false, is_disposable: false });
        }
        self.bytes.clear();
        if is_first {
            self.bytes.extend(&self.sets);
        }
        let mut adapted = AdaptedPacket { bytes: &[], entry: None, has_picture: false, is_disposable: true };
        let mut has_grain = false;
        while let Some(unit) = self.finder.split_off_unit(&mut data) {
            match self.kind_of(unit) {
                UnitKind::Slice { entry, is_disposable } => {
                    adapted.entry = entry.or(adapted.entry);
                    adapted.has_picture = true;
                    adapted.is_disposable &= is_disposable;
                }
                UnitKind::Sequence => {
                    self.top_layer = self.top_layer.max(top_layer(unit));
                    adapted.is_disposable = false;
                }
                UnitKind::Messages(header_len) => {
                    _ = visit_messages(unit.get(header_len..).unwrap_or_default(), |kind, payload| {
                        has_grain |= kind == FILM_GRAIN;
                        // The first bit says that the picture is right at once.
                        let recovers =
                            kind == RECOVERY_POINT && payload.first().is_some_and(|first| first & 128 != 0);
                        if recovers && self.codec == VideoCodec::H264 {
                            adapted.entry = Some(EntryPoint::Open);
                        }
                    });
                    continue;
                }
                UnitKind::Ignored => continue,
                UnitKind::Other => adapted.is_disposable = false,
            }
            push_unit(&mut self.bytes, unit);
        }
        if data.iter().any(|&byte| byte != 0) {
            Err(refusals::DAMAGED)
        } else if has_grain {
            // FFmpeg adds it to these two codecs' pictures, and the devices do not.
            Err("film grain")
        } else {
            Ok(AdaptedPacket { bytes: &self.bytes, ..adapted })
        }
    }
}

/// The highest temporal layer that one of HEVC's sequence parameter sets allows.
fn top_layer(sequence: &[u8]) -> Option<u8> {
    sequence.get(2).map(|byte| byte >> 1 & 7)
}
