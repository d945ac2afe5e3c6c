//! PNG, through the `png` crate.

use std::io::Cursor;

use png::{DecodeOptions, Decoder, DecodingError, Limits, Transformations};

use super::exif;
use super::still::Samples;
use crate::geometry::{Orientation, Size};

pub fn header(file: &[u8]) -> Result<(Size, Orientation, Samples), DecodingError> {
    // Checks the sums of all chunks ahead of the pixels.
    let reader = open(file, DecodeOptions::default())?;
    let (width, height) = reader.info().size();
    let (colour, depth) = reader.output_color_type();
    let samples = Samples { channels: colour.samples(), bytes: depth as usize / 8 };
    let xmp = chunks(file).find(|(name, data)| name == b"iTXt" && data.starts_with(b"XML:com.adobe.xmp\0"));
    let exif = chunks(file).find(|(name, _)| name == b"eXIf");
    let orientation = exif::orientation(exif.map(|chunk| chunk.1), xmp.map(|chunk| chunk.1));
    Ok((Size::new(height as usize, width as usize), orientation, samples))
}

/// Writes the samples in the machine's byte order.
pub fn decode(file: &[u8], samples: Samples, into: &mut [u8]) -> Result<(), DecodingError> {
    // As in Pillow, the pixels answer to zlib's checksum, not to that of the chunks around them.
    let mut options = DecodeOptions::default();
    options.set_ignore_crc(true);
    options.set_ignore_adler32(false);
    open(file, options)?.next_frame(into)?;
    if samples.bytes == 2 {
        bytemuck::cast_slice_mut::<u8, u16>(into)
            .iter_mut()
            .for_each(|sample| *sample = u16::from_be(*sample));
    }
    Ok(())
}

fn open(file: &[u8], mut options: DecodeOptions) -> Result<png::Reader<Cursor<&[u8]>>, DecodingError> {
    options.set_ignore_text_chunk(true);
    options.set_ignore_iccp_chunk(true);
    let mut decoder = Decoder::new_with_options(Cursor::new(file), options);
    decoder.set_limits(Limits { bytes: file.len() + (64 << 20) });
    decoder.set_transformations(Transformations::EXPAND);
    decoder.read_info()
}

/// Each chunk's name and data. The library would show only those ahead of the pixels.
fn chunks(file: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    let mut rest = file.get(8..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, after) = rest.split_first_chunk()?;
        let (name, after) = after.split_first_chunk()?;
        let (data, after) = after.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        rest = after.get(4..)?;
        Some((*name, data))
    })
}
