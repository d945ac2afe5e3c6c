//! The operators that mix the channels.

use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::base::pixel::GREY;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::PointOp;

/// The domains below keep a weight within 36, and so each sum within 32 bits.
fn mix(chain: &mut Chain, weights: Matrix, offsets: [f64; 3]) {
    let row = |at: usize| [weights[at][0], weights[at][1], weights[at][2], offsets[at] + 0.5];
    chain.point_op(PointOp::Matrix(
        [0, 1, 2].map(|at| row(at).map(|entry| (entry * 65_536.0).round() as i32)),
    ));
}

pub const GRAYSCALE: Operator = Operator {
    name: "grayscale",
    summary: "Gives all three channels the pixel's grey, by the weights of ITU-R BT.601.",
    lower: |_, chain| {
        mix(chain, [GREY.map(|weight| f64::from(weight) / 65_536.0); 3], [0.0; 3]);
        Ok(())
    },
    ..PLAIN
};

pub const COLOR_MATRIX: Operator = Operator {
    name: "color_matrix",
    summary: "Makes each channel a weighted sum of all three, plus an offset.",
    example: "matrix = [[0.39, 0.77, 0.19], [0.35, 0.69, 0.17], [0.27, 0.53, 0.13]]",
    parameters: &[
        required("matrix", numbers(real(-32.0, 32.0), &[9]), "A row each for red, green and blue."),
        preset(
            "offset",
            numbers(real(-4096.0, 4096.0), &[1, 3]),
            "0",
            "In levels: for all channels, or for each.",
        ),
        P,
    ],
    lower: |args, chain| {
        let (weights, offsets) = (args.numbers("matrix"), args.numbers("offset"));
        mix(
            chain,
            [0, 3, 6].map(|row| [0, 1, 2].map(|at| weights[row + at])),
            [0, 1, 2].map(|at| offsets[at % offsets.len()]),
        );
        Ok(())
    },
    ..PLAIN
};

const TO_YIQ: Matrix = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]];
const FACTOR: ParameterKind = one(real(0.0, 2.5));

pub const COLOR_TWIST: Operator = Operator {
    name: "color_twist",
    summary: "DALI's four colour changes as one matrix. Hue and saturation turn and scale I and Q of YIQ, and a level v \
              then becomes brightness (128 + contrast (v - 128)).",
    example: "hue = 60, saturation = 1.3, contrast = 1.2",
    parameters: &[
        preset("hue", one(DEGREES), "0.0", "In degrees."),
        preset("saturation", FACTOR, "1.0", "A factor."),
        preset("contrast", FACTOR, "1.0", "A factor."),
        preset("brightness", FACTOR, "1.0", "A factor."),
        P,
    ],
    lower: |args, chain| {
        let (sin, cos) = args.number("hue").to_radians().sin_cos();
        let [saturation, contrast, brightness] =
            ["saturation", "contrast", "brightness"].map(|name| args.number(name));
        let twist = [
            [1.0, 0.0, 0.0],
            [0.0, saturation * cos, saturation * sin],
            [0.0, -saturation * sin, saturation * cos],
        ];
        let weights = matrix::product(
            &matrix::inverse(&TO_YIQ).expect("YIQ loses nothing"),
            &matrix::product(&twist, &TO_YIQ),
        );
        mix(
            chain,
            weights.map(|row| row.map(|weight| weight * contrast * brightness)),
            [128.0 * (1.0 - contrast) * brightness; 3],
        );
        Ok(())
    },
    ..PLAIN
};
