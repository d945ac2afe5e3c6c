//! BMP, through the `image` crate.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::error::UnsupportedErrorKind;
use image::{ImageDecoder, ImageError};

use super::converter::RowConverter;
use super::layout::SampleLayout;
use super::still::StillHeader;
use super::{Format, ScratchNeeds};
use crate::base::error::{Error, Result};
use crate::base::geometry::{Orientation, Size};
use crate::base::pixel::Depth;
use crate::runtime::host::BumpAllocator;

/// Rewords the library's error as an unsupported or a damaged file.
fn sample_error(cause: ImageError) -> Error {
    match cause {
        ImageError::Unsupported(cause) => match cause.kind() {
            UnsupportedErrorKind::GenericFeature(what) => {
                Format::Bmp.unsupported(format_args!("this coding ({what})"))
            }
            _ => Format::Bmp.unsupported("this coding"),
        },
        _ => Format::Bmp.damaged(cause),
    }
}

pub fn read_header(file: &[u8]) -> Result<StillHeader> {
    let decoder = BmpDecoder::new(Cursor::new(file)).map_err(sample_error)?;
    let (width, height) = decoder.dimensions();
    let size = Size::new(height as usize, width as usize);
    // The library keeps one row.
    let needs = ScratchNeeds {
        scratch: BumpAllocator::bytes::<u8>(decoder.total_bytes() as usize),
        library: 4 * size.width,
    };
    let layout = SampleLayout::of_channels(decoder.color_type().channel_count().into(), Depth::U8);
    Ok(StillHeader { size, orientation: Orientation::default(), layout, needs })
}

pub fn decode(file: &[u8], scratch: &mut BumpAllocator, converter: &mut RowConverter) -> Result<()> {
    let decoder = BmpDecoder::new(Cursor::new(file)).map_err(sample_error)?;
    let row_len = decoder.dimensions().0 as usize * usize::from(decoder.color_type().channel_count());
    let whole = scratch.take(decoder.total_bytes() as usize);
    // Run-length coding may pass over pixels.
    whole.fill(0);
    decoder.read_image(whole).map_err(sample_error)?;
    for row in whole.chunks_exact(row_len) {
        converter.push_row(row);
    }
    Ok(())
}
