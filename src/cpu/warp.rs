use super::{Frame, Target, join, split};
use crate::geometry::Pixel;
use crate::plan::{Interpolation, Map, Warp};
use crate::simd::vectorised;

/// Looking pixels up does not vectorise, but the arithmetic before and after it does.
const LANES: usize = 32;

/// For each lane, all bits set if its position lies in the input, and on each axis the pixel within the window
/// and 16 fractional bits.
struct Positions {
    is_inside: [u32; LANES],
    pixel: [[i32; LANES]; 2],
    fraction: [[i32; LANES]; 2],
}

vectorised! {
    pub(super) fn warp(step: &Warp, input: Frame<'_>, target: Target<'_>) {
        let left = target.window.x.start;
        let mut positions = Positions { is_inside: [0; LANES], pixel: [[0; LANES]; 2], fraction: [[0; LANES]; 2] };
        // A filter counts from pixels' centres.
        let shift = if step.filter == Interpolation::Nearest { 0 } else { 1 << 15 };
        let mut strides = [[0; LANES]; 2];
        if let Map::Affine(rows) = step.map {
            strides = rows.map(|row| std::array::from_fn(|lane| row[0].wrapping_mul(lane as i64)));
        }
        for (y, row) in target.rows() {
            for (first, into) in (left..).step_by(LANES).zip(row.chunks_mut(LANES)) {
                match &step.map {
                    Map::Affine(rows) => advance(rows, &strides, input, [first, y], shift, &mut positions),
                    _ => locate(&step.map, input, [first, y], shift, &mut positions),
                }
                let mut pixels = [0; LANES];
                match step.filter {
                    Interpolation::Nearest => fetch(input, &positions, [0, 0], &mut pixels),
                    Interpolation::Bilinear => bilinear(input, &positions, &mut pixels),
                    _ => bicubic(input, &positions, &mut pixels),
                }
                for (pixel, is_inside) in pixels.iter_mut().zip(positions.is_inside) {
                    *pixel = (*pixel & is_inside) | (step.fill & !is_inside);
                }
                into.copy_from_slice(&pixels[..into.len()]);
            }
        }
    }
}

#[inline(always)]
fn locate(map: &Map, input: Frame, [first, y]: [usize; 2], shift: i64, into: &mut Positions) {
    let (limits, starts) =
        ([input.size.width, input.size.height], [input.window.x.start, input.window.y.start]);
    for lane in 0..LANES {
        let position = map.position((first + lane) as i64, y as i64, input.size);
        let is_inside = |axis: usize| ((position[axis] >> 16) as u64) < limits[axis] as u64;
        into.is_inside[lane] = if is_inside(0) & is_inside(1) { !0 } else { 0 };
        for axis in 0..2 {
            let position = position[axis].wrapping_sub(shift);
            into.pixel[axis][lane] = ((position >> 16) as i32).wrapping_sub(starts[axis] as i32);
            into.fraction[axis][lane] = position as i32 & 0xffff;
        }
    }
}

/// [`locate`] for an affine map, by additions alone. `strides` is how far each lane is from the first.
#[inline(always)]
fn advance(
    rows: &[[i64; 3]; 2],
    strides: &[[i64; LANES]; 2],
    input: Frame,
    [first, y]: [usize; 2],
    shift: i64,
    into: &mut Positions,
) {
    let axes = [(input.size.width, input.window.x.start), (input.size.height, input.window.y.start)];
    into.is_inside = [!0; LANES];
    for (axis, (limit, start)) in axes.into_iter().enumerate() {
        let [across, down, origin] = rows[axis];
        let base =
            across.wrapping_mul(first as i64).wrapping_add(down.wrapping_mul(y as i64)).wrapping_add(origin);
        for (lane, stride) in strides[axis].iter().enumerate() {
            let position = base.wrapping_add(*stride) as u64;
            let (pixel, fraction) = ((position >> 32) as u32, (position as u32 >> 16) as i32 - shift as i32);
            into.is_inside[lane] &= if pixel < limit as u32 { !0 } else { 0 };
            into.pixel[axis][lane] = (pixel as i32).wrapping_add(fraction >> 16).wrapping_sub(start as i32);
            into.fraction[axis][lane] = fraction & 0xffff;
        }
    }
}

/// The pixels at an `offset` from the positions. The outermost ones go on beyond the edge.
#[inline(always)]
fn fetch(input: Frame, positions: &Positions, offset: [i32; 2], into: &mut [Pixel; LANES]) {
    let (size, mut places) = (input.window.size(), [0; LANES]);
    for (lane, place) in places.iter_mut().enumerate() {
        let at = |axis: usize, len: usize| {
            positions.pixel[axis][lane].wrapping_add(offset[axis]).min(len as i32 - 1).max(0) as u32
        };
        *place = u64::from(at(1, size.height)) * u64::from(size.width as u32) + u64::from(at(0, size.width));
    }
    for (into, place) in into.iter_mut().zip(places) {
        *into = input.pixels[place as usize];
    }
}

/// Both filters cut the result's fraction off, as Pillow's do.
#[inline(always)]
fn bilinear(input: Frame, positions: &Positions, into: &mut [Pixel; LANES]) {
    let (size, mut places, mut shares) = (input.window.size(), [[0; LANES]; 2], [[0; LANES]; 2]);
    // Neighbours in a row are fetched as a pair. At the right edge that is the last pair, with all the weight
    // on its second pixel. A lone column's second pixel has no weight, and may be of the slack.
    let (last_pair, last_row) = ((size.width as i32 - 2).max(0), size.height as i32 - 1);
    let beyond = if size.width > 1 { 2048 } else { 0 };
    for lane in 0..LANES {
        let (x, y) = (positions.pixel[0][lane], positions.pixel[1][lane]);
        let across = (positions.fraction[0][lane] + 16) >> 5;
        shares[0][lane] = if x < 0 {
            0
        } else if x > last_pair || beyond == 0 {
            beyond
        } else {
            across
        };
        shares[1][lane] = (positions.fraction[1][lane] + 16) >> 5;
        let place = |y: i32| {
            u64::from(y.min(last_row).max(0) as u32) * u64::from(size.width as u32)
                + u64::from(x.min(last_pair).max(0) as u32)
        };
        (places[0][lane], places[1][lane]) = (place(y), place(y.wrapping_add(1)));
    }
    let mut pairs = [[0; LANES]; 2];
    fetch_pairs(input.pixels, places.as_flattened(), pairs.as_flattened_mut());
    for (lane, into) in into.iter_mut().enumerate() {
        let (across, down, upper, lower) = (shares[0][lane], shares[1][lane], pairs[0][lane], pairs[1][lane]);
        let between = |from: i32, to: i32, share: i32| (from << 11) + (to - from) * share;
        let [a, b, c, d] = [
            split(upper as u32),
            split((upper >> 32) as u32),
            split(lower as u32),
            split((lower >> 32) as u32),
        ];
        *into = join(|at| between(between(a[at], b[at], across), between(c[at], d[at], across), down) >> 22);
    }
}

#[inline(always)]
fn fetch_pairs(pixels: &[Pixel], places: &[u64], into: &mut [u64]) {
    for (into, &place) in into.iter_mut().zip(places) {
        let pair = &pixels[place as usize..][..2];
        *into = u64::from(pair[0]) | u64::from(pair[1]) << 32;
    }
}

/// Of the four pixels around a position, by Keys's cubic with a = -1, in parts of 4096.
#[inline(always)]
fn cubic_weights(fraction: i32) -> [i32; 4] {
    let times = |a: i32, b: i32| (a * b + 2048) >> 12;
    let near = (fraction + 8) >> 4;
    let both = times(near, 4096 - near);
    let (first, last) = (-times(both, 4096 - near), -times(both, near));
    [first, 4096 - near - first, near - last, last]
}

#[inline(always)]
fn bicubic(input: Frame, positions: &Positions, into: &mut [Pixel; LANES]) {
    let (mut totals, mut row) = ([[0; LANES]; 3], [[0; LANES]; 4]);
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
                let part = |at: usize| split(row[at][lane])[channel] * weights[at];
                totals[lane] += ((part(0) + part(1) + part(2) + part(3)) >> 5) * weight;
            }
        }
    }
    for (lane, into) in into.iter_mut().enumerate() {
        *into = join(|channel| totals[channel][lane] >> 19);
    }
}
