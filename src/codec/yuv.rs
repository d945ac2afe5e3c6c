//! Converts a frame's three channels to red, green and blue, in the same integer arithmetic as
//! `kernels/steps/frame.cl`.

use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;

/// The standard by which luma and chroma stand for a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum YuvMatrix {
    /// ITU-R BT.601, of standard definition and of JPEG.
    Bt601,
    /// ITU-R BT.709, of high definition.
    Bt709,
    /// ITU-R BT.2020, with non-constant luminance.
    Bt2020,
}

impl YuvMatrix {
    /// The shares of red and of blue in luma.
    pub(crate) fn shares(self) -> [f64; 2] {
        match self {
            Self::Bt601 => [0.299, 0.114],
            Self::Bt709 => [0.2126, 0.0722],
            Self::Bt2020 => [0.2627, 0.0593],
        }
    }
}

/// The fractional bits of a fixed-point weight.
const SHIFT: u32 = 20;

/// For red, green and blue: the weight of each channel, and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColourMatrix(pub [[i32; 4]; 3]);

impl ColourMatrix {
    pub const RGB: Self = Self([[1 << SHIFT, 0, 0, 0], [0, 1 << SHIFT, 0, 0], [0, 0, 1 << SHIFT, 0]]);

    /// The matrix for YUV samples of `depth` bits, where `red` and `blue` are the shares of those colours in luma.
    pub fn yuv([red, blue]: [f64; 2], depth: u32, is_full_range: bool) -> Self {
        let level = f64::from(1 << (depth - 8));
        let max_sample = f64::from((1 << depth) - 1);
        let (black, luma, chroma) = if is_full_range {
            (0.0, max_sample, max_sample)
        } else {
            (16.0 * level, 219.0 * level, 224.0 * level)
        };
        let to_red = 2.0 * (1.0 - red);
        let to_blue = 2.0 * (1.0 - blue);
        let green = 1.0 - red - blue;
        let unit = 255.0 * f64::from(1 << SHIFT);
        Self([[0.0, to_red], [-to_blue * blue / green, -to_red * red / green], [to_blue, 0.0]].map(
            |[u, v]| {
                let [y, u, v] = [unit / luma, u * unit / chroma, v * unit / chroma].map(f64::round);
                [y, u, v, f64::from(1 << (SHIFT - 1)) - y * black - (u + v) * 128.0 * level]
                    .map(|weight| weight as i32)
            },
        ))
    }

    /// The weights and constants that give colours from 0 to 1, without rounding.
    #[cfg(feature = "video")]
    pub fn in_floats(&self) -> [[f32; 4]; 3] {
        let unit = 255.0 * f64::from(1 << SHIFT);
        self.0.map(|[y, u, v, constant]| {
            [y, u, v, constant - (1 << (SHIFT - 1))].map(|weight| (f64::from(weight) / unit) as f32)
        })
    }

    /// The part of each colour that does not depend on luma.
    #[inline(always)]
    fn of_chroma(&self, u: u16, v: u16) -> [i32; 3] {
        let sum = |[_, a, b, constant]: [i32; 4]| {
            a.wrapping_mul(u.into()).wrapping_add(b.wrapping_mul(v.into())).wrapping_add(constant)
        };
        [sum(self.0[0]), sum(self.0[1]), sum(self.0[2])]
    }

    /// Adds luma to the result of `of_chroma`. All three colours weigh luma alike.
    #[inline(always)]
    fn pixel(&self, y: u16, chroma: [i32; 3]) -> Rgb8 {
        let luma = self.0[0][0].wrapping_mul(y.into());
        let level = |colour: usize| (luma.wrapping_add(chroma[colour]) >> SHIFT).clamp(0, 255) as Rgb8;
        level(0) | level(1) << 8 | level(2) << 16
    }
}

vectorised! {
    /// Converts a run of luma and chroma. With `is_halved`, two pixels share a chroma sample, and the run is even.
    pub(super) fn convert(weights: ColourMatrix, channels: [&[u16]; 3], is_halved: bool, into: &mut [Rgb8]) {
        let [y, u, v] = channels;
        let chroma = u.iter().zip(v).map(|(&u, &v)| weights.of_chroma(u, v));
        if is_halved {
            for ((into, y), chroma) in into.as_chunks_mut::<2>().0.iter_mut().zip(y.as_chunks::<2>().0).zip(chroma) {
                *into = [weights.pixel(y[0], chroma), weights.pixel(y[1], chroma)];
            }
        } else {
            into.iter_mut().zip(y).zip(chroma).for_each(|((into, &y), chroma)| *into = weights.pixel(y, chroma));
        }
    }
}

vectorised! {
    /// Reads samples that lie `step` bytes apart. Wide ones have two bytes, the low one first.
    pub(super) fn gather(from: &[u8], step: usize, is_wide: bool, padding_bits: u32, into: &mut [u16]) {
        let wide = |level: &[u8; 2]| u16::from_le_bytes(*level) >> padding_bits;
        match (step, is_wide) {
            (1, _) => into.iter_mut().zip(from).for_each(|(into, &level)| *into = level.into()),
            (2, true) => into.iter_mut().zip(from.as_chunks().0).for_each(|(into, level)| *into = wide(level)),
            (_, true) => into.iter_mut().zip(from.as_chunks().0.iter().step_by(step / 2)).for_each(|(into, level)| *into = wide(level)),
            _ => into.iter_mut().zip(from.iter().step_by(step)).for_each(|(into, &level)| *into = level.into()),
        }
    }
}
