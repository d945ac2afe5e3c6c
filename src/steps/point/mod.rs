//! The step that changes each pixel by its own colour and position. Any run of such point operations is one pass.

mod colour;
mod effects;

use bytemuck::bytes_of;
use colour::{HUES_ROUNDED_DOWN, apply_matrix, look_up, saturate, shift_hsv, shift_hue};
pub use effects::{Erase, EraseWithNoise, Fog, Noise, Rain, Snow, Speckle, Vignette};
use smallvec::SmallVec;

use super::encode::{Encoder, StepArguments, StepWindows};
use super::{BuiltInStep, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// For each channel, what each level becomes.
pub type LevelTables = [[u8; 256]; 3];

/// Declares [`PointOp`] from each operation's parameters and the name of its code in `kernels/steps/point_ops.cl`.
macro_rules! point_ops {
    ($($(#[$doc:meta])* $name:ident($parameters:ty) = $code:ident,)+) => {
        /// A change to each pixel that depends only on its colour and position.
        #[derive(Clone, Debug)]
        pub enum PointOp {
            /// The table that a [`Measure`](super::Measure) made, which is the step's second input.
            Measured,
            /// A lookup table for each channel.
            Table(Box<LevelTables>),
            $($(#[$doc])* $name($parameters),)+
        }

        /// The names of the codes, from 0 on.
        const CODES: &[&str] = &["TABLE", $(stringify!($code)),+];

        impl PointOp {
            /// The operation's code, and the bytes of its parameters.
            fn encoded(&self) -> (u32, &[u8]) {
                enum OpCode { Table, $($name),+ }
                match self {
                    Self::Measured => (OpCode::Table as u32, &[]),
                    Self::Table(levels) => (OpCode::Table as u32, levels.as_flattened()),
                    $(Self::$name(parameters) => (OpCode::$name as u32, bytes_of(parameters)),)+
                }
            }
        }
    };
}

point_ops! {
    /// Scales each level's distance from its pixel's grey by this factor.
    Saturation(f32) = SATURATION,
    /// Adds this to the hue, in Pillow's 8-bit HSV.
    Hue(u32) = HUE,
    /// Adds these to the hue, the saturation and the value, in OpenCV's 8-bit HSV.
    Hsv([i32; 3]) = HSV,
    /// For each channel, the weights of red, green and blue and an offset, with 16 fractional bits.
    Matrix([[i32; 4]; 3]) = MATRIX,
    Vignette(Vignette) = VIGNETTE,
    Noise(Noise) = NOISE,
    Speckle(Speckle) = SPECKLE,
    Fog(Fog) = FOG,
    Rain(Rain) = RAIN,
    Snow(Snow) = SNOW,
    Erase(Erase) = ERASE,
    EraseWithNoise(EraseWithNoise) = ERASE_WITH_NOISE,
}

/// The compiler options that give the kernel its codes and constants.
pub fn build_options() -> String {
    let hues = HUES_ROUNDED_DOWN.map(|word| format!("{word}u"));
    format!("-DPOINT_OP_CODES={} -DHUES_ROUNDED_DOWN={}", CODES.join(","), hues.join(","))
}

/// Point operations that are applied in order. The CPU does all of them to a row while that is in cache.
pub struct PointOps(pub Vec<PointOp>);

impl BuiltInStep for PointOps {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        if number == 0 { window } else { Region::whole(size) }
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        apply(&self.0, inputs.get(1).map_or(&[], |table| table.pixels), inputs[0], target);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let mut list = SmallVec::<[[u32; 2]; 8]>::new();
        for op in &self.0 {
            let (code, parameters) = op.encoded();
            let is_measured = matches!(op, PointOp::Measured);
            list.push([code, if is_measured { windows.inputs[1].offset } else { encoder.put(parameters) }]);
        }
        StepArguments { detail: encoder.put(&list), count: list.len() as u32, ..StepArguments::default() }
    }
}

vectorised! {
    fn apply(ops: &[PointOp], measured: &[u32], input: StepInput<'_>, target: StepTarget<'_>) {
        let columns = target.window.x;
        for (y, row) in target.rows() {
            row.copy_from_slice(input.row(y, columns));
            let (left, y) = (columns.start as u32, y as u32);
            for op in ops {
                match op {
                    PointOp::Table(levels) => look_up(levels, row),
                    PointOp::Measured => look_up(bytemuck::from_bytes(bytemuck::cast_slice(&measured[..size_of::<LevelTables>() / 4])), row),
                    PointOp::Saturation(factor) => map_pixels(row, left, #[inline(always)] |pixel, _| saturate(*factor, pixel)),
                    PointOp::Hue(shift) => map_pixels(row, left, #[inline(always)] |pixel, _| shift_hue(*shift, pixel)),
                    PointOp::Hsv(shifts) => map_pixels(row, left, #[inline(always)] |pixel, _| shift_hsv(shifts, pixel)),
                    PointOp::Matrix(rows) => map_pixels(row, left, #[inline(always)] |pixel, _| apply_matrix(rows, pixel)),
                    PointOp::Vignette(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::vignette(effect, pixel, x, y)),
                    PointOp::Noise(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::noise(effect, pixel, x, y)),
                    PointOp::Speckle(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::speckle(effect, pixel, x, y)),
                    PointOp::Fog(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::fog(effect, pixel, x, y)),
                    PointOp::Rain(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::rain(effect, pixel, x, y)),
                    PointOp::Snow(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::snow(effect, pixel, x, y)),
                    PointOp::Erase(effect) if y.wrapping_sub(effect.top) >= effect.height => {}
                    PointOp::Erase(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::erase(effect, pixel, x, y)),
                    PointOp::EraseWithNoise(effect) if y.wrapping_sub(effect.top) >= effect.height => {}
                    PointOp::EraseWithNoise(effect) => map_pixels(row, left, #[inline(always)] |pixel, x| effects::erase_with_noise(effect, pixel, x, y)),
                }
            }
        }
    }
}

/// Replaces each pixel of a line that begins at column `left`. `change` takes a pixel and its column.
#[inline(always)]
fn map_pixels(row: &mut [Rgb8], left: u32, change: impl Fn(Rgb8, u32) -> Rgb8) {
    for (index, pixel) in row.iter_mut().enumerate() {
        *pixel = change(*pixel, left + index as u32);
    }
}
