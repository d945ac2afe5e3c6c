//! `letterbox`: scales the image to fit a size, and pads the rest.

use crate::base::geometry::Size;
use crate::ops::declare::*;

pub const LETTERBOX: Operator = Operator {
    name: "letterbox",
    summary: "Scales the image to the largest that fits `size`, with its sides rounded half up, and pads the rest.",
    example: "size = 160, fill = 114",
    parameters: &[
        SIZE,
        with_default(
            "align",
            ParameterKind::Choice(&["center", "top_left"]),
            "\"center\"",
            "Where the image lies. An odd pixel of padding goes to the right or the bottom.",
        ),
        with_default("upscale", ParameterKind::Flag, "true", "Whether a smaller image is enlarged."),
        INTERPOLATION,
        ANTIALIAS,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let image = chain.size();
        let size = args.size();
        let factor = (size.height as f64 / image.height as f64).min(size.width as f64 / image.width as f64);
        let factor = if args.flag("upscale") { factor } else { factor.min(1.0) };
        let scaled = |len: usize| ((len as f64 * factor).round() as usize).max(1);
        let fitted = Size::new(scaled(image.height), scaled(image.width));
        chain.resize(fitted, args.resize_filter())?;
        let start = |margin: usize| if args.choice("align") == 0 { -(margin as i64 / 2) } else { 0 };
        chain.crop_or_pad(
            start(size.height - fitted.height),
            start(size.width - fitted.width),
            size,
            None,
            args.colour("fill"),
        )
    },
    size: given_size,
    ..DEFAULTS
};
