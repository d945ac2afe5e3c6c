//! Warps of a padded input on the CPU, with OpenCV's filters. `kernels/steps/warp.cl` has the same arithmetic.

use super::{Border, Warp, WarpMap};
use crate::base::distortion::Distortion;
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::steps::pixels::{join, split};
use crate::steps::{Interpolation, StepInput, StepTarget};

/// The pixels that are made at a time.
const LANES: usize = 32;

/// An input that goes on beyond its edges.
struct Padded<'a> {
    input: StepInput<'a>,
    border: Option<Border>,
    fill: Rgb8,
}

impl Padded<'_> {
    /// Where a pixel of the image lies among the window's.
    #[inline(always)]
    fn index(&self, x: i64, y: i64) -> usize {
        let window = self.input.window;
        (y as usize - window.y.start) * window.x.len() + x as usize - window.x.start
    }

    fn pixel(&self, x: i64, y: i64) -> Rgb8 {
        let (width, height) = (self.input.size.width as i64, self.input.size.height as i64);
        match self.border {
            _ if (0..width).contains(&x) && (0..height).contains(&y) => self.input.pixels[self.index(x, y)],
            Some(border) => self.input.pixels[self.index(border.pixel(x, width), border.pixel(y, height))],
            None => self.fill,
        }
    }

    /// The `N` × `N` pixels from (`x`, `y`) on.
    #[inline(always)]
    fn block<const N: usize>(&self, x: i64, y: i64) -> [[Rgb8; N]; N] {
        let holds = |start: i64, len: usize| start >= 0 && start as usize + N <= len;
        let mut block = [[0; N]; N];
        if holds(x, self.input.size.width) && holds(y, self.input.size.height) {
            for (y, row) in (y..).zip(&mut block) {
                row.copy_from_slice(&self.input.pixels[self.index(x, y)..][..N]);
            }
        } else {
            for (y, row) in (y..).zip(&mut block) {
                for (x, pixel) in (x..).zip(row) {
                    *pixel = self.pixel(x, y);
                }
            }
        }
        block
    }

    /// The pixels at the positions, rounded. `weights` gives `N` of them, in parts of 4096, for a fraction in those
    /// parts. Looking pixels up does not vectorise, so it is kept apart from the arithmetic, which does.
    #[inline(always)]
    fn sample<const N: usize>(
        &self,
        positions: &[[i64; 2]],
        weights: impl Fn(i32) -> [i32; N],
    ) -> [Rgb8; LANES] {
        let mut blocks = [[[0; LANES]; N]; N];
        let mut fractions = [[0; LANES]; 2];
        let before = N as i64 / 2 - 1;
        for (lane, position) in positions.iter().enumerate() {
            // A filter counts from pixels' centres.
            let (x, y) = (position[0] - (1 << 15), position[1] - (1 << 15));
            fractions[0][lane] = ((x as i32 & 0xffff) + 8) >> 4;
            fractions[1][lane] = ((y as i32 & 0xffff) + 8) >> 4;
            let block = self.block::<N>((x >> 16) - before, (y >> 16) - before);
            for (taps, row) in blocks.iter_mut().zip(block) {
                for (tap, pixel) in taps.iter_mut().zip(row) {
                    tap[lane] = pixel;
                }
            }
        }
        let mut totals = [[1 << 18; LANES]; 3];
        for (down, taps) in blocks.iter().enumerate() {
            for lane in 0..LANES {
                let across = weights(fractions[0][lane]);
                let weight = weights(fractions[1][lane])[down];
                for (channel, totals) in totals.iter_mut().enumerate() {
                    let mut sum = 0;
                    for (tap, weight) in taps.iter().zip(across) {
                        sum += split(tap[lane])[channel] * weight;
                    }
                    totals[lane] += (sum >> 5) * weight;
                }
            }
        }
        let mut pixels = [0; LANES];
        for (lane, pixel) in pixels.iter_mut().enumerate() {
            *pixel = join(|channel| totals[channel][lane] >> 19);
        }
        pixels
    }

    /// Writes the pixels at up to [`LANES`] positions.
    #[inline(always)]
    fn write(&self, positions: &[[i64; 2]], filter: Interpolation, into: &mut [Rgb8]) {
        match filter {
            Interpolation::Nearest => {
                for (into, [x, y]) in into.iter_mut().zip(positions) {
                    *into = self.pixel(*x >> 16, *y >> 16);
                }
            }
            Interpolation::Bilinear => {
                into.copy_from_slice(&self.sample(positions, |near| [4096 - near, near])[..positions.len()]);
            }
            _ => into.copy_from_slice(&self.sample(positions, cubic_weights)[..positions.len()]),
        }
    }
}

/// The weights of the four pixels around a position, by Keys's cubic with a = -0.75.
#[inline(always)]
fn cubic_weights(near: i32) -> [i32; 4] {
    let times = |a: i32, b: i32| (a * b + 2048) >> 12;
    let both = times(near, 4096 - near);
    let first = -times(times(both, 4096 - near), 3072);
    let last = -times(times(both, near), 3072);
    // The cubic that goes from one middle pixel to the other with flat ends.
    let eased = times(times(near, near), 3 * 4096 - 2 * near);
    [first, 4096 - eased - last, eased - first, last]
}

pub(super) fn warp(
    step: &Warp,
    rows: [[i64; 3]; 2],
    border: Option<Border>,
    input: StepInput,
    target: StepTarget,
) {
    warp_rows(&Padded { input, border, fill: step.fill }, rows, step.filter, target);
}

vectorised! {
    fn warp_rows(padded: &Padded<'_>, rows: [[i64; 3]; 2], filter: Interpolation, target: StepTarget<'_>) {
        let left = target.window.x.start as i64;
        let mut positions = [[0; 2]; LANES];
        for (y, row) in target.rows() {
            for (first, into) in (left..).step_by(LANES).zip(row.chunks_mut(LANES)) {
                // Positions beyond the window's edge could lie outside the part of the input that is stored.
                let positions = &mut positions[..into.len()];
                for (x, position) in (first..).zip(&mut *positions) {
                    *position = WarpMap::Affine(rows).position(x, y as i64, padded.input.size);
                }
                padded.write(positions, filter, into);
            }
        }
    }
}

pub(super) fn distort(
    step: &Warp,
    distortion: &Distortion,
    border: Option<Border>,
    input: StepInput,
    target: StepTarget,
) {
    distort_rows(&Padded { input, border, fill: step.fill }, distortion, step.filter, target);
}

vectorised! {
    fn distort_rows(padded: &Padded<'_>, distortion: &Distortion, filter: Interpolation, target: StepTarget<'_>) {
        let left = target.window.x.start as i64;
        let mut positions = [[0; 2]; LANES];
        for (y, row) in target.rows() {
            for (first, into) in (left..).step_by(LANES).zip(row.chunks_mut(LANES)) {
                let positions = &mut positions[..into.len()];
                distortion.line(first, y as i64, padded.input.size, positions);
                padded.write(positions, filter, into);
            }
        }
    }
}
