//! Operators that change colours.

mod clahe;
mod enhance;
mod hsv;
mod jitter;
mod levels;
mod matrices;
mod shuffle;
mod vignette;

pub use enhance::{brightness, contrast, saturation, sharpness};
pub use levels::{invert, posterize, solarize};

pub const ALL: &[super::Operator] = &[
    enhance::BRIGHTNESS,
    enhance::CONTRAST,
    enhance::SATURATION,
    enhance::HUE,
    hsv::SHIFT_HSV,
    jitter::COLOR_JITTER,
    matrices::COLOR_TWIST,
    matrices::COLOR_MATRIX,
    matrices::GRAYSCALE,
    shuffle::CHANNEL_SHUFFLE,
    levels::GAMMA,
    levels::EXPOSURE,
    levels::SCALE_LEVELS,
    levels::COLOR_TEMPERATURE,
    vignette::VIGNETTE,
    levels::INVERT,
    levels::POSTERIZE,
    levels::SOLARIZE,
    levels::EQUALIZE,
    clahe::CLAHE,
    levels::AUTOCONTRAST,
    enhance::SHARPNESS,
];
