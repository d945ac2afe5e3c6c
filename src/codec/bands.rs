//! Turns a row of samples into pixels of the general type, which keep the file's own numbers.

use super::layout::{AlphaSample, ColourModel, SampleLayout};
use super::levels::Palette;
use super::{Alpha, DecodeOptions};
use crate::base::pixel::{Bands, Depth, KeptBands, Rgb8};
use crate::base::simd::vectorised;

/// How the samples of `layout` become `bands`.
pub struct BandsConversion<'a> {
    pub layout: SampleLayout,
    pub palette: &'a Palette,
    pub options: DecodeOptions,
    pub bands: Bands,
}

impl BandsConversion<'_> {
    /// Whether the samples are the bands already.
    pub fn is_copy(&self) -> bool {
        let SampleLayout { model, further, alpha, .. } = self.layout;
        let is_stored_plainly = alpha != AlphaSample::Premultiplied
            && matches!(model, ColourModel::Grey | ColourModel::Rgb | ColourModel::Cmyk);
        is_stored_plainly
            && match self.options.bands {
                KeptBands::All => true,
                KeptBands::Rgba => model == ColourModel::Rgb && alpha == AlphaSample::Straight,
                KeptBands::Colours => {
                    model != ColourModel::Cmyk && further == 0 && alpha == AlphaSample::None
                }
            }
    }

    pub fn convert(&self, samples: &[f32], into: &mut [f32]) {
        let white = self.layout.depth.white();
        let pixels =
            into.chunks_exact_mut(self.bands.count).zip(samples.chunks_exact(self.layout.channels()));
        for (into, from) in pixels {
            let (stored, alpha) = self.colour_and_alpha(from);
            match (self.options.bands, self.options.alpha) {
                (KeptBands::All, _) => {
                    let (colours, rest) = into.split_at_mut(self.bands.colours() - self.layout.further);
                    colours.copy_from_slice(&stored[..colours.len()]);
                    let further = &from[self.layout.model.samples()..][..self.layout.further];
                    rest.iter_mut()
                        .zip(further.iter().chain([&alpha]))
                        .for_each(|(into, from)| *into = *from);
                }
                (KeptBands::Rgba, _) => {
                    into[..3].copy_from_slice(&self.rgb(stored));
                    into[3] = alpha;
                }
                (KeptBands::Colours, Alpha::Blend(background)) if alpha < white => {
                    let opacity = (alpha / white).max(0.0);
                    for ((into, colour), level) in into.iter_mut().zip(self.rgb(stored)).zip(background) {
                        let behind = f32::from(level) / 255.0 * white;
                        // What is stored under a transparent pixel may be NaN.
                        *into =
                            if opacity == 0.0 { behind } else { colour * opacity + behind * (1.0 - opacity) };
                    }
                }
                (KeptBands::Colours, _) => {
                    into.iter_mut().zip(self.rgb(stored)).for_each(|(into, colour)| *into = colour);
                }
            }
        }
    }

    /// A pixel's grey (repeated), RGB or inks, not multiplied by alpha, and its alpha.
    #[inline(always)]
    fn colour_and_alpha(&self, from: &[f32]) -> ([f32; 4], f32) {
        let depth = self.layout.depth;
        let white = depth.white();
        let mut alpha = white;
        let mut colour = match self.layout.model {
            ColourModel::Grey => [from[0]; 4],
            ColourModel::InvertedGrey if matches!(depth, Depth::Signed(_)) => [-1.0 - from[0]; 4],
            ColourModel::InvertedGrey => [white - from[0]; 4],
            ColourModel::Rgb => [from[0], from[1], from[2], 0.0],
            ColourModel::Cmyk => [from[0], from[1], from[2], from[3]],
            ColourModel::Indexed { .. } => {
                let entry = self.palette[usize::from(from[0] as u8)].map(f32::from);
                alpha = entry[3];
                entry
            }
        };
        if self.layout.alpha != AlphaSample::None {
            alpha = from[from.len() - 1];
        }
        if self.layout.alpha == AlphaSample::Premultiplied && alpha != white {
            colour = colour.map(|level| match depth {
                _ if alpha <= 0.0 => 0.0,
                // Pillow rounds down.
                Depth::U8 => (level * white / alpha).floor().min(white),
                Depth::Float => level / alpha,
                _ => (level * white / alpha).min(white),
            });
        }
        (colour, alpha)
    }

    #[inline(always)]
    fn rgb(&self, [first, second, third, black]: [f32; 4]) -> [f32; 3] {
        if self.layout.model != ColourModel::Cmyk {
            return [first, second, third];
        }
        let white = self.layout.depth.white();
        let light = [first, second, third].map(|ink| (white - ink) * (white - black) / white);
        if self.layout.depth == Depth::U8 { light.map(f32::round) } else { light }
    }
}

vectorised! {
    /// Makes bands of the first bytes of each pixel. Alpha, where there is such a band, is opaque.
    pub fn from_rgb8(pixels: &[Rgb8], bands: Bands, into: &mut [f32]) {
        if bands.count == 1 {
            return into.iter_mut().zip(pixels).for_each(|(into, &pixel)| *into = (pixel as u8).into());
        }
        let opaque = if bands.has_alpha { 255 << 24 } else { 0 };
        for (into, pixel) in into.as_chunks_mut::<4>().0.iter_mut().zip(pixels) {
            *into = (pixel | opaque).to_le_bytes().map(f32::from);
        }
    }
}
