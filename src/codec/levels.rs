//! Turns a still's rows of samples into rows of pixels, in Pillow's arithmetic.

use super::{Alpha, Strip};
use crate::base::geometry::Region;
use crate::base::pixel::{Rgb8, pixel};

/// What the first samples of a pixel stand for.
#[derive(Clone, Copy)]
pub enum Model<'a> {
    Grey,
    Rgb,
    Cmyk,
    /// One sample, which chooses a red, green, blue and alpha.
    Indexed(&'a [[u8; 4]; 256]),
}

/// What the sample after the colours stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    /// There is none.
    None,
    Alpha,
    /// Alpha, by which the colours have been multiplied.
    Premultiplied,
    /// It is passed over.
    Unused,
}

/// A pixel of 8-bit samples.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub model: Model<'a>,
    pub extra: Extra,
}

impl Layout<'_> {
    /// Grey for one or two channels, RGB for three or four, and alpha in the second or fourth.
    pub fn of_channels(channels: usize) -> Self {
        Self {
            model: if channels < 3 { Model::Grey } else { Model::Rgb },
            extra: if channels.is_multiple_of(2) { Extra::Alpha } else { Extra::None },
        }
    }

    pub fn channels(self) -> usize {
        let colours = match self.model {
            Model::Grey | Model::Indexed(_) => 1,
            Model::Rgb => 3,
            Model::Cmyk => 4,
        };
        colours + usize::from(self.extra != Extra::None)
    }
}

/// A 16-bit sample in 8 bits. Beside alpha it is cut off as in Pillow, since blending would magnify a difference.
pub fn narrow(sample: u16, extra: Extra) -> u8 {
    match extra {
        Extra::Alpha | Extra::Premultiplied => (sample >> 8) as u8,
        Extra::None | Extra::Unused => ((u32::from(sample) + 128) / 257) as u8,
    }
}

/// Takes a picture's rows from the top down, and passes on their part within a region.
pub struct Painter<'a, 's> {
    region: Region,
    alpha: Alpha,
    strip: &'a mut Strip<'s>,
    next_row: usize,
}

impl<'a, 's> Painter<'a, 's> {
    pub fn new(region: Region, alpha: Alpha, strip: &'a mut Strip<'s>) -> Self {
        Self { region, alpha, strip, next_row: 0 }
    }

    /// `row` is as wide as the picture.
    pub fn paint(&mut self, row: &[u8], layout: Layout) {
        let is_wanted = self.region.y.range().contains(&self.next_row);
        self.next_row += 1;
        if !is_wanted {
            return;
        }
        let (alpha, channels) = (self.alpha, layout.channels());
        let from = row[self.region.x.start * channels..].chunks_exact(channels);
        let pixels = self.strip.next_row().iter_mut().zip(from);
        match layout.model {
            Model::Grey => flatten(pixels, layout.extra, alpha, |from| [from[0]; 3]),
            Model::Rgb => flatten(pixels, layout.extra, alpha, |from| [from[0], from[1], from[2]]),
            Model::Cmyk => flatten(pixels, layout.extra, alpha, |from| {
                [0, 1, 2].map(|ink| blend(0, !from[3], from[ink]))
            }),
            Model::Indexed(colours) if layout.extra == Extra::None => {
                for (into, from) in pixels {
                    let [red, green, blue, opacity] = colours[usize::from(from[0])];
                    *into = on_ground([red, green, blue], opacity, alpha);
                }
            }
            Model::Indexed(colours) => flatten(pixels, layout.extra, alpha, |from| {
                let [red, green, blue, _] = colours[usize::from(from[0])];
                [red, green, blue]
            }),
        }
    }
}

fn flatten<'p>(
    pixels: impl Iterator<Item = (&'p mut Rgb8, &'p [u8])>,
    extra: Extra,
    alpha: Alpha,
    colour: impl Fn(&[u8]) -> [u8; 3],
) {
    match extra {
        Extra::None | Extra::Unused => {
            pixels.for_each(|(into, from)| *into = on_ground(colour(from), 255, Alpha::Drop));
        }
        Extra::Alpha => {
            pixels.for_each(|(into, from)| *into = on_ground(colour(from), from[from.len() - 1], alpha));
        }
        Extra::Premultiplied => pixels.for_each(|(into, from)| {
            let opacity = from[from.len() - 1];
            let divide = |level: u8| (255 * u16::from(level)).checked_div(opacity.into()).unwrap_or(0);
            *into = on_ground(colour(from).map(|level| divide(level).min(255) as u8), opacity, alpha);
        }),
    }
}

#[inline(always)]
fn on_ground(colour: [u8; 3], opacity: u8, alpha: Alpha) -> Rgb8 {
    let [red, green, blue] = match alpha {
        Alpha::Blend(ground) if opacity < 255 => [0, 1, 2].map(|at| blend(colour[at], ground[at], opacity)),
        _ => colour,
    };
    pixel(red, green, blue)
}

#[inline(always)]
fn blend(top: u8, ground: u8, opacity: u8) -> u8 {
    ((u16::from(top) * u16::from(opacity) + u16::from(ground) * u16::from(!opacity) + 127) / 255) as u8
}
