use super::{Args, Domain, LENGTH, Operator, P, one, required};
use crate::geometry::Size;

const OFFSET: Domain = Domain { min: -LENGTH.max, ..LENGTH };

pub const CROP: Operator = Operator {
    name: "crop",
    summary: "Cuts out a rectangle. What lies outside the image is black.",
    parameters: &[
        required("top", one(OFFSET), "The first row."),
        required("left", one(OFFSET), "The first column."),
        required("height", one(LENGTH), "The number of rows."),
        required("width", one(LENGTH), "The number of columns."),
        P,
    ],
    lower: |args, chain| chain.crop(args.number("top") as i64, args.number("left") as i64, size(args)),
    size: |args, _| args.are_constant(&["height", "width"]).then(|| size(args)),
};

fn size(args: &Args) -> Size {
    Size::new(args.number("height") as usize, args.number("width") as usize)
}
