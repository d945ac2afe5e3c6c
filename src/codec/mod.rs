//! Headers, decoding and encoding. A decoder hands the rows of one region to a sink, while they are in cache.
//!
//! This layer knows nothing of batches, so a row here is always a line of pixels.

mod bmp;
mod encode;
mod exif;
mod format;
mod gif;
pub mod jpeg;
mod levels;
mod png;
mod raw;
mod row_buffer;
mod still;
mod tiff;
mod webp;
mod yuv;

use crate::base::error::{Result, error};
use crate::base::geometry::{Orientation, Region, Size};
use crate::base::pixel::DecodedRows;
use crate::runtime::host::BumpAllocator;
pub use encode::Encoding;
pub use format::Format;
pub use raw::{Plane, RawFrame};
use row_buffer::RowBuffer;
pub use yuv::{ColourMatrix, YuvMatrix};

/// How a source's images are decoded.
#[derive(Clone, Copy)]
pub struct DecodeOptions {
    /// Whether the orientation in the metadata is applied.
    pub exif: bool,
    /// Whether a JPEG that is cut short gives what is there, and not an error.
    pub allow_truncated: bool,
    pub alpha: Alpha,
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
    pub coding: Coding,
}

/// How an image is coded, with what its decoder needs from the header.
pub enum Coding {
    Jpeg(jpeg::JpegFrame),
    /// PNG, WebP, BMP, GIF or TIFF.
    Still(still::StillDecoder),
    Raw(RawFrame),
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
        let mut header = match Format::of(file) {
            Some(Format::Jpeg) => jpeg::header(file, options),
            Some(format) if format.is_supported() => still::header(file, format, options.alpha),
            Some(other) => {
                Err(error!(Sample, "the file is in the {} format, which is not supported", other.name())
                    .with_help("convert it to JPEG, PNG, WebP, BMP, GIF or TIFF"))
            }
            None if file.is_empty() => Err(error!(Sample, "the file is empty")),
            None => Err(error!(Sample, "the file is not an image in a known format")
                .with_help("use JPEG, PNG, WebP, BMP, GIF or TIFF")),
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
        Self { size: raw.size, orientation, coding: Coding::Raw(raw) }
    }

    /// The memory that decoding `region` uses.
    pub fn needs(&self, file_len: usize, region: Region) -> ScratchNeeds {
        let needs = match &self.coding {
            Coding::Jpeg(frame) => frame.needs(file_len, region),
            Coding::Still(still) => still.needs,
            Coding::Raw(_) => ScratchNeeds::default(),
        };
        ScratchNeeds { scratch: needs.scratch + RowBuffer::bytes(region), ..needs }
    }

    /// Gives `sink` every row of `region` once, from the top down.
    pub fn decode(
        &self,
        file: &[u8],
        region: Region,
        scratch: &mut BumpAllocator,
        sink: &mut dyn FnMut(DecodedRows),
    ) -> Result<()> {
        let mut output = RowBuffer::new(region, scratch, sink);
        match &self.coding {
            Coding::Jpeg(frame) => frame.decode(file, region, scratch, &mut output),
            Coding::Still(still) => still.decode(file, region, scratch, &mut output),
            Coding::Raw(raw) => {
                raw.decode(file, region, &mut output);
                Ok(())
            }
        }?;
        output.flush();
        Ok(())
    }
}

/// Runs a library's decoder. A panic on a malformed file is that file's failure, not the pipeline's.
fn catch_decoder_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        Err(error!(Sample, "the decoder gave up: {}", crate::base::error::panic_text(&*panic)))
    })
}
