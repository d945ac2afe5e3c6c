//! The "stills", which are all formats but JPEG. Of an animation or a document, the first picture counts.
//!
//! Each format has two functions. `read_header` finds all that decoding will allocate, and itself allocates at most a
//! few MiB, whatever the file claims. `decode` gives rows to a [`RowConverter`], at least as far as its region.

use super::converter::RowConverter;
use super::icc::ColourSpace;
use super::layout::SampleLayout;
use super::{
    Coding, DecodeOptions, Format, Header, RowBuffer, ScratchNeeds, bmp, catch_decoder_panic, gif, npy, png,
    pnm, tiff, webp,
};
use super::{heif, jpeg_xl, jpeg2000};
use crate::base::error::Result;
use crate::base::geometry::{Orientation, Region, Size};
use crate::base::pixel::PixelType;
use crate::runtime::host::BumpAllocator;

/// What any of the libraries allocates for tables and buffers of a fixed size.
const LIBRARY_BASE: usize = 1 << 20;

/// Decodes one still with its format's library.
pub struct StillDecoder {
    format: Format,
    options: DecodeOptions,
    layout: SampleLayout,
    needs: ScratchNeeds,
    /// What a TIFF needs beyond that.
    by_region: Option<tiff::RegionNeeds>,
}

/// What a format's `read_header` finds.
pub struct StillHeader {
    pub size: Size,
    pub orientation: Orientation,
    /// The samples in the rows that `decode` gives.
    pub layout: SampleLayout,
    /// The memory that `decode` uses, beside that of the converter.
    pub needs: ScratchNeeds,
}

impl StillHeader {
    /// For a format that stores no orientation, and whose decoder takes only `scratch` bytes.
    pub fn upright(size: Size, layout: SampleLayout, scratch: usize) -> Self {
        Self {
            size,
            orientation: Orientation::default(),
            layout,
            needs: ScratchNeeds { scratch, library: 0 },
        }
    }
}

/// The product of sizes that a file claims. The cap is above any limit, yet low enough for sums not to overflow.
pub fn capped_product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul).min(usize::MAX >> 8)
}

pub fn header(file: &[u8], format: Format, mut options: DecodeOptions) -> Result<Header> {
    if format == Format::Npy && npy::has_spare_band(file) {
        options.alpha = super::Alpha::Drop;
    }
    let mut by_region = None;
    let StillHeader { size, orientation, layout, mut needs } = catch_decoder_panic(|| match format {
        Format::Png => png::read_header(file),
        Format::Avif | Format::Heic => heif::read_header(file, format),
        Format::JpegXl => jpeg_xl::read_header(file),
        Format::Jpeg2000 => jpeg2000::read_header(file),
        Format::WebP => webp::read_header(file),
        Format::Bmp => bmp::read_header(file),
        Format::Gif => gif::read_header(file),
        Format::Tiff => {
            let (header, needs) = tiff::read_header(file)?;
            by_region = Some(needs);
            Ok(header)
        }
        Format::Pnm => pnm::read_header(file),
        Format::Npy => npy::read_header(file),
        Format::Jpeg | Format::Other(_) => unreachable!("the caller takes these"),
    })?;
    needs.library += LIBRARY_BASE;
    let layout = layout.taken_by(options);
    let pixel = layout.pixel_type(options)?;
    Ok(Header {
        size,
        orientation,
        pixel,
        coding: Coding::Still(StillDecoder { format, options, layout, needs, by_region }),
    })
}

impl StillDecoder {
    pub(super) fn needs(&self, region: Region) -> ScratchNeeds {
        let further = self.by_region.map_or(ScratchNeeds::default(), |needs| needs.of(region));
        ScratchNeeds {
            scratch: self.needs.scratch + further.scratch + RowConverter::bytes(region, self.layout),
            library: self.needs.library + further.library,
        }
    }

    pub(super) fn decode(
        &self,
        file: &[u8],
        region: Region,
        pixel: PixelType,
        scratch: &mut BumpAllocator,
        output: &mut RowBuffer,
    ) -> Result<()> {
        let converter = &mut RowConverter::new(region, self.layout, pixel, self.options, scratch, output);
        catch_decoder_panic(|| match self.format {
            Format::Png => png::decode(file, scratch, converter),
            Format::Avif | Format::Heic => heif::decode(file, self.format, scratch, converter),
            Format::JpegXl => jpeg_xl::decode(file, converter),
            Format::Jpeg2000 => jpeg2000::decode(file, converter),
            Format::WebP => webp::decode(file, scratch, converter),
            Format::Bmp => bmp::decode(file, scratch, converter),
            Format::Gif => gif::decode(file, scratch, converter),
            Format::Tiff => tiff::decode(file, scratch, converter),
            Format::Pnm => pnm::decode(file, scratch, converter),
            Format::Npy => npy::decode(file, scratch, converter),
            Format::Jpeg | Format::Other(_) => unreachable!("these are no stills"),
        })
    }
}

/// What a still says of its colours.
pub fn colour_space(file: &[u8], format: Format) -> Result<ColourSpace<'_>> {
    match format {
        Format::Png => png::colour_space(file),
        Format::WebP => webp::colour_space(file),
        Format::Tiff => tiff::colour_space(file),
        Format::Avif | Format::Heic => heif::colour_space(file, format),
        Format::JpegXl => jpeg_xl::colour_space(file),
        Format::Jpeg2000 => jpeg2000::colour_space(file),
        _ => Ok(ColourSpace::Unstated),
    }
}
