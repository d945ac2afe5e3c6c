//! What a JPEG 2000's components stand for, by the boxes of its header or else by their number.

use super::codestream::Component;
use crate::base::error::Result;
use crate::base::pixel::Depth;
use crate::codec::Format;
use crate::codec::boxes::{Fields, find};
use crate::codec::layout::{AlphaSample, ColourModel, SampleLayout};

/// The library computes in floats, which hold no more bits exactly.
const MAX_BITS: u32 = 24;

/// The colour spaces that `colr` can name by a number.
const CMYK: usize = 12;
const SRGB: usize = 16;
const GREY: usize = 17;
const SYCC: usize = 18;

/// Where one sample of each pixel comes from.
#[derive(Clone)]
pub struct Channel {
    pub component: usize,
    /// The column of the palette in which the component's values are looked up.
    pub palette: Option<Vec<u32>>,
    /// The type of the component, or that of the palette's column.
    pub numbers: Component,
}

/// A picture's channels, in the order of its layout.
pub struct Channels {
    pub list: Vec<Channel>,
    pub layout: SampleLayout,
    /// Whether the first three are luma and chroma.
    pub is_ycc: bool,
}

impl Channels {
    /// `header` is the contents of `jp2h`, which a bare codestream lacks.
    pub fn read(header: Option<&[u8]>, components: &[Component]) -> Result<Self> {
        let format = Format::Jpeg2000;
        let find = |name| find(header?, name);
        let mut list = match find(b"pclr") {
            Some(palette) => mapped(palette, find(b"cmap"), components)
                .ok_or_else(|| format.damaged("its palette is malformed"))?,
            None => components.iter().zip(0..).map(|(&numbers, index)| direct(index, numbers)).collect(),
        };
        let bits = list.iter().map(|channel| channel.numbers.bits).max().unwrap_or(8);
        let is_signed = list[0].numbers.is_signed;
        if bits > MAX_BITS || components.iter().any(|component| component.bits > MAX_BITS) {
            return Err(format.unsupported(format_args!("more than {MAX_BITS} bits a sample")));
        }
        if list.iter().any(|channel| channel.numbers.is_signed != is_signed) {
            return Err(format.unsupported("both signed and unsigned bands"));
        }
        let space =
            find(b"colr").and_then(|contents| Fields(contents.strip_prefix(&[1])?.get(2..)?).number(4));
        let has_cmyk_profile =
            header.and_then(profile).and_then(|profile| profile.get(16..20)) == Some(b"CMYK");
        let model = match (space, list.len()) {
            (Some(CMYK), 4..) => ColourModel::Cmyk,
            (None, 4..) if has_cmyk_profile => ColourModel::Cmyk,
            (Some(0 | SRGB | GREY | SYCC) | None, 1 | 2) | (Some(GREY), 5..) => ColourModel::Grey,
            (Some(0 | SRGB | GREY | SYCC) | None, _) => ColourModel::Rgb,
            (Some(other), _) => return Err(format.unsupported(format_args!("the colour space {other}"))),
        };
        let alpha = match find(b"cdef") {
            Some(definitions) => reorder(definitions, &mut list)
                .ok_or_else(|| format.damaged("its list of channels is malformed"))?,
            // A bare codestream cannot mark alpha, and Pillow takes its second or fourth component for that.
            None if header.is_none() && matches!(list.len(), 2 | 4) => AlphaSample::Straight,
            None => AlphaSample::None,
        };
        let further = list.len().checked_sub(model.samples() + usize::from(alpha != AlphaSample::None));
        let further = further.ok_or_else(|| format.damaged("it has too few channels for its colours"))?;
        let has_smaller_chroma =
            matches!(components, [luma, blue, _, ..] if luma.steps == (1, 1) && blue.steps != (1, 1));
        let is_ycc = model == ColourModel::Rgb && space.map_or(has_smaller_chroma, |space| space == SYCC);
        let depth = Depth::of_bits(bits.max(8), is_signed);
        Ok(Self { list, layout: SampleLayout { model, further, alpha, depth }, is_ycc })
    }
}

/// The ICC profile in the contents of `jp2h`.
pub fn profile(header: &[u8]) -> Option<&[u8]> {
    match find(header, b"colr")? {
        [2 | 3, _, _, profile @ ..] => Some(profile),
        _ => None,
    }
}

fn direct(component: usize, numbers: Component) -> Channel {
    Channel { component, palette: None, numbers }
}

/// The channels of a picture with a palette. Without `cmap`, each column is one.
fn mapped(palette: &[u8], mapping: Option<&[u8]>, components: &[Component]) -> Option<Vec<Channel>> {
    let mut fields = Fields(palette);
    let entries = fields.number(2).filter(|entries| (1..=1024).contains(entries))?;
    let count = fields.number(1)?;
    let column =
        |&depth| Channel { component: 0, palette: Some(Vec::new()), numbers: Component::of_depth(depth) };
    let mut columns = Vec::from_iter(fields.bytes(count)?.iter().map(column));
    for _ in 0..entries {
        for column in &mut columns {
            let entry = fields.number(column.numbers.bits.div_ceil(8) as usize)?;
            column.palette.as_mut()?.push(entry.try_into().ok()?);
        }
    }
    let channel = |&[high, low, is_mapped, column]: &[u8; 4]| {
        let component = usize::from(u16::from_be_bytes([high, low]));
        let numbers = *components.get(component)?;
        match is_mapped {
            0 => Some(direct(component, numbers)),
            _ => Some(Channel { component, ..columns.get(usize::from(column))?.clone() }),
        }
    };
    let channels = match mapping {
        Some(mapping) => mapping.as_chunks().0.iter().take(256).map(channel).collect::<Option<_>>()?,
        None => columns,
    };
    let is_signed = |channel: &Channel| channel.numbers.is_signed;
    Some(channels).filter(|channels| !channels.is_empty() && !channels.iter().any(is_signed))
}

/// Sorts the channels by `cdef`: the colours, then others, then any alpha. Gives the kind of alpha.
fn reorder(definitions: &[u8], channels: &mut Vec<Channel>) -> Option<AlphaSample> {
    const OTHER: usize = 1 << 16;
    let mut fields = Fields(definitions);
    let mut ranks = vec![OTHER; channels.len()];
    let mut alpha = AlphaSample::None;
    for _ in 0..fields.number(2)? {
        let rank = ranks.get_mut(fields.number(2)?)?;
        match (fields.number(2)?, fields.number(2)?) {
            (0, colour @ 1..) => *rank = colour,
            (kind @ (1 | 2), _) if alpha == AlphaSample::None => {
                alpha = if kind == 1 { AlphaSample::Straight } else { AlphaSample::Premultiplied };
                *rank = OTHER + 1;
            }
            _ => {}
        }
    }
    let mut ranked = Vec::from_iter(ranks.into_iter().zip(channels.drain(..)));
    ranked.sort_by_key(|(rank, _)| *rank);
    channels.extend(ranked.into_iter().map(|(_, channel)| channel));
    Some(alpha)
}
