//! JPEG 2000, as a JP2 file or a bare codestream. The `hayro-jpeg2000` crate decodes the codestream's components.

mod channels;
mod codestream;

use hayro_jpeg2000::{DecodeSettings, DecoderContext, Image};

use self::channels::{Channel, Channels};
use self::codestream::Codestream;
use super::boxes::{Fields, find};
use super::converter::RowConverter;
use super::icc::ColourSpace;
use super::still::StillHeader;
use super::{Format, ScratchNeeds};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Orientation, Size};
use crate::base::pixel::Depth;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Jpeg2000.damaged(cause)
}

/// The contents of the header box, if the file has boxes, and the codestream.
fn parts(file: &[u8]) -> Result<(Option<&[u8]>, &[u8])> {
    if file.starts_with(&[0xff]) {
        return Ok((None, file));
    }
    let header = find(file, b"jp2h").ok_or_else(|| damaged("it has no header"))?;
    Ok((Some(header), find(file, b"jp2c").ok_or_else(|| damaged("it has no picture"))?))
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let (header, bytes) = parts(file)?;
    let stream = Codestream::read(bytes)?;
    let size = stream.size;
    if let Some(header) = header {
        let stated = find(header, b"ihdr").map(Fields);
        let stated = stated.and_then(|mut fields| Some(Size::new(fields.number(4)?, fields.number(4)?)));
        let stated = stated.ok_or_else(|| damaged("its header has no size"))?;
        if stated != size {
            return Err(damaged(format_args!("its header says {stated}, and its picture {size}")));
        }
    }
    if stream.components.iter().all(|component| component.steps != (1, 1)) {
        return Err(Format::Jpeg2000.unsupported("no band of the picture's full size"));
    }
    let layout = Channels::read(header, &stream.components)?.layout;
    let needs = ScratchNeeds { scratch: 0, library: stream.library_bytes(bytes.len()) };
    Ok(StillHeader { size, orientation: Orientation::default(), layout, needs })
}

pub fn colour_space(file: &[u8]) -> Result<ColourSpace<'_>> {
    Ok(ColourSpace::of_profile(parts(file)?.0.and_then(channels::profile)))
}

pub fn decode(file: &[u8], converter: &mut RowConverter) -> Result<()> {
    let (header, bytes) = parts(file)?;
    let Codestream { size, components, .. } = Codestream::read(bytes)?;
    let Channels { list, layout, is_ycc } = Channels::read(header, &components)?;
    // Unless it is strict, the library shows what it can of a damaged file.
    let settings = DecodeSettings { strict: true, ..DecodeSettings::default() };
    let image = Image::from_codestream(bytes, components.len() as u8, &settings).map_err(damaged)?;
    let mut context = DecoderContext::default();
    let decoded = image.decode(&mut context).map_err(damaged)?;
    let region = converter.region();
    converter.expect_window(region);
    for y in region.y.range() {
        converter.push_floats(|row| {
            for (index, channel) in list.iter().enumerate() {
                let samples =
                    &decoded.components()[channel.component].samples()[y * size.width..][region.x.range()];
                fill_channel(channel, samples, layout.depth, row[index..].iter_mut().step_by(list.len()));
            }
            if is_ycc {
                row.chunks_exact_mut(list.len()).for_each(|pixel| ycc_to_rgb(pixel, layout.depth));
            }
        });
    }
    Ok(())
}

/// Takes the library's samples, which are unrounded and never signed, to whole numbers of `depth`.
fn fill_channel<'a>(
    channel: &Channel,
    samples: &[f32],
    depth: Depth,
    into: impl Iterator<Item = &'a mut f32>,
) {
    let bits = channel.numbers.bits;
    let largest = Depth::of_bits(bits, false).white();
    let (offset, gain) = if channel.numbers.is_signed {
        ((1u32 << (bits - 1)) as f32, 1.0)
    } else {
        (0.0, depth.white() / largest)
    };
    for (into, sample) in into.zip(samples) {
        let stored = match &channel.palette {
            Some(palette) => palette[(sample.round() as usize).min(palette.len() - 1)] as f32,
            None => sample.round_ties_even(),
        };
        *into = ((stored.max(0.0).min(largest) - offset) * gain).round_ties_even();
    }
}

fn ycc_to_rgb(pixel: &mut [f32], depth: Depth) {
    let [lowest, highest] = depth.range();
    let neutral = (lowest + highest + 1.0) / 2.0;
    let (luma, blue, red) = (pixel[0], pixel[1] - neutral, pixel[2] - neutral);
    let colour = [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue];
    pixel[..3].copy_from_slice(&colour.map(|level| level.round().clamp(lowest, highest)));
}
