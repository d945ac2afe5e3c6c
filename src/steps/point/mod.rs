//! The step that changes each pixel by its own colour and position. Any run of such point operations is one pass.

mod colour;
mod effects;

use bytemuck::bytes_of;
use colour::{HUES_ROUNDED_DOWN, look_up, mix, saturate, turn_hue};
pub use effects::{Erase, Fog, Noise, Rain, Snow, Speckle, Vignette};
use smallvec::SmallVec;

use super::encode::{Arguments, Encoder, Windows};
use super::{BuiltInStep, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// For each channel, what each level becomes.
pub type Levels = [[u8; 256]; 3];

/// Declares [`PointOp`] from each operation's parameters and the name of its code in `kernels/steps/point_ops.cl`.
macro_rules! point_ops {
    ($($(#[$doc:meta])* $name:ident($parameters:ty) = $code:ident,)+) => {
        #[derive(Clone, Debug)]
        pub enum PointOp {
            /// The table that a [`Measure`](super::Measure) made, which is the step's second input.
            Measured,
            Table(Box<Levels>),
            $($(#[$doc])* $name($parameters),)+
        }

        /// The names of the codes, from 0 on.
        const CODES: &[&str] = &["TABLE", $(stringify!($code)),+];

        impl PointOp {
            /// Its code, and the bytes of its parameters.
            fn encoded(&self) -> (u32, &[u8]) {
                enum Code { Table, $($name),+ }
                match self {
                    Self::Measured => (Code::Table as u32, &[]),
                    Self::Table(levels) => (Code::Table as u32, levels.as_flattened()),
                    $(Self::$name(parameters) => (Code::$name as u32, bytes_of(parameters)),)+
                }
            }
        }
    };
}

point_ops! {
    /// The factor of the distance from grey.
    Saturation(f32) = SATURATION,
    /// The turn, in Pillow's 8-bit HSV.
    Hue(u32) = HUE,
    /// For each channel, the weights of red, green and blue and an offset, with 16 fractional bits.
    Matrix([[i32; 4]; 3]) = MATRIX,
    Vignette(Vignette) = VIGNETTE,
    Noise(Noise) = NOISE,
    Speckle(Speckle) = SPECKLE,
    Fog(Fog) = FOG,
    Rain(Rain) = RAIN,
    Snow(Snow) = SNOW,
    Erase(Erase) = ERASE,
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

    fn encode(&self, windows: &Windows, encoder: &mut Encoder) -> Arguments {
        let mut list = SmallVec::<[[u32; 2]; 8]>::new();
        for op in &self.0 {
            let (code, parameters) = op.encoded();
            let is_measured = matches!(op, PointOp::Measured);
            list.push([code, if is_measured { windows.inputs[1].offset } else { encoder.put(parameters) }]);
        }
        Arguments { detail: encoder.put(&list), count: list.len() as u32, ..Arguments::default() }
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
                    PointOp::Measured => look_up(bytemuck::from_bytes(bytemuck::cast_slice(&measured[..size_of::<Levels>() / 4])), row),
                    PointOp::Saturation(factor) => each(row, left, #[inline(always)] |pixel, _| saturate(*factor, pixel)),
                    PointOp::Hue(turn) => each(row, left, #[inline(always)] |pixel, _| turn_hue(*turn, pixel)),
                    PointOp::Matrix(rows) => each(row, left, #[inline(always)] |pixel, _| mix(rows, pixel)),
                    PointOp::Vignette(it) => each(row, left, #[inline(always)] |pixel, x| effects::vignette(it, pixel, x, y)),
                    PointOp::Noise(it) => each(row, left, #[inline(always)] |pixel, x| effects::noise(it, pixel, x, y)),
                    PointOp::Speckle(it) => each(row, left, #[inline(always)] |pixel, x| effects::speckle(it, pixel, x, y)),
                    PointOp::Fog(it) => each(row, left, #[inline(always)] |pixel, x| effects::fog(it, pixel, x, y)),
                    PointOp::Rain(it) => each(row, left, #[inline(always)] |pixel, x| effects::rain(it, pixel, x, y)),
                    PointOp::Snow(it) => each(row, left, #[inline(always)] |pixel, x| effects::snow(it, pixel, x, y)),
                    PointOp::Erase(it) if y.wrapping_sub(it.top) >= it.height => {}
                    PointOp::Erase(it) => each(row, left, #[inline(always)] |pixel, x| effects::erase(it, pixel, x, y)),
                }
            }
        }
    }
}

#[inline(always)]
fn each(row: &mut [Rgb8], left: u32, change: impl Fn(Rgb8, u32) -> Rgb8) {
    for (at, pixel) in row.iter_mut().enumerate() {
        *pixel = change(*pixel, left + at as u32);
    }
}
