//! `affine` and `random_affine`, and the affine warp that other operators share.

use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::base::pixel::Rgb8;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::{Interpolation, Warp, WarpMap};

pub const CENTER: Parameter = optional(
    "center",
    numbers(COORDINATE, &[2]),
    "The point `[x, y]` that stays in place, from the top left corner. By default it is the image's centre.",
);

pub const SCALE: crate::ops::Domain = real(0.001, 1000.0);
pub const SHEAR: crate::ops::Domain = real(-89.0, 89.0);

pub const AFFINE: Operator = Operator {
    name: "affine",
    summary: "Shears, turns, scales and moves the image, or maps it by a matrix.",
    example: "angle = 10, translate = [10, 0], scale = 0.8, shear = 20, interpolation = \"bilinear\"",
    parameters: &[
        optional("angle", one(DEGREES), "In degrees, clockwise."),
        optional("translate", numbers(COORDINATE, &[2]), "`[x, y]`, in pixels."),
        optional("scale", one(SCALE), "The factor of both sides."),
        optional("shear", numbers(SHEAR, &[1, 2]), "In degrees: along x, or `[along x, along y]`."),
        CENTER,
        optional(
            "matrix",
            numbers(COORDINATE, &[6]),
            "In place of all those, `[[a, b, c], [d, e, f]]`, which takes (x, y) to (ax + by + c, dx + ey + f). Pixel (0, 0) spans 0 to 1.",
        ),
        NEAREST,
        FILL,
        P,
    ],
    lower: |args, chain| {
        if args.optional_number("matrix").is_some() {
            return warp(args, chain, given_inverse(args)?, chain.size());
        }
        let shear = args.numbers("shear");
        let params = AffineParams {
            angle: args.optional_number("angle").unwrap_or(0.0),
            translate: args.pair("translate").unwrap_or_default(),
            scale: args.optional_number("scale").unwrap_or(1.0),
            shear: [0, 1].map(|axis| shear.get(axis).copied().unwrap_or(0.0)),
            centre: args.pair("center"),
        };
        params.apply(args, chain)
    },
    check: |args| {
        let part = ["angle", "translate", "scale", "shear", "center"]
            .into_iter()
            .find(|part| args.optional_number(part).is_some());
        match (args.optional_number("matrix"), part) {
            (Some(_), Some(part)) => {
                Err(error!(Spec, "`matrix` and `{part}` exclude each other").with_help("remove one"))
            }
            (Some(_), None) if args.are_constant(&["matrix"]) => given_inverse(args).map(drop),
            _ => Ok(()),
        }
    },
    ..DEFAULTS
};

pub const RANDOM_AFFINE: Operator = Operator {
    name: "random_affine",
    summary: "An `affine` whose parts are drawn evenly from ranges.",
    example: "degrees = 30, translate = [0.1, 0.1], scale = [0.7, 0.9], shear = 10",
    parameters: &[
        required(
            "degrees",
            numbers(DEGREES, &[1, 2]),
            "The range of the angle, or one number for as far to either side.",
        ),
        with_default(
            "translate",
            numbers(real(0.0, 1.0), &[2]),
            "[0, 0]",
            "The greatest shift, as shares of `[width, height]`.",
        ),
        with_default("scale", ParameterKind::Range(SCALE), "[1, 1]", "The range of the scale."),
        with_default(
            "shear",
            numbers(SHEAR, &[1, 2, 4]),
            "0",
            "As `degrees`, along x; or the ranges along x and along y.",
        ),
        CENTER,
        NEAREST,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let mut generator = args.generator("parts");
        let mut draw = |ends: &[f64]| match *ends {
            [reach] => generator.uniform(-reach, reach),
            [low, high, ..] => generator.uniform(low, high),
            [] => 0.0,
        };
        let size = chain.size();
        let shear = args.numbers("shear");
        let shares = args.numbers("translate");
        let params = AffineParams {
            angle: draw(&args.numbers("degrees")),
            translate: [shares[0] * size.width as f64, shares[1] * size.height as f64]
                .map(|reach| draw(&[reach]).round_ties_even()),
            scale: args.draw_in_range("scale"),
            shear: [draw(&shear), draw(shear.get(2..).unwrap_or_default())],
            centre: args.pair("center"),
        };
        params.apply(args, chain)
    },
    ..DEFAULTS
};

/// The inverse of the parameter `matrix`, which takes the result to the image.
fn given_inverse(args: &CallArgs) -> Result<Matrix> {
    let m = args.numbers("matrix");
    matrix::inverse(&[[m[0], m[1], m[2]], [m[3], m[4], m[5]], [0.0, 0.0, 1.0]]).ok_or_else(|| {
        error!(Sample, "`matrix` flattens the image to a line").with_help("ae - bd must not be 0")
    })
}

/// An affine map in torchvision's terms. Angles are in degrees.
#[derive(Clone, Copy)]
pub struct AffineParams {
    pub angle: f64,
    pub translate: [f64; 2],
    pub scale: f64,
    pub shear: [f64; 2],
    /// The point that stays in place, or `None` for the image's centre.
    pub centre: Option<[f64; 2]>,
}

impl AffineParams {
    pub const NONE: Self =
        Self { angle: 0.0, translate: [0.0; 2], scale: 1.0, shear: [0.0; 2], centre: None };

    /// Shears along x, then along y, then turns and scales. `args` has the filter and the fill.
    pub fn apply(self, args: &CallArgs, chain: &mut Chain) -> Result<()> {
        let size = chain.size();
        let (sin, cos) = self.angle.to_radians().sin_cos();
        let [along_x, along_y] = self.shear.map(|angle| angle.to_radians().tan());
        let [x, y] = self.centre.unwrap_or([size.width as f64 / 2.0, size.height as f64 / 2.0]);
        let inverses = [
            matrix::scaling([1.0; 2], [-x - self.translate[0], -y - self.translate[1]]),
            [[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]],
            [[1.0, 0.0, 0.0], [along_y, 1.0, 0.0], [0.0, 0.0, 1.0]],
            [[1.0, along_x, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
            matrix::scaling([1.0 / self.scale; 2], [x, y]),
        ];
        warp(
            args,
            chain,
            inverses.iter().fold(matrix::IDENTITY, |inverse, next| matrix::product(next, &inverse)),
            size,
        )
    }
}

/// Adds an affine warp whose result has `size`. `inverse` takes the result to the image. `args` has the filter and the
/// fill.
pub fn warp(args: &CallArgs, chain: &mut Chain, inverse: Matrix, size: Size) -> Result<()> {
    warp_with(chain, inverse, size, args.interpolation(), args.colour("fill"))
}

/// [`warp`] with a given filter and fill.
pub fn warp_with(
    chain: &mut Chain,
    inverse: Matrix,
    size: Size,
    filter: Interpolation,
    fill: Rgb8,
) -> Result<()> {
    let [[.., left], [.., top], _] = inverse;
    // A shift by whole pixels is a crop, which joins the resampling before it.
    if inverse == matrix::scaling([1.0; 2], [left.round(), top.round()]) {
        return chain.crop_or_pad(top as i64, left as i64, size, None, fill);
    }
    chain.warp(
        Warp { map: WarpMap::affine(&inverse, size, filter), filter, fill },
        matrix::inverse(&inverse),
        size,
    )
}
