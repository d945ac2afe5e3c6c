//! WebP, through the `image-webp` crate, which allocates what any header within the file claims.
//!
//! With the feature `libwebp`, that library decodes the usual kind: one lossy picture.

mod lossless;
#[cfg(feature = "libwebp")]
mod lossy;

use std::io::Cursor;

use image_webp::WebPDecoder;

use super::converter::RowConverter;
use super::icc::ColourSpace;
use super::layout::SampleLayout;
use super::still::{StillHeader, capped_product};
use super::{Format, ScratchNeeds, exif};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

type SliceDecoder<'a> = WebPDecoder<Cursor<&'a [u8]>>;

const RIFF_HEADER_LEN: usize = 12;
const FRAME_HEADER_LEN: usize = 16;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::WebP.damaged(cause)
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Each chunk's name and data.
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8])>> {
    std::iter::from_fn(move || {
        let (header, after) = std::mem::take(&mut rest).split_at_checked(8)?;
        let name = &header[..4];
        let len = little_endian(&header[4..]);
        let Some(data) = after.get(..len) else {
            let name = name.escape_ascii();
            return Some(Err(damaged(format_args!("its chunk `{name}` claims {len} bytes, and has fewer"))));
        };
        rest = after.get(len + len % 2..).unwrap_or_default();
        Some(Ok((name, data)))
    })
}

/// The file without what follows its last chunk, and its decoder.
fn open(file: &[u8]) -> Result<(&[u8], SliceDecoder<'_>)> {
    let file = &file[..(8 + little_endian(&file[4..8])).clamp(RIFF_HEADER_LEN, file.len())];
    Ok((file, WebPDecoder::new(Cursor::new(file)).map_err(damaged)?))
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let (file, decoder) = open(file)?;
    let (width, height) = decoder.dimensions();
    let size = Size::new(height as usize, width as usize);
    let is_extended = file[RIFF_HEADER_LEN..].starts_with(b"VP8X");
    let mut exif = None;
    let mut xmp = None;
    let mut first_frame = None;
    let mut library = 0;
    for chunk in chunks(&file[RIFF_HEADER_LEN..]).take(if is_extended { usize::MAX } else { 1 }) {
        match chunk? {
            (b"EXIF", data) => exif = exif.or(Some(data)),
            (b"XMP ", data) => xmp = xmp.or(Some(data)),
            (b"ANMF", data) => first_frame = first_frame.or(Some(data)),
            (name, data) => library += bitstream_bytes(name, data, size)?,
        }
    }
    if let Some(frame) = first_frame {
        if !decoder.is_animated() {
            return Err(damaged("it has frames, and is no animation"));
        }
        // The library has the frame and the canvas in RGBA.
        library += frame_bytes(frame, size)? + capped_product([8, size.area()]);
    } else if !decoder.has_alpha()
        && chunks(&file[RIFF_HEADER_LEN..]).flatten().any(|(name, _)| name == b"VP8L")
    {
        library += capped_product([4, size.area()]);
    }
    let scratch = BumpAllocator::bytes::<u8>(capped_product([size.area(), channels(&decoder)]));
    Ok(StillHeader {
        size,
        orientation: exif::orientation(exif, xmp),
        layout: SampleLayout::of_channels(channels(&decoder), Depth::U8),
        needs: ScratchNeeds { scratch, library },
    })
}

pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    let (file, _) = open(file)?;
    let profile = chunks(&file[RIFF_HEADER_LEN..]).flatten().find(|(name, _)| name == b"ICCP");
    Ok(ColourSpace::of_profile(profile.map(|(_, data)| data)))
}

fn channels(decoder: &SliceDecoder) -> usize {
    3 + usize::from(decoder.has_alpha())
}

/// What the library allocates for the bitstreams of an animation's frame.
fn frame_bytes(frame: &[u8], canvas: Size) -> Result<usize> {
    let (header, rest) =
        frame.split_at_checked(FRAME_HEADER_LEN).ok_or_else(|| damaged("a frame is empty"))?;
    let size = Size::new(1 + little_endian(&header[9..12]), 1 + little_endian(&header[6..9]));
    if size.height > canvas.height || size.width > canvas.width {
        return Err(damaged(format_args!("its frame of {size} is larger than its canvas of {canvas}")));
    }
    let mut chunks = chunks(rest);
    let mut next = || chunks.next().unwrap_or_else(|| Err(damaged("a frame has no picture")));
    match next()? {
        (name @ b"ALPH", alpha) => match next()? {
            (b"VP8 ", data) => {
                Ok(bitstream_bytes(name, alpha, size)? + bitstream_bytes(b"VP8 ", data, size)?)
            }
            _ => Err(damaged("a frame has alpha, and no picture")),
        },
        (name, data) => bitstream_bytes(name, data, size),
    }
}

/// What the library allocates for one chunk of a picture, beside the pixels that it writes.
fn bitstream_bytes(name: &[u8], data: &[u8], size: Size) -> Result<usize> {
    if !matches!(name, b"VP8 " | b"VP8L" | b"ALPH") {
        return Ok(0);
    }
    let check = |stated: Size| match stated == size {
        true => Ok(()),
        false => Err(damaged(format_args!("its header says {size}, and its picture {stated}"))),
    };
    let lossless = |stream| {
        lossless::decoder_bytes(stream, size).ok_or_else(|| damaged("its lossless coding is malformed"))
    };
    match (name, data) {
        (b"VP8 ", &[tag, _, _, _, _, _, w0, w1, h0, h1, ..]) if tag & 1 == 0 => {
            check(Size::new(little_endian(&[h0, h1 & 0x3f]), little_endian(&[w0, w1 & 0x3f])))?;
            // Planes and modes for whole macroblocks, and copies of the data. The library may also reserve 16 MiB for
            // a partition that the file lacks, which it never touches.
            Ok(2 * (size.height + 16) * (size.width + 16) + 4 * data.len())
        }
        (b"VP8L", [_signature, a, b, c, d, stream @ ..]) => {
            let sides = little_endian(&[*a, *b, *c, *d]);
            check(Size::new(1 + (sides >> 14 & 0x3fff), 1 + (sides & 0x3fff)))?;
            lossless(stream)
        }
        _ if size.height.max(size.width) > 1 << 14 => {
            Err(damaged(format_args!("its picture cannot be {size}")))
        }
        // Compressed alpha is decoded as an RGBA picture.
        (b"ALPH", [flags, stream @ ..]) if flags & 3 != 0 => Ok(5 * size.area() + lossless(stream)?),
        (b"ALPH", _) => Ok(size.area()),
        _ => Err(damaged("its picture has no header")),
    }
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let (_, mut decoder) = open(file)?;
    let (width, height) = decoder.dimensions();
    let channels = channels(&decoder);
    #[cfg(feature = "libwebp")]
    if decoder.is_lossy() && !decoder.is_animated() {
        let size = Size::new(height as usize, width as usize);
        return lossy::decode(file, size, channels, scratch, converter);
    }
    let row_len = width as usize * channels;
    let whole = scratch.take(height as usize * row_len);
    decoder.read_image(whole).map_err(damaged)?;
    for row in whole.chunks_exact(row_len) {
        converter.push_row(row);
    }
    Ok(())
}
