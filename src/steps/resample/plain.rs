//! The horizontal and vertical passes of a resampling, for any processor.

use super::Taps;
use crate::base::pixel::Rgb8;

/// The weighted sum of `pixels`, rounded and clamped.
#[inline(always)]
fn weighted_sum<'a>(weights: &[i16], shift: u32, pixels: impl Iterator<Item = &'a Rgb8>) -> Rgb8 {
    let mut sums = [1 << (shift - 1); 4];
    for (&weight, pixel) in weights.iter().zip(pixels) {
        sums.iter_mut()
            .zip(pixel.to_le_bytes())
            .for_each(|(sum, level)| *sum += i32::from(weight) * i32::from(level));
    }
    Rgb8::from_le_bytes(sums.map(|sum: i32| (sum >> shift).clamp(0, 255) as u8))
}

pub fn filter_rows(taps: &Taps, from: &[Rgb8], width: usize, into: &mut [Rgb8]) {
    for (into, from) in into.chunks_exact_mut(taps.taps.len()).zip(from.chunks(width)) {
        for (x, into) in into.iter_mut().enumerate() {
            let (start, weights) = taps.for_output(x);
            *into = weighted_sum(weights, taps.shift, from[start..].iter());
        }
    }
}

pub fn filter_columns(weights: &[i16], shift: u32, from: &[Rgb8], into: &mut [Rgb8]) {
    let width = into.len();
    for (x, into) in into.iter_mut().enumerate() {
        *into = weighted_sum(weights, shift, from[x..].iter().step_by(width));
    }
}
