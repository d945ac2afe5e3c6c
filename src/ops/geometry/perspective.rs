//! `perspective` and `random_perspective`.

use crate::base::error::{Result, error};
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::{Warp, WarpMap};

const POINTS: ParameterKind = numbers(COORDINATE, &[8]);

pub const PERSPECTIVE: Operator = Operator {
    name: "perspective",
    summary: "Maps the image so that four points land on four others.",
    example: "startpoints = [[0, 0], [200, 0], [200, 150], [0, 150]], endpoints = [[40, 20], [170, 5], [195, 145], [5, 120]]",
    parameters: &[
        optional("startpoints", POINTS, "Four points `[x, y]` in the image."),
        optional("endpoints", POINTS, "Their places in the result."),
        optional(
            "coefficients",
            POINTS,
            "In place of both, a to h: (x, y) of the result shows (ax + by + c, dx + ey + f) / (gx + hy + 1).",
        ),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| warp(args, chain, given_inverse(args)?),
    check: |args| {
        const NAMES: [&str; 3] = ["startpoints", "endpoints", "coefficients"];
        match NAMES.map(|name| args.optional_number(name).is_some()) {
            [true, true, false] | [false, false, true] if args.are_constant(&NAMES) => {
                given_inverse(args).map(drop)
            }
            [true, true, false] | [false, false, true] => Ok(()),
            _ => Err(error!(Spec, "it needs either `startpoints` and `endpoints`, or `coefficients`")
                .with_help("`random_perspective` draws the points by itself")),
        }
    },
    ..DEFAULTS
};

pub const RANDOM_PERSPECTIVE: Operator = Operator {
    name: "random_perspective",
    summary: "Moves each corner inwards by a random distance. An image whose corners fall in a line stays as it is.",
    example: "distortion_scale = 0.5",
    parameters: &[
        with_default("distortion_scale", SHARE, "0.5", "The greatest distance, as a share of half the side."),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let size = chain.size();
        let scale = args.number("distortion_scale");
        let mut generator = args.generator("corners");
        let sides = [size.width, size.height];
        let start = [[0, 0], [1, 0], [1, 1], [0, 1]]
            .map(|far| [0, 1].map(|axis| (far[axis] * (sides[axis] - 1)) as f64));
        let end = start.map(|corner| {
            [0, 1].map(|axis| {
                let distance = generator.integer(0, (scale * (sides[axis] / 2) as f64) as i64) as f64;
                (corner[axis] - distance).abs()
            })
        });
        matrix::between(end, start).map_or(Ok(()), |inverse| warp(args, chain, inverse))
    },
    ..DEFAULTS
};

/// The map from the result to the image, from the coefficients or the points.
fn given_inverse(args: &CallArgs) -> Result<Matrix> {
    let points = |name: &str| {
        let numbers = args.numbers(name);
        [0, 2, 4, 6].map(|first| [numbers[first], numbers[first + 1]])
    };
    let inverse = match args.numbers("coefficients")[..] {
        [a, b, c, d, e, f, g, h] => Some([[a, b, c], [d, e, f], [g, h, 1.0]]),
        _ => matrix::between(points("endpoints"), points("startpoints")),
    };
    inverse.filter(|inverse| matrix::inverse(inverse).is_some()).ok_or_else(|| {
        error!(Sample, "the map flattens the image to a line").with_help("no three points may lie in a line")
    })
}

/// Adds a projective warp. `inverse` takes the result to the image. `args` has the filter and the fill.
fn warp(args: &CallArgs, chain: &mut Chain, inverse: Matrix) -> Result<()> {
    let size = chain.size();
    let warp = Warp {
        map: WarpMap::projective(&inverse, size),
        filter: args.interpolation(),
        fill: args.colour("fill"),
    };
    chain.warp(warp, matrix::inverse(&inverse), size)
}
