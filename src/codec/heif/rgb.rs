//! Turns planes of luma and chroma into rows of grey or RGB.
//!
//! An AVIF of 8 bits gets the whole-number arithmetic of libyuv, which Pillow uses through libavif.

use super::display::ColourCodes;
use super::planes::PlaneWindow;
use crate::base::geometry::Span;
use crate::base::simd::vectorised;
use crate::codec::YuvMatrix;

/// How three planes stand for a colour.
#[derive(Clone, Copy)]
pub enum Matrix {
    /// They are green, blue and red.
    Identity,
    /// The weights of the two chroma planes in red, in green and in blue.
    Exact([[f32; 2]; 3]),
    /// Those weights in 64ths, for samples of 8 bits, with luma's gain and bias.
    Libyuv { weights: [[i32; 2]; 3], gain: i32, bias: i32 },
}

impl Matrix {
    /// `None` for a matrix that is not supported.
    pub fn of(colour: ColourCodes, follows_libyuv: bool) -> Option<Self> {
        let common = match (colour.matrix, colour.primaries) {
            (1, _) | (12, 1 | 2) => Some(YuvMatrix::Bt709),
            (2 | 5 | 6, _) | (12, 5 | 6) => Some(YuvMatrix::Bt601),
            (9, _) | (12, 9) => Some(YuvMatrix::Bt2020),
            _ => None,
        };
        let [red, blue] = match (colour.matrix, colour.primaries) {
            (0, _) => return Some(Self::Identity),
            // YCgCo, FCC, SMPTE 240M, and the shares that follow from Display P3.
            (8, _) => return Some(Self::Exact([[-1.0, 1.0], [1.0, 0.0], [-1.0, -1.0]])),
            (4, _) => [0.3, 0.11],
            (7, _) => [0.212, 0.087],
            (12, 12) => [0.228_975, 0.079_287],
            _ => common?.shares(),
        };
        let to_red = 2.0 * (1.0 - red);
        let to_blue = 2.0 * (1.0 - blue);
        let green = 1.0 - red - blue;
        let weights = [[0.0, to_red], [-to_blue * blue / green, -to_red * red / green], [to_blue, 0.0]];
        if !follows_libyuv || common.is_none() {
            return Some(Self::Exact(weights.map(|pair| pair.map(|weight| weight as f32))));
        }
        let (unit, gain, bias) = match common {
            _ if colour.is_full_range => (64.0, 16_320, 32),
            Some(YuvMatrix::Bt2020) => (64.0 * 255.0 / 224.0, 19_003, -1160),
            _ => (64.0 * 255.0 / 224.0, 18_997, -1160),
        };
        // libyuv caps a weight at 2.
        let weights = weights.map(|pair| pair.map(|weight| ((weight * unit).round() as i32).min(128)));
        Some(Self::Libyuv { weights, gain, bias })
    }
}

/// Takes the samples of a plane to numbers from 0 to `white`, or for chroma to numbers around 0.
#[derive(Clone, Copy)]
pub struct Levels {
    pub white: f32,
    black: f32,
    luma_gain: f32,
    neutral: f32,
    chroma_gain: f32,
}

impl Levels {
    pub fn new(bits: u32, is_full_range: bool, white: f32) -> Self {
        let step = f32::from(1u16 << (bits - 8));
        let largest = 256.0 * step - 1.0;
        let (black, luma, chroma) =
            if is_full_range { (0.0, largest, largest) } else { (16.0 * step, 219.0 * step, 224.0 * step) };
        Self { white, black, luma_gain: white / luma, neutral: 128.0 * step, chroma_gain: white / chroma }
    }

    #[inline(always)]
    fn luma(self, sample: f32) -> f32 {
        (sample - self.black) * self.luma_gain
    }

    #[inline(always)]
    fn whole(self, level: f32) -> u16 {
        (level.min(self.white) + 0.5) as u16
    }

    /// The level of a sample of grey or alpha.
    #[inline(always)]
    pub fn grey(self, sample: u16) -> u16 {
        self.whole(self.luma(sample.into()))
    }
}

/// Fills `into` with 16 times a chroma plane's value at each of the `columns` of row `y`. The picture has `width`.
pub fn upsample(
    plane: &PlaneWindow,
    columns: Span,
    y: usize,
    width: usize,
    is_smooth: bool,
    into: &mut [u32],
) {
    let (across, down) = plane.shifts;
    // The nearer sample weighs 3 and the one on the position's other side 1.
    let other = |position: usize, shift: usize| match position >> shift {
        nearer if shift == 0 || !is_smooth => nearer,
        nearer if position % 2 == 1 => nearer + 1,
        nearer => nearer.saturating_sub(1),
    };
    let (near, far) = (plane.row(y >> down), plane.row(other(y, down)));
    let column = |x: usize| {
        let x = x - plane.window.x.start;
        3 * u32::from(near[x]) + u32::from(far[x])
    };
    for (into, x) in into.iter_mut().zip(columns.range()) {
        // libyuv does not interpolate the last column, even of an odd width.
        let neighbour = if x + 1 == width { x >> across } else { other(x, across) };
        *into = 3 * column(x >> across) + column(neighbour);
    }
}

vectorised! {
    /// Writes the red, green and blue of each pixel, which has `channels` samples. `chroma` is from [`upsample`].
    pub fn convert(matrix: Matrix, levels: Levels, luma: &[u16], chroma: [&[u32]; 2], channels: usize, into: &mut [u16]) {
        let samples = luma.iter().zip(chroma[0].iter().zip(chroma[1])).map(|(&y, (&u, &v))| (y, [u, v]));
        let pixels = into.chunks_exact_mut(channels).zip(samples);
        match matrix {
            Matrix::Identity => {
                for (into, (green, [blue, red])) in pixels {
                    into[..3].copy_from_slice(&[(red / 16) as u16, green, (blue / 16) as u16].map(|sample| levels.grey(sample)));
                }
            }
            Matrix::Exact(weights) => {
                for (into, (y, chroma)) in pixels {
                    let y = levels.luma(y.into());
                    let [u, v] = chroma.map(|sum| (sum as f32 / 16.0 - levels.neutral) * levels.chroma_gain);
                    into[..3].copy_from_slice(&weights.map(|[of_u, of_v]| levels.whole(y + of_u * u + of_v * v)));
                }
            }
            Matrix::Libyuv { weights, gain, bias } => {
                for (into, (y, chroma)) in pixels {
                    let y = ((i32::from(y) * 257 * gain) >> 16) + bias;
                    let [u, v] = chroma.map(|sum| (sum as i32 + 8) / 16 - 128);
                    let level = |[of_u, of_v]: [i32; 2]| ((y + of_u * u + of_v * v) >> 6).clamp(0, 255) as u16;
                    into[..3].copy_from_slice(&weights.map(level));
                }
            }
        }
    }
}
