//! `center_crop`: cuts out the centre.

use super::crop::{PADS, crop};
use crate::ops::declare::*;

pub const CENTER_CROP: Operator = Operator {
    name: "center_crop",
    summary: "Cuts out the centre. A smaller image is padded with black.",
    example: "size = 100",
    parameters: &[
        SIZE,
        with_default(
            "rounding",
            ParameterKind::Choice(&["nearest", "down"]),
            "\"nearest\"",
            "How half of an odd margin is rounded: to the even number as in torchvision, or down as in Albumentations.",
        ),
        PADS,
        P,
    ],
    lower: |args, chain| {
        let image = chain.size();
        let size = args.size();
        let start = [start, |image, crop| (image as i64 - crop as i64) / 2][args.choice("rounding")];
        crop(args, chain, start(image.height, size.height), start(image.width, size.width), size)
    },
    size: given_size,
    ..DEFAULTS
};

/// Where the crop begins on one axis. An odd margin is split as torchvision does: by Python's `round`, or with the
/// spare padding last.
fn start(image: usize, crop: usize) -> i64 {
    let half_margin = (image as f64 - crop as f64) / 2.0;
    (if half_margin < 0.0 { half_margin.trunc() } else { half_margin.round_ties_even() }) as i64
}
