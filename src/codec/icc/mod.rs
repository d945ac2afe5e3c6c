//! Converts a picture to sRGB by its ICC profile, before alpha is blended.
//!
//! The file's decoder gives every band as it is stored. Each row is converted, and then goes the way of a still's.

mod cache;
mod profile;
mod transform;

use std::borrow::Cow;

use self::transform::{Conversion, Transform};
use super::converter::RowConverter;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::{
    Coding, DecodeOptions, Format, Header, RowBuffer, ScratchNeeds, catch_decoder_panic, jpeg, still,
};
use crate::base::error::{Error, FailureCause, Result, error};
use crate::base::geometry::Region;
use crate::base::pixel::{DecodedRows, Depth, KeptBands, PixelType};
use crate::runtime::host::BumpAllocator;

/// The largest profile that is read. Those of printing presses have up to 3 MB.
pub const MAX_PROFILE_BYTES: usize = 4 << 20;

/// What making a transform allocates, beside what goes by the profile's length.
const TRANSFORM_BYTES: usize = 8 << 20;

const KEEP_STORED: &str = "set `source.colour = \"stored\"` to take the file's values as they are";

/// What a file says of its colours.
#[derive(Clone, PartialEq)]
pub enum ColourSpace<'a> {
    Unstated,
    Profile(Cow<'a, [u8]>),
    /// The code points of ITU-T H.273.
    Codes {
        primaries: u8,
        transfer: u8,
    },
}

impl<'a> ColourSpace<'a> {
    pub fn of_profile(profile: Option<&'a [u8]>) -> Self {
        profile.map_or(Self::Unstated, |profile| Self::Profile(profile.into()))
    }

    fn profile_len(&self) -> usize {
        if let Self::Profile(profile) = self { profile.len() } else { 0 }
    }

    fn of_file(file: &'a [u8]) -> Result<Self> {
        match Format::of(file) {
            Some(Format::Jpeg) => jpeg::colour_space(file),
            Some(format) => catch_decoder_panic(|| still::colour_space(file, format)),
            None => Ok(Self::Unstated),
        }
    }
}

/// The error for a profile that cannot be used.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Sample, "the file's ICC profile is damaged: {cause}")
        .with_help(format_args!("save the file anew, or {KEEP_STORED}"))
        .caused_by(FailureCause::Damaged)
}

/// The error for a picture that would need tone mapping.
pub fn high_dynamic_range() -> Error {
    cannot_convert("the picture has a high dynamic range (PQ or HLG)")
}

fn cannot_convert(cause: impl std::fmt::Display) -> Error {
    error!(Sample, "the colours cannot be converted to sRGB: {cause}").with_help(KEEP_STORED)
}

/// Decodes a picture whose colours are not sRGB.
pub struct SrgbDecoder {
    /// The header that gives every band.
    stored: Header,
    /// The samples of a converted row.
    layout: SampleLayout,
    options: DecodeOptions,
    /// The most that finding the transform again allocates. The cache may have dropped it by then.
    library_bytes: usize,
}

/// The header of a file that has to be converted. `None` if it states no colours, or those of sRGB.
pub fn header(file: &[u8], options: DecodeOptions) -> Result<Option<Header>> {
    let space = ColourSpace::of_file(file)?;
    let Conversion::By(transform) = cache::conversion(&space)? else { return Ok(None) };
    let stored = Header::read(file, DecodeOptions { bands: KeptBands::All, to_srgb: false, ..options })?;
    let bands = stored.pixel.bands();
    if !transform.takes(bands.colours()) {
        return Err(cannot_convert(format_args!(
            "the profile is for {}, and the picture has {bands}",
            transform.model.name()
        )));
    }
    if matches!(bands.depth, Depth::Signed(_)) {
        return Err(cannot_convert(format_args!("the picture has {bands}")));
    }
    let layout = SampleLayout {
        model: if bands.colours() == 1 { ColourModel::Grey } else { ColourModel::Rgb },
        further: 0,
        alpha: if bands.has_alpha { AlphaSample::Straight } else { AlphaSample::None },
        depth: bands.depth,
    };
    let library_bytes = TRANSFORM_BYTES + 16 * space.profile_len();
    Ok(Some(Header {
        size: stored.size,
        orientation: stored.orientation,
        pixel: layout.pixel_type(options)?,
        coding: Coding::Converted(Box::new(SrgbDecoder { stored, layout, options, library_bytes })),
    }))
}

impl SrgbDecoder {
    pub(super) fn needs(&self, file_len: usize, region: Region) -> ScratchNeeds {
        let stored = self.stored.needs(file_len, region);
        let rows = Colours::bytes(region.x.len()) + RowConverter::bytes(region, self.layout);
        ScratchNeeds { scratch: stored.scratch + rows, library: stored.library + self.library_bytes }
    }

    pub(super) fn decode(
        &self,
        file: &[u8],
        region: Region,
        pixel: PixelType,
        scratch: &mut BumpAllocator,
        output: &mut RowBuffer,
    ) -> Result<()> {
        let Conversion::By(transform) = cache::conversion(&ColourSpace::of_file(file)?)? else {
            return Err(cannot_convert("the file has changed since its header was read"));
        };
        let mut colours = Colours::new(region.x.len(), scratch);
        let mut converter = RowConverter::new(region, self.layout, pixel, self.options, scratch, output);
        converter.expect_window(region);
        let row_len = region.x.len() * self.stored.pixel.words();
        let mut outcome = Ok(());
        self.stored.decode(file, region, scratch, &mut |rows: DecodedRows| {
            for row in rows.pixels.chunks_exact(row_len).take(rows.size.height) {
                if outcome.is_ok() {
                    outcome = self.convert_row(&transform, row, &mut colours, &mut converter);
                }
            }
        })?;
        outcome
    }

    fn convert_row(
        &self,
        transform: &Transform,
        row: &[u32],
        colours: &mut Colours,
        converter: &mut RowConverter,
    ) -> Result<()> {
        let bands = self.stored.pixel.bands();
        let floats: &[f32] = bytemuck::cast_slice(row);
        let unit = f32::from(u16::MAX) / bands.depth.white();
        let stored = &mut colours.stored[..colours.srgb.len() / 3 * bands.colours()];
        if self.stored.pixel == PixelType::Rgb8 {
            for (into, pixel) in stored.as_chunks_mut().0.iter_mut().zip(row) {
                let [red, green, blue, _] = pixel.to_le_bytes();
                *into = [red, green, blue].map(|level| 257 * u16::from(level));
            }
        } else {
            for (into, pixel) in
                stored.chunks_exact_mut(bands.colours()).zip(floats.chunks_exact(bands.count))
            {
                into.iter_mut().zip(pixel).for_each(|(into, sample)| *into = (sample * unit + 0.5) as u16);
            }
        }
        catch_decoder_panic(|| transform.apply(stored, colours.spare, colours.srgb))?;
        let channels = self.layout.channels();
        let level = |sample: u16| match bands.depth {
            Depth::Float => f32::from(sample) / unit,
            _ => (f32::from(sample) / unit + 0.5) as u64 as f32,
        };
        converter.push_floats(|into| {
            for (pixel, srgb) in into.chunks_exact_mut(channels).zip(colours.srgb.as_chunks::<3>().0) {
                pixel.iter_mut().zip(srgb).for_each(|(into, &sample)| *into = level(sample));
            }
            if bands.has_alpha {
                for (pixel, stored) in into.chunks_exact_mut(channels).zip(floats.chunks_exact(bands.count)) {
                    pixel[channels - 1] = stored[bands.count - 1];
                }
            }
        });
        Ok(())
    }
}

/// The colours of one row in 16 bits, before and after the transform.
struct Colours<'a> {
    stored: &'a mut [u16],
    spare: &'a mut [u16],
    srgb: &'a mut [u16],
}

impl<'a> Colours<'a> {
    fn bytes(width: usize) -> usize {
        [4, 3, 3].iter().map(|samples| BumpAllocator::bytes::<u16>(samples * width)).sum()
    }

    fn new(width: usize, scratch: &mut BumpAllocator<'a>) -> Self {
        Self {
            stored: scratch.take(4 * width),
            spare: scratch.take(3 * width),
            srgb: scratch.take(3 * width),
        }
    }
}
