use crate::base::error::{Result, error};
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::ops::Args;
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
    lower: |args, chain| warp(args, chain, given_back(args)?),
    check: |args| {
        const NAMES: [&str; 3] = ["startpoints", "endpoints", "coefficients"];
        match NAMES.map(|name| args.given(name).is_some()) {
            [true, true, false] | [false, false, true] if args.are_constant(&NAMES) => {
                given_back(args).map(drop)
            }
            [true, true, false] | [false, false, true] => Ok(()),
            _ => Err(error!(Spec, "it needs either `startpoints` and `endpoints`, or `coefficients`")
                .with_help("`random_perspective` draws the points by itself")),
        }
    },
    ..PLAIN
};

pub const RANDOM_PERSPECTIVE: Operator = Operator {
    name: "random_perspective",
    summary: "Moves each corner inwards by a random distance. An image whose corners fall in a line stays as it is.",
    example: "distortion_scale = 0.5",
    parameters: &[
        preset("distortion_scale", SHARE, "0.5", "The greatest distance, as a share of half the side."),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let (size, scale, mut generator) =
            (chain.size(), args.number("distortion_scale"), args.generator("corners"));
        let sides = [size.width, size.height];
        let start = [[0, 0], [1, 0], [1, 1], [0, 1]]
            .map(|far| [0, 1].map(|axis| (far[axis] * (sides[axis] - 1)) as f64));
        let end = start.map(|corner| {
            [0, 1].map(|axis| {
                let distance = generator.integer(0, (scale * (sides[axis] / 2) as f64) as i64) as f64;
                (corner[axis] - distance).abs()
            })
        });
        matrix::between(end, start).map_or(Ok(()), |back| warp(args, chain, back))
    },
    ..PLAIN
};

fn given_back(args: &Args) -> Result<Matrix> {
    let points = |name: &str| {
        let numbers = args.numbers(name);
        [0, 2, 4, 6].map(|at| [numbers[at], numbers[at + 1]])
    };
    let back = match args.numbers("coefficients")[..] {
        [a, b, c, d, e, f, g, h] => Some([[a, b, c], [d, e, f], [g, h, 1.0]]),
        _ => matrix::between(points("endpoints"), points("startpoints")),
    };
    back.filter(|back| matrix::inverse(back).is_some()).ok_or_else(|| {
        error!(Sample, "the map flattens the image to a line").with_help("no three points may lie in a line")
    })
}

fn warp(args: &Args, chain: &mut Chain, back: Matrix) -> Result<()> {
    let size = chain.size();
    let warp = Warp {
        map: WarpMap::projective(&back, size),
        filter: args.interpolation(),
        fill: args.colour("fill"),
    };
    chain.warp(warp, matrix::inverse(&back), size)
}
