//! Decodes one block of a TIFF: a strip or a tile.

use tiff::tags::Tag;

use super::compression::{self, Compression, corrupt};
use super::directory::Directory;
use super::predictor::Predictor;
use super::samples::PixelSamples;
use super::ycbcr::YCbCr;
use super::{damaged, fax, lzw, unsupported};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::{DecodedRows, Depth};
use crate::codec::deflate::{self, Inflation};
use crate::codec::jpeg::{self, Colour, Process};
use crate::codec::numbers::NumberType;
use crate::codec::still::capped_product;
use crate::codec::{Coding, DecodeOptions, ScratchNeeds};
use crate::runtime::host::BumpAllocator;

/// How all the blocks of a page are coded.
#[derive(Clone, Copy, PartialEq)]
pub struct BlockCoding {
    /// The size of a whole block.
    pub size: Size,
    pub samples: PixelSamples,
    /// The samples of a pixel that one block holds.
    pub bands: usize,
    compression: Compression,
    predictor: Predictor,
    /// Whether the lowest bit of each byte comes first.
    is_reversed: bool,
    /// Set where YCbCr colours are not left to JPEG.
    ycbcr: Option<YCbCr>,
}

/// A block as the file has it.
#[derive(Clone, Copy)]
pub struct StoredBlock<'a> {
    pub data: &'a [u8],
    /// The segments that the JPEG streams of a page share.
    pub jpeg_tables: &'a [u8],
}

/// A block that is to be decoded from its top, of which only the `wanted` part need be right.
pub struct BlockTask<'a> {
    pub stored: StoredBlock<'a>,
    pub wanted: Region,
    /// Of [`BlockCoding::buffer_len`].
    pub buffer: &'a mut [u8],
}

impl<'a> BlockTask<'a> {
    /// The block's rows, once it is decoded.
    pub fn into_rows(self) -> &'a [u8] {
        if self.buffer.is_empty() { self.stored.data } else { self.buffer }
    }
}

impl BlockCoding {
    pub fn read(directory: Directory, samples: PixelSamples, size: Size, bands: usize) -> Result<Self> {
        let compression = Compression::read(directory)?;
        let number = samples.number;
        let is_bytes = number.bits == 8 && number.depth() == Depth::U8;
        match compression {
            Compression::Jpeg if !is_bytes || bands == 2 || bands > 4 => {
                return Err(unsupported(format_args!(
                    "JPEG compression of {bands} band(s) of {}",
                    number.depth()
                )));
            }
            Compression::Fax(_) if number.bits * bands != 1 => {
                return Err(damaged("its fax coding has more than one bit a pixel"));
            }
            _ if samples.is_ycbcr && (!is_bytes || bands != 3) => {
                return Err(unsupported(
                    "YCbCr colours in separate planes, with further bands, or not of 8 bits",
                ));
            }
            _ => {}
        }
        let predictor = match compression {
            Compression::None | Compression::Fax(_) | Compression::Jpeg => Predictor::None,
            _ => Predictor::of_field(directory.number(Tag::Predictor)?.unwrap_or(1), number)?,
        };
        let is_jpeg = compression == Compression::Jpeg;
        let ycbcr = (samples.is_ycbcr && !is_jpeg).then(|| YCbCr::read(directory)).transpose()?;
        if predictor != Predictor::None && ycbcr.is_some_and(|ycbcr| ycbcr.unit.area() > 1) {
            return Err(unsupported("a predictor on subsampled YCbCr colours"));
        }
        let is_reversed = !is_jpeg && directory.number(Tag::FillOrder)? == Some(2);
        Ok(Self { size, samples, bands, compression, predictor, is_reversed, ycbcr })
    }

    /// The type of the decoded samples.
    pub fn number(&self) -> NumberType {
        self.predictor.result(self.samples.number)
    }

    /// The bytes of a decoded row.
    pub fn row_len(&self) -> usize {
        (self.size.width * self.bands * self.samples.number.bits).div_ceil(8)
    }

    /// The bytes of a block's first `rows` before compression.
    pub fn plain_len(&self, rows: usize) -> usize {
        match self.ycbcr {
            Some(ycbcr) => ycbcr.stored_len(rows, self.size.width),
            None => capped_product([rows, self.row_len()]),
        }
    }

    /// The bytes to read of a block that states `len`. Writers often get `len` wrong for uncompressed data.
    pub fn stored_len(&self, len: usize, rows: usize) -> usize {
        if self.compression == Compression::None { self.plain_len(rows) } else { len }
    }

    /// The bytes of the buffer for a decoded block, in whole cache lines. It is 0 if the file has the rows as they are.
    pub fn buffer_len(&self) -> usize {
        if self.compression == Compression::None && !self.is_reversed && self.ycbcr.is_none() {
            return 0;
        }
        BumpAllocator::bytes::<u8>(capped_product([self.size.height, self.row_len()]) + lzw::SPARE)
    }

    /// The further memory for decoding blocks of up to `len` stored bytes, with their JPEG tables.
    pub fn needs(&self, len: usize) -> ScratchNeeds {
        let bytes = BumpAllocator::bytes::<u8>;
        let plain_len = self.plain_len(self.size.height);
        if self.compression == Compression::Jpeg {
            return ScratchNeeds {
                scratch: bytes(len) + jpeg::max_scratch(self.largest_jpeg(), len),
                library: 0,
            };
        }
        let reversed = if self.is_reversed { bytes(len) } else { 0 };
        let units = if self.ycbcr.is_some() { bytes(plain_len + lzw::SPARE) } else { 0 };
        let is_zstandard = self.compression == Compression::Zstandard;
        ScratchNeeds {
            scratch: reversed + units + bytes(self.row_len()),
            library: if is_zstandard { compression::zstandard_bytes(plain_len) } else { 0 },
        }
    }

    /// The largest JPEG that a block may hold: the size of a block, rounded up to 16 pixels.
    fn largest_jpeg(&self) -> Size {
        let side = |len: usize| len.next_multiple_of(16).min(1 << 16);
        Size::new(side(self.size.height), side(self.size.width))
    }

    /// How many blocks are fastest to decode at once.
    pub fn blocks_at_once(&self) -> usize {
        let is_plain_deflate =
            self.compression == Compression::Deflate && !self.is_reversed && self.ycbcr.is_none();
        if is_plain_deflate { deflate::MAX_STREAMS } else { 1 }
    }

    /// Decodes up to [`Self::blocks_at_once`] blocks. `None` is one that a sparse file leaves out.
    pub fn decode(&self, tasks: &mut [Option<BlockTask>], scratch: BumpAllocator) -> Result<()> {
        if self.blocks_at_once() == 1 {
            return tasks
                .iter_mut()
                .flatten()
                .try_for_each(|task| self.decode_one(task, BumpAllocator(scratch.0)));
        }
        let streams = tasks.iter_mut().flatten().map(|task| Inflation {
            data: task.stored.data,
            output: task.buffer,
            least_len: self.plain_len(task.wanted.y.end),
        });
        deflate::inflate_together(streams).ok_or_else(|| corrupt("Deflate"))?;
        for task in tasks.iter_mut().flatten() {
            self.undo_predictor(task.wanted, BumpAllocator(scratch.0), task.buffer);
        }
        Ok(())
    }

    fn decode_one(&self, task: &mut BlockTask, mut scratch: BumpAllocator) -> Result<()> {
        let &mut BlockTask { stored, wanted, ref mut buffer } = task;
        if buffer.is_empty() {
            Ok(())
        } else if self.compression == Compression::Jpeg {
            self.decode_jpeg(stored, wanted, &mut scratch, buffer)
        } else if let Some(ycbcr) = self.ycbcr {
            let units = scratch.take::<u8>(self.plain_len(self.size.height) + lzw::SPARE);
            self.decompress(stored.data, wanted, &mut scratch, units)?;
            ycbcr.convert(units, self.size.width, wanted, buffer);
            Ok(())
        } else {
            self.decompress(stored.data, wanted, &mut scratch, buffer)
        }
    }

    /// Undoes the compression down to the last `wanted` row, and the predictor in the wanted rows.
    fn decompress(
        &self,
        data: &[u8],
        wanted: Region,
        scratch: &mut BumpAllocator,
        into: &mut [u8],
    ) -> Result<()> {
        let data = if self.is_reversed {
            let copy = scratch.take::<u8>(data.len());
            copy.iter_mut().zip(data).for_each(|(into, byte)| *into = byte.reverse_bits());
            copy
        } else {
            data
        };
        let len = self.plain_len(wanted.y.end);
        match self.compression {
            Compression::None => into[..len].copy_from_slice(&data[..len]),
            Compression::Fax(coding) => {
                fax::decode(coding, data, self.size.width, &mut into[..len]).ok_or_else(|| corrupt("fax"))?;
            }
            Compression::Lzw => lzw::decode(data, into, len).ok_or_else(|| corrupt("LZW"))?,
            Compression::Deflate => {
                Inflation { data, output: into, least_len: len }
                    .inflate()
                    .ok_or_else(|| corrupt("Deflate"))?;
            }
            Compression::PackBits => {
                compression::unpack_bits(data, &mut into[..len]).ok_or_else(|| corrupt("PackBits"))?;
            }
            Compression::Zstandard => {
                compression::decompress_zstandard(data, into)
                    .filter(|&written| written >= len)
                    .ok_or_else(|| corrupt("Zstandard"))?;
            }
            Compression::Jpeg => unreachable!("the caller takes JPEG"),
        }
        self.undo_predictor(wanted, BumpAllocator(scratch.0), into);
        Ok(())
    }

    fn undo_predictor(&self, wanted: Region, mut scratch: BumpAllocator, rows: &mut [u8]) {
        if self.predictor == Predictor::None {
            return;
        }
        let spare = scratch.take::<u8>(self.row_len());
        for row in rows[..self.plain_len(wanted.y.end)].chunks_exact_mut(self.row_len()).skip(wanted.y.start)
        {
            self.predictor.undo(self.samples.number, self.bands, row, wanted.x.end * self.bands, spare);
        }
    }

    /// Joins the shared tables and a block's data into one JPEG, and decodes that.
    fn decode_jpeg(
        &self,
        StoredBlock { data, jpeg_tables }: StoredBlock,
        wanted: Region,
        scratch: &mut BumpAllocator,
        into: &mut [u8],
    ) -> Result<()> {
        let segments =
            data.strip_prefix(&[0xff, 0xd8]).ok_or_else(|| damaged("its JPEG data has no start"))?;
        let file = scratch.take::<u8>(jpeg_tables.len() + data.len());
        let (head, tail) = file.split_at_mut(2 + jpeg_tables.len());
        head[..2].copy_from_slice(&data[..2]);
        head[2..].copy_from_slice(jpeg_tables);
        tail.copy_from_slice(segments);

        let as_tiff_error = |cause: Error| damaged(cause.message());
        let mut header = jpeg::header(file, DecodeOptions::default()).map_err(as_tiff_error)?;
        let Coding::Jpeg(frame) = &mut header.coding else { unreachable!("it is a JPEG") };
        let fits = |inner: Size, outer: Size| inner.height <= outer.height && inner.width <= outer.width;
        if !fits(Size::new(wanted.y.end, wanted.x.end), frame.size)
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
        frame.colour = match self.bands {
            1 => Colour::Grey,
            3 if self.samples.is_ycbcr => Colour::YCbCr,
            3 => Colour::Rgb,
            _ => Colour::FourBands,
        };
        let mut rows_into = into.chunks_exact_mut(self.row_len()).skip(wanted.y.start);
        let sink = &mut |rows: DecodedRows| {
            for (from, into) in
                rows.pixels[..rows.size.area()].chunks_exact(wanted.x.len()).zip(&mut rows_into)
            {
                let into = &mut into[wanted.x.start * self.bands..];
                match self.bands {
                    1 => copy_low_bytes::<1>(from, into),
                    3 => copy_low_bytes::<3>(from, into),
                    _ => copy_low_bytes::<4>(from, into),
                }
            }
        };
        header.decode(file, wanted, scratch, sink).map_err(as_tiff_error)
    }
}

fn copy_low_bytes<const N: usize>(pixels: &[u32], into: &mut [u8]) {
    for (into, pixel) in into.as_chunks_mut::<N>().0.iter_mut().zip(pixels) {
        into.copy_from_slice(&pixel.to_le_bytes()[..N]);
    }
}
