//! `pad`, `pad_if_needed` and `random_zoom_out`, and the padding parameters that `random_crop` shares.

use crate::base::error::error;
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

pub const PAD_IF_NEEDED: Operator = Operator {
    name: "pad_if_needed",
    summary: "Pads each side that is shorter than `size`, and then up to a multiple.",
    example: "size = [180, 240], multiple_of = 32, fill = 114",
    parameters: &[
        optional("size", SIZE.kind, "The least `[height, width]`, or one number for both."),
        optional("multiple_of", SIZE.kind, "What `[height, width]` must divide by, or one number for both."),
        with_default(
            "align",
            ParameterKind::Choice(&[
                "center",
                "top_left",
                "top_right",
                "bottom_left",
                "bottom_right",
                "random",
            ]),
            "\"center\"",
            "Where the image lies. An odd pixel of padding goes to the right or the bottom.",
        ),
        FILL,
        PADDING_MODE,
        P,
    ],
    lower: |args, chain| {
        let image = chain.size();
        let size = large_enough(args, image);
        let (down, across) = ((size.height - image.height) as i64, (size.width - image.width) as i64);
        let placed = [[down / 2, across / 2], [0, 0], [0, across], [down, 0], [down, across]];
        let [top, left] = placed.get(args.choice("align")).copied().unwrap_or_else(|| {
            [args.generator("top").integer(0, down), args.generator("left").integer(0, across)]
        });
        chain.crop_or_pad(-top, -left, size, border(args), args.colour("fill"))
    },
    size: |args, input| {
        input.filter(|_| args.are_constant(&["size", "multiple_of"])).map(|input| large_enough(args, input))
    },
    check: |args| match args.optional_size("size").or(args.optional_size("multiple_of")) {
        Some(_) => Ok(()),
        None => {
            Err(error!(Spec, "`pad_if_needed` needs `size` or `multiple_of`").with_help("give one, or both"))
        }
    },
    ..DEFAULTS
};

/// The size to which `pad_if_needed` pads an image.
fn large_enough(args: &CallArgs, image: Size) -> Size {
    let least = args.optional_size("size").unwrap_or(image);
    let step = args.optional_size("multiple_of").unwrap_or(Size::new(1, 1));
    Size::new(
        image.height.max(least.height).next_multiple_of(step.height),
        image.width.max(least.width).next_multiple_of(step.width),
    )
}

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
