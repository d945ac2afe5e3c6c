//! `crop`: cuts out a given rectangle.

use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;

const OFFSET: ParameterKind = one(whole(-LENGTH.max, LENGTH.max));

pub const CROP: Operator = Operator {
    name: "crop",
    summary: "Cuts out a rectangle. What lies outside the image is black.",
    example: "top = 10, left = 20, height = 90, width = 120",
    parameters: &[
        required("top", OFFSET, "The first row."),
        required("left", OFFSET, "The first column."),
        required("height", one(LENGTH), "The number of rows."),
        required("width", one(LENGTH), "The number of columns."),
        P,
    ],
    lower: |args, chain| chain.crop(args.number("top") as i64, args.number("left") as i64, size(args)),
    size: |args, _| args.are_constant(&["height", "width"]).then(|| size(args)),
    ..DEFAULTS
};

fn size(args: &CallArgs) -> Size {
    Size::new(args.number("height") as usize, args.number("width") as usize)
}
