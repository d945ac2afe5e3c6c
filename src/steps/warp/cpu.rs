//! Warps on the CPU, for any map and filter.

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::{Warp, WarpMap};
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::steps::pixels::{join, split};
use crate::steps::{Interpolation, StepInput, StepTarget};

/// The pixels that are made at a time. Looking pixels up does not vectorise, but the arithmetic before and after
/// does.
const LANES: usize = 32;

/// For each lane, whether its position lies in the input, and on each axis the pixel within the window
/// and 16 fractional bits.
struct LanePositions {
    is_inside: [bool; LANES],
    pixel: [[i32; LANES]; 2],
    fraction: [[i32; LANES]; 2],
}

pub(super) fn warp(step: &Warp, input: StepInput, target: StepTarget) {
    #[cfg(target_arch = "x86_64")]
    if let (WarpMap::Affine(rows), Interpolation::Bilinear) = (&step.map, step.filter)
        && crate::base::simd::avx2()
        && input.window.size().area() < 1 << 31
    {
        // SAFETY: the processor has these instructions.
        return unsafe { avx2::affine_bilinear(rows, step.fill, input, target) };
    }
    general_warp(step, input, target);
}

vectorised! {
    fn general_warp(step: &Warp, input: StepInput<'_>, target: StepTarget<'_>) {
        let left = target.window.x.start;
        let mut positions = LanePositions { is_inside: [false; LANES], pixel: [[0; LANES]; 2], fraction: [[0; LANES]; 2] };
        // A filter counts from pixels' centres.
        let shift = if step.filter == Interpolation::Nearest { 0 } else { 1 << 15 };
        for (y, row) in target.rows() {
            for (first, into) in (left..).step_by(LANES).zip(row.chunks_mut(LANES)) {
                match step.map {
                    // An arm of its own, so that the usual map is compiled into its loop.
                    WarpMap::Affine(rows) => locate(&WarpMap::Affine(rows), input, [first, y], shift, &mut positions),
                    _ => locate(&step.map, input, [first, y], shift, &mut positions),
                }
                let mut pixels = [0; LANES];
                match step.filter {
                    Interpolation::Nearest => fetch(input, &positions, [0, 0], &mut pixels),
                    Interpolation::Bilinear => bilinear(input, &positions, &mut pixels),
                    _ => bicubic(input, &positions, &mut pixels),
                }
                for (pixel, is_inside) in pixels.iter_mut().zip(positions.is_inside) {
                    *pixel = if is_inside { *pixel } else { step.fill };
                }
                into.copy_from_slice(&pixels[..into.len()]);
            }
        }
    }
}

/// Maps [`LANES`] pixels of line `y`, from column `first` on, to their positions in the input, less `shift`.
#[inline(always)]
fn locate(map: &WarpMap, input: StepInput, [first, y]: [usize; 2], shift: i64, into: &mut LanePositions) {
    let limits = [input.size.width, input.size.height];
    let starts = [input.window.x.start, input.window.y.start];
    for lane in 0..LANES {
        let position = map.position((first + lane) as i64, y as i64, input.size);
        into.is_inside[lane] = (((position[0] >> 16) as u64) < limits[0] as u64)
            & (((position[1] >> 16) as u64) < limits[1] as u64);
        for axis in 0..2 {
            let position = position[axis].wrapping_sub(shift);
            into.pixel[axis][lane] = ((position >> 16) as i32).wrapping_sub(starts[axis] as i32);
            into.fraction[axis][lane] = position as i32 & 0xffff;
        }
    }
}

/// The pixels at an `offset` from the positions. The outermost ones go on beyond the edge.
#[inline(always)]
fn fetch(input: StepInput, positions: &LanePositions, offset: [i32; 2], into: &mut [Rgb8; LANES]) {
    let size = input.window.size();
    let mut indices = [0; LANES];
    for (lane, index) in indices.iter_mut().enumerate() {
        let clamped = |axis: usize, len: usize| {
            positions.pixel[axis][lane].wrapping_add(offset[axis]).min(len as i32 - 1).max(0) as u32
        };
        *index = u64::from(clamped(1, size.height)) * u64::from(size.width as u32)
            + u64::from(clamped(0, size.width));
    }
    for (into, index) in into.iter_mut().zip(indices) {
        *into = input.pixels[index as usize];
    }
}

/// The bilinear filter. Like [`bicubic`], it cuts the result's fraction off, as Pillow does.
#[inline(always)]
fn bilinear(input: StepInput, positions: &LanePositions, into: &mut [Rgb8; LANES]) {
    let mut corners = [[0; LANES]; 4];
    for (index, corner) in (0..).zip(&mut corners) {
        fetch(input, positions, [index & 1, index >> 1], corner);
    }
    for (lane, into) in into.iter_mut().enumerate() {
        let (across, down) =
            ((positions.fraction[0][lane] + 16) >> 5, (positions.fraction[1][lane] + 16) >> 5);
        let lerp = |from: i32, to: i32, share: i32| (from << 11) + (to - from) * share;
        let [a, b, c, d] = [
            split(corners[0][lane]),
            split(corners[1][lane]),
            split(corners[2][lane]),
            split(corners[3][lane]),
        ];
        *into = join(|channel| {
            lerp(lerp(a[channel], b[channel], across), lerp(c[channel], d[channel], across), down) >> 22
        });
    }
}

/// The weights of the four pixels around a position, by Keys's cubic with a = -1, in parts of 4096.
#[inline(always)]
fn cubic_weights(fraction: i32) -> [i32; 4] {
    let times = |a: i32, b: i32| (a * b + 2048) >> 12;
    let near = (fraction + 8) >> 4;
    let both = times(near, 4096 - near);
    let (first, last) = (-times(both, 4096 - near), -times(both, near));
    [first, 4096 - near - first, near - last, last]
}

#[inline(always)]
fn bicubic(input: StepInput, positions: &LanePositions, into: &mut [Rgb8; LANES]) {
    let mut totals = [[0; LANES]; 3];
    let mut row = [[0; LANES]; 4];
    for down in 0..4 {
        for (across, pixels) in (-1..).zip(&mut row) {
            fetch(input, positions, [across, down as i32 - 1], pixels);
        }
        for lane in 0..LANES {
            let (weights, weight) = (
                cubic_weights(positions.fraction[0][lane]),
                cubic_weights(positions.fraction[1][lane])[down],
            );
            for (channel, totals) in totals.iter_mut().enumerate() {
                let part = |tap: usize| split(row[tap][lane])[channel] * weights[tap];
                totals[lane] += ((part(0) + part(1) + part(2) + part(3)) >> 5) * weight;
            }
        }
    }
    for (lane, into) in into.iter_mut().enumerate() {
        *into = join(|channel| totals[channel][lane] >> 19);
    }
}
