//! The operators that mix the channels.

use crate::base::error::Result;
use crate::base::matrix;
use crate::base::matrix::Matrix;
use crate::base::pixel::GREY;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::PointOp;
use crate::steps::bands::BandOp;

/// The weights of red, green and blue by ITU-R BT.601.
pub(super) const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// Whether the picture has one band, apart from any alpha.
pub(super) fn is_grey(chain: &Chain) -> bool {
    chain.bands().is_some_and(|bands| bands.colours() == 1)
}

/// Adds a colour matrix, with `offsets` in 8-bit levels. The parameters' domains in this file keep a weight within 36,
/// and so each sum for 8-bit RGB within 32 bits.
pub(super) fn mix_channels(chain: &mut Chain, weights: Matrix, offsets: [f64; 3]) -> Result<()> {
    chain.make_rgb()?;
    let rows = |offset: &dyn Fn(f64) -> f64| {
        [0, 1, 2].map(|c| [weights[c][0], weights[c][1], weights[c][2], offset(offsets[c])])
    };
    match chain.bands() {
        Some(_) => {
            let rows = rows(&|offset| chain.level_depth().number_of_level(offset).into());
            chain.band_op(BandOp::Matrix(rows.map(|row| row.map(|entry| entry as f32))));
        }
        None => {
            let rows = rows(&|offset| offset + 0.5);
            chain.point_op(PointOp::Matrix(
                rows.map(|row| row.map(|entry| (entry * 65_536.0).round() as i32)),
            ));
        }
    }
    Ok(())
}

pub const GRAYSCALE: Operator = Operator {
    name: "grayscale",
    summary: "Gives all three channels the pixel's grey, by the weights of ITU-R BT.601.",
    takes: Takes::Colours,
    lower: |_, chain| match is_grey(chain) {
        true => Ok(()),
        false => mix_channels(chain, [GREY.map(|weight| f64::from(weight) / 65_536.0); 3], [0.0; 3]),
    },
    ..DEFAULTS
};

pub const COLOR_MATRIX: Operator = Operator {
    name: "color_matrix",
    summary: "Makes each channel a weighted sum of all three, plus an offset.",
    example: "matrix = [[0.39, 0.77, 0.19], [0.35, 0.69, 0.17], [0.27, 0.53, 0.13]]",
    parameters: &[
        required("matrix", numbers(real(-32.0, 32.0), &[9]), "A row each for red, green and blue."),
        with_default(
            "offset",
            numbers(real(-4096.0, 4096.0), &[1, 3]),
            "0",
            "In levels: for all channels, or for each.",
        ),
        P,
    ],
    takes: Takes::Colours,
    lower: |args, chain| {
        let weights = args.numbers("matrix");
        let offsets = args.numbers("offset");
        mix_channels(
            chain,
            [0, 3, 6].map(|row| [0, 1, 2].map(|channel| weights[row + channel])),
            [0, 1, 2].map(|channel| offsets[channel % offsets.len()]),
        )
    },
    ..DEFAULTS
};

const TO_YIQ: Matrix = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]];
const FACTOR: ParameterKind = one(real(0.0, 2.5));

pub const COLOR_TWIST: Operator = Operator {
    name: "color_twist",
    summary: "DALI's four colour changes as one matrix. Hue and saturation turn and scale I and Q of YIQ, and a level v \
              then becomes brightness (128 + contrast (v - 128)).",
    example: "hue = 60, saturation = 1.3, contrast = 1.2",
    parameters: &[
        with_default("hue", one(DEGREES), "0.0", "In degrees."),
        with_default("saturation", FACTOR, "1.0", "A factor."),
        with_default("contrast", FACTOR, "1.0", "A factor."),
        with_default("brightness", FACTOR, "1.0", "A factor."),
        P,
    ],
    takes: Takes::Colours,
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
        mix_channels(
            chain,
            weights.map(|row| row.map(|weight| weight * contrast * brightness)),
            [128.0 * (1.0 - contrast) * brightness; 3],
        )
    },
    ..DEFAULTS
};
