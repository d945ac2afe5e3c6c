//! `rescale` and `resize_to_budget`, which take the result's size from the image's aspect ratio.

use crate::base::error::error;
use crate::base::geometry::Size;
use crate::ops::CallArgs;
use crate::ops::declare::*;

pub const RESCALE: Operator = Operator {
    name: "rescale",
    summary: "Scales both sides alike: to cover a size, to fit within one, or by a factor.",
    example: "cover = [90, 100]",
    parameters: &[
        optional(
            "cover",
            SIZE.kind,
            "The result is the smallest that covers this `[height, width]`, or this square.",
        ),
        optional("within", SIZE.kind, "The result is the largest that fits within this. It caps `cover`."),
        with_default("factor", one(real(0.001, 1000.0)), "1.0", "Scales that size, or else the image's own."),
        with_default(
            "rounding",
            ParameterKind::Choice(&["nearest", "down"]),
            "\"nearest\"",
            "How each side becomes a whole number. A half goes to the even one.",
        ),
        INTERPOLATION,
        ANTIALIAS,
        P,
    ],
    lower: |args, chain| chain.resize(rescaled(args, chain.size()), args.resize_filter()),
    size: |args, input| {
        input.filter(|_| args.are_constant(&["cover", "within", "factor"])).map(|input| rescaled(args, input))
    },
    ..DEFAULTS
};

fn rescaled(args: &CallArgs, input: Size) -> Size {
    let ratio = |name: &str, pick: fn(f64, f64) -> f64| {
        let size = args.optional_size(name)?;
        Some(pick(size.height as f64 / input.height as f64, size.width as f64 / input.width as f64))
    };
    let ratios = [ratio("cover", f64::max), ratio("within", f64::min)];
    let factor = ratios.into_iter().flatten().reduce(f64::min).unwrap_or(1.0) * args.number("factor");
    let round = [f64::round_ties_even, f64::floor][args.choice("rounding")];
    let side = |len: usize| (round(len as f64 * factor) as usize).max(1);
    Size::new(side(input.height), side(input.width))
}

pub const RESIZE_TO_BUDGET: Operator = Operator {
    name: "resize_to_budget",
    summary: "Rounds each side to whole patches, and scales an image that then has too many or too few pixels, as \
              Qwen2-VL does. Each side has at least one patch.",
    example: "max_pixels = 12000, multiple_of = 28",
    parameters: &[
        required("max_pixels", one(whole(1.0, 1e9)), "The most pixels of the result."),
        with_default("min_pixels", one(whole(1.0, 1e9)), "1", "The fewest."),
        with_default("multiple_of", one(LENGTH), "1", "The side of a patch."),
        INTERPOLATION,
        ANTIALIAS,
        P,
    ],
    lower: |args, chain| chain.resize(within_budget(args, chain.size()), args.resize_filter()),
    size: |args, input| {
        let is_known = args.are_constant(&["max_pixels", "min_pixels", "multiple_of"]);
        input.filter(|_| is_known).map(|input| within_budget(args, input))
    },
    check: |args| {
        if !args.are_constant(&["max_pixels", "min_pixels", "multiple_of"]) {
            return Ok(());
        }
        let most = args.number("max_pixels");
        let least = args.number("min_pixels").max(args.number("multiple_of").powi(2));
        if most < least {
            return Err(error!(Spec, "`max_pixels` is {most}, but `min_pixels` and one patch need {least}")
                .with_help("raise it: it counts pixels, and not patches"));
        }
        Ok(())
    },
    ..DEFAULTS
};

fn within_budget(args: &CallArgs, input: Size) -> Size {
    let [most, least, patch] = ["max_pixels", "min_pixels", "multiple_of"].map(|name| args.number(name));
    let sides = [input.height as f64, input.width as f64];
    let area = input.area() as f64;
    let mut patches = sides.map(|side| (side / patch).round_ties_even());
    let pixels = patches[0] * patches[1] * patch * patch;
    if pixels > most {
        patches = sides.map(|side| (side / (area / most).sqrt() / patch).floor());
    } else if pixels < least {
        patches = sides.map(|side| (side * (least / area).sqrt() / patch).ceil());
    }
    let [height, width] = patches.map(|count| (count.max(1.0) * patch) as usize);
    Size::new(height, width)
}
