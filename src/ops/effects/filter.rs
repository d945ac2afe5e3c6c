//! `filter`: a weighted sum of each pixel's neighbours, with the user's weights.

use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::filters::{LinearFilter, Tap};

const WEIGHT: crate::ops::Domain = real(-1e6, 1e6);
const MAX_SIDE: usize = 255;

pub const FILTER: Operator = Operator {
    name: "filter",
    summary: "Lays weights over each pixel's neighbours and adds the products, as OpenCV's `filter2D` does. The weights \
              are neither mirrored nor normalised. The image's mirror image lies beyond its edge, and alpha stays.",
    example: "weights = [[-2, -1, 0], [-1, 0, 1], [0, 1, 2]], offset = 128",
    parameters: &[
        required(
            "weights",
            numbers(WEIGHT, &[]),
            "Row after row. An even side reaches further to the left or the top.",
        ),
        optional(
            "columns",
            one(whole(1.0, MAX_SIDE as f64)),
            "The weights in a row. Without it they form a square.",
        ),
        with_default("offset", one(real(-4096.0, 4096.0)), "0.0", "Is added to each sum, in levels."),
        with_default(
            "amount",
            one(WEIGHT),
            "1.0",
            "The share of the result. The rest is the image as it was.",
        ),
        optional(
            "varied_weights",
            numbers(WEIGHT, &[]),
            "Are multiplied by `variation`, and added to `weights`.",
        ),
        with_default(
            "variation",
            one(WEIGHT),
            "1.0",
            "With a draw here, one number changes several weights.",
        ),
        P,
    ],
    lower,
    check: |args| {
        let size = size(args)?;
        match args.numbers("varied_weights").len() {
            varied if varied == 0 || varied == size.area() => Ok(()),
            varied => Err(error!(Spec, "there are {} `weights`, but {varied} `varied_weights`", size.area())),
        }
    },
    ..DEFAULTS
};

/// The rows and columns of the weights.
fn size(args: &CallArgs) -> Result<Size> {
    if !args.are_constant(&["columns"]) {
        return Err(error!(Spec, "`columns` cannot be drawn").with_help("give one whole number"));
    }
    let count = args.numbers("weights").len();
    let given = args.optional_number("columns").map(|columns| columns as usize);
    let size =
        given.map_or(Size::new(count.isqrt(), count.isqrt()), |columns| Size::new(count / columns, columns));
    if size.area() != count {
        let shape = given.map_or("a square".into(), |columns| format!("rows of {columns}"));
        return Err(error!(Spec, "the {count} `weights` do not form {shape}")
            .with_help("give the length of a row as `columns`"));
    }
    if size.height > MAX_SIDE {
        return Err(error!(Spec, "the `weights` have {} rows, and may have {MAX_SIDE}", size.height));
    }
    Ok(size)
}

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let Size { height, width } = size(args)?;
    let (amount, variation) = (args.number("amount"), args.number("variation"));
    let varied = args.numbers("varied_weights");
    let tap = |(index, weight): (usize, f64)| {
        let x = (index % width) as i16 - width as i16 / 2;
        let y = (index / width) as i16 - height as i16 / 2;
        let unchanged = if (x, y) == (0, 0) { 1.0 - amount } else { 0.0 };
        let weight = amount * (weight + variation * varied.get(index).unwrap_or(&0.0)) + unchanged;
        // A pixel without weight is not read, since it may be NaN.
        (weight as f32).is_normal().then_some(Tap { x, y, weight: weight as f32 })
    };
    let taps = args.numbers("weights").into_iter().enumerate().filter_map(tap).collect();
    let pixel = chain.pixel();
    let offset = chain.level_depth().number_of_level(amount * args.number("offset"));
    chain.step(LinearFilter { taps, offset, pixel });
    Ok(())
}
