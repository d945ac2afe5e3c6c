//! The step that makes a table of levels from a picture's histogram, for [`PointOp::Measured`](super::PointOp).

use bytemuck::cast_slice_mut;

use super::encode::{Encoder, StepArguments, StepWindows};
use super::pixels::extrapolate;
use super::{BuiltInStep, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::grey;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// How a table follows from a picture's histogram.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// Scales each level's distance from the mean grey by this factor.
    Contrast(f32),
    Autocontrast,
    Equalize,
    /// Equalizes as OpenCV does: by the share of the pixels up to each level, apart from those of the lowest.
    EqualizeByShare,
}

impl BuiltInStep for Measure {
    fn needs(&self, _: Region, _: usize, size: Size) -> Region {
        Region::whole(size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        measure(*self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, _: &mut Encoder) -> StepArguments {
        let (first, second) = match self {
            Self::Contrast(factor) => (0, factor.to_bits()),
            Self::Autocontrast => (1, 0),
            Self::Equalize => (2, 0),
            Self::EqualizeByShare => (3, 0),
        };
        StepArguments { first, second, ..StepArguments::default() }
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
        for table in tables {
            for (into, level) in table.iter_mut().zip(0..) {
                *into = extrapolate(mean, level, factor) as u8;
            }
        }
        return;
    }
    let mut histograms = [[0u64; 256]; 3];
    for pixel in pixels {
        for (counts, level) in histograms.iter_mut().zip(pixel.to_le_bytes()) {
            counts[usize::from(level)] += 1;
        }
    }
    for (table, counts) in tables.zip(&histograms) {
        let lowest = counts.iter().position(|&count| count > 0).unwrap_or(0);
        let highest = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        let per_level = (pixels.len() as u64 - counts[highest]) / 255;
        let mut below = 0;
        for (level, into) in table.iter_mut().enumerate() {
            let spread = match step {
                Measure::Autocontrast => (highest > lowest).then(|| stretch(level, lowest, highest)),
                Measure::EqualizeByShare => {
                    let above_lowest = pixels.len() as u64 - counts[lowest];
                    let reached = (below + counts[level]).saturating_sub(counts[lowest]);
                    (510 * reached + above_lowest).checked_div(2 * above_lowest)
                }
                _ => (below + per_level / 2).checked_div(per_level),
            };
            *into = spread.unwrap_or(level as u64).min(255) as u8;
            below += counts[level];
        }
    }
}

/// A level after autocontrast. It uses Pillow's doubles, which leave some whole results just short, because a
/// policy's next operation can magnify a difference of one level.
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
