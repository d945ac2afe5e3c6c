//! The first frame of a GIF, through the `gif` crate, on the canvas that Pillow gives it.

use std::io::Read;

use gif::Decoder;

use super::Format;
use super::converter::RowConverter;
use super::layout::{ColourModel, SampleLayout};
use super::still::StillHeader;
use crate::base::error::{Error, Result};
use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

const EXTENSION: u8 = b'!';
const FRAME: u8 = b',';
const TRAILER: u8 = b';';
/// The extension that names the transparent colour.
const GRAPHIC_CONTROL: u8 = 0xf9;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Gif.damaged(cause)
}

/// The file up to its first frame without the metadata, which the library would copy, and then the rest.
fn without_metadata(file: &[u8]) -> Option<impl Read> {
    let flags = file.get(10)?;
    let palette_len = if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let (screen, mut rest) = file.split_at_checked(13 + palette_len)?;
    let mut control: &[u8] = &[];
    loop {
        match *rest {
            [FRAME, ..] => return Some(screen.chain(control).chain(rest)),
            [] | [TRAILER, ..] => return None,
            [EXTENSION, label, ..] => {
                let mut len = 2;
                while *rest.get(len)? != 0 {
                    len += 1 + usize::from(rest[len]);
                }
                if label == GRAPHIC_CONTROL {
                    control = &rest[..=len];
                }
                rest = &rest[len + 1..];
            }
            _ => rest = &rest[1..],
        }
    }
}

/// A decoder that has read up to the first frame's pixels.
struct FirstFrame<R: Read> {
    decoder: Decoder<R>,
    /// The GIF's logical screen, enlarged to hold a frame that reaches beyond it.
    canvas: Size,
    /// Where the frame lies on the canvas.
    region: Region,
    /// The palette index of the transparent colour.
    transparent: Option<u8>,
}

fn open(file: &[u8]) -> Result<FirstFrame<impl Read>> {
    let no_frame = || damaged("it ends before its first frame");
    let mut decoder = Decoder::new(without_metadata(file).ok_or_else(no_frame)?).map_err(damaged)?;
    let frame = decoder.next_frame_info().map_err(damaged)?.ok_or_else(no_frame)?;
    let span = |start: u16, len: u16| Span::new(start.into(), usize::from(start) + usize::from(len));
    let region = Region { x: span(frame.left, frame.width), y: span(frame.top, frame.height) };
    let transparent = frame.transparent;
    // A code has at least 3 bits, and stands for at most 4,096 pixels.
    if !(1..=file.len().saturating_mul(4096 * 8 / 3)).contains(&region.size().area()) {
        return Err(damaged(format_args!(
            "its {} bytes cannot hold a frame of {}",
            file.len(),
            region.size()
        )));
    }
    let canvas =
        Size::new(region.y.end.max(decoder.height().into()), region.x.end.max(decoder.width().into()));
    Ok(FirstFrame { decoder, canvas, region, transparent })
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let FirstFrame { canvas, region, transparent, .. } = open(file)?;
    let scratch = BumpAllocator::bytes::<u8>(region.size().area()) + BumpAllocator::bytes::<u8>(canvas.width);
    let layout = SampleLayout::of_model(ColourModel::Indexed { has_alpha: transparent.is_some() }, Depth::U8);
    Ok(StillHeader::upright(canvas, layout, scratch))
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let FirstFrame { mut decoder, canvas, region, transparent } = open(file)?;
    let colours = converter.palette_mut();
    for (colour, stored) in colours.iter_mut().zip(decoder.palette().map_err(damaged)?.chunks_exact(3)) {
        colour[..3].copy_from_slice(stored);
    }
    if let Some(index) = transparent {
        colours[usize::from(index)][3] = 0;
    }
    let indices = scratch.take::<u8>(region.size().area());
    decoder.read_into_buffer(indices).map_err(damaged)?;
    let row = scratch.take::<u8>(canvas.width);
    for y in 0..canvas.height {
        row.fill(transparent.unwrap_or(0));
        if region.y.range().contains(&y) {
            row[region.x.range()]
                .copy_from_slice(&indices[(y - region.y.start) * region.x.len()..][..region.x.len()]);
        }
        converter.push_row(row);
    }
    Ok(())
}
