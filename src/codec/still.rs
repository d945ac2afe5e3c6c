//! The formats that a library decodes whole: PNG, WebP, BMP, GIF and TIFF. Of an animation or a
//! document, the first picture counts.

use std::io::Cursor;

use image::{ImageDecoder, ImageFormat, ImageReader};

use super::{Coding, Header, Needs, Strip, exif, guarded, png, tiff};
use crate::error::{Error, Result, error};
use crate::geometry::{Orientation, Pixel, Region, Size, pixel};
use crate::runtime::host::Carver;

pub struct Still {
    format: ImageFormat,
    samples: Samples,
}

/// How the library lays out a pixel: grey or RGB, perhaps with alpha after it.
#[derive(Clone, Copy)]
pub struct Samples {
    pub channels: usize,
    /// Of one sample: 1, 2, or 4 for a float.
    pub bytes: usize,
}

fn failure(format: ImageFormat, cause: impl std::fmt::Display) -> Error {
    error!(
        Sample,
        "the {} file is damaged, cut short or of a kind that is not supported: {cause}",
        name(format)
    )
    .with_help("fetch it again, or convert it to an 8-bit RGB PNG")
}

fn name(format: ImageFormat) -> String {
    format!("{format:?}").to_uppercase()
}

fn open(file: &[u8], format: ImageFormat) -> image::ImageResult<impl ImageDecoder> {
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    // The pipeline's own limits apply, and name the setting to change.
    reader.no_limits();
    reader.into_decoder()
}

pub fn header(file: &[u8]) -> Result<Header> {
    use ImageFormat::{Bmp, Gif, Png, Tiff, WebP};
    let format = match image::guess_format(file) {
        Ok(format @ (Png | WebP | Bmp | Gif | Tiff)) => format,
        _ if tiff::is_big(file) => Tiff,
        other => {
            let found = other.map_or("not an image in a known format".into(), name);
            return Err(
                error!(Sample, "the file is {found}").with_help("use JPEG, PNG, WebP, BMP, GIF or TIFF")
            );
        }
    };
    let (size, orientation, samples) = guarded(|| match format {
        Png => png::header(file).map_err(|cause| failure(format, cause)),
        Tiff if tiff::is_indexed(file) => tiff::header(file).map_err(|cause| failure(format, cause)),
        _ => library_header(file, format).map_err(|cause| failure(format, cause)),
    })?;
    Ok(Header { size, orientation, coding: Coding::Still(Still { format, samples }) })
}

fn library_header(file: &[u8], format: ImageFormat) -> image::ImageResult<(Size, Orientation, Samples)> {
    let mut decoder = open(file, format)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let channels = usize::from(colour.channel_count());
    let orientation = match format {
        ImageFormat::WebP => {
            let (exif, xmp) = (decoder.exif_metadata().ok().flatten(), decoder.xmp_metadata().ok().flatten());
            exif::orientation(exif.as_deref(), xmp.as_deref())
        }
        _ => Orientation::from_exif(decoder.orientation().map_or(1, |orientation| orientation.to_exif())),
    };
    let samples = Samples { channels, bytes: usize::from(colour.bytes_per_pixel()) / channels };
    Ok((Size::new(height as usize, width as usize), orientation, samples))
}

impl Still {
    fn pixel_bytes(&self) -> usize {
        self.samples.channels * self.samples.bytes
    }

    pub fn needs(&self, size: Size, file_len: usize) -> Needs {
        let whole = size.area() * self.pixel_bytes();
        let library = match self.format {
            // These two write straight into the buffer, and keep a few rows.
            ImageFormat::Png | ImageFormat::Bmp => 4 * size.width * self.pixel_bytes(),
            _ => whole.max(4 * size.area()) + file_len,
        };
        Needs { scratch: Carver::bytes::<u8>(whole), library }
    }

    pub fn decode(
        &self,
        file: &[u8],
        size: Size,
        region: Region,
        scratch: &mut Carver,
        strip: &mut Strip,
    ) -> Result<()> {
        let whole = scratch.take::<u8>(size.area() * self.pixel_bytes());
        // An animation's first picture need not cover the canvas.
        whole.fill(0);
        let format = self.format;
        guarded(|| match format {
            ImageFormat::Png => {
                png::decode(file, self.samples, whole).map_err(|cause| failure(format, cause))
            }
            ImageFormat::Tiff if tiff::is_indexed(file) => {
                tiff::decode(file, whole).map_err(|cause| failure(format, cause))
            }
            _ => open(file, format)
                .and_then(|decoder| decoder.read_image(whole))
                .map_err(|cause| failure(format, cause)),
        })?;
        for y in region.y.range() {
            let row = &whole[(y * size.width + region.x.start) * self.pixel_bytes()..];
            let row = &row[..region.x.len() * self.pixel_bytes()];
            let (channels, into) = (self.samples.channels, strip.next_row());
            match self.samples.bytes {
                1 => to_rgb(row, channels, into, |sample: u8| sample),
                2 => to_rgb(row, channels, into, |sample: u16| ((u32::from(sample) + 128) / 257) as u8),
                _ => to_rgb(row, channels, into, |sample: f32| (sample * 255.0).round() as u8),
            }
        }
        Ok(())
    }
}

/// Alpha is dropped, not blended, as by Pillow's `convert("RGB")`.
fn to_rgb<T: bytemuck::Pod>(row: &[u8], channels: usize, into: &mut [Pixel], level: impl Fn(T) -> u8) {
    let pixels = into.iter_mut().zip(bytemuck::cast_slice::<u8, T>(row).chunks_exact(channels));
    if channels < 3 {
        pixels.for_each(|(into, from)| *into = pixel(level(from[0]), level(from[0]), level(from[0])));
    } else {
        pixels.for_each(|(into, from)| *into = pixel(level(from[0]), level(from[1]), level(from[2])));
    }
}
