//! Decodes one block of a TIFF: a strip or a tile.

use std::io::Cursor;

use tiff::decoder::{Decoder, Limits};
use tiff::tags::Tag;

use super::directory::Directory;
use super::samples::{FLOAT, Photometric, PixelSamples, UNSIGNED};
use super::{damaged, unsupported};
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::codec::jpeg::{self, Colour, Process};
use crate::codec::still::capped_product;
use crate::codec::{self, DecodeOptions, ScratchNeeds};
use crate::runtime::host::BumpAllocator;

/// Values of the field `Compression`.
const NONE: usize = 1;
const FAX_GROUP_4: usize = 4;
const LZW: usize = 5;
const JPEG: usize = 7;
const DEFLATE: usize = 8;
const PACK_BITS: usize = 32773;
const OLD_DEFLATE: usize = 32946;

/// The room for a header and a directory ahead of a block's data.
const PREFIX_LEN: usize = 256;

/// How all the blocks of a file are coded.
pub struct BlockCoding<'a> {
    /// The size of a whole block.
    pub size: Size,
    samples: PixelSamples,
    /// The samples of a pixel that one block holds.
    pub bands: usize,
    compression: usize,
    predictor: usize,
    is_big_endian: bool,
    /// Whether the lowest bit of each byte comes first.
    is_reversed: bool,
    /// The segments that the blocks' JPEG streams share.
    pub jpeg_tables: &'a [u8],
}

impl<'a> BlockCoding<'a> {
    pub fn read(directory: Directory<'a>, samples: PixelSamples, size: Size, bands: usize) -> Result<Self> {
        let compression = directory.number(Tag::Compression)?.unwrap_or(NONE);
        check_compression(compression, samples, bands)?;
        if compression == FAX_GROUP_4 && size.height.max(size.width) > usize::from(u16::MAX) {
            return Err(unsupported("fax compression of more than 65,535 pixels on a side"));
        }
        let tables = directory.numbers(Tag::JPEGTables)?.map_or(&[][..], |tables| tables.bytes);
        let has_predictor = [LZW, DEFLATE, OLD_DEFLATE].contains(&compression);
        Ok(Self {
            size,
            samples,
            bands,
            compression,
            predictor: directory.number(Tag::Predictor)?.filter(|_| has_predictor).unwrap_or(1),
            is_big_endian: directory.is_big_endian,
            is_reversed: directory.number(Tag::FillOrder)? == Some(2),
            // The tables stand between markers for the start and the end of an image.
            jpeg_tables: tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default(),
        })
    }

    /// The bytes of a decoded row.
    pub fn row_len(&self) -> usize {
        (self.size.width * self.bands * self.samples.bits).div_ceil(8)
    }

    /// The bytes to read of a block that states `len`. Writers often get `len` wrong for uncompressed data.
    pub fn stored_len(&self, len: usize, rows: usize) -> usize {
        if self.compression == NONE { capped_product([rows, self.row_len()]) } else { len }
    }

    /// The memory for decoding blocks of up to `len` stored bytes.
    pub fn needs(&self, len: usize) -> ScratchNeeds {
        let copy_len = PREFIX_LEN + self.jpeg_tables.len() + len;
        let (scratch, library) = match self.compression {
            JPEG => (jpeg::max_scratch(self.largest_jpeg(), copy_len), 0),
            // The library lists the runs of two rows, and damaged data may have any number of empty ones.
            FAX_GROUP_4 => (0, self.size.width + 48 * len),
            _ => (0, 2 * self.row_len()),
        };
        ScratchNeeds { scratch: BumpAllocator::bytes::<u8>(copy_len) + scratch, library }
    }

    /// The largest JPEG that a block may hold: the size of a block, rounded up to 16 pixels.
    fn largest_jpeg(&self) -> Size {
        let side = |len: usize| len.next_multiple_of(16).min(1 << 16);
        Size::new(side(self.size.height), side(self.size.width))
    }

    /// Fills `into` with the first rows of a block. Only the `wanted` part need be right.
    pub fn decode(
        &self,
        data: &[u8],
        wanted: Size,
        scratch: &mut BumpAllocator,
        into: &mut [u8],
    ) -> Result<()> {
        match self.compression {
            JPEG => self.decode_jpeg(data, wanted, scratch, into),
            _ => self.decode_with_library(data, wanted.height, scratch, into),
        }
    }

    /// Decodes a block with the `tiff` crate, which allocates whatever a file's fields claim, and misreads some
    /// layouts. So the crate gets each block as a file of its own: one strip of grey bands, with checked fields.
    fn decode_with_library(
        &self,
        data: &[u8],
        rows: usize,
        scratch: &mut BumpAllocator,
        into: &mut [u8],
    ) -> Result<()> {
        let fields = [
            (Tag::ImageWidth, self.size.width),
            (Tag::ImageLength, rows),
            (Tag::BitsPerSample, self.samples.bits),
            (Tag::Compression, self.compression),
            (Tag::PhotometricInterpretation, 1),
            (Tag::StripOffsets, PREFIX_LEN),
            (Tag::SamplesPerPixel, self.bands),
            (Tag::StripByteCounts, data.len()),
            (Tag::Predictor, self.predictor),
            (Tag::SampleFormat, if self.samples.bits == 32 { FLOAT } else { UNSIGNED }),
        ];
        let file = scratch.take::<u8>(PREFIX_LEN + data.len());
        let (prefix, strip) = file.split_at_mut(PREFIX_LEN);
        self.write_directory(&fields, prefix);
        strip.copy_from_slice(data);
        if self.is_reversed {
            for byte in strip {
                *byte = byte.reverse_bits();
            }
        }
        let decoder = Decoder::new(Cursor::new(&*file)).map_err(damaged)?;
        decoder.with_limits(Limits::unlimited()).read_image_bytes(into).map_err(damaged)
    }

    /// Writes a header, and a directory of 32-bit fields.
    fn write_directory(&self, fields: &[(Tag, usize)], into: &mut [u8]) {
        const LONG: usize = 4;
        let mut offset = 0;
        let mut write = |number: usize, len: usize| {
            into[offset..offset + len].copy_from_slice(&number.to_le_bytes()[..len]);
            if self.is_big_endian {
                into[offset..offset + len].reverse();
            }
            offset += len;
        };
        let order = if self.is_big_endian { b'M' } else { b'I' };
        write(order.into(), 1);
        write(order.into(), 1);
        write(42, 2);
        write(8, 4);
        write(fields.len(), 2);
        for &(tag, value) in fields {
            write(tag.to_u16().into(), 2);
            write(LONG, 2);
            write(1, 4);
            write(value, 4);
        }
        write(0, 4);
    }

    /// Joins the shared tables and a block's data into one JPEG, and decodes that.
    fn decode_jpeg(
        &self,
        data: &[u8],
        wanted: Size,
        scratch: &mut BumpAllocator,
        into: &mut [u8],
    ) -> Result<()> {
        let segments =
            data.strip_prefix(&[0xff, 0xd8]).ok_or_else(|| damaged("its JPEG data has no start"))?;
        let file = scratch.take::<u8>(self.jpeg_tables.len() + data.len());
        let (head, tail) = file.split_at_mut(2 + self.jpeg_tables.len());
        head[..2].copy_from_slice(&data[..2]);
        head[2..].copy_from_slice(self.jpeg_tables);
        tail.copy_from_slice(segments);

        let as_tiff_error = |cause: crate::base::error::Error| damaged(cause.message());
        let options = DecodeOptions::default();
        let mut header = jpeg::header(file, options).map_err(as_tiff_error)?;
        let codec::Coding::Jpeg(frame) = &mut header.coding else { unreachable!("it is a JPEG") };
        let fits = |inner: Size, outer: Size| inner.height <= outer.height && inner.width <= outer.width;
        if !fits(wanted, frame.size)
            || !fits(frame.size, self.largest_jpeg())
            || frame.components.len() != self.bands
        {
            return Err(damaged(format_args!(
                "a part of {} with {} band(s) holds a JPEG of {} with {}",
                self.size,
                self.bands,
                frame.size,
                frame.components.len()
            )));
        }
        if frame.process != Process::Sequential {
            return Err(unsupported("progressive or arithmetic JPEG compression"));
        }
        frame.colour = match (self.samples.photometric, self.bands) {
            (Photometric::YCbCr, _) => Colour::YCbCr,
            (_, 1) => Colour::Grey,
            (_, 3) => Colour::Rgb,
            _ => Colour::FourBands,
        };
        let mut rows_into = into.chunks_exact_mut(self.row_len());
        let sink = &mut |rows: crate::base::pixel::DecodedRows| {
            for (from, into) in rows.pixels[..rows.size.area()].chunks_exact(wanted.width).zip(&mut rows_into)
            {
                for (into, pixel) in into.chunks_exact_mut(self.bands).zip(from) {
                    into.copy_from_slice(&pixel.to_le_bytes()[..self.bands]);
                }
            }
        };
        header.decode(file, Region::whole(wanted), scratch, sink).map_err(as_tiff_error)
    }
}

/// Refuses a compression that has no decoder here, or that does not suit the samples.
fn check_compression(compression: usize, samples: PixelSamples, bands: usize) -> Result<()> {
    let is_ycbcr = samples.photometric == Photometric::YCbCr;
    let name = match compression {
        JPEG if samples.bits != 8 || bands == 2 || bands > 4 => {
            return Err(unsupported(format_args!(
                "JPEG compression of {bands} band(s) of {} bits",
                samples.bits
            )));
        }
        JPEG if is_ycbcr && bands != 3 => return Err(unsupported("YCbCr colours in separate planes")),
        JPEG => return Ok(()),
        FAX_GROUP_4 if samples.bits * bands != 1 => {
            return Err(damaged("its fax coding has more than one bit a pixel"));
        }
        NONE | FAX_GROUP_4 | LZW | DEFLATE | OLD_DEFLATE | PACK_BITS => {
            return if is_ycbcr {
                Err(unsupported("YCbCr colours without JPEG compression"))
            } else {
                Ok(())
            };
        }
        2 | 32771 => "CCITT run-length",
        3 => "CCITT Group 3 fax",
        6 => "old-style JPEG",
        32809 => "ThunderScan",
        32909 => "PixarLog",
        33003 | 33005 | 34712 => "JPEG 2000",
        34661 => "JBIG",
        34676 | 34677 => "SGI LogLuv",
        34887 => "LERC",
        34925 => "LZMA",
        50000 => "Zstandard",
        50001 => "WebP",
        50002 | 52546 => "JPEG XL",
        _ => return Err(unsupported(format_args!("an unknown compression (number {compression})"))),
    };
    Err(unsupported(format_args!("{name} compression")).with_help("save it with LZW or Deflate compression"))
}
