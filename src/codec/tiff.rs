//! The TIFFs that the `image` crate refuses although each pixel is only an index into a table of
//! colours: palettes, grey of 2 or 4 bits, and either with alpha.

use std::borrow::Cow;
use std::io::Cursor;

use tiff::decoder::{Decoder, Limits};
use tiff::tags::Tag;

use super::exif;
use super::still::Samples;
use crate::geometry::{Orientation, Size};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Values of the field `PhotometricInterpretation`.
const GREY: usize = 1;
const PALETTE: usize = 3;

/// BigTIFF, which the `image` crate decodes but does not recognise. Its directories have another layout.
pub fn is_big(file: &[u8]) -> bool {
    file.starts_with(b"II+\0") || file.starts_with(b"MM\0+")
}

pub fn is_indexed(file: &[u8]) -> bool {
    let field = |tag: Tag| exif::field(file, tag.to_u16()).map(|(value, _)| value);
    !is_big(file)
        && matches!(
            (field(Tag::PhotometricInterpretation), field(Tag::SamplesPerPixel), field(Tag::BitsPerSample)),
            (Some(PALETTE), ..) | (Some(GREY), Some(2), _) | (Some(0 | GREY), None | Some(1), Some(2 | 4))
        )
}

pub fn header(file: &[u8]) -> Result<(Size, Orientation, Samples)> {
    let (width, height) = Decoder::new(Cursor::new(file))?.dimensions()?;
    let size = Size::new(height as usize, width as usize);
    Ok((size, exif::orientation(Some(file), None), Samples { channels: 3, bytes: 1 }))
}

/// Writes RGB.
pub fn decode(file: &[u8], into: &mut [u8]) -> Result<()> {
    // The library decodes no palette either, but gives the indices if it takes them for grey.
    let mut as_grey = Cow::Borrowed(file);
    let palette = exif::field(file, Tag::PhotometricInterpretation.to_u16()).filter(|at| at.0 == PALETTE);
    if let Some((_, at)) = palette {
        as_grey.to_mut()[at] = GREY as u8;
    }
    let mut decoder = Decoder::new(Cursor::new(as_grey))?;
    let (kind, width) = (decoder.colortype()?, decoder.dimensions()?.0 as usize);
    let (bits, samples) = (usize::from(kind.bit_depth()), usize::from(kind.num_samples()));
    if !matches!((bits, samples), (1 | 2 | 4 | 8, 1 | 2)) {
        return Err(format!("it has {samples} samples of {bits} bits in a pixel").into());
    }
    let last = (1 << bits) - 1;
    let colours: Vec<[u8; 3]> = if palette.is_some() {
        let map = decoder.get_tag_u16_vec(Tag::ColorMap)?;
        let planes = map.get(..3 << bits).ok_or("its palette is too short")?;
        (0..=last).map(|index| [0, 1, 2].map(|plane| (planes[(plane << bits) + index] >> 8) as u8)).collect()
    } else {
        (0..=last).map(|index| [(index * 255 / last) as u8; 3]).collect()
    };

    let mut decoder = decoder.with_limits(Limits::unlimited());
    let layout = decoder.image_buffer_layout()?;
    // Where alpha has a plane of its own, that is not read.
    let mut indices = vec![0; layout.len];
    decoder.read_image_bytes(&mut indices)?;
    let step = bits * samples / layout.planes;
    let rows = indices.chunks_exact((width * step).div_ceil(8));
    for (row, into) in rows.zip(into.as_chunks_mut().0.chunks_exact_mut(width)) {
        for (bit, into) in (0..).step_by(step).zip(into) {
            *into = colours[usize::from(row[bit / 8] >> (8 - bits - bit % 8)) & last];
        }
    }
    Ok(())
}
