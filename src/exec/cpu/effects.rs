//! The tones that depend on a pixel's position.

use super::{join, split};
use crate::base::geometry::Pixel;
use crate::base::random::{hash, stir};
use crate::plan::tone::{Erase, Fog, Noise, Rain, Snow, Speckle, Vignette};

/// `share` is in parts of 256.
#[inline(always)]
fn towards(pixel: Pixel, colour: Pixel, share: i32) -> Pixel {
    let (from, to) = (split(pixel), split(colour));
    join(|c| from[c] + (((to[c] - from[c]) * share + 128) >> 8))
}

#[inline(always)]
pub fn vignette(it: &Vignette, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let distance = |at: u32, len: i32| ((2 * at as i32 + 1 - len) * it.unit) >> 16;
    let square = (distance(x, it.width).pow(2) + distance(y, it.height).pow(2)) >> 14;
    let (gain, levels) = (16_384 - ((it.strength * square) >> 14), split(pixel));
    join(|c| (levels[c] * gain + 8192) >> 14)
}

#[inline(always)]
pub fn noise(it: &Noise, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let (bits, levels) = (hash(it.seed, x, y), split(pixel));
    join(
        #[inline(always)]
        |c| {
            let coins = stir(bits.wrapping_add(c as u32 + 1)).count_ones() as i32 - 16;
            let draw = coins * 512 + 2 * (bits >> (8 * c) & 255) as i32 - 255;
            levels[c] + ((((draw * it.scale) >> 9) + it.mean + 128) >> 8)
        },
    )
}

#[inline(always)]
pub fn speckle(it: &Speckle, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let bits = hash(it.seed, x, y);
    let speck = if stir(bits) >> 16 < it.salt { 0xff_ffff } else { 0 };
    if bits <= it.threshold && it.threshold > 0 { speck } else { pixel }
}

/// Smooth noise from 0 to 255. The position counts cells, with 24 fractional bits, and wraps round.
#[inline(always)]
fn cloud(seed: u32, x: u32, y: u32) -> i32 {
    let ease = |at: u32| {
        let part = (at >> 16 & 255) as i32;
        (part * part * (768 - 2 * part)) >> 16
    };
    let corner = |right: u32, down: u32| {
        (hash(seed, ((x >> 24) + right) & 255, ((y >> 24) + down) & 255) >> 24) as i32
    };
    let along = |down: u32| corner(0, down) * (256 - ease(x)) + corner(1, down) * ease(x);
    (along(0) * (256 - ease(y)) + along(1) * ease(y)) >> 16
}

#[inline(always)]
pub fn fog(it: &Fog, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let (x, y) = (x.wrapping_mul(it.frequency), y.wrapping_mul(it.frequency));
    let thickness =
        65 + ((2 * cloud(it.seed, x, y) + cloud(!it.seed, x.wrapping_mul(3), y.wrapping_mul(3))) >> 2);
    towards(pixel, it.colour, (it.density * thickness) >> 8)
}

#[inline(always)]
pub fn rain(it: &Rain, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let line = x.wrapping_sub(((y as i32).wrapping_mul(it.slant).wrapping_add(128) >> 8) as u32);
    let streak = (y + (hash(!it.seed, line, 0) >> 16)) / it.length;
    towards(pixel, it.colour, if hash(it.seed, line, streak) >> 16 < it.chance { it.opacity } else { 0 })
}

#[inline(always)]
pub fn snow(it: &Snow, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let side = 4 * it.radius;
    let bits = hash(it.seed, x / side, y / side);
    if bits >> 16 >= it.chance {
        return pixel;
    }
    // Lengths count sixteenths of a pixel.
    let distance = |at: u32, draw: u32| {
        (16 * (at % side) + 8) as i32 - (16 * it.radius + ((draw * it.radius) >> 3)) as i32
    };
    let reach = (8 * it.radius + (((stir(bits) & 255) * it.radius) >> 5)).pow(2) as i32;
    let square = distance(x, bits & 255).pow(2) + distance(y, bits >> 8 & 255).pow(2);
    towards(pixel, 0xff_ffff, (reach - square).max(0) * it.opacity / reach)
}

#[inline(always)]
pub fn erase(it: &Erase, pixel: Pixel, x: u32, y: u32) -> Pixel {
    let is_inside = x.wrapping_sub(it.left) < it.width && y.wrapping_sub(it.top) < it.height;
    if is_inside { it.colour | (hash(it.seed, x, y) & it.random) } else { pixel }
}
