//! `center_crop`: cuts out the centre.

use crate::ops::declare::*;

pub const CENTER_CROP: Operator = Operator {
    name: "center_crop",
    summary: "Cuts out the centre. A smaller image is padded with black.",
    example: "size = 100",
    parameters: &[SIZE, P],
    lower: |args, chain| {
        let image = chain.size();
        let size = args.size();
        chain.crop(start(image.height, size.height), start(image.width, size.width), size)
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
