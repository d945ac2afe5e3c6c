//! `resize`: scales the image to a size, or by its shorter side.

use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;

pub const RESIZE: Operator = Operator {
    name: "resize",
    summary: "Scales the image.",
    example: "size = [90, 200]",
    parameters: &[
        Parameter {
            summary: "`[height, width]`, or one number for the shorter side, which keeps the aspect ratio.",
            ..SIZE
        },
        optional("max_size", one(LENGTH), "Caps the longer side where `size` is one number."),
        INTERPOLATION,
        ANTIALIAS,
        P,
    ],
    lower: |args, chain| chain.resize(target(args, chain.size()), args.resize_filter()),
    size: |args, input| {
        let known = args.are_constant(&["size", "max_size"]);
        let input = input.or((args.numbers("size").len() == 2).then(Size::default));
        input.filter(|_| known).map(|input| target(args, input))
    },
    ..DEFAULTS
};

/// The size of the result for this `input`.
fn target(args: &CallArgs, input: Size) -> Size {
    let [shorter] = args.numbers("size")[..] else { return args.size() };
    let landscape = input.width > input.height;
    let portrait = input.transposed_if(landscape);
    let mut size = Size::new(shorter as usize * portrait.height / portrait.width, shorter as usize);
    if let [cap] = args.numbers("max_size")[..]
        && size.height > cap as usize
    {
        size = Size::new(cap as usize, (cap as usize * size.width / size.height).max(1));
    }
    size.transposed_if(landscape)
}
