//! The resampling filters, which are Pillow's.

use std::f32::consts::PI;

/// How a resize weighs the pixels around each position. All but `Nearest` antialias.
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
