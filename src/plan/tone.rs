//! Changes to a pixel that depend only on its colour and its position. Any run of them is one pass.
//!
//! The structs mirror their namesakes in `kernels/steps/effects.cl`. A chance is in parts of 65,536, and a
//! share in parts of 256.

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::Pixel;

/// For each channel, what each level becomes.
pub type Levels = [[u8; 256]; 3];

#[derive(Clone, Debug)]
pub enum Tone {
    Table(Box<Levels>),
    /// The table that a [`Measure`] made.
    Measured,
    /// The factor of the distance from grey.
    Saturation(f32),
    /// The turn, in Pillow's 8-bit HSV.
    Hue(u32),
    /// For each channel, the weights of red, green and blue and an offset, with 16 fractional bits.
    Matrix([[i32; 4]; 3]),
    Vignette(Vignette),
    Noise(Noise),
    Speckle(Speckle),
    Fog(Fog),
    Rain(Rain),
    Snow(Snow),
    Erase(Erase),
}

/// How a table follows from a picture's histogram.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// The factor of the distance from the mean grey.
    Contrast(f32),
    Autocontrast,
    Equalize,
}

/// Pillow's `blend`: one rounding after the product and one after the sum, then truncation.
#[inline(always)]
#[expect(clippy::manual_clamp, reason = "`clamp` lets NaN through")]
pub fn extrapolate(from: i32, to: i32, factor: f32) -> i32 {
    let level = (from as f32 + factor * (to - from) as f32).max(0.0).min(255.0);
    // SAFETY: `max` and `min` leave a number from 0 to 255, also for NaN. A checked cast does not vectorise.
    unsafe { level.to_int_unchecked() }
}

/// Bit `h` says that Pillow's floats give `h - 1` for a hue of exactly `h`. This and whole-number
/// arithmetic reproduce its conversion for all 2²⁴ colours.
pub const HUES_ROUNDED_DOWN: [u32; 8] =
    [0xffff_fffe, 0, 0x1100_0000, 0x111, 0x222a_aaaa, 0x2323_2222, 0x2_2222, 0];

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
        colour: Pixel,
    }
    Rain {
        seed: u32,
        /// Columns for each row, with 8 fractional bits.
        slant: i32,
        length: u32,
        chance: u32,
        opacity: i32,
        colour: Pixel,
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
        colour: Pixel,
    }
}

impl Noise {
    /// The standard deviation of 32 coins and one even draw that fills the gaps between their sums.
    pub const SPREAD: f64 = 2.843_120_351_538_663;
}
