//! The Netpbm formats: PBM, PGM and PPM as text or bytes, PAM, and PFM with its floats.

use super::Format;
use super::converter::RowConverter;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::numbers::{NumberKind, NumberType};
use super::still::{StillHeader, capped_product};
use super::unpack::{Run, Unpacker};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Pnm.damaged(cause)
}

/// The unread part of a text of words, between which there may be comments.
struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    /// Moves to the end of the line.
    fn skip_line(&mut self) {
        self.0 = &self.0[memchr::memchr2(b'\n', b'\r', self.0).unwrap_or(self.0.len())..];
    }

    /// The next word, or its first `max_len` bytes.
    fn next(&mut self, max_len: usize) -> Result<&'a [u8]> {
        loop {
            self.0 = self.0.trim_ascii_start();
            match self.0.first() {
                Some(b'#') => self.skip_line(),
                Some(_) => break,
                None => return Err(damaged("it ends early")),
            }
        }
        let len =
            self.0.iter().take(max_len).take_while(|&&byte| !byte.is_ascii_whitespace() && byte != b'#');
        let word;
        (word, self.0) = self.0.split_at(len.count());
        Ok(word)
    }

    fn parse<T: std::str::FromStr>(&mut self, max_len: usize) -> Result<T> {
        let word = self.next(max_len)?;
        let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
        number.ok_or_else(|| {
            damaged(format_args!(
                "it has `{}` in place of a number",
                word[..word.len().min(16)].escape_ascii()
            ))
        })
    }

    fn number(&mut self) -> Result<usize> {
        Ok(self.parse::<u32>(usize::MAX)? as usize)
    }

    /// What follows the one space that ends a header.
    fn raster(mut self) -> &'a [u8] {
        if self.0.starts_with(b"#") {
            self.skip_line();
        }
        self.0.get(1..).unwrap_or_default()
    }
}

/// What a header says, and the samples after it.
struct Raster<'a> {
    /// The second byte of the file.
    variant: u8,
    size: Size,
    layout: SampleLayout,
    /// How a sample is stored. Those of a text are first written in this way.
    number: NumberType,
    /// The number that stands for full intensity.
    largest: u64,
    data: &'a [u8],
}

impl<'a> Raster<'a> {
    fn read(file: &'a [u8]) -> Result<Self> {
        let variant = file[1];
        let mut words = Words(&file[2..]);
        let (size, largest, mut layout) =
            if variant == b'7' { read_named_fields(&mut words)? } else { read_fields(variant, &mut words)? };
        if !(1..=0xffff).contains(&largest) {
            return Err(damaged(format_args!("its largest value is {largest}, and not from 1 to 65535")));
        }
        let unsigned = |bits| NumberType { kind: NumberKind::Unsigned, bits, is_big_endian: true };
        let number = match variant {
            b'f' | b'F' => {
                layout.depth = Depth::Float;
                // The sign of the scale gives the byte order.
                NumberType {
                    kind: NumberKind::Float,
                    bits: 32,
                    is_big_endian: words.parse::<f32>(usize::MAX)? > 0.0,
                }
            }
            b'4' => unsigned(1),
            _ if largest <= 255 => unsigned(8),
            _ => {
                layout.depth = Depth::Unsigned(largest as u64);
                unsigned(16)
            }
        };
        let raster = Self { variant, size, layout, number, largest: largest as u64, data: words.raster() };
        let least_row_len = if raster.is_text() { raster.row_samples() } else { raster.row_len() };
        if capped_product([size.height, least_row_len]) > raster.data.len() {
            return Err(damaged(format_args!("its {} bytes cannot hold a picture of {size}", file.len())));
        }
        Ok(raster)
    }

    fn is_text(&self) -> bool {
        matches!(self.variant, b'1'..=b'3')
    }

    fn row_samples(&self) -> usize {
        capped_product([self.size.width, self.layout.channels()])
    }

    /// The bytes of a row.
    fn row_len(&self) -> usize {
        (self.row_samples() * self.number.bits).div_ceil(8)
    }

    /// Fills `row` with the next numbers of a text.
    fn parse_row(&self, words: &mut Words, row: &mut [u8]) -> Result<()> {
        // The digits of a bitmap need no spaces between them.
        let max_len = if self.variant == b'1' { 1 } else { usize::MAX };
        for into in row.chunks_exact_mut(self.number.bits / 8) {
            let sample: u64 = words.parse(max_len)?;
            if sample > self.largest {
                return Err(damaged(format_args!(
                    "it has the value {sample}, above its largest of {}",
                    self.largest
                )));
            }
            into.copy_from_slice(&sample.to_be_bytes()[8 - into.len()..]);
        }
        Ok(())
    }
}

/// Reads the size, the largest value and the samples of any variant but PAM.
fn read_fields(variant: u8, words: &mut Words) -> Result<(Size, usize, SampleLayout)> {
    let width = words.number()?;
    let height = words.number()?;
    let (model, largest) = match variant {
        b'1' | b'4' => (ColourModel::InvertedGrey, 1),
        b'2' | b'5' => (ColourModel::Grey, words.number()?),
        b'3' | b'6' => (ColourModel::Rgb, words.number()?),
        b'f' => (ColourModel::Grey, 1),
        _ => (ColourModel::Rgb, 1),
    };
    Ok((Size::new(height, width), largest, SampleLayout::of_model(model, Depth::U8)))
}

/// Reads the size, the largest value and the samples of a PAM.
fn read_named_fields(words: &mut Words) -> Result<(Size, usize, SampleLayout)> {
    let mut size = Size::default();
    let mut bands = 0;
    let mut largest = 0;
    let mut meaning: &[u8] = b"";
    loop {
        match words.next(usize::MAX)? {
            b"WIDTH" => size.width = words.number()?,
            b"HEIGHT" => size.height = words.number()?,
            b"DEPTH" => bands = words.number()?,
            b"MAXVAL" => largest = words.number()?,
            b"TUPLTYPE" => {
                let line = words.0;
                words.skip_line();
                meaning = line[..line.len() - words.0.len()].trim_ascii();
            }
            b"ENDHDR" => break,
            _ => return Err(damaged("its header has an unknown field")),
        }
    }
    let has_alpha = meaning.ends_with(b"_ALPHA");
    let model = match meaning.strip_suffix(b"_ALPHA").unwrap_or(meaning) {
        b"RGB" => ColourModel::Rgb,
        b"CMYK" => ColourModel::Cmyk,
        b"" if matches!(bands, 3 | 4) => ColourModel::Rgb,
        _ => ColourModel::Grey,
    };
    let further = bands
        .checked_sub(model.samples() + usize::from(has_alpha))
        .ok_or_else(|| damaged(format_args!("it has {bands} band(s), too few for {}", model.name())))?;
    let alpha = if has_alpha { AlphaSample::Straight } else { AlphaSample::None };
    Ok((size, largest, SampleLayout { model, further, alpha, depth: Depth::U8 }))
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let raster = Raster::read(file)?;
    let Raster { size, layout, .. } = raster;
    let scratch =
        Unpacker::bytes(size.width, layout.channels()) + BumpAllocator::bytes::<u8>(raster.row_len());
    Ok(StillHeader::upright(size, layout, scratch))
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let raster = Raster::read(file)?;
    let region = converter.region();
    let channels = raster.layout.channels();
    let row_len = raster.row_len();
    let mut unpacker = Unpacker::new(converter, 1, raster.largest, scratch);
    let mut push = |row: &[u8]| {
        unpacker
            .push_row(raster.number, [Run::new(row, region.x.start * channels, region.x.len() * channels)]);
    };
    if raster.is_text() {
        let row = scratch.take::<u8>(row_len);
        let mut words = Words(raster.data);
        for y in 0..region.y.end {
            raster.parse_row(&mut words, row)?;
            if y >= region.y.start {
                push(row);
            }
        }
        return Ok(());
    }
    for y in region.y.range() {
        // PFM begins with its bottom row.
        let stored = if raster.number.kind == NumberKind::Float { raster.size.height - 1 - y } else { y };
        push(&raster.data[stored * row_len..]);
    }
    Ok(())
}
