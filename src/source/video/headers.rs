//! The parameter sets of H.264 and HEVC. A decoder keeps the last ones that it has seen, so where they change within a
//! video, as in files that were joined, decoding can begin only at a packet that brings its own.

use ffmpeg_next::{Packet, codec};
use memchr::memmem;

use super::ffmpeg::VideoTrack;

/// Finds the parameter sets in a track's packets.
pub struct HeaderFinder {
    codec: codec::Id,
    /// The sets that the container has.
    configuration: Vec<u8>,
    /// The bytes of a unit's length. `None` where start codes part the units.
    length_bytes: Option<usize>,
}

/// The parameter sets in one packet.
#[derive(Default)]
pub struct PacketHeaders<'a> {
    pub sequence: Option<&'a [u8]>,
    /// Whether any of them is not the container's.
    pub is_new: bool,
}

impl HeaderFinder {
    pub fn new(track: &VideoTrack) -> Self {
        let parameters = track.stream().parameters();
        // SAFETY: the parameters are alive, and have that many bytes there unless the pointer is null.
        let configuration = unsafe {
            let raw = &*parameters.as_ptr();
            let bytes = (!raw.extradata.is_null())
                .then(|| std::slice::from_raw_parts(raw.extradata, raw.extradata_size as usize));
            bytes.unwrap_or_default().to_vec()
        };
        let codec = parameters.id();
        let place = if codec == codec::Id::HEVC { 21 } else { 4 };
        let length_bytes =
            configuration.get(place).filter(|_| configuration[0] == 1).map(|byte| usize::from(byte & 3) + 1);
        Self { codec, configuration, length_bytes }
    }

    /// The sets ahead of a packet's first slice.
    pub fn find<'a>(&self, packet: &'a Packet) -> PacketHeaders<'a> {
        let mut found = PacketHeaders::default();
        let mut data = packet.data().unwrap_or_default();
        while let Some(unit) = self.split_off_unit(&mut data) {
            match (self.codec, unit[0] & 31, unit[0] >> 1 & 63) {
                (codec::Id::H264, 7, _) | (codec::Id::HEVC, _, 33) => found.sequence = Some(unit),
                (codec::Id::H264, 8, _) | (codec::Id::HEVC, _, 34) => {}
                (codec::Id::H264, 6.., _) | (codec::Id::HEVC, _, 32..) => continue,
                _ => break,
            }
            found.is_new |= memmem::find(&self.configuration, unit).is_none();
        }
        found
    }

    /// The next unit, which is not empty, without the zeros that may pad it.
    fn split_off_unit<'a>(&self, data: &mut &'a [u8]) -> Option<&'a [u8]> {
        const START_CODE: [u8; 3] = [0, 0, 1];
        let len = match self.length_bytes {
            Some(count) => {
                data.split_off(..count)?.iter().fold(0, |high, &byte| high << 8 | usize::from(byte))
            }
            None => {
                data.split_off(..memmem::find(data, &START_CODE)? + START_CODE.len())?;
                memmem::find(data, &START_CODE).unwrap_or(data.len())
            }
        };
        let unit = data.split_off(..len)?;
        Some(&unit[..=unit.iter().rposition(|&byte| byte != 0)?])
    }
}
