//! Turns a still's rows of samples into rows of pixels, in Pillow's arithmetic.

use super::{Alpha, RowBuffer};
use crate::base::geometry::Region;
use crate::base::pixel::{Rgb8, pixel};
use crate::base::simd::vectorised;

/// What the first samples of a pixel stand for.
#[derive(Clone, Copy)]
pub enum ColourModel<'a> {
    Grey,
    Rgb,
    Cmyk,
    /// One sample, which chooses a red, green, blue and alpha.
    Indexed(&'a [[u8; 4]; 256]),
}

/// What the sample after the colours stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExtraSample {
    /// There is no such sample.
    None,
    Alpha,
    /// Alpha, by which the colours have been multiplied.
    Premultiplied,
    /// A sample that is ignored.
    Unused,
}

/// What the 8-bit samples of one pixel stand for.
#[derive(Clone, Copy)]
pub struct SampleLayout<'a> {
    pub model: ColourModel<'a>,
    pub extra: ExtraSample,
}

impl SampleLayout<'_> {
    /// Grey for one or two channels, RGB for three or four, and alpha in the second or fourth.
    pub fn of_channels(channels: usize) -> Self {
        Self {
            model: if channels < 3 { ColourModel::Grey } else { ColourModel::Rgb },
            extra: if channels.is_multiple_of(2) { ExtraSample::Alpha } else { ExtraSample::None },
        }
    }

    pub fn channels(self) -> usize {
        let colours = match self.model {
            ColourModel::Grey | ColourModel::Indexed(_) => 1,
            ColourModel::Rgb => 3,
            ColourModel::Cmyk => 4,
        };
        colours + usize::from(self.extra != ExtraSample::None)
    }
}

/// Rounds a 16-bit sample to 8 bits. In a picture with alpha the sample is truncated, as in Pillow, since blending
/// would magnify a difference.
pub fn to_8_bits(sample: u16, extra: ExtraSample) -> u8 {
    match extra {
        ExtraSample::Alpha | ExtraSample::Premultiplied => (sample >> 8) as u8,
        ExtraSample::None | ExtraSample::Unused => ((u32::from(sample) + 128) / 257) as u8,
    }
}

/// Takes a picture's rows of samples from the top down, and converts their part within a region to pixels.
pub struct RowConverter<'a, 's> {
    region: Region,
    alpha: Alpha,
    output: &'a mut RowBuffer<'s>,
    /// The picture's row that comes next, and the column with which it begins.
    next_row: usize,
    first_column: usize,
}

impl<'a, 's> RowConverter<'a, 's> {
    pub fn new(region: Region, alpha: Alpha, output: &'a mut RowBuffer<'s>) -> Self {
        Self { region, alpha, output, next_row: 0, first_column: 0 }
    }

    /// The part of the picture that is wanted. A decoder may stop after its last row.
    pub fn region(&self) -> Region {
        self.region
    }

    /// Expects the rows of `window`, which includes the region, and not those of the whole picture.
    #[cfg(feature = "libwebp")]
    pub fn expect_window(&mut self, window: Region) {
        self.next_row = window.y.start;
        self.first_column = window.x.start;
    }

    /// Takes the next row.
    pub fn push_row(&mut self, row: &[u8], layout: SampleLayout) {
        let is_wanted = self.region.y.range().contains(&self.next_row);
        self.next_row += 1;
        if !is_wanted {
            return;
        }
        let alpha = self.alpha;
        let channels = layout.channels();
        let samples = &row[(self.region.x.start - self.first_column) * channels..];
        let into = self.output.next_row();
        if let (ColourModel::Rgb, ExtraSample::None) = (layout.model, layout.extra) {
            return widen_rgb(samples, into);
        }
        let pixels = into.iter_mut().zip(samples.chunks_exact(channels));
        match layout.model {
            ColourModel::Grey => flatten(pixels, layout.extra, alpha, |from| [from[0]; 3]),
            ColourModel::Rgb => flatten(pixels, layout.extra, alpha, |from| [from[0], from[1], from[2]]),
            ColourModel::Cmyk => flatten(pixels, layout.extra, alpha, |from| {
                [0, 1, 2].map(|ink| blend(0, !from[3], from[ink]))
            }),
            ColourModel::Indexed(colours) if layout.extra == ExtraSample::None => {
                for (into, from) in pixels {
                    let [red, green, blue, opacity] = colours[usize::from(from[0])];
                    *into = composite([red, green, blue], opacity, alpha);
                }
            }
            ColourModel::Indexed(colours) => flatten(pixels, layout.extra, alpha, |from| {
                let [red, green, blue, _] = colours[usize::from(from[0])];
                [red, green, blue]
            }),
        }
    }
}

vectorised! {
    /// Makes a pixel of every three samples.
    fn widen_rgb(samples: &[u8], into: &mut [Rgb8]) {
        for (into, &[red, green, blue]) in into.iter_mut().zip(samples.as_chunks().0) {
            *into = pixel(red, green, blue);
        }
    }
}

/// Writes each pixel from its samples, with any alpha blended or dropped.
fn flatten<'p>(
    pixels: impl Iterator<Item = (&'p mut Rgb8, &'p [u8])>,
    extra: ExtraSample,
    alpha: Alpha,
    colour: impl Fn(&[u8]) -> [u8; 3],
) {
    match extra {
        ExtraSample::None | ExtraSample::Unused => {
            pixels.for_each(|(into, from)| *into = composite(colour(from), 255, Alpha::Drop));
        }
        ExtraSample::Alpha => {
            pixels.for_each(|(into, from)| *into = composite(colour(from), from[from.len() - 1], alpha));
        }
        ExtraSample::Premultiplied => pixels.for_each(|(into, from)| {
            let opacity = from[from.len() - 1];
            let divide = |level: u8| (255 * u16::from(level)).checked_div(opacity.into()).unwrap_or(0);
            *into = composite(colour(from).map(|level| divide(level).min(255) as u8), opacity, alpha);
        }),
    }
}

/// The pixel for `colour` at `opacity`, blended on the background if `alpha` asks for that.
#[inline(always)]
fn composite(colour: [u8; 3], opacity: u8, alpha: Alpha) -> Rgb8 {
    let [red, green, blue] = match alpha {
        Alpha::Blend(background) if opacity < 255 => {
            [0, 1, 2].map(|channel| blend(colour[channel], background[channel], opacity))
        }
        _ => colour,
    };
    pixel(red, green, blue)
}

#[inline(always)]
fn blend(foreground: u8, background: u8, opacity: u8) -> u8 {
    ((u16::from(foreground) * u16::from(opacity) + u16::from(background) * u16::from(!opacity) + 127) / 255)
        as u8
}
