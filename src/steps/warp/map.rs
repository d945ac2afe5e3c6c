//! The maps from a warp's result to its input. Positions are whole numbers, so that every device picks the same pixel.

use crate::base::distortion::Distortion;
use crate::base::geometry::{Region, Size, Span, reflect};
use crate::base::matrix::{self, Matrix};
use crate::base::random::hash;
use crate::base::source_map::Bend;
use crate::steps::Interpolation;

/// How padding continues the image beyond its edge.
#[derive(Clone, Copy, Debug)]
pub enum Border {
    /// The outermost pixels repeat.
    Edge,
    /// Mirrored about the outermost pixels.
    Reflect,
    /// Mirrored about the edge, so that the outermost pixels repeat.
    Symmetric,
}

/// The map from a pixel of the result to a position in the input. `kernels/steps/warp_map.cl` has the same arithmetic.
#[derive(Clone, Copy, Debug)]
pub enum WarpMap {
    /// Two matrix rows that act on the pixel's (x, y, 1), with 32 fractional bits.
    Affine([[i64; 3]; 2]),
    /// Three matrix rows that act on the pixel's (x, y, 1). The third divides the others.
    Projective([[i64; 3]; 3]),
    /// Scales the distance from the centre by a polynomial in its square, which is 1 in the corners.
    /// `terms` have 24 fractional bits, and `unit` is 2⁵⁶ over the diagonal's square.
    Radial { terms: [i64; 3], unit: i64 },
    /// Picks a random pixel up to `radius` away on each axis.
    Jitter { seed: u32, radius: u32 },
    /// Pads the input, whose top left pixel lies at `corner`.
    Pad { corner: [i64; 2], border: Border },
    /// The `rows` of an affine map onto an input that is padded as `border` says, or else with the fill. It is sampled
    /// with OpenCV's filters, which read the padding too.
    PaddedAffine { rows: [[i64; 3]; 2], border: Option<Border> },
    /// A distortion of an input that is padded and sampled as that of [`WarpMap::PaddedAffine`].
    Distorted { distortion: Distortion, border: Option<Border> },
}

/// Half a pixel, with 16 fractional bits.
const HALF: i64 = 1 << 15;

/// Makes a matrix act on a pixel's x and y, where it acted on the pixel's centre.
fn from_centres(matrix: &Matrix) -> Matrix {
    matrix.map(|[x, y, one]| [x, y, one + x * 0.5 + y * 0.5])
}

impl WarpMap {
    /// An affine map. `inverse` takes the result, which has this `size`, to the input.
    pub fn affine(inverse: &Matrix, size: Size, filter: Interpolation) -> Self {
        let farthest = corners(size).map(|corner| matrix::apply(inverse, corner));
        let farthest = farthest.as_flattened().iter().fold(0.0, |most, position| position.abs().max(most));
        // Such positions would wrap round into the input. A projective map picks its own scale.
        if farthest >= f64::from(1 << 29) {
            return Self::projective(inverse, size);
        }
        let mixes_axes = inverse[0][1] != 0.0 || inverse[1][0] != 0.0;
        // For these maps Pillow finds the nearest pixel with 16 fractional bits, which decides ties.
        let coarse = filter == Interpolation::Nearest && mixes_axes && farthest < 32_768.0;
        let bits = if coarse { 16 } else { 32 };
        let fixed = |entry: f64| ((entry * (1u64 << bits) as f64 + 0.5).floor() as i64) << (32 - bits);
        // Rounding keeps a position that is exactly on an edge from falling just short of it.
        let rounding = if coarse { 0 } else { HALF };
        let [x, y, _] = from_centres(inverse);
        Self::Affine([x, y].map(|[x, y, one]| [fixed(x), fixed(y), fixed(one) + rounding]))
    }

    /// An affine map onto a padded input. `None` where its positions are too far away for 32 bits.
    pub fn padded_affine(inverse: &Matrix, size: Size, border: Option<Border>) -> Option<Self> {
        match Self::affine(inverse, size, Interpolation::Bilinear) {
            Self::Affine(rows) => Some(Self::PaddedAffine { rows, border }),
            _ => None,
        }
    }

    /// A projective map. `inverse` takes the result, which has this `size`, to the input.
    pub fn projective(inverse: &Matrix, size: Size) -> Self {
        let rows = from_centres(inverse);
        let reach =
            |[x, y, one]: [f64; 3]| x.abs() * size.width as f64 + y.abs() * size.height as f64 + one.abs();
        // This leaves room for the position's 16 fractional bits.
        let scale = (1u64 << 46) as f64 / rows.map(reach).into_iter().fold(0.0, f64::max);
        Self::Projective(rows.map(|row| row.map(|entry| (entry * scale).round() as i64)))
    }

    /// A radial map for a picture of `size`. `terms` are the factors of 1, r² and r⁴.
    pub fn radial(terms: [f64; 3], size: Size) -> Self {
        let diagonal = (size.width.pow(2) + size.height.pow(2)) as i64;
        Self::Radial {
            terms: terms.map(|term| (term * f64::from(1 << 24)).round() as i64),
            unit: (1 << 56) / diagonal,
        }
    }

    /// The position for pixel (`x`, `y`) in an input of `size`, with 16 fractional bits. Pixel 0 spans 0
    /// to 1.
    #[inline(always)]
    pub fn position(&self, x: i64, y: i64, size: Size) -> [i64; 2] {
        let dot =
            |row: &[i64; 3]| row[0].wrapping_mul(x).wrapping_add(row[1].wrapping_mul(y)).wrapping_add(row[2]);
        let (width, height) = (size.width as i64, size.height as i64);
        let centre = |pixel: i64| (pixel << 16) + HALF;
        match self {
            Self::Affine([first, second]) => [dot(first) >> 16, dot(second) >> 16],
            Self::Projective([first, second, third]) => match dot(third) {
                0 => [-1; 2],
                divisor => [(dot(first) << 16) / divisor, (dot(second) << 16) / divisor],
            },
            Self::Radial { terms, unit } => {
                // The CPU also asks for its spare lanes beyond the right edge, where the square would overflow.
                let (across, down) = (2 * x.min(width - 1) + 1 - width, 2 * y + 1 - height);
                let square = ((across * across + down * down) * unit) >> 32;
                let factor = terms[0] + ((square * (terms[1] + ((square * terms[2]) >> 24))) >> 24);
                [width * HALF + ((across * factor) >> 9), height * HALF + ((down * factor) >> 9)]
            }
            Self::Jitter { seed, radius } => {
                let bits = hash(*seed, x as u32, y as u32);
                let step = |bits: u32| i64::from((bits * (2 * radius + 1)) >> 16) - i64::from(*radius);
                [
                    centre((x + step(bits & 0xffff)).clamp(0, width - 1)),
                    centre((y + step(bits >> 16)).clamp(0, height - 1)),
                ]
            }
            Self::PaddedAffine { rows: [first, second], border: None } => {
                [dot(first) >> 16, dot(second) >> 16]
            }
            Self::PaddedAffine { rows: [first, second], border: Some(border) } => [
                centre(border.pixel(dot(first) >> 32, width)),
                centre(border.pixel(dot(second) >> 32, height)),
            ],
            Self::Distorted { distortion, border } => {
                let [across, down] = distortion.position(x, y, size);
                border.map_or([across, down], |border| {
                    [centre(border.pixel(across >> 16, width)), centre(border.pixel(down >> 16, height))]
                })
            }
            Self::Pad { corner, border } => {
                [centre(border.pixel(x - corner[0], width)), centre(border.pixel(y - corner[1], height))]
            }
        }
    }

    /// The factors of 1, r² and r⁴ of a radial map. Any other map has those that move no point.
    fn radial_terms(&self) -> [f64; 3] {
        let Self::Radial { terms, .. } = self else { return [1.0, 0.0, 0.0] };
        terms.map(|term| term as f64 / f64::from(1 << 24))
    }

    /// The way back to an input of `size`, for the maps that have no matrix.
    pub(crate) fn bend(&self, size: Size) -> Bend {
        match *self {
            Self::Distorted { distortion, .. } => Bend::Distorted { distortion, size },
            _ => Bend::Radial { terms: self.radial_terms(), size },
        }
    }

    /// Where a point of the input of `size` goes, for the maps that have no matrix.
    pub fn forward(&self, point: [f64; 2], size: Size) -> [f64; 2] {
        if let Self::Distorted { distortion, .. } = self {
            return distortion.forward(point, size);
        }
        let Self::Radial { .. } = self else { return point };
        let [constant, linear, quadratic] = self.radial_terms();
        let factor = |radius: f64| constant + radius.powi(2) * (linear + radius.powi(2) * quadratic);
        let centre = [size.width as f64 / 2.0, size.height as f64 / 2.0];
        let wanted = (point[0] - centre[0]).hypot(point[1] - centre[1]) / centre[0].hypot(centre[1]);
        // The first radius that shows the point: a strong distortion folds back, and shows some points twice.
        let is_past = |radius: f64| radius * factor(radius) >= wanted;
        let Some(mut high) = (1..=128).map(|step| f64::from(step) / 64.0).find(|&radius| is_past(radius))
        else {
            return [0, 1].map(|axis| centre[axis] + (point[axis] - centre[axis]) * 2.0 / wanted);
        };
        for halving in 7..24 {
            let lower = high - 0.5f64.powi(halving);
            if is_past(lower) {
                high = lower;
            }
        }
        [0, 1].map(|axis| centre[axis] + (point[axis] - centre[axis]) / factor(high))
    }
}

impl Border {
    /// The pixel that shows at `position`, on an axis of `len` pixels.
    #[inline(always)]
    pub(in crate::steps) fn pixel(self, position: i64, len: i64) -> i64 {
        match self {
            Self::Edge => position.clamp(0, len - 1),
            Self::Reflect => reflect(position, len),
            Self::Symmetric => {
                let phase = position.max(-1 - position) % (2 * len);
                phase.min(2 * len - 1 - phase)
            }
        }
    }
}

fn corners(size: Size) -> [[f64; 2]; 4] {
    let (width, height) = (size.width as f64, size.height as f64);
    [[0.0, 0.0], [width, 0.0], [width, height], [0.0, height]]
}

impl WarpMap {
    /// The part of an input of `size` that `window` of the result can show, with a margin for the filters.
    pub(super) fn input_region(&self, window: Region, size: Size) -> Region {
        let ends = |span: Span| [span.start as i64, span.end as i64 - 1];
        let corners = ends(window.x).map(|x| ends(window.y).map(|y| (x, y)));
        let corners = corners.as_flattened();
        let sides =
            |row: [i64; 3]| corners.iter().map(move |(x, y)| (row[0] * x + row[1] * y + row[2]).signum());
        match *self {
            WarpMap::Jitter { radius, .. } => window.grown(Size::new(radius as usize, radius as usize), size),
            WarpMap::Radial { .. } | WarpMap::Pad { .. } | WarpMap::Distorted { .. } => Region::whole(size),
            WarpMap::PaddedAffine { rows, border } => {
                let region = WarpMap::Affine(rows).input_region(window, size);
                // A mirror image can show any part of an axis on which the window reaches the edge.
                let widened = |span: Span, len: usize| match border {
                    Some(Border::Reflect | Border::Symmetric) if span.start == 0 || span.end == len => {
                        Span::new(0, len)
                    }
                    _ => span,
                };
                Region { x: widened(region.x, size.width), y: widened(region.y, size.height) }
            }
            // The horizon crosses the window, so its corners do not bound it.
            WarpMap::Projective(rows) if sides(rows[2]).sum::<i64>().abs() < 4 => Region::whole(size),
            WarpMap::Affine(_) | WarpMap::Projective(_) => {
                let pixel = |&(x, y): &(i64, i64)| {
                    let [x, y] = self.position(x, y, size);
                    let span = |position: i64, len: usize| {
                        let pixel = (position >> 16).clamp(0, len as i64 - 1) as usize;
                        Span::new(pixel, pixel + 1)
                    };
                    Region { x: span(x, size.width), y: span(y, size.height) }
                };
                corners.iter().map(pixel).fold(pixel(&corners[0]), Region::hull).grown(Size::new(3, 3), size)
            }
        }
    }
}
