//! The random distortions: `elastic` and `grid_distortion`.

use std::f64::consts::PI;

use super::pad::{PADDING_MODE, border};
use crate::base::distortion::{Distortion, Elastic, Grid};
use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::{Warp, WarpMap};

pub const ELASTIC: Operator = Operator {
    name: "elastic",
    summary: "Moves each pixel by smooth noise, which has the spread and the smoothness of white noise under a Gaussian \
              blur. The moves' standard deviation is 0.081 `alpha` / `sigma` pixels. Filters and padding are those of \
              `warp_affine`.",
    example: "alpha = 250, sigma = 8",
    parameters: &[
        with_default(
            "alpha",
            numbers(real(0.0, 100_000.0), &[1, 2]),
            "50.0",
            "The width of the white noise's range in pixels, as in torchvision: one number, or `[along x, along y]`.",
        ),
        with_default("sigma", one(real(1.0, 1000.0)), "5.0", "The blur's standard deviation, in pixels."),
        with_default(
            "normal",
            ParameterKind::Flag,
            "false",
            "Gives the moves the lesser spread of normal noise that is scaled to just fit that range, as in \
             Albumentations. Otherwise the noise is even.",
        ),
        with_default("diagonal", ParameterKind::Flag, "false", "Whether x and y take the same noise."),
        BILINEAR,
        FILL,
        PADDING_MODE,
        P,
    ],
    lower: |args, chain| {
        let is_diagonal = args.flag("diagonal");
        let draws = chain.size().area() as f64 * if is_diagonal { 1.0 } else { 2.0 };
        // The end of the white noise's range, in standard deviations.
        let peak = if args.flag("normal") {
            peak_of_normals(draws, args.generator("peak").unit())
        } else {
            3f64.sqrt()
        };
        let sigma = args.number("sigma");
        let deviation = |alpha: f64| alpha / 2.0 / peak / (2.0 * PI.sqrt() * sigma);
        let deviations = args.pair("alpha").expect("it has a default").map(deviation);
        distort(args, chain, Distortion::Elastic(Elastic::new(args.seed(), sigma, deviations, is_diagonal)))
    },
    ..DEFAULTS
};

/// A `quantile` of the greatest magnitude among `count` standard normal draws. It is at least 1.
fn peak_of_normals(count: f64, quantile: f64) -> f64 {
    let wanted = -(quantile.ln() / count).exp_m1();
    // The chance that one magnitude is greater, to within 6%.
    let tail = |peak: f64| {
        4.0 * (-peak * peak / 2.0).exp() / (2.0 * PI).sqrt() / (peak + (peak * peak + 8.0 / PI).sqrt())
    };
    (0..20).fold(1.0, |peak, halving| {
        let higher = peak + 8.0 * 0.5f64.powi(halving);
        if tail(higher) > wanted { higher } else { peak }
    })
}

pub const GRID_DISTORTION: Operator = Operator {
    name: "grid_distortion",
    summary: "Cuts the image into columns and rows, and stretches or squeezes each by its own factor, as Albumentations \
              does. Filters and padding are those of `warp_affine`.",
    example: "limit = [-0.6, 0.6]",
    parameters: &[
        with_default(
            "steps",
            one(whole(1.0, 256.0)),
            "5",
            "The number of columns and of rows, beside any remainder.",
        ),
        with_default(
            "limit",
            ParameterKind::Range(real(-1.0, 1.0)),
            "[-0.3, 0.3]",
            "Each shows its own length of the image, times 1 plus a draw from this range.",
        ),
        with_default(
            "normalized",
            ParameterKind::Flag,
            "true",
            "Whether those lengths are scaled so that they add up to the image's.",
        ),
        BILINEAR,
        FILL,
        PADDING_MODE,
        P,
    ],
    lower: |args, chain| {
        let (low, high) = args.range("limit");
        let steps = args.number("steps") as i64;
        let grid =
            Grid::new(args.seed(), steps, [1.0 + low, 1.0 + high], args.flag("normalized"), chain.size());
        distort(args, chain, Distortion::Grid(grid))
    },
    ..DEFAULTS
};

fn distort(args: &CallArgs, chain: &mut Chain, distortion: Distortion) -> Result<()> {
    let map = WarpMap::Distorted { distortion, border: border(args) };
    chain.warp(Warp { map, filter: args.interpolation(), fill: args.colour("fill") }, None, chain.size())
}
