//! The parameter sets of H.264 and HEVC. A decoder keeps the last ones that it has seen, so where they change within a
//! video, as in files that were joined, decoding can begin only at a packet that brings its own.

use ffmpeg_next::{Packet, codec};
use memchr::memmem;

use super::ffmpeg::VideoTrack;

/// Finds the parameter sets in a track's packets.
pub struct HeaderFinder {
    pub codec: codec::Id,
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

    /// The container's sets.
    pub fn configured_units(&self) -> Vec<&[u8]> {
        let mut units = Vec::new();
        let mut data = &self.configuration[..];
        if self.length_bytes.is_none() {
            units.extend(std::iter::from_fn(|| self.split_off_unit(&mut data)));
        } else {
            // A record that is cut short gives the sets that it has.
            _ = self.read_record(data, &mut units);
        }
        units
    }

    /// Reads the sets in an `avcC` or `hvcC` record, which has them in counted lists.
    fn read_record<'a>(&self, mut record: &'a [u8], units: &mut Vec<&'a [u8]>) -> Option<()> {
        let is_hevc = self.codec == codec::Id::HEVC;
        record.split_off(..if is_hevc { 22 } else { 5 })?;
        let lists = if is_hevc { split_off_number(&mut record, 1)? } else { 2 };
        for list in 0..lists {
            let count = match (is_hevc, list) {
                (true, _) => split_off_number(&mut record, 3)? & 0xffff,
                (false, 0) => split_off_number(&mut record, 1)? & 31,
                (false, _) => split_off_number(&mut record, 1)?,
            };
            for _ in 0..count {
                let len = split_off_number(&mut record, 2)?;
                units.extend(without_padding(record.split_off(..len)?));
            }
        }
        Some(())
    }

    /// The next unit, which is not empty, without the zeros that may pad it.
    pub fn split_off_unit<'a>(&self, data: &mut &'a [u8]) -> Option<&'a [u8]> {
        const START_CODE: [u8; 3] = [0, 0, 1];
        let len = match self.length_bytes {
            Some(count) => split_off_number(data, count)?,
            None => {
                data.split_off(..memmem::find(data, &START_CODE)? + START_CODE.len())?;
                memmem::find(data, &START_CODE).unwrap_or(data.len())
            }
        };
        without_padding(data.split_off(..len)?)
    }
}

/// Takes a number of `len` bytes, the high one first.
fn split_off_number(data: &mut &[u8], len: usize) -> Option<usize> {
    Some(data.split_off(..len)?.iter().fold(0, |high, &byte| high << 8 | usize::from(byte)))
}

fn without_padding(unit: &[u8]) -> Option<&[u8]> {
    Some(&unit[..=unit.iter().rposition(|&byte| byte != 0)?])
}
