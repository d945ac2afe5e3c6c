//! `crop`: cuts out a given rectangle.

use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

const OFFSET: ParameterKind = one(whole(-LENGTH.max, LENGTH.max));

pub const PADS: Parameter = with_default(
    "pad_if_needed",
    ParameterKind::Flag,
    "true",
    "Without it, an image that does not hold the whole rectangle fails.",
);

pub const CROP: Operator = Operator {
    name: "crop",
    summary: "Cuts out a rectangle. What lies outside the image is black.",
    example: "top = 10, left = 20, height = 90, width = 120",
    parameters: &[
        required("top", OFFSET, "The first row."),
        required("left", OFFSET, "The first column."),
        required("height", one(LENGTH), "The number of rows."),
        required("width", one(LENGTH), "The number of columns."),
        PADS,
        P,
    ],
    lower: |args, chain| crop(args, chain, args.number("top") as i64, args.number("left") as i64, size(args)),
    size: |args, _| args.are_constant(&["height", "width"]).then(|| size(args)),
    ..DEFAULTS
};

fn size(args: &CallArgs) -> Size {
    Size::new(args.number("height") as usize, args.number("width") as usize)
}

/// Cuts out a rectangle, which may reach past the image if `args` has [`PADS`] set.
pub fn crop(args: &CallArgs, chain: &mut Chain, top: i64, left: i64, size: Size) -> Result<()> {
    let image = chain.size();
    let holds = |start: i64, len: usize, side: usize| start >= 0 && start as usize + len <= side;
    let is_inside = holds(top, size.height, image.height) && holds(left, size.width, image.width);
    if !is_inside && !args.flag("pad_if_needed") {
        return Err(error!(Sample, "the image is {image}, and the crop of {size} reaches past it")
            .with_help("set `pad_if_needed = true`, or add a `resize` before the crop"));
    }
    chain.crop(top, left, size)
}
