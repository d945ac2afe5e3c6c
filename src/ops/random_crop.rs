use super::{Args, Domain, Kind, LENGTH, Operator, P, Parameter, Presence, SIZE, given_size};
use crate::error::{Result, error};
use crate::plan::Chain;

pub const RANDOM_CROP: Operator = Operator {
    name: "random_crop",
    summary: "Cuts out a rectangle at a random place.",
    parameters: &[
        SIZE,
        Parameter {
            name: "padding",
            kind: Kind::Numbers { domain: Domain { min: 0.0, ..LENGTH }, counts: &[1, 2, 4] },
            presence: Presence::Default("0"),
            summary: "Black added first: on all sides, `[left and right, top and bottom]`, \
                      or `[left, top, right, bottom]`.",
        },
        Parameter {
            name: "pad_if_needed",
            kind: Kind::Flag,
            presence: Presence::Default("false"),
            summary: "Pads an image that is smaller than `size`, which otherwise fails.",
        },
        P,
    ],
    lower,
    size: given_size,
};

fn lower(args: &Args, chain: &mut Chain) -> Result<()> {
    let (image, size) = (chain.size(), args.size());
    let padding = args.numbers("padding");
    let start = |name: &str, side: usize, image: usize, crop: usize| {
        let [before, after] = [side, side + 2].map(|side| padding[side % padding.len()] as i64);
        let last = image as i64 + after - crop as i64;
        let missing = (-before - last).max(0);
        (missing == 0 || args.flag("pad_if_needed"))
            .then(|| args.generator(name).integer(-before - missing, last + missing))
    };
    match (start("top", 1, image.height, size.height), start("left", 0, image.width, size.width)) {
        (Some(top), Some(left)) => chain.crop(top, left, size),
        _ => Err(error!(Sample, "the image is {image}, smaller than the crop of {size}")
            .with_help("set `pad_if_needed = true`, or add a `resize` before the crop")),
    }
}
