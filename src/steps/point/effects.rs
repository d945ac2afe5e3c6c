//! The point operations that depend on a pixel's position.
//!
//! The structs mirror their namesakes in `kernels/steps/effects.cl`. A chance is in parts of 65,536, and a
//! share in parts of 256.

use bytemuck::{Pod, Zeroable};

use crate::base::pixel::Rgb8;
use crate::base::random::{hash, stir};
use crate::steps::pixels::{join, split};

macro_rules! effects {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$meta])* pub $field: $type,)+ }
    )+};
}

effects! {
    Vignette {
        width: i32,
        height: i32,
        /// 2³⁰ over the diagonal.
        unit: i32,
        /// With 14 fractional bits.
        strength: i32,
    }
    /// Both numbers are in levels, with 8 fractional bits.
    Noise {
        seed: u32,
        mean: i32,
        /// The standard deviation over [`Noise::SPREAD`].
        scale: i32,
    }
    Speckle {
        seed: u32,
        /// A pixel is replaced if its hash is below this.
        threshold: u32,
        /// The chance that it is then white.
        salt: u32,
    }
    Fog {
        seed: u32,
        /// Cells of the coarser noise for each pixel, with 24 fractional bits.
        frequency: u32,
        /// The share where it is thickest.
        density: i32,
        colour: Rgb8,
    }
    Rain {
        seed: u32,
        /// Columns for each row, with 8 fractional bits.
        slant: i32,
        length: u32,
        chance: u32,
        opacity: i32,
        colour: Rgb8,
    }
    Snow {
        seed: u32,
        /// Of the largest flakes. A cell has four times this side, and at most one flake.
        radius: u32,
        chance: u32,
        opacity: i32,
    }
    Erase {
        seed: u32,
        left: u32,
        top: u32,
        width: u32,
        height: u32,
        /// Each pixel is `colour` with these bits drawn at random.
        random: u32,
        colour: Rgb8,
    }
}

impl Noise {
    /// The standard deviation of 32 coins and one even draw that fills the gaps between their sums.
    pub const SPREAD: f64 = 2.843_120_351_538_663;
}

/// `share` is in parts of 256.
#[inline(always)]
fn towards(pixel: Rgb8, colour: Rgb8, share: i32) -> Rgb8 {
    let (from, to) = (split(pixel), split(colour));
    join(|c| from[c] + (((to[c] - from[c]) * share + 128) >> 8))
}

#[inline(always)]
pub fn vignette(it: &Vignette, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let distance = |at: u32, len: i32| ((2 * at as i32 + 1 - len) * it.unit) >> 16;
    let square = (distance(x, it.width).pow(2) + distance(y, it.height).pow(2)) >> 14;
    let (gain, levels) = (16_384 - ((it.strength * square) >> 14), split(pixel));
    join(|c| (levels[c] * gain + 8192) >> 14)
}

#[inline(always)]
pub fn noise(it: &Noise, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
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
pub fn speckle(it: &Speckle, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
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
pub fn fog(it: &Fog, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let (x, y) = (x.wrapping_mul(it.frequency), y.wrapping_mul(it.frequency));
    let thickness =
        65 + ((2 * cloud(it.seed, x, y) + cloud(!it.seed, x.wrapping_mul(3), y.wrapping_mul(3))) >> 2);
    towards(pixel, it.colour, (it.density * thickness) >> 8)
}

#[inline(always)]
pub fn rain(it: &Rain, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let line = x.wrapping_sub(((y as i32).wrapping_mul(it.slant).wrapping_add(128) >> 8) as u32);
    let streak = (y + (hash(!it.seed, line, 0) >> 16)) / it.length;
    towards(pixel, it.colour, if hash(it.seed, line, streak) >> 16 < it.chance { it.opacity } else { 0 })
}

#[inline(always)]
pub fn snow(it: &Snow, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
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
pub fn erase(it: &Erase, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let is_inside = x.wrapping_sub(it.left) < it.width && y.wrapping_sub(it.top) < it.height;
    if is_inside { it.colour | (hash(it.seed, x, y) & it.random) } else { pixel }
}
