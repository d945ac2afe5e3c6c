//! `pad` and `random_zoom_out`, and the padding parameters that `random_crop` shares.

use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::steps::Border;

pub const PADDING: Parameter = required(
    "padding",
    numbers(whole(0.0, LENGTH.max), &[1, 2, 4]),
    "The pixels added: on all sides, `[left and right, top and bottom]`, or `[left, top, right, bottom]`.",
);

pub const PADDING_MODE: Parameter = with_default(
    "padding_mode",
    ParameterKind::Choice(&["constant", "edge", "reflect", "symmetric"]),
    "\"constant\"",
    "`fill`, the outermost pixels, or the mirror image without or with those.",
);

/// The parameter `padding_mode`. `None` pads with the fill.
pub fn border(args: &CallArgs) -> Option<Border> {
    [None, Some(Border::Edge), Some(Border::Reflect), Some(Border::Symmetric)][args.choice("padding_mode")]
}

/// The parameter `padding`, as left, top, right and bottom.
pub fn padding(args: &CallArgs) -> [usize; 4] {
    let given = args.numbers("padding");
    [0, 1, 2, 3].map(|side| given[side % given.len()] as usize)
}

fn padded(image: Size, [left, top, right, bottom]: [usize; 4]) -> Size {
    Size::new(top + image.height + bottom, left + image.width + right)
}

pub const PAD: Operator = Operator {
    name: "pad",
    summary: "Adds a border.",
    example: "padding = [30, 15], padding_mode = \"reflect\"",
    parameters: &[PADDING, FILL, PADDING_MODE, P],
    lower: |args, chain| {
        let sides @ [left, top, ..] = padding(args);
        chain.crop_or_pad(
            -(top as i64),
            -(left as i64),
            padded(chain.size(), sides),
            border(args),
            args.colour("fill"),
        )
    },
    size: |args, input| {
        input.filter(|_| args.are_constant(&["padding"])).map(|input| padded(input, padding(args)))
    },
    ..DEFAULTS
};

pub const RANDOM_ZOOM_OUT: Operator = Operator {
    name: "random_zoom_out",
    summary: "Lays the image at a random place on a larger canvas of its own shape, as SSD does.",
    example: "side_range = [1.4, 1.6], fill = [123, 117, 104]",
    parameters: &[
        with_default(
            "side_range",
            ParameterKind::Range(real(1.0, 16.0)),
            "[1.0, 4.0]",
            "The range of the canvas's side over the image's.",
        ),
        FILL,
        P,
    ],
    lower: |args, chain| {
        let image = chain.size();
        let [top, left, height, width] = args.rectangle(image, || {
            let factor = args.draw_in_range("side_range");
            let [(top, height), (left, width)] =
                [("top", image.height), ("left", image.width)].map(|(name, len)| {
                    let canvas = (len as f64 * factor).floor();
                    (-((canvas - len as f64) * args.generator(name).unit()) as i64, canvas as i64)
                });
            Ok([top, left, height, width])
        })?;
        chain.crop_or_pad(top, left, Size::new(height as usize, width as usize), None, args.colour("fill"))
    },
    size: |_, _| None,
    ..DEFAULTS
};
