//! NumPy's `.npy`: an array of height and width, with any bands as its last axis or its first.
//!
//! The order of three axes is told from the shape, unless a comment after the header's dictionary states it:
//! `# HWC` or `# CHW`. The further word `alpha` marks the last band as alpha, and `spare` as one that an output of
//! colours leaves out. NumPy reads such files too.

use super::Format;
use super::axes::{Axes, parse_shape};
use super::converter::RowConverter;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::numbers::{NumberKind, NumberType};
use super::still::{StillHeader, capped_product};
use super::unpack::{Run, Unpacker};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::runtime::host::BumpAllocator;

const MAGIC_LEN: usize = 6;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Npy.damaged(cause)
}

/// An array as a picture.
struct Array<'a> {
    size: Size,
    layout: SampleLayout,
    number: NumberType,
    is_boolean: bool,
    /// The elements from one row, column and band to the next.
    strides: [usize; 3],
    data: &'a [u8],
}

impl<'a> Array<'a> {
    fn read(file: &'a [u8]) -> Result<Self> {
        let (header, data) = split_header(file)?;
        let (fields, comment) = header.rsplit_once('}').unwrap_or((header, ""));
        let states = |word| has_word(comment, word);
        let malformed = || damaged("its header is malformed");
        let (number, is_boolean) = element_type(field(fields, "descr").ok_or_else(malformed)?)?;
        let is_fortran = field(fields, "fortran_order").ok_or_else(malformed)?.starts_with("True");
        let shape = field(fields, "shape").and_then(parse_shape).ok_or_else(malformed)?;
        let (shape, axes) = match shape[..] {
            [height, width] => ([height, width, 1], Axes::BandsLast),
            [a, b, c] if states("HWC") => ([a, b, c], Axes::BandsLast),
            [a, b, c] if states("CHW") => ([a, b, c], Axes::BandsFirst),
            [a, b, c] | [1, a, b, c] => {
                let fix =
                    "save it as a TIFF, with tifffile's `planarconfig` set to \"separate\" or \"contig\"";
                ([a, b, c], Axes::of_shape([a, b, c], fix)?)
            }
            _ => {
                return Err(error!(
                    Sample,
                    "the NumPy array has the shape {shape:?}, and is not one picture"
                )
                .with_help("save each picture as an array of height and width, with any bands last"));
            }
        };
        let [a, b, c] = shape;
        if shape.contains(&0) {
            return Err(error!(Sample, "the image has no pixels: it is an array of {a} x {b} x {c}"));
        }
        if capped_product([a, b, c, number.bits / 8]) > data.len() {
            return Err(damaged(format_args!(
                "its {} bytes cannot hold {a} x {b} x {c} numbers",
                file.len()
            )));
        }
        let strides = if is_fortran { [1, a, a * b] } else { [b * c, c, 1] };
        let order = if axes == Axes::BandsLast { [0, 1, 2] } else { [1, 2, 0] };
        let [height, width, bands] = order.map(|axis| shape[axis]);
        let has_alpha = states("alpha") && bands > 1;
        let colours = bands - usize::from(has_alpha);
        let model = if matches!(colours, 3 | 4) { ColourModel::Rgb } else { ColourModel::Grey };
        let layout = SampleLayout {
            model,
            further: colours - model.samples(),
            alpha: if has_alpha { AlphaSample::Straight } else { AlphaSample::None },
            depth: number.depth(),
        };
        let strides = order.map(|axis| strides[axis]);
        Ok(Self { size: Size::new(height, width), layout, number, is_boolean, strides, data })
    }

    /// Whether the samples of a row lie together, pixel after pixel.
    fn is_interleaved(&self) -> bool {
        let bands = self.layout.channels();
        self.strides[1] == bands && (self.strides[2] == 1 || bands == 1)
    }

    /// The bytes of a row that has to be gathered element by element, or 0 if its runs can be read in place.
    fn gathered_len(&self) -> usize {
        if self.is_interleaved() || self.strides[1] == 1 {
            return 0;
        }
        self.size.width * self.layout.channels() * self.number.bits / 8
    }
}

fn has_word(comment: &str, word: &str) -> bool {
    comment.split([' ', '#', '\n']).any(|stated| stated == word)
}

/// Whether the header says that the last band may be left out.
pub fn has_spare_band(file: &[u8]) -> bool {
    let comment = split_header(file).ok().and_then(|(header, _)| header.rsplit_once('}'));
    comment.is_some_and(|(_, comment)| has_word(comment, "spare"))
}

/// The header's text, and the elements.
fn split_header(file: &[u8]) -> Result<(&str, &[u8])> {
    let (len, rest) = match file[MAGIC_LEN..] {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        [] | [1..=3, ..] => return Err(damaged("it ends within its header")),
        [version, ..] => return Err(Format::Npy.unsupported(format_args!("version {version} of the format"))),
    };
    let (header, data) =
        rest.split_at_checked(len as usize).ok_or_else(|| damaged("it ends within its header"))?;
    Ok((str::from_utf8(header).map_err(|_| damaged("its header is not text"))?, data))
}

/// The text of a Python dictionary from the value of `key` on.
fn field<'a>(fields: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = fields.split_once(key)?;
    Some(rest.strip_prefix(['\'', '"'])?.trim_start().strip_prefix(':')?.trim_start())
}

/// Reads a type such as `'<u2'`, and tells whether it is that of booleans.
fn element_type(text: &str) -> Result<(NumberType, bool)> {
    let name = text.strip_prefix(['\'', '"']).and_then(|rest| rest.split(['\'', '"']).next());
    let code = name.unwrap_or_default().trim_start_matches(['<', '>', '|', '=']);
    let (kind, len) = match *code.as_bytes() {
        [b'b', len @ b'1'] | [b'u', len @ (b'1' | b'2' | b'4' | b'8')] => (NumberKind::Unsigned, len),
        [b'i', len @ (b'1' | b'2' | b'4' | b'8')] => (NumberKind::Signed, len),
        [b'f', len @ (b'2' | b'4' | b'8')] => (NumberKind::Float, len),
        _ => {
            let what = name.map_or("records".into(), |name| format!("elements of the type `{name:.16}`"));
            return Err(Format::Npy
                .unsupported(what)
                .with_help("save an array of booleans, whole numbers, or floats of up to 64 bits"));
        }
    };
    let is_big_endian = name.is_some_and(|name| name.starts_with('>'));
    Ok((NumberType { kind, bits: 8 * usize::from(len - b'0'), is_big_endian }, code == "b1"))
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let array = Array::read(file)?;
    let Array { size, layout, .. } = array;
    let scratch =
        Unpacker::bytes(size.width, layout.channels()) + BumpAllocator::bytes::<u8>(array.gathered_len());
    Ok(StillHeader::upright(size, layout, scratch))
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let array = Array::read(file)?;
    let Array { number, strides: [down, across, band_stride], data, .. } = array;
    let region = converter.region();
    let width = region.x.len();
    let bands = array.layout.channels();
    let gathered = scratch.take::<u8>(array.gathered_len());
    let is_planar = !array.is_interleaved() && gathered.is_empty();
    let largest = if array.is_boolean { 1 } else { u64::MAX };
    let mut unpacker = Unpacker::new(converter, if is_planar { bands } else { 1 }, largest, scratch);
    for y in region.y.range() {
        let first = y * down + region.x.start * across;
        if is_planar {
            unpacker
                .push_row(number, (0..bands).map(|band| Run::new(data, first + band * band_stride, width)));
        } else if array.is_interleaved() {
            unpacker.push_row(number, [Run::new(data, first, width * bands)]);
        } else {
            let len = number.bits / 8;
            let indices =
                (0..width).flat_map(|x| (0..bands).map(move |band| first + x * across + band * band_stride));
            for (into, index) in gathered.chunks_exact_mut(len).zip(indices) {
                into.copy_from_slice(&data[index * len..][..len]);
            }
            unpacker.push_row(number, [Run::new(gathered, 0, width * bands)]);
        }
    }
    Ok(())
}
