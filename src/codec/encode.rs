//! Writes a picture as a JPEG or PNG file.

use bytes::Bytes;

use super::jpeg::writer;
use crate::base::error::{FailureCause, Result, error};
use crate::base::geometry::Size;

/// The kind of file that an output's pictures become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Baseline JPEG with 4:2:0 sampling, and libjpeg's tables for a `quality` from 1 to 100.
    Jpeg {
        quality: u8,
    },
    Png,
}

impl Encoding {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Jpeg { .. } => "jpg",
            Self::Png => "png",
        }
    }

    /// Encodes a picture whose `levels` are grey, or red, green and blue, line after line.
    pub fn encode(self, levels: &[u8], size: Size) -> Result<Bytes> {
        let is_grey = levels.len() == size.area();
        let mut file = Vec::with_capacity(levels.len() / 8);
        match self {
            Self::Jpeg { quality } => write_jpeg(levels, size, quality, &mut file)?,
            Self::Png => write_png(levels, size, is_grey, &mut file)
                .map_err(|cause| error!(Sample, "cannot encode {size} pixels as PNG: {cause}"))?,
        }
        file.shrink_to_fit();
        Ok(file.into())
    }
}

fn write_jpeg(levels: &[u8], size: Size, quality: u8, file: &mut Vec<u8>) -> Result<()> {
    if size.width.max(size.height) > writer::MAX_SIDE {
        return Err(error!(Sample, "the picture is {size}, and a side of a JPEG is at most 65535")
            .with_help("resize it, or set `encode = \"png\"`")
            .caused_by(FailureCause::TooLarge));
    }
    writer::write(levels, size, quality, file);
    Ok(())
}

fn write_png(levels: &[u8], size: Size, is_grey: bool, file: &mut Vec<u8>) -> Result<(), png::EncodingError> {
    let mut encoder = png::Encoder::new(file, size.width as u32, size.height as u32);
    encoder.set_color(if is_grey { png::ColorType::Grayscale } else { png::ColorType::Rgb });
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(levels)?;
    writer.finish()
}
