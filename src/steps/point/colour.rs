//! The point operations that depend only on a pixel's colour.

use super::LevelTables;
use crate::base::pixel::{Rgb8, grey};
use crate::steps::pixels::{extrapolate, join, split};

/// Bit `h` says that Pillow's floats give `h - 1` for a hue of exactly `h`. This and whole-number
/// arithmetic reproduce its conversion for all 2²⁴ colours.
pub const HUES_ROUNDED_DOWN: [u32; 8] =
    [0xffff_fffe, 0, 0x1100_0000, 0x111, 0x222a_aaaa, 0x2323_2222, 0x2_2222, 0];

/// Replaces each level by its table's entry. It is not inlined into the vector code, which would look levels up more
/// slowly.
#[inline(never)]
pub fn look_up(levels: &LevelTables, row: &mut [Rgb8]) {
    for pixel in bytemuck::cast_slice_mut::<_, [u8; 4]>(row) {
        pixel.iter_mut().zip(levels).for_each(|(level, table)| *level = table[usize::from(*level)]);
    }
}

/// Scales each level's distance from the pixel's grey.
#[inline(always)]
pub fn saturate(factor: f32, pixel: Rgb8) -> Rgb8 {
    let grey = grey(pixel) as i32;
    let levels = split(pixel);
    join(|c| extrapolate(grey, levels[c], factor))
}

/// Applies a colour matrix, with 16 fractional bits.
#[inline(always)]
pub fn apply_matrix(rows: &[[i32; 4]; 3], pixel: Rgb8) -> Rgb8 {
    let [red, green, blue] = split(pixel);
    join(|c| (rows[c][0] * red + rows[c][1] * green + rows[c][2] * blue + rows[c][3]) >> 16)
}

/// Divides in floats, which vectorise, and are exact for whole numbers this small. A divisor of 0 counts as 1.
#[inline(always)]
fn quotient(dividend: i32, divisor: i32) -> i32 {
    // SAFETY: the divisor is not 0, so the result is finite and no larger than the dividend.
    unsafe { (dividend as f32 / divisor.max(1) as f32).to_int_unchecked() }
}

/// Adds `shift` to the hue, in Pillow's 8-bit HSV.
#[inline(always)]
pub fn shift_hue(shift: u32, pixel: Rgb8) -> Rgb8 {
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
    let hue = quotient(85 * sixths, 2 * chroma);
    let mut ties = 0;
    for (word, bits) in HUES_ROUNDED_DOWN.into_iter().enumerate() {
        ties = if hue >> 5 == word as i32 { bits } else { ties };
    }
    let rounded_down = (ties >> (hue & 31)) & u32::from(hue * 2 * chroma == 85 * sixths);
    let hue = ((hue as u32 - rounded_down + shift) & 255) as i32;
    let saturation = quotient(255 * chroma, value);

    // How far a channel's own hue is, from 0 where it is full to 255 where it is least.
    let distance = |channel_offset: i32| {
        let around = 6 * hue + channel_offset;
        let around = if around >= 1530 { around - 1530 } else { around };
        around.min(1020 - around).clamp(0, 255)
    };
    join(|c| {
        ((value * (65_025 - saturation * distance([1275, 765, 255][c])) + 32_512) as u32 / 65_025) as i32
    })
}

/// Adds to the hue, the saturation and the value, in OpenCV's 8-bit HSV. The hue's shift is from 0 to 179.
#[inline(always)]
pub fn shift_hsv(shifts: &[i32; 3], pixel: Rgb8) -> Rgb8 {
    let [red, green, blue] = split(pixel);
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    // The hue in sixths of a turn, times the chroma.
    let sixths = if red == value {
        green - blue
    } else if green == value {
        2 * chroma + blue - red
    } else {
        4 * chroma + red - green
    };
    // OpenCV divides through a rounded reciprocal with 12 fractional bits.
    let share =
        |part: i32, whole: i32, scale: i32| (part * quotient((scale << 13) + whole, 2 * whole) + 2048) >> 12;
    let hue = share(sixths, chroma, 30) + shifts[0] + 180;
    let saturation = if chroma == 0 { 0 } else { (share(chroma, value, 255) + shifts[1]).clamp(0, 255) };
    let value = (value + shifts[2]).clamp(0, 255);
    join(|c| {
        // How far the channel's own hue is, from 0 where it is full to 30 where it is least.
        let around = ((hue + [150, 90, 30][c]) as u32 % 180) as i32;
        let distance = around.min(120 - around).clamp(0, 30);
        ((value * (7650 - saturation * distance)) as u32 / 7650) as i32
    })
}
