//! The resampling filters, which are Pillow's, or OpenCV's where they do not antialias.

use std::f32::consts::PI;

/// How a resize weighs the pixels around each position. All but `Nearest` antialias by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The pixel under the position.
    Nearest,
    /// A triangle filter.
    #[default]
    Bilinear,
    /// The Catmull-Rom cubic.
    Bicubic,
    /// A sinc with three lobes.
    Lanczos,
}

impl Interpolation {
    pub(crate) const NAMES: [&str; 4] = ["nearest", "bilinear", "bicubic", "lanczos"];
    pub(crate) const ALL: [Self; 4] = [Self::Nearest, Self::Bilinear, Self::Bicubic, Self::Lanczos];

    /// How far the filter reaches to each side, in output pixels.
    pub(super) fn support(self) -> f64 {
        match self {
            Self::Nearest => 0.5,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    #[inline(always)]
    pub(super) fn weight(self, distance: f32) -> f32 {
        let x = distance.abs();
        match self {
            Self::Nearest => 1.0,
            Self::Bilinear => (1.0 - x).max(0.0),
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic if x < 2.0 => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
            Self::Lanczos if x < 1e-6 => 1.0,
            Self::Lanczos if x < 3.0 => 3.0 * (PI * x).sin() * (PI * x / 3.0).sin() / (PI * x).powi(2),
            Self::Bicubic | Self::Lanczos => 0.0,
        }
    }
}

/// The filter of a resize.
#[derive(Clone, Copy, Debug)]
pub struct ResizeFilter {
    pub interpolation: Interpolation,
    /// Whether the filter widens as the picture shrinks, as Pillow's do. Otherwise it is OpenCV's of that name.
    pub antialias: bool,
}

impl From<Interpolation> for ResizeFilter {
    fn from(interpolation: Interpolation) -> Self {
        Self { interpolation, antialias: true }
    }
}

impl Interpolation {
    /// How far OpenCV's filter reaches to each side, in input pixels.
    pub(super) fn fixed_support(self) -> f64 {
        if self == Self::Lanczos { 4.0 } else { self.support() }
    }

    /// The weight of OpenCV's filter: its cubic has a = -0.75, and its sinc four lobes.
    pub(super) fn fixed_weight(self, distance: f32) -> f32 {
        let x = distance.abs();
        match self {
            Self::Nearest | Self::Bilinear => self.weight(distance),
            Self::Bicubic if x < 1.0 => (1.25 * x - 2.25) * x * x + 1.0,
            Self::Bicubic if x < 2.0 => 0.75 * (1.0 - x) * (2.0 - x) * (2.0 - x),
            Self::Lanczos if x < 1e-6 => 1.0,
            Self::Lanczos if x < 4.0 => 4.0 * (PI * x).sin() * (PI * x / 4.0).sin() / (PI * x).powi(2),
            Self::Bicubic | Self::Lanczos => 0.0,
        }
    }
}

/// Input pixels for each pixel of a resize without antialiasing. It is rounded twice, as in OpenCV, which decides the
/// ties of `Nearest`.
pub fn fixed_ratio(from: usize, to: usize) -> f64 {
    (to as f64 / from as f64).recip()
}
