//! One region of a lossy WebP, through libwebp. It stops below the region, and makes no pixels outside it.

use libwebp_sys::{VP8StatusCode, WEBP_CSP_MODE, WebPDecode, WebPDecoderConfig, WebPRGBABuffer};

use super::damaged;
use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Size, Span};
use crate::codec::converter::RowConverter;
use crate::runtime::host::BumpAllocator;

/// What is decoded of an axis of `len` pixels. The library upsamples colour as if the window's edges were the
/// picture's, which changes the outermost pixels, and it begins a window at an even pixel.
fn with_margin(wanted: Span, len: usize) -> Span {
    Span::new(wanted.start.saturating_sub(1) & !1, (wanted.end + 1).next_multiple_of(2).min(len))
}

pub fn decode(
    file: &[u8],
    size: Size,
    channels: usize,
    scratch: &mut BumpAllocator,
    converter: &mut RowConverter,
) -> Result<()> {
    let wanted = converter.region();
    let window = Region { x: with_margin(wanted.x, size.width), y: with_margin(wanted.y, size.height) };
    let stride = channels * window.x.len();
    let samples = scratch.take::<u8>(window.y.len() * stride);

    let mut config =
        WebPDecoderConfig::new().map_err(|()| error!(Internal, "libwebp has the wrong version"))?;
    config.options.use_cropping = 1;
    config.options.crop_left = window.x.start as i32;
    config.options.crop_top = window.y.start as i32;
    config.options.crop_width = window.x.len() as i32;
    config.options.crop_height = window.y.len() as i32;
    config.output.colorspace = if channels == 4 { WEBP_CSP_MODE::MODE_RGBA } else { WEBP_CSP_MODE::MODE_RGB };
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        WebPRGBABuffer { rgba: samples.as_mut_ptr(), stride: stride as i32, size: samples.len() };
    // SAFETY: both buffers have the lengths given, and the library checks the window against them and the picture.
    match unsafe { WebPDecode(file.as_ptr(), file.len(), &raw mut config) } {
        VP8StatusCode::VP8_STATUS_OK => {}
        VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA => return Err(damaged("its image data ends early")),
        // The library also reports damaged alpha as a lack of memory.
        _ => return Err(damaged("its image data is corrupt")),
    }

    converter.expect_window(window);
    for row in samples.chunks_exact(stride) {
        converter.push_row(row);
    }
    Ok(())
}
