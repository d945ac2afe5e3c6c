//! What a file's samples stand for, and which type of pixel they become.

use super::{Alpha, DecodeOptions};
use crate::base::error::{Error, Result, error};
use crate::base::pixel::{Bands, Depth, KeptBands, MAX_BANDS, PixelType};

/// What the first samples of a pixel stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColourModel {
    Grey,
    /// Grey in which the lowest number is white.
    InvertedGrey,
    Rgb,
    Cmyk,
    /// One sample of 8 bits, which chooses an entry of a palette. The entries may have alpha.
    Indexed {
        has_alpha: bool,
    },
}

impl ColourModel {
    /// How many samples hold the colour.
    pub fn samples(self) -> usize {
        match self {
            Self::Grey | Self::InvertedGrey | Self::Indexed { .. } => 1,
            Self::Rgb => 3,
            Self::Cmyk => 4,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Grey | Self::InvertedGrey => "grey",
            Self::Rgb => "RGB",
            Self::Cmyk => "CMYK",
            Self::Indexed { .. } => "a palette",
        }
    }
}

/// Whether the last sample of a pixel is alpha.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlphaSample {
    None,
    Straight,
    /// Alpha, by which the colours have been multiplied.
    Premultiplied,
}

/// The samples of one pixel: those of the colour, then any further bands, then any alpha.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleLayout {
    pub model: ColourModel,
    /// How many bands are neither colour nor alpha.
    pub further: usize,
    pub alpha: AlphaSample,
    /// At least 8 bits. A format scales fewer to levels from 0 to 255.
    pub depth: Depth,
}

impl SampleLayout {
    /// The samples of the colour, and no others.
    pub fn of_model(model: ColourModel, depth: Depth) -> Self {
        Self { model, further: 0, alpha: AlphaSample::None, depth }
    }

    /// Grey for one or two channels, RGB for three or four, and alpha in the second or fourth.
    pub fn of_channels(channels: usize, depth: Depth) -> Self {
        Self {
            model: if channels < 3 { ColourModel::Grey } else { ColourModel::Rgb },
            further: 0,
            alpha: if channels.is_multiple_of(2) { AlphaSample::Straight } else { AlphaSample::None },
            depth,
        }
    }

    /// How many samples a pixel has.
    pub fn channels(self) -> usize {
        self.model.samples() + self.further + usize::from(self.alpha != AlphaSample::None)
    }

    /// Whether a sample or the palette gives alpha.
    pub fn has_alpha(self) -> bool {
        self.alpha != AlphaSample::None || self.model == ColourModel::Indexed { has_alpha: true }
    }

    /// The layout as `options` take it: where RGBA is asked for, an unmarked fourth band is alpha.
    pub(super) fn taken_by(self, options: DecodeOptions) -> Self {
        let is_unmarked_rgba = self.model == ColourModel::Rgb && self.further == 1 && !self.has_alpha();
        if is_unmarked_rgba && options.bands == KeptBands::Rgba {
            return Self { further: 0, alpha: AlphaSample::Straight, ..self };
        }
        self
    }

    /// The type of the pixels that these samples become. It is an error if bands would be lost unasked.
    pub(super) fn pixel_type(self, options: DecodeOptions) -> Result<PixelType> {
        let bands = |count, has_alpha| PixelType::Bands(Bands { count, has_alpha, depth: self.depth });
        let is_grey = matches!(self.model, ColourModel::Grey | ColourModel::InvertedGrey);
        let is_indexed = matches!(self.model, ColourModel::Indexed { .. });
        let may_drop = self.further == 1 && !self.has_alpha() && options.alpha == Alpha::Drop;
        match options.bands {
            KeptBands::All => {
                let colours = if is_indexed { 3 } else { self.model.samples() };
                let count = colours + self.further + usize::from(self.has_alpha());
                check_band_count(count)?;
                let is_plain_rgb = colours == 3 && count == 3 && self.depth == Depth::U8;
                Ok(if is_plain_rgb { PixelType::Rgb8 } else { bands(count, self.has_alpha()) })
            }
            _ if self.further > 0 && !may_drop => Err(self.bands_would_be_lost()),
            KeptBands::Rgba => Ok(bands(4, true)),
            KeptBands::Colours if self.depth == Depth::U8 => Ok(PixelType::Rgb8),
            KeptBands::Colours => {
                let is_tinted = match options.alpha {
                    Alpha::Blend([red, green, blue]) => self.has_alpha() && (red != green || green != blue),
                    Alpha::Drop => false,
                };
                Ok(bands(if is_grey && !is_tinted { 1 } else { 3 }, false))
            }
        }
    }

    fn bands_would_be_lost(self) -> Error {
        let count = self.channels();
        if let Err(too_many) = check_band_count(count) {
            return too_many;
        }
        let (rest, help) = if self.further == 1 && !self.has_alpha() {
            (
                "one that is not marked as alpha".into(),
                ", or `source.alpha = \"drop\"` to leave the last band out",
            )
        } else {
            (format!("{} more", count - self.model.samples()), "")
        };
        let name = self.model.name();
        error!(
            Sample,
            "the image has {count} bands ({name}, and {rest}), which only `channels = \"all\"` keeps"
        )
        .with_help(format_args!("set that on the output{help}"))
    }
}

/// Refuses more bands than a picture may have.
pub fn check_band_count(count: usize) -> Result<()> {
    if count <= MAX_BANDS {
        return Ok(());
    }
    Err(error!(Sample, "the image has {count} bands, and at most {MAX_BANDS} are supported")
        .with_help("save the bands that you need in a file of their own"))
}
