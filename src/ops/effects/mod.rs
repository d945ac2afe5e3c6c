//! Blurs and other filters, noise, weather and erasing.

mod blur;
mod compression;
mod dropout;
mod erasing;
mod filter;
mod morphology;
mod noise;
mod weather;

pub const ALL: &[super::Operator] = &[
    blur::GAUSSIAN_BLUR,
    blur::BOX_BLUR,
    blur::MOTION_BLUR,
    blur::MEDIAN_BLUR,
    morphology::ERODE,
    morphology::DILATE,
    filter::FILTER,
    compression::JPEG_COMPRESSION,
    noise::GAUSSIAN_NOISE,
    noise::SHOT_NOISE,
    noise::SALT_AND_PEPPER,
    weather::FOG,
    weather::RAIN,
    weather::SNOW,
    erasing::RANDOM_ERASING,
    dropout::COARSE_DROPOUT,
];

/// `number` in fixed point, with this many fractional `bits`.
fn fixed(number: f64, bits: u32) -> i32 {
    (number * f64::from(1 << bits)).round() as i32
}
