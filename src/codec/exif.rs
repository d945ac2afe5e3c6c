//! Finds an image's orientation where Pillow does: in EXIF, or else in XMP.

use crate::base::geometry::Orientation;

pub const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const ORIENTATION: u16 = 0x0112;

/// The orientation that the metadata states. Metadata that cannot be read leaves the picture as it is stored.
pub fn orientation(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> Orientation {
    Orientation::from_exif(exif.and_then(from_exif).or_else(|| from_xmp(xmp?)).unwrap_or(1))
}

/// The value of the orientation's field, if there is one.
pub fn from_exif(mut exif: &[u8]) -> Option<u8> {
    while let Some(rest) = exif.strip_prefix(EXIF_PREFIX) {
        exif = rest;
    }
    u8::try_from(field(exif, ORIENTATION)?).ok()
}

/// A field of one number in the first directory of a TIFF structure.
fn field(tiff: &[u8], tag: u16) -> Option<usize> {
    let big_endian = tiff.starts_with(b"MM");
    let number = |offset: usize, len: usize| {
        let bytes = tiff.get(offset..offset.checked_add(len)?)?.iter();
        let push = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
        Some(if big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + 12 * index);
    let entry = entries.find(|&entry| number(entry, 2) == Some(tag.into()))?;
    // The standard asks for a SHORT, and some programs write a LONG.
    let len = if number(entry + 2, 2)? == 4 { 4 } else { 2 };
    number(entry + 8, len)
}

fn from_xmp(xmp: &[u8]) -> Option<u8> {
    const NAME: &[u8] = b"tiff:Orientation";
    memchr::memmem::find_iter(xmp, NAME).find_map(|offset| match xmp[offset + NAME.len()..] {
        [b'=', b'"', digit, ..] | [b'>', digit, ..] if digit.is_ascii_digit() => Some(digit - b'0'),
        _ => None,
    })
}
