use bytemuck::cast_slice_mut;

use super::{Frame, Target};
use crate::base::geometry::grey;
use crate::base::simd::vectorised;
use crate::plan::Measure;
use crate::plan::tone::extrapolate;

pub(super) fn measure(step: Measure, input: Frame, target: Target) {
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
