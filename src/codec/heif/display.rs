//! How a HEIF file's primary picture is shown: its crop, its orientation and its colours.

use super::items::Items;
use crate::base::geometry::{Orientation, Region, Size, Span};
use crate::codec::boxes::Fields;
use crate::codec::exif;

/// What the samples stand for, in the code points of ITU-T H.273.
#[derive(Clone, Copy, PartialEq)]
pub struct ColourCodes {
    pub primaries: u8,
    pub transfer: u8,
    pub matrix: u8,
    pub is_full_range: bool,
}

impl ColourCodes {
    pub const UNSPECIFIED: Self = Self { primaries: 2, transfer: 2, matrix: 2, is_full_range: false };
}

/// The contents of an item's `colr` box of one of these types.
fn colour_box<'a>(items: &Items<'a>, id: usize, kinds: &[&[u8; 4]]) -> Option<&'a [u8]> {
    let mut all = items.properties(id).filter(|property| property.name == b"colr");
    all.find_map(|property| kinds.iter().find_map(|kind| property.contents.strip_prefix(*kind)))
}

pub fn colour_codes(items: &Items, id: usize) -> Option<ColourCodes> {
    let mut fields = Fields(colour_box(items, id, &[b"nclx"])?);
    let mut code = || Some(u8::try_from(fields.number(2)?).unwrap_or(u8::MAX));
    let (primaries, transfer, matrix) = (code()?, code()?, code()?);
    Some(ColourCodes { primaries, transfer, matrix, is_full_range: fields.number(1)? >= 0x80 })
}

pub fn icc_profile<'a>(items: &Items<'a>, id: usize) -> Option<&'a [u8]> {
    colour_box(items, id, &[b"prof", b"rICC"])
}

/// The part of a stored picture of `size` that is shown, and how it is turned. `None` if a property is malformed.
pub fn crop_and_orientation(items: &Items, size: Size) -> Option<(Region, Orientation)> {
    let mut crop = Region::whole(size);
    // As in EXIF's orientations, the flips follow the transposition.
    let mut turn = Orientation::default();
    for property in items.properties(items.primary) {
        match property.name {
            b"irot" => {
                // Each step is a quarter turn counter-clockwise.
                for _ in 0..property.contents.first()? & 3 {
                    turn =
                        Orientation { transpose: !turn.transpose, flip_x: turn.flip_y, flip_y: !turn.flip_x };
                }
            }
            b"imir" if property.contents.first()? & 1 == 0 => turn.flip_y ^= true,
            b"imir" => turn.flip_x ^= true,
            b"clap" => crop = clean_aperture(property.contents, crop, turn)?,
            _ => {}
        }
    }
    Some((crop, turn))
}

/// The part of `crop` that a `clap` box keeps, where the box speaks of the picture after `turn`.
fn clean_aperture(contents: &[u8], crop: Region, turn: Orientation) -> Option<Region> {
    let mut fields = Fields(contents);
    let mut fraction = || Some(f64::from(fields.number(4)? as i32) / fields.number(4)? as f64);
    let (width, height, x, y) = (fraction()?, fraction()?, fraction()?, fraction()?);
    let part = |whole: Span, len: f64, off_centre: f64, is_flipped: bool| {
        let len = len.round();
        let room = whole.len() as f64 - len;
        let before = (room / 2.0 + off_centre).floor();
        let start = whole.start + if is_flipped { room - before } else { before }.min(room) as usize;
        (len >= 1.0 && (0.0..=room).contains(&before)).then(|| Span::new(start, start + len as usize))
    };
    let (across, down) = if turn.transpose { (crop.y, crop.x) } else { (crop.x, crop.y) };
    let across = part(across, width, x, turn.flip_x)?;
    let down = part(down, height, y, turn.flip_y)?;
    Some(if turn.transpose { Region { x: down, y: across } } else { Region { x: across, y: down } })
}

/// The orientation in XMP, which Pillow takes for an AVIF if neither its boxes nor EXIF state one.
pub fn xmp_orientation(items: &Items) -> Orientation {
    let metadata = |kind: &[u8; 4]| {
        let id = items.referring(b"cdsc").find(|&id| items.kind(id) == Some(kind))?;
        items.data(id)?.first().copied()
    };
    // The offset of EXIF's own header comes first.
    let exif_orientation = metadata(b"Exif").and_then(|item| {
        let mut fields = Fields(item);
        let offset = fields.number(4)?;
        exif::from_exif(fields.0.get(offset..)?)
    });
    exif::orientation(None, metadata(b"mime").filter(|_| exif_orientation.is_none()))
}
