//! Reads the header of the HEVC picture in a HEIC's tile, and picks the units that libde265 gets to see.

use super::bits::BitReader;
use super::display::ColourCodes;
use super::planes::CodedPicture;
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::codec::Format;
use crate::codec::boxes::Fields;
use crate::codec::still::capped_product;

const SEQUENCE_PARAMETERS: u8 = 33;
/// The kinds of unit that hold the parameters of the video, the sequence and the picture.
const PARAMETER_SETS: [u8; 3] = [32, SEQUENCE_PARAMETERS, 34];

/// The bytes of `hvcC` ahead of its lists of units. The last gives the bytes of a unit's length.
const CONFIGURATION_HEAD: usize = 22;
/// The most parameter sets, and the most slices, of one picture. HEVC's highest level allows 600 slices.
const MAX_UNITS: usize = 1024;
/// What libde265 keeps for a parameter set or a slice.
const UNIT_STATE_BYTES: usize = 64 << 10;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Heic.damaged(cause)
}

/// The units of one picture that needs no other.
pub struct HevcUnits<'a> {
    parameter_sets: Vec<&'a [u8]>,
    slices: Vec<&'a [u8]>,
}

impl<'a> HevcUnits<'a> {
    /// Collects the units of an item's `hvcC` property and of its data.
    pub fn read(configuration: Option<&'a [u8]>, data: &'a [u8]) -> Result<Self> {
        let units = configuration.and_then(|configuration| Self::collect(configuration, data));
        let units = units.ok_or_else(|| damaged("its HEVC data is malformed"))?;
        // The first bit of a slice says that it begins a picture.
        let pictures = units.slices.iter().filter(|slice| slice[2] >= 0x80).count();
        if pictures != 1 {
            return Err(damaged(format_args!("its HEVC data has {pictures} key frames")));
        }
        Ok(units)
    }

    fn collect(configuration: &'a [u8], data: &'a [u8]) -> Option<Self> {
        let mut lists = Fields(configuration);
        let configuration_head = lists.bytes(CONFIGURATION_HEAD)?;
        let mut units = Self { parameter_sets: Vec::new(), slices: Vec::new() };
        for _ in 0..lists.number(1)? {
            let _kind = lists.number(1)?;
            for _ in 0..lists.number(2)? {
                units.add_next(&mut lists, 2)?;
            }
        }
        let mut data = Fields(data);
        while !data.0.is_empty() {
            units.add_next(&mut data, 1 + usize::from(configuration_head[CONFIGURATION_HEAD - 1] & 3))?;
        }
        Some(units)
    }

    fn add_next(&mut self, fields: &mut Fields<'a>, length_bytes: usize) -> Option<()> {
        let len = fields.number(length_bytes)?;
        let unit = fields.bytes(len)?;
        let &[first, second, _, ..] = unit else { return Some(()) };
        let is_base_layer = first & 1 == 0 && second >> 3 == 0;
        match kind(unit) {
            _ if !is_base_layer => {}
            16..=21 => self.slices.push(unit),
            kind if PARAMETER_SETS.contains(&kind) && len <= 0xffff => self.parameter_sets.push(unit),
            _ => {}
        }
        (self.slices.len().max(self.parameter_sets.len()) <= MAX_UNITS).then_some(())
    }

    /// The units, each after those that it refers to.
    pub fn in_order(&self) -> impl Iterator<Item = &'a [u8]> {
        let of_kind = |wanted| self.parameter_sets.iter().filter(move |unit| kind(unit) == wanted);
        PARAMETER_SETS.into_iter().flat_map(of_kind).chain(&self.slices).copied()
    }

    /// The picture, and its size with padding.
    pub fn picture(&self) -> Result<(CodedPicture, Size)> {
        let mut headers = self.parameter_sets.iter().filter(|unit| kind(unit) == SEQUENCE_PARAMETERS);
        let first = headers.next();
        if headers.any(|other| Some(other) != first) {
            return Err(damaged("its HEVC data has headers that differ"));
        }
        first
            .and_then(|unit| sequence(&unescaped(&unit[2..])))
            .ok_or_else(|| damaged("its HEVC data has no valid header"))
    }

    /// The picture, and the most that decoding it allocates.
    pub fn inspect(&self) -> Result<(CodedPicture, usize)> {
        let (picture, coded) = self.picture()?;
        // libde265 has the picture twice for its last filter. The notes on each block go by the area.
        let padded = capped_product([coded.width + 64, coded.height + 64]);
        let data: usize = self.in_order().map(|unit| 8 * unit.len() + UNIT_STATE_BYTES).sum();
        Ok((picture, 2 * picture.bytes(padded) + 4 * padded + data + (2 << 20)))
    }
}

fn kind(unit: &[u8]) -> u8 {
    unit[0] >> 1 & 63
}

/// A payload without the 3 that follows every two zeros.
fn unescaped(payload: &[u8]) -> Vec<u8> {
    let is_escape = |index: usize| payload[..=index].ends_with(&[0, 0, 3]);
    (0..payload.len()).filter(|&index| !is_escape(index)).map(|index| payload[index]).collect()
}

/// Reads a sequence parameter set, by section 7.3.2.2 of ITU-T H.265. Gives the picture, and its size with padding.
fn sequence(payload: &[u8]) -> Option<(CodedPicture, Size)> {
    let bits = &mut BitReader::new(payload);
    bits.skip(4);
    let further_layers = bits.number(3)?;
    bits.skip(1);
    skip_profiles(bits, further_layers)?;
    bits.golomb()?;
    let chroma_shifts = match bits.golomb()? {
        0 => None,
        1 => Some((1, 1)),
        2 => Some((1, 0)),
        3 if !bits.flag()? => Some((0, 0)),
        _ => return None,
    };
    let width = bits.golomb()?;
    let coded = Size::new(bits.golomb()?, width);
    let mut size = coded;
    if bits.flag()? {
        let (across, down) = chroma_shifts.unwrap_or_default();
        size.width = size.width.checked_sub((bits.golomb()? + bits.golomb()?) << across)?;
        size.height = size.height.checked_sub((bits.golomb()? + bits.golomb()?) << down)?;
    }
    let (depth, chroma_depth) = (bits.golomb()? + 8, bits.golomb()? + 8);
    let is_padded_a_little = coded.width < size.width + 128 && coded.height < size.height + 128;
    if depth > 16 || chroma_shifts.is_some() && chroma_depth != depth || !is_padded_a_little {
        return None;
    }
    skip_coding_tools(bits, further_layers)?;
    let colour = if bits.flag()? { colour_codes(bits)? } else { ColourCodes::UNSPECIFIED };
    Some((CodedPicture { size, bits: depth as u32, chroma_shifts, colour }, coded))
}

fn skip_profiles(bits: &mut BitReader, further_layers: usize) -> Option<()> {
    bits.skip(96);
    if further_layers > 0 {
        let mut len = 0;
        for _ in 0..further_layers {
            len += 88 * bits.number(1)? + 8 * bits.number(1)?;
        }
        bits.skip(2 * (8 - further_layers) + len);
    }
    Some(())
}

/// Skips what lies between the depths and the video usability information.
fn skip_coding_tools(bits: &mut BitReader, further_layers: usize) -> Option<()> {
    let order_bits = bits.golomb()? + 4;
    let orderings = if bits.flag()? { further_layers + 1 } else { 1 };
    bits.skip_golombs(3 * orderings + 6)?;
    let has_scaling = bits.flag()?;
    if has_scaling && bits.flag()? {
        skip_scaling_lists(bits)?;
    }
    bits.skip(2);
    if bits.flag()? {
        // The sizes of uncompressed blocks.
        bits.skip(8);
        bits.skip_golombs(2)?;
        bits.skip(1);
    }
    skip_reference_sets(bits)?;
    if bits.flag()? {
        let long_term_pictures = bits.golomb()?.min(32);
        bits.skip(long_term_pictures * (order_bits + 1));
    }
    bits.skip(2);
    Some(())
}

fn skip_scaling_lists(bits: &mut BitReader) -> Option<()> {
    for (lists, numbers) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
        for _ in 0..lists {
            let count = if bits.flag()? { numbers } else { 1 };
            bits.skip_golombs(count)?;
        }
    }
    Some(())
}

fn skip_reference_sets(bits: &mut BitReader) -> Option<()> {
    let mut pictures = 0;
    for index in 0..bits.golomb()? {
        if index > 0 && bits.flag()? {
            // The set keeps some of the pictures of the one before.
            bits.skip(1);
            bits.golomb()?;
            pictures = (0..=pictures)
                .try_fold(0, |kept, _| Some(kept + usize::from(bits.flag()? || bits.flag()?)))?;
        } else {
            pictures = bits.golomb()? + bits.golomb()?;
            for _ in 0..pictures {
                bits.golomb()?;
                bits.skip(1);
            }
        }
    }
    Some(())
}

/// Reads the start of the video usability information.
fn colour_codes(bits: &mut BitReader) -> Option<ColourCodes> {
    let has_own_aspect_ratio = bits.flag()? && bits.number(8)? == 255;
    bits.skip(if has_own_aspect_ratio { 32 } else { 0 });
    bits.skip_optional(1)?;
    let mut colour = ColourCodes::UNSPECIFIED;
    if bits.flag()? {
        bits.skip(3);
        colour.is_full_range = bits.flag()?;
        if bits.flag()? {
            colour.primaries = bits.number(8)? as u8;
            colour.transfer = bits.number(8)? as u8;
            colour.matrix = bits.number(8)? as u8;
        }
    }
    Some(colour)
}
