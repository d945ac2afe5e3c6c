//! `random_crop`: pads the image, and cuts out a rectangle at a random place.

use super::pad::{PADDING, PADDING_MODE, border, padding};
use crate::base::error::{Result, error};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

pub const RANDOM_CROP: Operator = Operator {
    name: "random_crop",
    summary: "Pads the image, and cuts out a rectangle at a random place.",
    example: "size = 100",
    parameters: &[
        SIZE,
        Parameter { presence: Presence::Default("0"), ..PADDING },
        with_default(
            "pad_if_needed",
            ParameterKind::Flag,
            "false",
            "Pads an image that is smaller than `size`, which otherwise fails.",
        ),
        FILL,
        PADDING_MODE,
        P,
    ],
    lower,
    size: given_size,
    ..DEFAULTS
};

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let image = chain.size();
    let size = args.size();
    let padding = padding(args);
    let start = |name: &str, side: usize, image: usize, crop: usize| {
        let [before, after] = [side, side + 2].map(|side| padding[side] as i64);
        let last = image as i64 + after - crop as i64;
        let missing = (-before - last).max(0);
        (missing == 0 || args.flag("pad_if_needed"))
            .then(|| args.generator(name).integer(-before - missing, last + missing))
    };
    let [top, left, ..] = args.rectangle(image, || {
        match (start("top", 1, image.height, size.height), start("left", 0, image.width, size.width)) {
            (Some(top), Some(left)) => Ok([top, left, size.height as i64, size.width as i64]),
            _ => Err(error!(Sample, "the image is {image}, smaller than the crop of {size}")
                .with_help("set `pad_if_needed = true`, or add a `resize` before the crop")),
        }
    })?;
    chain.crop_or_pad(top, left, size, border(args), args.colour("fill"))
}
