//! Headers, decoding and encoding. A decoder hands the rows of one region to a sink, while they are in cache.
//!
//! This layer knows nothing of batches, so a row here is always a line of pixels.

mod axes;
mod bands;
mod bmp;
mod boxes;
mod converter;
mod deflate;
mod encode;
mod exif;
mod format;
mod gif;
mod heif;
mod icc;
pub mod jpeg;
mod jpeg2000;
mod jpeg_xl;
mod layout;
mod levels;
mod npy;
mod numbers;
mod png;
mod pnm;
mod raw;
mod row_buffer;
mod still;
mod tiff;
mod unpack;
mod webp;
mod yuv;

use crate::base::error::{Result, error};
use crate::base::geometry::{Orientation, Region, Size};
use crate::base::pixel::{Bands, DecodedRows, Depth, KeptBands, PixelType};
use crate::runtime::host::BumpAllocator;
pub use encode::Encoding;
pub use format::Format;
pub use raw::{Plane, RawFrame};
use row_buffer::RowBuffer;
pub use tiff::TiffIndex;
pub use yuv::{ColourMatrix, YuvMatrix};

/// How a source's images are decoded.
#[derive(Clone, Copy)]
pub struct DecodeOptions {
    /// Whether the orientation in the metadata is applied.
    pub exif: bool,
    /// Whether a JPEG that is cut short gives what is there, and not an error.
    pub allow_truncated: bool,
    pub alpha: Alpha,
    pub bands: KeptBands,
    /// Whether colours are converted to sRGB by the file's ICC profile.
    pub to_srgb: bool,
}

impl Default for DecodeOptions {
    fn default() -> Self {
        Self {
            exif: true,
            allow_truncated: false,
            alpha: Alpha::Blend([255; 3]),
            bands: KeptBands::Colours,
            to_srgb: false,
        }
    }
}

/// What becomes of a file's transparency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alpha {
    /// The picture is blended on this red, green and blue.
    Blend([u8; 3]),
    /// The colours are taken as they are stored.
    Drop,
}

/// What is known of an image before it is decoded.
pub struct Header {
    /// The size as stored, before `orientation` is applied.
    pub size: Size,
    pub orientation: Orientation,
    /// The type of the decoded pixels.
    pub pixel: PixelType,
    pub coding: Coding,
}

/// How an image is coded, with what its decoder needs from the header.
pub enum Coding {
    Jpeg(jpeg::JpegFrame),
    /// Any other format of files.
    Still(still::StillDecoder),
    Raw(RawFrame),
    /// A file of any format whose colours are converted to sRGB.
    Converted(Box<icc::SrgbDecoder>),
}

/// The memory that a decode uses.
#[derive(Clone, Copy, Default)]
pub struct ScratchNeeds {
    /// Bytes that the caller provides.
    pub scratch: usize,
    /// The most that a library allocates by itself.
    pub library: usize,
}

impl Header {
    /// Parses a file's header. The format is told by the content.
    pub fn read(file: &[u8], options: DecodeOptions) -> Result<Self> {
        if options.to_srgb
            && let Some(header) = icc::header(file, options)?
        {
            return Ok(header);
        }
        let mut header = match Format::of(file) {
            Some(Format::Jpeg) => jpeg::header(file, options),
            Some(format) if format.is_supported() => still::header(file, format, options),
            Some(other) => {
                Err(error!(Sample, "the file is in the {} format, which is not supported", other.name())
                    .with_help("convert it to JPEG, PNG, WebP, BMP, GIF or TIFF"))
            }
            None if file.is_empty() => Err(error!(Sample, "the file is empty")),
            None => Err(error!(Sample, "the file is not an image in a known format")
                .with_help("use a format such as JPEG, PNG, WebP, AVIF or TIFF")),
        }?;
        if header.size.area() == 0 {
            return Err(error!(Sample, "the image has no pixels: it is {}", header.size));
        }
        if !options.exif {
            header.orientation = Orientation::default();
        }
        Ok(header)
    }

    pub fn of_raw(raw: RawFrame, options: DecodeOptions) -> Self {
        let orientation = if options.exif { raw.orientation } else { Orientation::default() };
        let kept =
            if raw.has_alpha() && options.bands == KeptBands::All { KeptBands::Rgba } else { options.bands };
        let pixel = opaque_pixel_type(if raw.is_grey() { 1 } else { 3 }, kept);
        Self { size: raw.size, orientation, pixel, coding: Coding::Raw(raw) }
    }

    /// The memory that decoding `region` uses.
    pub fn needs(&self, file_len: usize, region: Region) -> ScratchNeeds {
        let needs = match &self.coding {
            Coding::Jpeg(frame) => frame.needs(file_len, region),
            Coding::Still(still) => still.needs(region),
            Coding::Raw(_) => ScratchNeeds::default(),
            Coding::Converted(converted) => converted.needs(file_len, region),
        };
        let narrow_rows =
            if self.widened_bands().is_some() { RowBuffer::bytes(region, PixelType::Rgb8) } else { 0 };
        ScratchNeeds { scratch: needs.scratch + RowBuffer::bytes(region, self.pixel) + narrow_rows, ..needs }
    }

    /// Gives `sink` every row of `region` once, from the top down.
    pub fn decode(
        &self,
        file: &[u8],
        region: Region,
        scratch: &mut BumpAllocator,
        sink: &mut dyn FnMut(DecodedRows),
    ) -> Result<()> {
        let mut output = RowBuffer::new(region, self.pixel, scratch, sink);
        if let Some(bands) = self.widened_bands() {
            let widen = &mut |rows: DecodedRows| {
                for row in rows.pixels[..rows.size.area()].chunks_exact(rows.size.width) {
                    bands::from_rgb8(row, bands, bytemuck::cast_slice_mut(output.next_row()));
                }
            };
            let mut narrow = RowBuffer::new(region, PixelType::Rgb8, scratch, widen);
            self.decode_into(file, region, scratch, &mut narrow)?;
            output.flush();
            return Ok(());
        }
        self.decode_into(file, region, scratch, &mut output)
    }

    /// The bands of a picture whose decoder writes only pixels of 8 bits, where those have to become floats.
    fn widened_bands(&self) -> Option<Bands> {
        match (&self.coding, self.pixel) {
            (Coding::Raw(raw), _) if raw.has_alpha() => None,
            (Coding::Jpeg(_) | Coding::Raw(_), PixelType::Bands(bands)) => Some(bands),
            _ => None,
        }
    }

    fn decode_into(
        &self,
        file: &[u8],
        region: Region,
        scratch: &mut BumpAllocator,
        output: &mut RowBuffer,
    ) -> Result<()> {
        match &self.coding {
            Coding::Jpeg(frame) => frame.decode(file, region, scratch, output)?,
            Coding::Still(still) => still.decode(file, region, self.pixel, scratch, output)?,
            Coding::Raw(raw) if raw.has_alpha() && self.pixel != PixelType::Rgb8 => {
                raw.decode_with_alpha(file, region, output)
            }
            Coding::Raw(raw) => raw.decode(file, region, output),
            Coding::Converted(converted) => converted.decode(file, region, self.pixel, scratch, output)?,
        }
        output.flush();
        Ok(())
    }
}

/// The pixel type of a JPEG or a plain frame, which has 1, 3 or 4 `components` of 8 bits and no alpha.
fn opaque_pixel_type(components: usize, kept: KeptBands) -> PixelType {
    let bands = |count, has_alpha| PixelType::Bands(Bands { count, has_alpha, depth: Depth::U8 });
    match kept {
        KeptBands::Rgba => bands(4, true),
        KeptBands::All if components != 3 => bands(components, false),
        KeptBands::All | KeptBands::Colours => PixelType::Rgb8,
    }
}

/// Runs a library's decoder. A panic on a malformed file is that file's failure, not the pipeline's.
fn catch_decoder_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        Err(error!(Sample, "the decoder gave up: {}", crate::base::error::panic_text(&*panic)))
    })
}
