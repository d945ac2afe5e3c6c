//! `mosaic`: four rows on one canvas.

use super::NUM_CLASSES;
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Layer;

pub const MOSAIC: Operator = Operator {
    name: "mosaic",
    summary: "Lays each row and three others on a canvas, so that their corners meet at a random point, as YOLO does. The \
              row's own image is at the top left. It keeps the objects of all four, and adds `label.soft` by their areas.",
    example: "size = [240, 320], fill = 114",
    parameters: &[
        optional(
            "size",
            SIZE.kind,
            "The canvas, as `[height, width]` or one number. By default it has twice the images' sides. With it, they may differ in size.",
        ),
        with_default(
            "center",
            ParameterKind::Range(real(0.0, 1.0)),
            "[0.25, 0.75]",
            "The range of the point, as a share of each side.",
        ),
        FILL,
        NUM_CLASSES,
        P,
    ],
    role: OperatorRole::Mixes { rows: 4, per_batch: false },
    lower,
    size: |args, input| {
        let input = input.or(args.optional_number("size").map(|_| Size::default()));
        input.filter(|_| args.are_constant(&["size"])).map(|input| canvas(args, input))
    },
    ..DEFAULTS
};

/// The size of the result, for images of the size `tile`.
fn canvas(args: &CallArgs, tile: Size) -> Size {
    args.optional_number("size").map_or(Size::new(2 * tile.height, 2 * tile.width), |_| args.size())
}

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let tile = chain.size();
    let (low, high) = args.range("center");
    let size = canvas(args, tile);
    let [x, y] = [("x", size.width), ("y", size.height)]
        .map(|(name, len)| (args.generator(name).uniform(low, high) * len as f64) as i64);
    // Each tile has one corner at the point, and lies to its left or right, and above or below it.
    let layer = |tile: Size, [is_left, is_above]: [bool; 2]| {
        let corner =
            [x - i64::from(is_left) * tile.width as i64, y - i64::from(is_above) * tile.height as i64];
        Layer::at(corner, tile, Region::whole(size))
    };
    let mut others = Vec::new();
    for ((partner, row), sides) in
        args.partners::<3>(chain.draft).into_iter().zip([[false, true], [true, false], [false; 2]])
    {
        let layer = layer(partner.size(), sides);
        others.push((partner, layer, Some(row)));
    }
    chain.compose(size, args.colour("fill"), layer(tile, [true; 2]), others)
}
