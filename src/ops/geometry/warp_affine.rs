//! `warp_affine`: an affine warp with OpenCV's filters and borders.

use super::affine::{SCALE, SHEAR};
use super::pad::{PADDING_MODE, border};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::base::matrix::{self, Matrix};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::{Warp, WarpMap};

pub const WARP_AFFINE: Operator = Operator {
    name: "warp_affine",
    summary: "Scales, turns, shears and moves the image about its centre, as Albumentations does with OpenCV. The filter \
              blends the image's edge with the padding. Masks are padded as the image is, but boxes are not mirrored.",
    example: "angle = 20, scale = [0.6, 0.8], padding_mode = \"reflect\"",
    parameters: &[
        with_default("angle", one(DEGREES), "0", "In degrees, counter-clockwise."),
        with_default("scale", numbers(SCALE, &[1, 2]), "1", "One factor, or `[along x, along y]`."),
        with_default("shear", numbers(SHEAR, &[2]), "[0, 0]", "In degrees, `[along x, along y]`."),
        with_default(
            "translate",
            numbers(whole(-LENGTH.max, LENGTH.max), &[2]),
            "[0, 0]",
            "`[x, y]`, in pixels.",
        ),
        with_default(
            "translate_share",
            numbers(real(-100.0, 100.0), &[2]),
            "[0, 0]",
            "A further move, as shares of `[width, height]`. It is cut to whole pixels.",
        ),
        BILINEAR,
        FILL,
        PADDING_MODE,
        P,
    ],
    lower,
    ..DEFAULTS
};

/// The map from an image of `size` to the result.
fn forward(args: &CallArgs, size: Size) -> Matrix {
    let pair = |name: &str| args.pair(name).expect("it has a default");
    let sides = [size.width as f64, size.height as f64];
    let (sin, cos) = args.number("angle").to_radians().sin_cos();
    let [along_x, along_y] = pair("shear").map(|angle| -angle.to_radians().tan());
    let (pixels, shares) = (pair("translate"), pair("translate_share"));
    let centre = [0, 1].map(|axis| sides[axis] / 2.0 + pixels[axis] + (shares[axis] * sides[axis]).trunc());
    let parts = [
        matrix::scaling([1.0; 2], sides.map(|side| -side / 2.0)),
        matrix::scaling(pair("scale"), [0.0; 2]),
        [[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]],
        [[1.0, along_x, centre[0]], [along_y, 1.0, centre[1]], [0.0, 0.0, 1.0]],
    ];
    parts.iter().fold(matrix::IDENTITY, |map, next| matrix::product(next, &map))
}

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let size = chain.size();
    let fill = args.colour("fill");
    let forward = forward(args, size);
    let [[.., right], [.., down], _] = forward;
    // A shift by whole pixels is a crop, which joins the resampling before it.
    if forward == matrix::scaling([1.0; 2], [right.round(), down.round()]) {
        return chain.crop_or_pad(-down as i64, -right as i64, size, border(args), fill);
    }
    let map =
        matrix::inverse(&forward).and_then(|inverse| WarpMap::padded_affine(&inverse, size, border(args)));
    let map = map.ok_or_else(|| {
        error!(Sample, "it flattens the image to a line").with_help("use less `shear`, or a larger `scale`")
    })?;
    chain.warp(Warp { map, filter: args.interpolation(), fill }, Some(forward), size)
}
