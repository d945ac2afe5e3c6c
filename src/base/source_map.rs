//! The map between a picture and the source image that it was made from.

use super::distortion::Distortion;
use super::geometry::Size;
use super::matrix::{self, IDENTITY, Matrix};

/// A box is mapped by this many points on each side, since a lens bends its sides.
const POINTS_PER_SIDE: usize = 9;

/// Maps points and boxes from an output's pixels back to those of the image that was sent.
///
/// Coordinates are x and then y, from the top left corner of the top left pixel. The source is the upright image, after
/// its EXIF orientation.
#[derive(Clone, Debug)]
pub struct Geometry {
    source: Size,
    /// The changes that no matrix describes, each with the matrix of those since the one before it.
    bends: Vec<(Matrix, Bend)>,
    /// The changes since the last bend.
    last: Matrix,
}

/// A change that no matrix describes. It keeps the picture's size.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bend {
    /// `terms` are the factors of 1, r² and r⁴, by which a point's distance from the centre grows on the way back.
    Radial {
        terms: [f64; 3],
        size: Size,
    },
    Distorted {
        distortion: Distortion,
        size: Size,
    },
}

impl Bend {
    /// The point of the input that shows at `point`. The radius is 1 in the corners.
    fn undo(&self, point: [f64; 2]) -> [f64; 2] {
        let ([constant, linear, quadratic], size) = match *self {
            Self::Radial { terms, size } => (terms, size),
            Self::Distorted { distortion, size } => return distortion.backward(point, size),
        };
        let centre = [size.width as f64 / 2.0, size.height as f64 / 2.0];
        let radius = (point[0] - centre[0]).hypot(point[1] - centre[1]) / centre[0].hypot(centre[1]);
        let factor = constant + radius.powi(2) * (linear + radius.powi(2) * quadratic);
        [0, 1].map(|axis| centre[axis] + (point[axis] - centre[axis]) * factor)
    }
}

impl Geometry {
    /// The geometry of an upright source of this size, before any operator.
    pub(crate) fn of_source(source: Size) -> Self {
        Self { source, bends: Vec::new(), last: IDENTITY }
    }

    /// Appends a change that moves points by `forward`.
    pub(crate) fn push(&mut self, forward: &Matrix) {
        self.last = matrix::product(forward, &self.last);
    }

    pub(crate) fn push_bend(&mut self, bend: Bend) {
        self.bends.push((std::mem::replace(&mut self.last, IDENTITY), bend));
    }

    /// The matrix from the source to the picture. It is all NaN if there is none.
    pub(crate) fn matrix(&self) -> Matrix {
        if self.bends.is_empty() { self.last } else { [[f64::NAN; 3]; 3] }
    }

    /// The height and width of the upright source.
    pub fn source_size(&self) -> [usize; 2] {
        [self.source.height, self.source.width]
    }

    /// Where a point of the output lies in the source. A point in the padding lies outside it.
    pub fn point_to_source(&self, point: [f32; 2]) -> [f32; 2] {
        let undo = |forward: &Matrix, point| {
            matrix::inverse(forward).map_or([f64::NAN; 2], |inverse| matrix::apply(&inverse, point))
        };
        let mut point = undo(&self.last, point.map(f64::from));
        for (before, bend) in self.bends.iter().rev() {
            point = undo(before, bend.undo(point));
        }
        point.map(|coordinate| coordinate as f32)
    }

    /// The box in the source that encloses a box of the output, cut off at the source's edges. Both are
    /// `[left, top, right, bottom]`.
    pub fn to_source(&self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let mut low = [f32::INFINITY; 2];
        let mut high = [f32::NEG_INFINITY; 2];
        for step in 0..POINTS_PER_SIDE {
            let share = step as f32 / (POINTS_PER_SIDE - 1) as f32;
            let x = left + (right - left) * share;
            let y = top + (bottom - top) * share;
            for point in [[x, top], [x, bottom], [left, y], [right, y]] {
                let point = self.point_to_source(point);
                if point.iter().any(|coordinate| coordinate.is_nan()) {
                    return [f32::NAN; 4];
                }
                low = [0, 1].map(|axis| low[axis].min(point[axis]));
                high = [0, 1].map(|axis| high[axis].max(point[axis]));
            }
        }
        let inside = |[x, y]: [f32; 2]| {
            [x.clamp(0.0, self.source.width as f32), y.clamp(0.0, self.source.height as f32)]
        };
        let [left, top] = inside(low);
        let [right, bottom] = inside(high);
        [left, top, right, bottom]
    }
}
