//! A run of tones, applied row by row while the row is in cache.

use super::{Frame, Target, effects, join, split};
use crate::base::geometry::{Pixel, grey};
use crate::base::simd::vectorised;
use crate::plan::Tone;
use crate::plan::tone::{HUES_ROUNDED_DOWN, Levels, extrapolate};

vectorised! {
    pub(super) fn apply(tones: &[Tone], measured: &[u32], input: Frame<'_>, target: Target<'_>) {
        let columns = target.window.x;
        for (y, row) in target.rows() {
            row.copy_from_slice(input.row(y, columns));
            let (left, y) = (columns.start as u32, y as u32);
            for tone in tones {
                match tone {
                    Tone::Table(levels) => look_up(levels, row),
                    Tone::Measured => look_up(bytemuck::from_bytes(bytemuck::cast_slice(&measured[..size_of::<Levels>() / 4])), row),
                    Tone::Saturation(factor) => each(row, left, #[inline(always)] |pixel, _| saturate(*factor, pixel)),
                    Tone::Hue(turn) => each(row, left, #[inline(always)] |pixel, _| turn_hue(*turn, pixel)),
                    Tone::Matrix(rows) => each(row, left, #[inline(always)] |pixel, _| mix(rows, pixel)),
                    Tone::Vignette(it) => each(row, left, #[inline(always)] |pixel, x| effects::vignette(it, pixel, x, y)),
                    Tone::Noise(it) => each(row, left, #[inline(always)] |pixel, x| effects::noise(it, pixel, x, y)),
                    Tone::Speckle(it) => each(row, left, #[inline(always)] |pixel, x| effects::speckle(it, pixel, x, y)),
                    Tone::Fog(it) => each(row, left, #[inline(always)] |pixel, x| effects::fog(it, pixel, x, y)),
                    Tone::Rain(it) => each(row, left, #[inline(always)] |pixel, x| effects::rain(it, pixel, x, y)),
                    Tone::Snow(it) => each(row, left, #[inline(always)] |pixel, x| effects::snow(it, pixel, x, y)),
                    Tone::Erase(it) if y.wrapping_sub(it.top) >= it.height => {}
                    Tone::Erase(it) => each(row, left, #[inline(always)] |pixel, x| effects::erase(it, pixel, x, y)),
                }
            }
        }
    }
}

#[inline(always)]
fn each(row: &mut [Pixel], left: u32, change: impl Fn(Pixel, u32) -> Pixel) {
    for (at, pixel) in row.iter_mut().enumerate() {
        *pixel = change(*pixel, left + at as u32);
    }
}

/// Not inlined into the vector code, which would look levels up more slowly.
#[inline(never)]
fn look_up(levels: &Levels, row: &mut [Pixel]) {
    for pixel in bytemuck::cast_slice_mut::<_, [u8; 4]>(row) {
        pixel.iter_mut().zip(levels).for_each(|(level, table)| *level = table[usize::from(*level)]);
    }
}

#[inline(always)]
fn saturate(factor: f32, pixel: Pixel) -> Pixel {
    let (grey, levels) = (grey(pixel) as i32, split(pixel));
    join(|c| extrapolate(grey, levels[c], factor))
}

#[inline(always)]
fn mix(rows: &[[i32; 4]; 3], pixel: Pixel) -> Pixel {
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
fn turn_hue(turn: u32, pixel: Pixel) -> Pixel {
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
