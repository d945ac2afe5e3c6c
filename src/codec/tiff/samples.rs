//! What a TIFF's samples stand for. Kinds that 8-bit RGB cannot show faithfully are refused by name.

use tiff::tags::Tag;

use super::directory::Directory;
use super::{damaged, unsupported};
use crate::base::error::Result;
use crate::codec::layout::AlphaSample;

/// Values of the field `SampleFormat`.
pub const UNSIGNED: usize = 1;
const SIGNED: usize = 2;
pub const FLOAT: usize = 3;

const INK_SET: Tag = Tag::Unknown(332);

/// The supported values of the field `PhotometricInterpretation`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Palette,
    Rgb,
    Cmyk,
    YCbCr,
}

/// The number, depth and meaning of a pixel's samples.
#[derive(Clone, Copy)]
pub struct PixelSamples {
    pub photometric: Photometric,
    pub alpha: AlphaSample,
    /// How many samples a pixel has.
    pub count: usize,
    /// The bits of a sample: 1, 2, 4, 8 or 16 for whole numbers, and 32 for floats.
    pub bits: usize,
}

impl PixelSamples {
    pub fn read(directory: Directory) -> Result<Self> {
        let (photometric, name, colour_count) = photometric(directory)?;
        let count = directory.number(Tag::SamplesPerPixel)?.unwrap_or(1);
        let Some(more) = count.checked_sub(colour_count) else {
            return Err(damaged(format_args!("it has {count} band(s), too few for {name}")));
        };
        let alpha = match (more, directory.number(Tag::ExtraSamples)?) {
            (1, Some(1)) => AlphaSample::Premultiplied,
            (1, Some(2)) => AlphaSample::Straight,
            _ => AlphaSample::None,
        };
        let bits = same_for_all(directory, Tag::BitsPerSample, 1, "depth")?;
        let format = same_for_all(directory, Tag::SampleFormat, UNSIGNED, "kind of number")?;
        let is_supported = match (format, bits) {
            (UNSIGNED, 1 | 2 | 4 | 8) => true,
            (UNSIGNED, 16) => photometric != Photometric::Palette,
            (FLOAT, 32) => photometric == Photometric::Rgb,
            _ => false,
        };
        if !is_supported {
            let kind = match format {
                UNSIGNED => "unsigned integers",
                SIGNED => "signed integers",
                FLOAT => "floats",
                _ => "complex or untyped numbers",
            };
            return Err(unsupported(format_args!("{bits} bits a sample ({kind}, {name})"))
                .with_help("scale its values to unsigned integers of 8 or 16 bits"));
        }
        Ok(Self { photometric, alpha, count, bits })
    }

    /// Writes the samples of `from`, which are in the machine's byte order, as levels from 0 to 255.
    pub fn to_levels<'a>(self, from: &[u8], into: impl Iterator<Item = &'a mut u8>) -> Result<()> {
        match self.bits {
            8 => into.zip(from).for_each(|(into, &level)| *into = level),
            16 => {
                for (into, &sample) in into.zip(from.as_chunks().0) {
                    *into = ((u32::from(u16::from_ne_bytes(sample)) + 128) / 257) as u8;
                }
            }
            32 => {
                for (into, &sample) in into.zip(from.as_chunks().0) {
                    let value = f32::from_ne_bytes(sample);
                    let level = (value * 255.0).round();
                    if !(0.0..=255.0).contains(&level) {
                        return Err(unsupported(format_args!(
                            "floats of 32 bits outside 0 to 1, such as {value},"
                        ))
                        .with_help("scale its values to that range"));
                    }
                    *into = level as u8;
                }
            }
            bits => {
                let max_sample = (1 << bits) - 1;
                for (into, bit) in into.zip((0..).step_by(bits)) {
                    *into = (from[bit / 8] >> (8 - bits - bit % 8) & max_sample) * (255 / max_sample);
                }
            }
        }
        Ok(())
    }

    /// The colour of each level, for a palette or for grey that runs from white to black.
    pub fn palette(self, directory: Directory) -> Result<[[u8; 4]; 256]> {
        let mut colours = std::array::from_fn(|level| [!level as u8, !level as u8, !level as u8, 255]);
        if self.photometric == Photometric::Palette {
            let len = 1 << self.bits;
            let map = directory.numbers(Tag::ColorMap)?.filter(|map| map.count() >= 3 * len);
            let map = map.ok_or_else(|| damaged("its palette is too short"))?;
            for index in 0..len {
                let [red, green, blue] = [0, 1, 2].map(|plane| (map.get(plane * len + index) >> 8) as u8);
                colours[index * 255 / (len - 1)] = [red, green, blue, 255];
            }
        }
        Ok(colours)
    }
}

/// The colour model, its name and its bands.
fn photometric(directory: Directory) -> Result<(Photometric, &'static str, usize)> {
    let refused = match directory.number(Tag::PhotometricInterpretation)? {
        Some(0) => return Ok((Photometric::WhiteIsZero, "grey", 1)),
        Some(1) => return Ok((Photometric::BlackIsZero, "grey", 1)),
        Some(2) => return Ok((Photometric::Rgb, "RGB", 3)),
        Some(3) => return Ok((Photometric::Palette, "a palette", 1)),
        Some(5) if directory.number(INK_SET)?.is_none_or(|set| set == 1) => {
            return Ok((Photometric::Cmyk, "CMYK", 4));
        }
        Some(6) => return Ok((Photometric::YCbCr, "YCbCr", 3)),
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

/// The value of a field that has a number for each band. Bands that differ in it are refused.
fn same_for_all(directory: Directory, tag: Tag, default: usize, what: &str) -> Result<usize> {
    match directory.numbers(tag)? {
        None => Ok(default),
        Some(all) if all.iter().all(|number| number == all.get(0)) => Ok(all.get(0)),
        Some(_) => Err(unsupported(format_args!("bands that differ in {what}"))),
    }
}
