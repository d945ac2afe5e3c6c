//! Takes a lossy picture from XYB to primaries other than sRGB's.
//!
//! On its own way there, the library would first squeeze the colours into sRGB's gamut.

use jxl_color::{
    ColorEncodingWithProfile, ColorTransform, ColourEncoding, ColourSpace, EnumColourEncoding, NullCms,
    Primaries, RenderingIntent, ToneMapping, TransferFunction, WhitePoint,
};
use jxl_oxide::{FrameBuffer, ImageHeader, JxlImage};
use jxl_oxide_common::BundleDefault;

use super::damaged;
use crate::base::error::Result;
use crate::codec::Format;

/// How many pixels are converted at a time.
const RUN: usize = 1024;

/// Asks the library for XYB if the picture is one of these, and then gives the transform that is left to do.
pub fn take_over(image: &mut JxlImage, header: ImageHeader) -> Result<Option<ColorTransform>> {
    let mut metadata = header.metadata;
    let stated = match image.original_icc() {
        Some(profile) => {
            ColorEncodingWithProfile::with_icc(profile).ok().map(|parsed| parsed.encoding().clone())
        }
        None => Some(metadata.colour_encoding.clone()),
    };
    let Some(ColourEncoding::Enum(target)) = stated else { return Ok(None) };
    let has_srgb_primaries = target.primaries == Primaries::Srgb && target.white_point == WhitePoint::D65;
    if !metadata.xyb_encoded || target.colour_space != ColourSpace::Rgb || has_srgb_primaries {
        return Ok(None);
    }
    // Without a profile, the library converts frames that are kept or blended whatever is asked for.
    let is_one_frame = image.frame_header(0).is_some_and(|frame| frame.is_last && frame.resets_canvas);
    if !is_one_frame && image.original_icc().is_none() {
        return Err(Format::JpegXl.unsupported("several lossy frames in a wide gamut"));
    }

    // Row by row, how much sRGB's red, green and blue have of each of the picture's primaries.
    let mut shares = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    let linear_srgb = EnumColourEncoding::srgb_linear(RenderingIntent::Relative);
    let linear_target = EnumColourEncoding { tf: TransferFunction::Linear, ..target };
    let plain_tones = ToneMapping::default_with_context(());
    let opsin = &mut metadata.opsin_inverse_matrix;
    let [from, to] = [linear_srgb.clone(), linear_target].map(ColorEncodingWithProfile::new);
    let to_target = ColorTransform::new(&from, &to, opsin, &plain_tones, &NullCms).map_err(damaged)?;
    to_target.run(&mut shares.each_mut().map(|row| row.as_mut_slice())).map_err(damaged)?;

    // With those in the matrix that ends XYB's decoding, what the library takes for sRGB's primaries are the picture's.
    let to_srgb = opsin.inv_mat;
    opsin.inv_mat = shares
        .map(|row| [0, 1, 2].map(|column| (0..3).map(|index| row[index] * to_srgb[index][column]).sum()));
    let xyb = EnumColourEncoding::xyb(RenderingIntent::Perceptual);
    let with_curve = EnumColourEncoding { tf: target.tf, ..linear_srgb };
    let [from, to] = [xyb.clone(), with_curve].map(ColorEncodingWithProfile::new);
    image.request_color_encoding(xyb);
    ColorTransform::new(&from, &to, opsin, &metadata.tone_mapping, &NullCms).map(Some).map_err(damaged)
}

/// Converts the first three channels of each pixel.
pub fn convert(transform: &ColorTransform, picture: &mut FrameBuffer) -> Result<()> {
    let channels = picture.channels();
    let mut planes = [[0.0; RUN]; 3];
    for run in picture.buf_mut().chunks_mut(RUN * channels) {
        for (index, pixel) in run.chunks_exact(channels).enumerate() {
            planes.iter_mut().zip(pixel).for_each(|(plane, &sample)| plane[index] = sample);
        }
        transform.run(&mut planes.each_mut().map(|plane| plane.as_mut_slice())).map_err(damaged)?;
        for (index, pixel) in run.chunks_exact_mut(channels).enumerate() {
            planes.iter().zip(pixel).for_each(|(plane, sample)| *sample = plane[index]);
        }
    }
    Ok(())
}
