//! The operators with a `factor`.

use super::matrices::{LUMA, is_grey, mix_channels};
use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::bands::BandOp;
use crate::steps::extrapolate;
use crate::steps::{Convolve, Measure, PointOp};

const FACTOR: &[Parameter] = &[required("factor", one(real(0.0, 100.0)), "1 changes nothing."), P];

fn with_factor(args: &CallArgs, chain: &mut Chain, change: fn(&mut Chain, f64) -> Result<()>) -> Result<()> {
    change(chain, args.number("factor"))
}

pub const BRIGHTNESS: Operator = Operator {
    name: "brightness",
    summary: "Scales each level.",
    example: "factor = 1.4",
    parameters: FACTOR,
    lower: |args, chain| with_factor(args, chain, brightness),
    ..DEFAULTS
};

pub fn brightness(chain: &mut Chain, factor: f64) -> Result<()> {
    match chain.bands() {
        Some(_) => chain.band_op(BandOp::Linear { gain: factor as f32, offset: 0.0 }),
        None => chain.map_levels(|level| extrapolate(0, level.into(), factor as f32) as u8),
    }
    Ok(())
}

pub const CONTRAST: Operator = Operator {
    name: "contrast",
    summary: "Scales each level's distance from the image's mean grey.",
    example: "factor = 1.8",
    parameters: FACTOR,
    lower: |args, chain| with_factor(args, chain, contrast),
    ..DEFAULTS
};

pub fn contrast(chain: &mut Chain, factor: f64) -> Result<()> {
    chain.measure(Measure::Contrast(factor as f32));
    Ok(())
}

pub const SATURATION: Operator = Operator {
    name: "saturation",
    summary: "Scales each level's distance from its pixel's grey.",
    example: "factor = 2.0",
    parameters: FACTOR,
    takes: Takes::Colours,
    lower: |args, chain| with_factor(args, chain, saturation),
    ..DEFAULTS
};

pub fn saturation(chain: &mut Chain, factor: f64) -> Result<()> {
    if chain.bands().is_none() {
        chain.point_op(PointOp::Saturation(factor as f32));
    } else if !is_grey(chain) {
        let weight = |row: usize, column: usize| {
            LUMA[column] * (1.0 - factor) + if row == column { factor } else { 0.0 }
        };
        mix_channels(chain, [0, 1, 2].map(|row| [0, 1, 2].map(|column| weight(row, column))), [0.0; 3])?;
    }
    Ok(())
}

pub const HUE: Operator = Operator {
    name: "hue",
    summary: "Turns the hue, by way of HSV with the picture's depth.",
    example: "factor = 0.25",
    parameters: &[required("factor", one(real(-0.5, 0.5)), "The share of a full turn."), P],
    takes: Takes::Colours,
    lower: |args, chain| with_factor(args, chain, hue),
    ..DEFAULTS
};

pub fn hue(chain: &mut Chain, factor: f64) -> Result<()> {
    if chain.bands().is_none() {
        chain.point_op(PointOp::Hue((factor * 255.0) as i32 as u32 & 255));
    } else if !is_grey(chain) {
        chain.make_rgb()?;
        chain.band_op(BandOp::Hue(factor as f32));
    }
    Ok(())
}

pub const SHARPNESS: Operator = Operator {
    name: "sharpness",
    summary: "Scales each level's distance from a slightly blurred image. The outermost pixels stay.",
    example: "factor = 6.0",
    parameters: FACTOR,
    lower: |args, chain| with_factor(args, chain, sharpness),
    ..DEFAULTS
};

pub fn sharpness(chain: &mut Chain, factor: f64) -> Result<()> {
    let weights: [_; 9] = std::array::from_fn(|tap| {
        ([tap as i64 % 3 - 1, tap as i64 / 3 - 1], if tap == 4 { 5.0 } else { 1.0 })
    });
    chain.convolve(Convolve::new(&weights).map(|blur| Convolve { sharpen: Some(factor as f32), ..blur }));
    Ok(())
}
