//! The step that takes each pixel from a mapped position in its input: rotations, perspectives, lenses and the like.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod cpu;
mod distort;
mod map;
mod padded;

pub use distort::Distort;
pub use map::{Border, WarpMap};

use super::encode::{Encoder, StepArguments, StepWindows};
use super::{BuiltInStep, Interpolation, StepInput, StepTarget};
use crate::base::distortion::{Distortion, Elastic, Grid};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Rgb8;
use crate::runtime::host::BumpAllocator;

/// A warp: a map from the result to the input, and how the input is sampled.
#[derive(Clone, Copy, Debug)]
pub struct Warp {
    pub map: WarpMap,
    /// Any filter but Lanczos. A warp does not antialias.
    pub filter: Interpolation,
    /// The colour for positions outside the input.
    pub fill: Rgb8,
}

impl BuiltInStep for Warp {
    fn needs(&self, window: Region, _: usize, size: Size) -> Region {
        self.map.input_region(window, size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        match self.map {
            WarpMap::PaddedAffine { rows, border } => padded::warp(self, rows, border, inputs[0], target),
            WarpMap::Distorted { distortion, border } => {
                padded::distort(self, &distortion, border, inputs[0], target)
            }
            _ => cpu::warp(self, inputs[0], target),
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let detail = encoder.put(&self.map.encoded());
        StepArguments { detail, count: 0, first: self.filter as u32, second: self.fill }
    }
}

impl WarpMap {
    /// The map's code in `kernels/steps/warp_map.cl`, and then its numbers.
    pub fn encoded(self) -> [i64; 10] {
        let with = |code: i64, numbers: &[i64]| {
            let mut all = [0; 10];
            all[0] = code;
            all[1..][..numbers.len()].copy_from_slice(numbers);
            all
        };
        match self {
            Self::Affine(rows) => with(0, rows.as_flattened()),
            Self::Projective(rows) => with(1, rows.as_flattened()),
            Self::Radial { terms: [a, b, c], unit } => with(2, &[a, b, c, unit]),
            Self::Jitter { seed, radius } => with(3, &[seed.into(), radius.into()]),
            Self::Pad { corner: [x, y], border } => with(4, &[x, y, border as i64]),
            Self::PaddedAffine { rows: [[a, b, c], [d, e, f]], border } => {
                with(5, &[a, b, c, d, e, f, border.map_or(-1, |border| border as i64)])
            }
            // The border has the same place in all maps that pad.
            Self::Distorted { distortion, border } => {
                let border = border.map_or(-1, |border| border as i64);
                match distortion {
                    Distortion::Elastic(Elastic { seed, frequency, amplitude: [x, y], is_diagonal }) => {
                        with(6, &[seed.into(), frequency, x, y, is_diagonal.into(), 0, border])
                    }
                    Distortion::Grid(Grid { seed, steps, least, spread, scale: [x, y], is_normalized }) => {
                        with(7, &[seed.into(), steps, least, spread, x, y, border, is_normalized.into()])
                    }
                }
            }
        }
    }
}
