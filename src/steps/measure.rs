//! The step that makes a table of levels from a picture's histogram, for [`PointOp::Measured`](super::PointOp).

use bytemuck::cast_slice_mut;

use super::encode::{Arguments, Encoder, Windows};
use super::pixels::extrapolate;
use super::{BuiltInStep, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::grey;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// How a table follows from a picture's histogram.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// The factor of the distance from the mean grey.
    Contrast(f32),
    Autocontrast,
    Equalize,
}

impl BuiltInStep for Measure {
    fn needs(&self, _: Region, _: usize, size: Size) -> Region {
        Region::whole(size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        measure(*self, inputs[0], target);
    }

    fn encode(&self, _: &Windows, _: &mut Encoder) -> Arguments {
        let (first, second) = match self {
            Self::Contrast(factor) => (0, factor.to_bits()),
            Self::Autocontrast => (1, 0),
            Self::Equalize => (2, 0),
        };
        Arguments { first, second, ..Arguments::default() }
    }

    fn is_reduction(&self) -> bool {
        true
    }
}

fn measure(step: Measure, input: StepInput, target: StepTarget) {
    let pixels = &input.pixels[..input.size.area()];
    let tables = cast_slice_mut::<_, u8>(target.pixels).chunks_exact_mut(256).take(3);
    if let Measure::Contrast(factor) = step {
        let mean = ((2 * total_grey(pixels) + pixels.len() as u64) / (2 * pixels.len() as u64)) as i32;
        return tables
            .flat_map(|table| table.iter_mut().zip(0..))
            .for_each(|(into, level)| *into = extrapolate(mean, level, factor) as u8);
    }
    let mut histograms = [[0u64; 256]; 3];
    for pixel in pixels {
        histograms
            .iter_mut()
            .zip(pixel.to_le_bytes())
            .for_each(|(counts, level)| counts[usize::from(level)] += 1);
    }
    for (table, counts) in tables.zip(&histograms) {
        let lowest = counts.iter().position(|&count| count > 0).unwrap_or(0);
        let highest = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        let (per_level, mut below) = ((pixels.len() as u64 - counts[highest]) / 255, 0);
        for (level, into) in table.iter_mut().enumerate() {
            let spread = match step {
                Measure::Autocontrast => (highest > lowest).then(|| stretch(level, lowest, highest)),
                _ => (below + per_level / 2).checked_div(per_level),
            };
            *into = spread.unwrap_or(level as u64).min(255) as u8;
            below += counts[level];
        }
    }
}

/// In Pillow's doubles, which leave some whole results just short. A policy's next change can make much of that level.
fn stretch(level: usize, lowest: usize, highest: usize) -> u64 {
    let scale = 255.0 / (highest - lowest) as f64;
    (level as f64 * scale - lowest as f64 * scale) as u64
}

vectorised! {
    fn total_grey(pixels: &[u32]) -> u64 {
        let mut total = 0;
        for run in pixels.chunks(1 << 16) {
            total += u64::from(run.iter().fold(0, |sum, &pixel| sum + grey(pixel)));
        }
        total
    }
}
