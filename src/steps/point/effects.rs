//! The point operations that depend on a pixel's position.
//!
//! The structs mirror their namesakes in `kernels/steps/effects.cl`. A chance is in parts of 65,536, and a
//! share in parts of 256.

use bytemuck::{Pod, Zeroable};

use crate::base::pixel::Rgb8;
use crate::base::random::{hash, stir};
use crate::steps::pixels::{join, split};

/// Declares each effect's parameters as a struct that can be uploaded.
macro_rules! effects {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$meta])* pub $field: $type,)+ }
    )+};
}

effects! {
    /// Scales each level by its distance from the centre of a picture of `width` and `height`.
    Vignette {
        width: i32,
        height: i32,
        /// 2³⁰ over the diagonal.
        unit: i32,
        /// With 14 fractional bits.
        strength: i32,
    }
    /// Adds nearly normal noise. `mean` and `scale` are in levels, with 8 fractional bits.
    Noise {
        seed: u32,
        mean: i32,
        /// The standard deviation over [`Noise::SPREAD`].
        scale: i32,
    }
    /// Salt-and-pepper noise.
    Speckle {
        seed: u32,
        /// A pixel is replaced if its hash is below this.
        threshold: u32,
        /// The chance that a replaced pixel is white.
        salt: u32,
    }
    /// Moves each pixel towards `colour`, by a share that follows smooth noise.
    Fog {
        seed: u32,
        /// Cells of the coarser noise for each pixel, with 24 fractional bits.
        frequency: u32,
        /// The share where the fog is thickest.
        density: i32,
        colour: Rgb8,
    }
    /// Draws slanted streaks of `length` lines.
    Rain {
        seed: u32,
        /// Columns for each line, with 8 fractional bits.
        slant: i32,
        length: u32,
        chance: u32,
        opacity: i32,
        colour: Rgb8,
    }
    /// Draws round white flakes.
    Snow {
        seed: u32,
        /// The radius of the largest flakes. A cell has four times this side, and at most one flake.
        radius: u32,
        chance: u32,
        opacity: i32,
    }
    /// Paints over a rectangle.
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
    /// Paints nearly normal noise over a rectangle. Each channel has a `mean` and a `scale` like those of [`Noise`].
    EraseWithNoise {
        seed: u32,
        left: u32,
        top: u32,
        width: u32,
        height: u32,
        mean: [i32; 3],
        scale: [i32; 3],
    }
}

impl Noise {
    /// The standard deviation of 32 coins and one even draw that fills the gaps between their sums.
    pub const SPREAD: f64 = 2.843_120_351_538_663;
}

/// Moves `pixel` towards `colour` by `share`, in parts of 256.
#[inline(always)]
fn towards(pixel: Rgb8, colour: Rgb8, share: i32) -> Rgb8 {
    let (from, to) = (split(pixel), split(colour));
    join(|c| from[c] + (((to[c] - from[c]) * share + 128) >> 8))
}

#[inline(always)]
pub fn vignette(effect: &Vignette, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let distance = |position: u32, len: i32| ((2 * position as i32 + 1 - len) * effect.unit) >> 16;
    let square = (distance(x, effect.width).pow(2) + distance(y, effect.height).pow(2)) >> 14;
    let gain = 16_384 - ((effect.strength * square) >> 14);
    let levels = split(pixel);
    join(|c| (levels[c] * gain + 8192) >> 14)
}

/// One channel's draw of [`Noise`], from the pixel's hash.
#[inline(always)]
fn normal_level(bits: u32, channel: usize, mean: i32, scale: i32) -> i32 {
    let coins = stir(bits.wrapping_add(channel as u32 + 1)).count_ones() as i32 - 16;
    let draw = coins * 512 + 2 * (bits >> (8 * channel) & 255) as i32 - 255;
    (((draw * scale) >> 9) + mean + 128) >> 8
}

#[inline(always)]
pub fn noise(effect: &Noise, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let bits = hash(effect.seed, x, y);
    let levels = split(pixel);
    join(
        #[inline(always)]
        |c| levels[c] + normal_level(bits, c, effect.mean, effect.scale),
    )
}

#[inline(always)]
pub fn speckle(effect: &Speckle, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let bits = hash(effect.seed, x, y);
    let speck = if stir(bits) >> 16 < effect.salt { 0xff_ffff } else { 0 };
    if bits <= effect.threshold && effect.threshold > 0 { speck } else { pixel }
}

/// Smooth noise from 0 to 255. The position counts cells, with 24 fractional bits, and wraps round.
#[inline(always)]
fn cloud(seed: u32, x: u32, y: u32) -> i32 {
    let ease = |position: u32| {
        let part = (position >> 16 & 255) as i32;
        (part * part * (768 - 2 * part)) >> 16
    };
    let corner = |right: u32, down: u32| {
        (hash(seed, ((x >> 24) + right) & 255, ((y >> 24) + down) & 255) >> 24) as i32
    };
    let along = |down: u32| corner(0, down) * (256 - ease(x)) + corner(1, down) * ease(x);
    (along(0) * (256 - ease(y)) + along(1) * ease(y)) >> 16
}

#[inline(always)]
pub fn fog(effect: &Fog, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let (x, y) = (x.wrapping_mul(effect.frequency), y.wrapping_mul(effect.frequency));
    let thickness = 65
        + ((2 * cloud(effect.seed, x, y) + cloud(!effect.seed, x.wrapping_mul(3), y.wrapping_mul(3))) >> 2);
    towards(pixel, effect.colour, (effect.density * thickness) >> 8)
}

#[inline(always)]
pub fn rain(effect: &Rain, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let line = x.wrapping_sub(((y as i32).wrapping_mul(effect.slant).wrapping_add(128) >> 8) as u32);
    let streak = (y + (hash(!effect.seed, line, 0) >> 16)) / effect.length;
    towards(
        pixel,
        effect.colour,
        if hash(effect.seed, line, streak) >> 16 < effect.chance { effect.opacity } else { 0 },
    )
}

#[inline(always)]
pub fn snow(effect: &Snow, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let side = 4 * effect.radius;
    let bits = hash(effect.seed, x / side, y / side);
    if bits >> 16 >= effect.chance {
        return pixel;
    }
    // Lengths count sixteenths of a pixel.
    let distance = |position: u32, draw: u32| {
        (16 * (position % side) + 8) as i32 - (16 * effect.radius + ((draw * effect.radius) >> 3)) as i32
    };
    let reach = (8 * effect.radius + (((stir(bits) & 255) * effect.radius) >> 5)).pow(2) as i32;
    let square = distance(x, bits & 255).pow(2) + distance(y, bits >> 8 & 255).pow(2);
    towards(pixel, 0xff_ffff, (reach - square).max(0) * effect.opacity / reach)
}

#[inline(always)]
pub fn erase(effect: &Erase, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let is_inside = x.wrapping_sub(effect.left) < effect.width && y.wrapping_sub(effect.top) < effect.height;
    if is_inside { effect.colour | (hash(effect.seed, x, y) & effect.random) } else { pixel }
}

#[inline(always)]
pub fn erase_with_noise(effect: &EraseWithNoise, pixel: Rgb8, x: u32, y: u32) -> Rgb8 {
    let is_inside = x.wrapping_sub(effect.left) < effect.width && y.wrapping_sub(effect.top) < effect.height;
    let bits = hash(effect.seed, x, y);
    let noise = join(
        #[inline(always)]
        |c| normal_level(bits, c, effect.mean[c], effect.scale[c]),
    );
    if is_inside { noise } else { pixel }
}
