//! Affine warps of a padded input on the CPU, with OpenCV's filters. `kernels/steps/warp.cl` has the same arithmetic.

use super::{Border, Warp, WarpMap};
use crate::base::pixel::Rgb8;
use crate::steps::pixels::{join, split};
use crate::steps::{Interpolation, StepInput, StepTarget};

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

    /// The level at a position, rounded. `weights` gives `N` of them, in parts of 4096, for a fraction in those parts.
    #[inline(always)]
    fn sample<const N: usize>(&self, position: [i64; 2], weights: impl Fn(i32) -> [i32; N]) -> Rgb8 {
        // A filter counts from pixels' centres.
        let [x, y] = position.map(|position| position - (1 << 15));
        let [across, down] = [x, y].map(|position| weights(((position as i32 & 0xffff) + 8) >> 4));
        let before = N as i64 / 2 - 1;
        let mut totals = [1 << 18; 3];
        for (row, weight) in self.block::<N>((x >> 16) - before, (y >> 16) - before).into_iter().zip(down) {
            for (channel, total) in totals.iter_mut().enumerate() {
                let sum: i32 = (0..N).map(|tap| split(row[tap])[channel] * across[tap]).sum();
                *total += (sum >> 5) * weight;
            }
        }
        join(|channel| totals[channel] >> 19)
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
    let padded = Padded { input, border, fill: step.fill };
    let left = target.window.x.start as i64;
    for (y, row) in target.rows() {
        for (x, into) in (left..).zip(row) {
            let position = WarpMap::Affine(rows).position(x, y as i64, input.size);
            *into = match step.filter {
                Interpolation::Nearest => padded.pixel(position[0] >> 16, position[1] >> 16),
                Interpolation::Bilinear => padded.sample(position, |near| [4096 - near, near]),
                _ => padded.sample(position, cubic_weights),
            };
        }
    }
}
