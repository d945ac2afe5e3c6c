//! The point operations that depend only on a pixel's colour.

use super::Levels;
use crate::base::pixel::{Rgb8, grey};
use crate::steps::pixels::{extrapolate, join, split};

/// Bit `h` says that Pillow's floats give `h - 1` for a hue of exactly `h`. This and whole-number
/// arithmetic reproduce its conversion for all 2²⁴ colours.
pub const HUES_ROUNDED_DOWN: [u32; 8] =
    [0xffff_fffe, 0, 0x1100_0000, 0x111, 0x222a_aaaa, 0x2323_2222, 0x2_2222, 0];

/// Not inlined into the vector code, which would look levels up more slowly.
#[inline(never)]
pub fn look_up(levels: &Levels, row: &mut [Rgb8]) {
    for pixel in bytemuck::cast_slice_mut::<_, [u8; 4]>(row) {
        pixel.iter_mut().zip(levels).for_each(|(level, table)| *level = table[usize::from(*level)]);
    }
}

#[inline(always)]
pub fn saturate(factor: f32, pixel: Rgb8) -> Rgb8 {
    let (grey, levels) = (grey(pixel) as i32, split(pixel));
    join(|c| extrapolate(grey, levels[c], factor))
}

#[inline(always)]
pub fn mix(rows: &[[i32; 4]; 3], pixel: Rgb8) -> Rgb8 {
    let [red, green, blue] = split(pixel);
    join(|c| (rows[c][0] * red + rows[c][1] * green + rows[c][2] * blue + rows[c][3]) >> 16)
}

/// Whole numbers this small divide exactly in floats, which vectorise.
#[inline(always)]
fn quotient(dividend: i32, divisor: i32) -> i32 {
    // SAFETY: the divisor is not 0, so the result is finite and no larger than the dividend.
    unsafe { (dividend as f32 / divisor.max(1) as f32).to_int_unchecked() }
}

#[inline(always)]
pub fn turn_hue(turn: u32, pixel: Rgb8) -> Rgb8 {
    let [red, green, blue] = split(pixel);
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    // The hue in sixths of a turn, times the chroma.
    let sixths = if red == value {
        green - blue + if green < blue { 6 * chroma } else { 0 }
    } else if green == value {
        2 * chroma + blue - red
    } else {
        4 * chroma + red - green
    };
    let (hue, mut ties) = (quotient(85 * sixths, 2 * chroma), 0);
    for (word, bits) in HUES_ROUNDED_DOWN.into_iter().enumerate() {
        ties = if hue >> 5 == word as i32 { bits } else { ties };
    }
    let lost = (ties >> (hue & 31)) & u32::from(hue * 2 * chroma == 85 * sixths);
    let (hue, saturation) = (((hue as u32 - lost + turn) & 255) as i32, quotient(255 * chroma, value));

    // How far a channel's own hue is, from 0 where it is full to 255 where it is least.
    let distance = |own: i32| {
        let around = 6 * hue + own;
        let around = if around >= 1530 { around - 1530 } else { around };
        around.min(1020 - around).clamp(0, 255)
    };
    join(|c| {
        ((value * (65_025 - saturation * distance([1275, 765, 255][c])) + 32_512) as u32 / 65_025) as i32
    })
}
