//! What a TIFF's samples stand for. Kinds that have no meaning here are refused by name.

use tiff::tags::Tag;

use super::directory::Directory;
use super::{damaged, unsupported};
use crate::base::error::Result;
use crate::base::pixel::Depth;
use crate::codec::layout::{AlphaSample, ColourModel, SampleLayout, check_band_count};
use crate::codec::levels::Palette;
use crate::codec::numbers::{NumberKind, NumberType};
use crate::codec::unpack::level;

const INK_SET: Tag = Tag::Unknown(332);

/// The value of the field `PhotometricInterpretation` for YCbCr.
const YCBCR: usize = 6;

/// The number, depth and meaning of a pixel's samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PixelSamples {
    /// What the decoded samples stand for.
    pub layout: SampleLayout,
    pub number: NumberType,
    /// Whether RGB is stored as YCbCr.
    pub is_ycbcr: bool,
}

impl PixelSamples {
    pub fn read(directory: Directory) -> Result<Self> {
        let photometric = directory.number(Tag::PhotometricInterpretation)?;
        let model = colour_model(directory, photometric)?;
        let count = directory.number(Tag::SamplesPerPixel)?.unwrap_or(1);
        check_band_count(count)?;
        let Some(extra) = count.checked_sub(model.samples()) else {
            return Err(damaged(format_args!("it has {count} band(s), too few for {}", model.name())));
        };
        // Alpha that is not the last band counts as one more band.
        let marks =
            directory.numbers(Tag::ExtraSamples)?.filter(|marks| (1..=marks.count()).contains(&extra));
        let alpha = match marks.map(|marks| marks.get(extra - 1)) {
            Some(1) => AlphaSample::Premultiplied,
            Some(2) => AlphaSample::Straight,
            _ => AlphaSample::None,
        };
        let number = number_type(directory)?;
        let depth = number.depth();
        if matches!(model, ColourModel::Indexed { .. }) && depth != Depth::U8 {
            return Err(unsupported(format_args!("a palette and samples of {depth}")));
        }
        let layout =
            SampleLayout { model, further: extra - usize::from(alpha != AlphaSample::None), alpha, depth };
        Ok(Self { layout, number, is_ycbcr: photometric == Some(YCBCR) })
    }

    /// The highest number that a sample's bits can hold.
    pub fn largest(self) -> u64 {
        u64::MAX >> (64 - self.number.bits)
    }

    /// Sets the colour of each level, if the samples are indices.
    pub fn read_palette(self, directory: Directory, into: &mut Palette) -> Result<()> {
        if !matches!(self.layout.model, ColourModel::Indexed { .. }) {
            return Ok(());
        }
        let len = 1 << self.number.bits;
        let map = directory.numbers(Tag::ColorMap)?.filter(|map| map.count() >= 3 * len);
        let map = map.ok_or_else(|| damaged("its palette is too short"))?;
        for index in 0..len {
            let [red, green, blue] = [0, 1, 2].map(|plane| (map.get(plane * len + index) >> 8) as u8);
            into[usize::from(level(index as u64, self.largest()))] = [red, green, blue, 255];
        }
        Ok(())
    }
}

/// The value of the blocks that a sparse file leaves out: GDAL's for "no data", or else 0.
pub fn no_data(directory: Directory) -> f32 {
    directory.text(Tag::GdalNodata).trim().parse().unwrap_or(0.0)
}

fn colour_model(directory: Directory, photometric: Option<usize>) -> Result<ColourModel> {
    let refused = match photometric {
        Some(0) => return Ok(ColourModel::InvertedGrey),
        Some(1) => return Ok(ColourModel::Grey),
        Some(2 | YCBCR) => return Ok(ColourModel::Rgb),
        Some(3) => return Ok(ColourModel::Indexed { has_alpha: false }),
        Some(5) if directory.number(INK_SET)?.is_none_or(|set| set == 1) => return Ok(ColourModel::Cmyk),
        Some(4) => "only a transparency mask",
        Some(5) => "inks other than CMYK",
        Some(8..=10) => "Lab colours",
        Some(32803 | 34892) => "a camera's raw data",
        Some(32844 | 32845) => "LogLuv (high dynamic range) colours",
        Some(_) => "an unknown colour model",
        None => "no stated colour model",
    };
    Err(unsupported(refused))
}

fn number_type(directory: Directory) -> Result<NumberType> {
    let bits = same_for_all(directory, Tag::BitsPerSample, 1, "depth")?;
    let kind = match (same_for_all(directory, Tag::SampleFormat, 1, "kind of number")?, bits) {
        (1, 1..=64) => NumberKind::Unsigned,
        (2, 2..=64) => NumberKind::Signed,
        (3, 16 | 32 | 64) => NumberKind::Float,
        (format, _) => {
            let kind = match format {
                1 => "unsigned integers",
                2 => "signed integers",
                3 => "floats",
                _ => "complex or untyped numbers",
            };
            return Err(unsupported(format_args!("{bits} bits a sample ({kind})"))
                .with_help("save it with whole numbers of up to 64 bits, or floats of 16, 32 or 64"));
        }
    };
    // GDAL stores these with the lowest byte first, tifffile expects the highest, and no field tells which.
    if bits == 24 && directory.is_big_endian {
        return Err(unsupported(
            "24 bits a sample in big-endian order, which writers store in opposite ways",
        )
        .with_help("save it as a little-endian TIFF, or with 32 bits a sample"));
    }
    Ok(NumberType { kind, bits, is_big_endian: directory.is_big_endian })
}

/// The value of a field that has a number for each band. Bands that differ in it are refused.
fn same_for_all(directory: Directory, tag: Tag, default: usize, what: &str) -> Result<usize> {
    match directory.numbers(tag)? {
        None => Ok(default),
        Some(all) if all.iter().all(|number| number == all.get(0)) => Ok(all.get(0)),
        Some(_) => Err(unsupported(format_args!("bands that differ in {what}"))),
    }
}
