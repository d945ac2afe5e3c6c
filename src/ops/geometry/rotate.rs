//! `rotate`, whose map and size follow Pillow's.

use super::affine::{CENTER, warp};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

pub const ROTATE: Operator = Operator {
    name: "rotate",
    summary: "Turns the image counter-clockwise.",
    example: "angle = 20, interpolation = \"bilinear\"",
    parameters: &[
        required("angle", one(DEGREES), "In degrees."),
        NEAREST,
        with_default(
            "expand",
            ParameterKind::Flag,
            "false",
            "Makes the result large enough for the whole image, turned about its centre.",
        ),
        CENTER,
        FILL,
        P,
    ],
    lower: |args, chain| rotate(args, chain, args.number("angle"), args.pair("center"), args.flag("expand")),
    size: |args, input| match args.flag("expand") {
        true => input
            .filter(|_| args.are_constant(&["angle", "center"]))
            .map(|input| rotation(input, args.number("angle"), args.pair("center"), true).1),
        false => input,
    },
    ..DEFAULTS
};

/// Adds a rotation by `angle` degrees, counter-clockwise. `args` has the filter and the fill.
pub fn rotate(
    args: &CallArgs,
    chain: &mut Chain,
    angle: f64,
    centre: Option<[f64; 2]>,
    expand: bool,
) -> Result<()> {
    let (inverse, size) = rotation(chain.size(), angle, centre, expand);
    warp(args, chain, inverse, size)
}

/// The map from the result to the image, and the result's size. Both are rounded as Pillow's are.
pub fn rotation(image: Size, angle: f64, centre: Option<[f64; 2]>, expand: bool) -> (Matrix, Size) {
    let (width, height) = (image.width as f64, image.height as f64);
    let angle = angle.rem_euclid(360.0);
    let [sin, cos] =
        <[f64; 2]>::from(angle.to_radians().sin_cos()).map(|value| (value * 1e15).round() / 1e15);
    let moved = |map: Matrix, by: [f64; 2]| matrix::product(&map, &matrix::scaling([1.0; 2], by));
    let [x, y] = centre.unwrap_or([width / 2.0, height / 2.0]);
    let inverse = moved([[cos, -sin, x], [sin, cos, y], [0.0, 0.0, 1.0]], [-x, -y]);
    let extent = |axis: usize| {
        let corners = [[0.0, 0.0], [width, 0.0], [width, height], [0.0, height]]
            .map(|corner| matrix::apply(&inverse, corner)[axis]);
        (corners.into_iter().fold(f64::MIN, f64::max).ceil()
            - corners.into_iter().fold(f64::MAX, f64::min).floor()) as usize
    };
    let size = match expand {
        false => image,
        true if centre.is_none() && angle % 90.0 == 0.0 => image.transposed_if(cos == 0.0),
        true => Size::new(extent(1), extent(0)),
    };
    (moved(inverse, [(width - size.width as f64) / 2.0, (height - size.height as f64) / 2.0]), size)
}
