//! PNG, through the `png` crate.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Seek};

use png::{BitDepth, DecodeOptions, Decoder, Transformations};

use super::converter::RowConverter;
use super::icc::{self, ColourSpace, MAX_PROFILE_BYTES};
use super::layout::SampleLayout;
use super::still::{StillHeader, capped_product};
use super::{Format, ScratchNeeds, exif};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Orientation, Size};
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

const SIGNATURE_LEN: usize = 8;

/// The most of a text chunk that is read, as in Pillow.
const MAX_TEXT: usize = 1 << 20;

fn damaged(cause: png::DecodingError) -> Error {
    Format::Png.damaged(cause)
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    // The CRCs of the chunks ahead of the pixels are checked here. A damaged `tRNS` must not be passed over, since
    // decoding would find it, and give a band more.
    let mut options = DecodeOptions::default();
    options.set_skip_ancillary_crc_failures(false);
    let reader = open(file, options)?;
    let (size, row_len) = dimensions(&reader);
    let rows = if reader.info().interlaced { size.height } else { 1 };
    // The library shifts its buffer once 4 to 8 rows in it are done, and doubles it to grow.
    let needs = ScratchNeeds {
        scratch: BumpAllocator::bytes::<u8>(capped_product([rows, row_len])),
        library: 32 * row_len,
    };
    let (colour, depth) = reader.output_color_type();
    let layout = SampleLayout::of_channels(colour.samples(), Depth::of_bits(depth as u32, false));
    Ok(StillHeader { size, orientation: orientation(file), layout, needs })
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    // As in Pillow, the pixels are verified by zlib's checksum, and not by the CRCs of their chunks.
    let mut options = DecodeOptions::default();
    options.set_ignore_crc(true);
    options.set_ignore_adler32(false);
    let mut reader = open(file, options)?;
    let (size, row_len) = dimensions(&reader);
    let is_deep = reader.output_color_type().1 == BitDepth::Sixteen;
    let wanted = converter.region().y;
    let mut convert = |row: &mut [u8]| {
        if !is_deep {
            return converter.push_row(row);
        }
        let samples: &mut [u16] = bytemuck::cast_slice_mut(row);
        samples.iter_mut().for_each(|sample| *sample = u16::from_be(*sample));
        converter.push_row(samples);
    };
    if reader.info().interlaced {
        let whole = scratch.take::<u8>(size.height * row_len);
        reader.next_frame(whole).map_err(damaged)?;
        whole.chunks_exact_mut(row_len).for_each(convert);
        return Ok(());
    }
    let row = scratch.take::<u8>(row_len);
    for _ in 0..wanted.end {
        reader.read_row(row).map_err(damaged)?;
        convert(row);
    }
    // zlib's checksum follows the last row. Where the chunks' CRCs vouch for the data, the rows up to it are spared.
    if wanted.end == size.height || !has_intact_pixel_chunks(file) {
        while reader.read_row(row).map_err(damaged)?.is_some() {}
    }
    Ok(())
}

/// Whether the file reaches its last chunk, and every chunk of pixels on the way matches its CRC.
fn has_intact_pixel_chunks(file: &[u8]) -> bool {
    let is_damaged = |chunk: &Chunk| {
        let (covered, crc) = chunk.whole[4..].split_at(4 + chunk.data.len());
        &chunk.name == b"IDAT" && crc32fast::hash(covered).to_be_bytes() != crc
    };
    let mut chunks = Chunks(&file[SIGNATURE_LEN..]);
    chunks
        .find(|chunk| &chunk.name == b"IEND" || is_damaged(chunk))
        .is_some_and(|chunk| &chunk.name == b"IEND")
}

fn open(file: &[u8], options: DecodeOptions) -> Result<png::Reader<PixelChunks<'_>>> {
    let (current, rest) = file.split_at(SIGNATURE_LEN);
    let mut decoder = Decoder::new_with_options(PixelChunks { current, rest: Chunks(rest) }, options);
    decoder.set_transformations(Transformations::EXPAND);
    decoder.read_info().map_err(damaged)
}

/// The size, and the bytes of a decoded row.
fn dimensions(reader: &png::Reader<PixelChunks>) -> (Size, usize) {
    let (width, height) = reader.info().size();
    let (colour, depth) = reader.output_color_type();
    (Size::new(height as usize, width as usize), width as usize * colour.samples() * (depth as usize / 8))
}

/// The chunks of a file after its signature.
struct Chunks<'a>(&'a [u8]);

struct Chunk<'a> {
    name: [u8; 4],
    /// The payload, which ends early in a file that is cut short.
    data: &'a [u8],
    /// The chunk from its length to its CRC, or as much of that as the file has.
    whole: &'a [u8],
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Chunk<'a>;

    fn next(&mut self) -> Option<Chunk<'a>> {
        let (len, after) = self.0.split_first_chunk()?;
        let (name, after) = after.split_first_chunk()?;
        let data = &after[..after.len().min(u32::from_be_bytes(*len) as usize)];
        let (whole, rest) = self.0.split_at(self.0.len().min(data.len() + 12));
        self.0 = rest;
        Some(Chunk { name: *name, data, whole })
    }
}

/// Reads only the chunks that the first picture depends on. The library would keep a copy of some others.
struct PixelChunks<'a> {
    current: &'a [u8],
    rest: Chunks<'a>,
}

impl BufRead for PixelChunks<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.is_empty() {
            let is_needed = |chunk: &Chunk| chunk.name[0].is_ascii_uppercase() || &chunk.name == b"tRNS";
            self.current = self.rest.find(is_needed).map_or(&[], |chunk| chunk.whole);
        }
        Ok(self.current)
    }

    fn consume(&mut self, len: usize) {
        self.current = &self.current[len..];
    }
}

impl Read for PixelChunks<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(into)
    }
}

/// The library requires `Seek`, and does not use it.
impl Seek for PixelChunks<'_> {
    fn seek(&mut self, _: io::SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Finds the orientation. EXIF is in a chunk of its own, or in text, where ImageMagick writes it in hexadecimal.
fn orientation(file: &[u8]) -> Orientation {
    let mut exif_bytes = None;
    let mut profile = None;
    let mut xmp = None;
    for chunk in Chunks(&file[SIGNATURE_LEN..]).take_while(|chunk| &chunk.name != b"IEND") {
        match &chunk.name {
            b"eXIf" => exif_bytes = Some(chunk.data),
            b"tEXt" if chunk.data.starts_with(b"exif\0") => exif_bytes = Some(&chunk.data[5..]),
            b"tEXt" | b"zTXt" | b"iTXt" if chunk.data.starts_with(b"Raw profile type exif\0") => {
                profile = Some(chunk);
            }
            b"tEXt" | b"zTXt" | b"iTXt" if chunk.data.starts_with(b"XML:com.adobe.xmp\0") => {
                xmp = Some(chunk)
            }
            _ => {}
        }
    }
    let profile = profile.and_then(text).and_then(|text| raw_profile(&text));
    exif::orientation(exif_bytes.or(profile.as_deref()), xmp.and_then(text).as_deref())
}

/// Finds the ICC profile, or else the code points.
pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    let find = |name: &[u8; 4]| {
        let mut chunks = Chunks(&file[SIGNATURE_LEN..]).take_while(|chunk| &chunk.name != b"IDAT");
        chunks.find(|chunk| &chunk.name == name).map(|chunk| chunk.data)
    };
    let Some(chunk) = find(b"iCCP") else {
        return Ok(match find(b"cICP") {
            Some(&[primaries, transfer, ..]) => ColourSpace::Codes { primaries, transfer },
            _ => ColourSpace::Unstated,
        });
    };
    // A name and the method of compression come first.
    let compressed = memchr::memchr(0, chunk).and_then(|end| chunk.get(end + 2..)).unwrap_or_default();
    let mut profile = Vec::new();
    let mut reader = flate2::bufread::ZlibDecoder::new(compressed).take(MAX_PROFILE_BYTES as u64 + 1);
    reader.read_to_end(&mut profile).map_err(icc::damaged)?;
    Ok(ColourSpace::Profile(profile.into()))
}

/// What a text chunk has after its keyword.
fn text(chunk: Chunk<'_>) -> Option<Cow<'_, [u8]>> {
    let after_keyword = chunk.data.splitn(2, |&byte| byte == 0).nth(1)?;
    let (is_compressed, text) = match (&chunk.name, after_keyword) {
        (b"tEXt", text) => (false, text),
        (b"zTXt", [_method, text @ ..]) => (true, text),
        // A language and a translated keyword come first.
        (b"iTXt", [flag, _method, rest @ ..]) => (*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2)?),
        _ => return None,
    };
    if !is_compressed {
        return Some(text.into());
    }
    let mut plain = Vec::new();
    flate2::bufread::ZlibDecoder::new(text).take(MAX_TEXT as u64).read_to_end(&mut plain).ok()?;
    Some(plain.into())
}

/// Decodes ImageMagick's raw profile: an empty line, a name, a length, and then the bytes in hexadecimal.
fn raw_profile(text: &[u8]) -> Option<Vec<u8>> {
    let body = text.splitn(4, |&byte| byte == b'\n').nth(3)?;
    let mut digits = body.iter().take(MAX_TEXT).filter_map(|&digit| char::from(digit).to_digit(16));
    Some(std::iter::from_fn(|| Some((digits.next()? << 4 | digits.next()?) as u8)).collect())
}
