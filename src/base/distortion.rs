//! Seeded distortions that keep a picture's size. Positions are whole numbers with 16 fractional bits, in which pixel 0
//! spans 0 to 1. `kernels/steps/warp_map.cl` has the same arithmetic.

use super::geometry::Size;
use super::random::{hash, stir};

const HALF: i64 = 1 << 15;

/// A map from each pixel of a result to a position in its input.
#[derive(Clone, Copy, Debug)]
pub enum Distortion {
    Elastic(Elastic),
    Grid(Grid),
}

/// Moves each pixel by smooth noise: a cubic B-spline over a lattice of random numbers.
#[derive(Clone, Copy, Debug)]
pub struct Elastic {
    pub seed: u32,
    /// The lattice's cells for each pixel, with 24 fractional bits.
    pub frequency: i64,
    /// For x and y, what takes the spline to a move, with 20 fractional bits.
    pub amplitude: [i64; 2],
    /// Whether both axes take the same noise.
    pub is_diagonal: bool,
}

impl Elastic {
    /// Noise as smooth as white noise under a Gaussian of `sigma` pixels. `deviation` is that of the moves in x and y.
    pub fn new(seed: u32, sigma: f64, deviation: [f64; 2], is_diagonal: bool) -> Self {
        // The deviation of a sum of two bytes, the scale of both axes' weights, and the mean sum of their squares.
        const SPLINE_DEVIATION: f64 = 104.511 * 9216.0 * (151.0 / 315.0);
        // A cubic B-spline has a variance of a third of a cell's square.
        let frequency = (f64::from(1 << 24) / (3f64.sqrt() * sigma)).round() as i64;
        let amplitude = deviation.map(|pixels| (pixels * (1u64 << 36) as f64 / SPLINE_DEVIATION) as i64);
        Self { seed, frequency, amplitude, is_diagonal }
    }

    /// On one axis, the first of the four lattice points around a pixel, and their weights in parts of 6 × 65,536.
    #[inline(always)]
    fn weights(&self, axis: u32, pixel: i64) -> (u32, [i32; 4]) {
        let place = pixel * self.frequency + i64::from(stir(self.seed.wrapping_add(axis)) >> 8);
        let near = (place >> 12) as i32 & 4095;
        let cube = |share: i32| (((share * share) >> 8) * share) >> 12;
        let (first, last) = (cube(4096 - near), cube(near));
        let second = 3 * last - 6 * ((near * near) >> 8) + (4 << 16);
        ((place >> 24) as u32, [first, second, (6 << 16) - first - second - last, last])
    }

    /// The weighted sums for x and y of four lattice points, from (`column`, `top`) down.
    #[inline(always)]
    fn column(&self, column: u32, top: u32, weights: [i32; 4]) -> [i32; 2] {
        let mut sums = [0; 2];
        for (row, weight) in (top..).zip(weights) {
            let [a, b, c, d] = hash(self.seed, column, row).to_le_bytes().map(i32::from);
            sums[0] += weight * (a + b - 255);
            sums[1] += weight * (c + d - 255);
        }
        [sums[0] >> 8, sums[usize::from(!self.is_diagonal)] >> 8]
    }

    #[inline(always)]
    fn line(&self, left: i64, y: i64, into: &mut [[i64; 2]]) {
        let (top, down) = self.weights(1, y);
        let mut columns = [[0; 2]; 4];
        let mut summed = None;
        for (x, position) in (left..).zip(into) {
            let (first, across) = self.weights(0, x);
            if summed.replace(first) != Some(first) {
                for (column, sums) in (first..).zip(&mut columns) {
                    *sums = self.column(column, top, down);
                }
            }
            for (axis, pixel) in [x, y].into_iter().enumerate() {
                let terms = columns.iter().zip(across);
                let spline: i64 = terms.map(|(sums, weight)| i64::from(sums[axis]) * i64::from(weight)).sum();
                position[axis] = (pixel << 16) + HALF + (((spline >> 16) * self.amplitude[axis]) >> 20);
            }
        }
    }
}

/// Cuts each axis into `steps` equal cells and a remainder, each of which shows a random length of the input. As in
/// Albumentations, a cell's last pixel shows what the next cell's first does.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub seed: u32,
    pub steps: i64,
    /// The lowest ratio of a cell's length in the input to its own, with 16 fractional bits.
    pub least: i64,
    /// How much higher the ratio may be.
    pub spread: i64,
    /// For x and y, a factor of all lengths in the input, with 20 fractional bits.
    pub scale: [i64; 2],
    /// Whether the remainder's length in the input follows from its own, and not from a whole cell's.
    pub is_normalized: bool,
}

/// One cell of a [`Grid`]'s axis.
struct GridCell {
    pixels: std::ops::Range<i64>,
    start: i64,
    /// The step from pixel to pixel, with 24 fractional bits.
    slope: i64,
}

impl GridCell {
    #[inline(always)]
    fn position(&self, pixel: i64) -> i64 {
        self.start + HALF + ((self.slope * (pixel - self.pixels.start)) >> 8)
    }
}

impl Grid {
    /// A grid whose ratios are drawn from a range. One that `is_normalized` shows exactly the whole picture of `size`.
    pub fn new(seed: u32, steps: i64, ratios: [f64; 2], is_normalized: bool, size: Size) -> Self {
        let [least, most] = ratios.map(|ratio| (ratio * 65_536.0).round() as i64);
        let mut grid = Self { seed, steps, least, spread: most - least, scale: [1 << 20; 2], is_normalized };
        if is_normalized {
            for (axis, len) in [size.width as i64, size.height as i64].into_iter().enumerate() {
                grid.scale[axis] = (len << 36) / grid.unscaled(axis, steps.min(len), len)[1].max(1);
            }
        }
        grid
    }

    /// Where cell `index` starts and ends in the input, before [`Grid::scale`].
    fn unscaled(&self, axis: usize, index: i64, len: i64) -> [i64; 2] {
        let steps = self.steps.min(len);
        let ratio = |index: i64| {
            self.least + ((self.spread * i64::from(hash(self.seed, index as u32, axis as u32) >> 16)) >> 16)
        };
        let start = (0..index).map(ratio).sum::<i64>() * (len / steps);
        let own = if index == steps && self.is_normalized { len % steps } else { len / steps };
        [start, start + ratio(index) * own]
    }

    /// The cell that has `pixel`, on an axis of `len` pixels.
    fn cell(&self, axis: usize, pixel: i64, len: i64) -> GridCell {
        let steps = self.steps.min(len);
        let index = (pixel / (len / steps)).min(steps);
        let first = index * (len / steps);
        let count = if index == steps { len % steps } else { len / steps };
        let [start, end] = self.unscaled(axis, index, len).map(|place| (place * self.scale[axis]) >> 20);
        GridCell { pixels: first..first + count, start, slope: ((end - start) << 8) / (count - 1).max(1) }
    }

    #[inline(always)]
    fn line(&self, left: i64, y: i64, size: Size, into: &mut [[i64; 2]]) {
        let down = self.cell(1, y, size.height as i64).position(y);
        let mut cell = self.cell(0, left, size.width as i64);
        for (x, position) in (left..).zip(into) {
            if !cell.pixels.contains(&x) {
                cell = self.cell(0, x, size.width as i64);
            }
            *position = [cell.position(x), down];
        }
    }
}

impl Distortion {
    /// Writes the positions for the pixels of line `y` from column `left` on, in a picture of `size`.
    #[inline(always)]
    pub fn line(&self, left: i64, y: i64, size: Size, into: &mut [[i64; 2]]) {
        match self {
            Self::Elastic(elastic) => elastic.line(left, y, into),
            Self::Grid(grid) => grid.line(left, y, size, into),
        }
    }

    /// The position for one pixel.
    pub fn position(&self, x: i64, y: i64, size: Size) -> [i64; 2] {
        let mut positions = [[0; 2]];
        self.line(x, y, size, &mut positions);
        positions[0]
    }

    /// The point of the input that shows at `point`. Between pixels' centres their moves are interpolated.
    pub fn backward(&self, point: [f64; 2], size: Size) -> [f64; 2] {
        let neighbours = |position: f64, len: usize| {
            let place = (position - 0.5).clamp(0.0, len as f64 - 1.0);
            [(place as i64, 1.0 - place.fract()), (place.ceil() as i64, place.fract())]
        };
        let mut moved = point;
        for (y, down) in neighbours(point[1], size.height) {
            for (x, across) in neighbours(point[0], size.width) {
                let position = self.position(x, y, size);
                for (axis, pixel) in [x, y].into_iter().enumerate() {
                    moved[axis] += down * across * (position[axis] - (pixel << 16) - HALF) as f64 / 65_536.0;
                }
            }
        }
        moved
    }

    /// Where a point of the input shows. Where the picture folds over, it is one such place, or the nearest one found.
    pub fn forward(&self, point: [f64; 2], size: Size) -> [f64; 2] {
        match self {
            Self::Elastic(_) => self.approach(point, size),
            Self::Grid(_) => self.bisect(point, size),
        }
    }

    /// Walks from `point` against the error, with shorter steps where that does not lessen it.
    fn approach(&self, point: [f64; 2], size: Size) -> [f64; 2] {
        let error_at = |place: [f64; 2]| {
            let [x, y] = self.backward(place, size);
            [x - point[0], y - point[1]]
        };
        let length = |[x, y]: [f64; 2]| x.hypot(y);
        let mut place = point;
        let mut error = error_at(place);
        let mut step = 1.0;
        for _ in 0..48 {
            if length(error) < 0.005 {
                break;
            }
            let next = [0, 1].map(|axis| place[axis] - step * error[axis]);
            let next_error = error_at(next);
            if length(next_error) < length(error) {
                (place, error) = (next, next_error);
            } else {
                step /= 2.0;
            }
        }
        place
    }

    /// Halves an interval on each axis, for a map that treats them separately and never turns back.
    fn bisect(&self, point: [f64; 2], size: Size) -> [f64; 2] {
        let mut place = [0.0; 2];
        for halving in 0..24 {
            let steps = [size.width, size.height].map(|len| len as f64 * 0.5f64.powi(halving));
            let next = [0, 1].map(|axis| place[axis] + steps[axis]);
            let shown = self.backward(next, size);
            place = [0, 1].map(|axis| if shown[axis] <= point[axis] { next[axis] } else { place[axis] });
        }
        place
    }
}
