//! Turns a row of 8-bit samples into RGB pixels, in Pillow's arithmetic.

use super::Alpha;
use super::layout::{AlphaSample, ColourModel, SampleLayout};
use crate::base::pixel::{Rgb8, pixel};
use crate::base::simd::vectorised;

/// The red, green, blue and alpha of each index.
pub type Palette = [[u8; 4]; 256];

/// Fills `into` from the first pixels of `samples`. Further bands are left out.
pub fn convert(samples: &[u8], layout: SampleLayout, palette: &Palette, alpha: Alpha, into: &mut [Rgb8]) {
    if layout.model == ColourModel::Rgb && layout.channels() == 3 {
        return widen_rgb(samples, into);
    }
    let pixels = into.iter_mut().zip(samples.chunks_exact(layout.channels()));
    match layout.model {
        ColourModel::Grey => flatten(pixels, layout.alpha, alpha, |from| [from[0]; 3]),
        ColourModel::InvertedGrey => flatten(pixels, layout.alpha, alpha, |from| [!from[0]; 3]),
        ColourModel::Rgb => flatten(pixels, layout.alpha, alpha, |from| [from[0], from[1], from[2]]),
        ColourModel::Cmyk => {
            flatten(pixels, layout.alpha, alpha, |from| [0, 1, 2].map(|ink| blend(0, !from[3], from[ink])))
        }
        ColourModel::Indexed { .. } if layout.alpha == AlphaSample::None => {
            for (into, from) in pixels {
                let [red, green, blue, opacity] = palette[usize::from(from[0])];
                *into = composite([red, green, blue], opacity, alpha);
            }
        }
        ColourModel::Indexed { .. } => flatten(pixels, layout.alpha, alpha, |from| {
            let [red, green, blue, _] = palette[usize::from(from[0])];
            [red, green, blue]
        }),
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
    last: AlphaSample,
    alpha: Alpha,
    colour: impl Fn(&[u8]) -> [u8; 3],
) {
    match last {
        AlphaSample::None => {
            pixels.for_each(|(into, from)| *into = composite(colour(from), 255, Alpha::Drop));
        }
        AlphaSample::Straight => {
            pixels.for_each(|(into, from)| *into = composite(colour(from), from[from.len() - 1], alpha));
        }
        AlphaSample::Premultiplied => pixels.for_each(|(into, from)| {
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
