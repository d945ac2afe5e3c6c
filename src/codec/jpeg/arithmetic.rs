//! JPEGs with arithmetic coding, which `zune-jpeg` decodes as far as their planes.

use smallvec::SmallVec;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::frame::{Component, JpegFrame};
use super::markers::{EOI, SOS, is_metadata, next_segment};
use super::planes::{ComponentPlane, PlaneConverter};
use super::{cut_short, damaged};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::codec::{ScratchNeeds, catch_decoder_panic};
use crate::runtime::host::BumpAllocator;

/// The room for the copy that [`without_metadata`] makes.
fn copy_len(file_len: usize) -> usize {
    file_len + 2
}

fn plane_size(frame: &JpegFrame, component: &Component) -> Size {
    frame.sampling(component).size
}

pub fn needs(frame: &JpegFrame, file_len: usize) -> ScratchNeeds {
    let planes = frame
        .components
        .iter()
        .map(|component| BumpAllocator::bytes::<u8>(plane_size(frame, component).area()));
    let blocks: usize = frame.components.iter().map(|component| component.across() * component.down()).sum();
    // The library keeps every coefficient, in up to 32 bits, and a mask for each block until the last scan. It also has tables,
    // a few rows of MCUs, and a copy of any metadata between the scans.
    let library = (frame.mcus().height + 8) * frame.mcus().width * blocks * 264 + file_len + (256 << 10);
    ScratchNeeds { scratch: BumpAllocator::bytes::<u8>(copy_len(file_len)) + planes.sum::<usize>(), library }
}

pub fn decode(
    frame: &JpegFrame,
    file: &[u8],
    scratch: &mut BumpAllocator,
    converter: &mut PlaneConverter,
) -> Result<()> {
    if !frame.has_end && !frame.allow_truncated {
        return Err(cut_short());
    }
    let stripped = without_metadata(file, scratch.take(copy_len(file.len())))?;
    let plane = |size: Size| ComponentPlane { samples: scratch.take(size.area()), size, left: 0 };
    let mut planes: SmallVec<[_; 4]> =
        frame.components.iter().map(|component| plane_size(frame, component)).map(plane).collect();
    // Whatever the file does not reach is grey.
    for plane in &mut planes {
        plane.samples.fill(128);
    }
    catch_decoder_panic(|| {
        // Unless it is strict, the library drops a damaged scan and gives a wrong picture with no error.
        let outcome = match decode_planes(stripped, &mut planes, frame.has_end) {
            // Strict mode also refuses scans in an unusual order, which libjpeg decodes.
            Err(DecodeErrors::SosError(_)) => decode_planes(stripped, &mut planes, false),
            outcome => outcome,
        };
        outcome.map_err(|cause| damaged(cause.to_string().trim()))
    })?;
    converter.convert_rows(&planes, usize::MAX);
    Ok(())
}

fn decode_planes(file: &[u8], planes: &mut [ComponentPlane], strict: bool) -> Result<(), DecodeErrors> {
    let options = DecoderOptions::default()
        .set_max_width(1 << 16)
        .set_max_height(1 << 16)
        .set_strict_mode(strict)
        .jpeg_set_out_colorspace(ColorSpace::Luma);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers()?;
    let strides: SmallVec<[_; 4]> = planes.iter().map(|plane| plane.size.width).collect();
    let mut samples: SmallVec<[_; 4]> = planes.iter_mut().map(|plane| &mut *plane.samples).collect();
    let mut session = decoder.raw_output();
    session.set_input_complete();
    session.decode_into_planes_strided(&mut samples, &strides)
}

/// Copies what the planes depend on. The library refuses some metadata that libjpeg passes over.
fn without_metadata<'a>(file: &[u8], copy: &'a mut [u8]) -> Result<&'a [u8]> {
    let mut len = 0;
    let mut append = |bytes: &[u8]| {
        copy[len..][..bytes.len()].copy_from_slice(bytes);
        len += bytes.len();
    };
    append(&file[..2]);
    let mut offset = 2;
    loop {
        let (marker, contents) = next_segment(file, offset)?;
        offset = contents.end;
        match marker {
            SOS => break append(&file[contents.start - 4..]),
            _ if is_metadata(marker) => {}
            _ => append(&file[contents.start - 4..offset]),
        }
    }
    append(&[0xff, EOI]);
    Ok(&copy[..len])
}
