//! `filter_boxes`: drops objects by their boxes, at one place among the operators.

use crate::ops::declare::*;
use crate::plan::TrackedObject;

/// What a box may fall short by through rounding alone.
const ROUNDING: f64 = 1e-7;

pub const FILTER_BOXES: Operator = Operator {
    name: "filter_boxes",
    summary: "Drops the objects whose boxes are too small, too thin or too much cut off at this point. Pixels stay as they \
              are. To judge only the result, use an output's `min_size` and `min_visibility`.",
    example: "min_size = 8",
    parameters: &[
        with_default(
            "min_size",
            numbers(real(0.0, LENGTH.max), &[1, 2]),
            "0",
            "The least `[height, width]`, or one number for both.",
        ),
        with_default("min_area", one(real(0.0, 1e9)), "0", "In pixels."),
        with_default(
            "min_visibility",
            SHARE,
            "0",
            "The least share of a box that the operators since the last `filter_boxes` must have left.",
        ),
        optional(
            "max_aspect_ratio",
            one(real(1.0, 1e9)),
            "The greatest ratio of the longer side to the shorter.",
        ),
        P,
    ],
    lower: |args, chain| {
        let [min_height, min_width] = args.pair("min_size").expect("it has a default");
        let min_area = args.number("min_area");
        let min_visibility = args.number("min_visibility");
        let max_ratio = args.optional_number("max_aspect_ratio").unwrap_or(f64::INFINITY);
        let is_kept = |object: &mut TrackedObject| {
            let [left, top, right, bottom] = object.bounds;
            let (height, width) = (bottom - top, right - left);
            let before = std::mem::replace(&mut object.filtered_visibility, object.visibility);
            height + ROUNDING >= min_height
                && width + ROUNDING >= min_width
                && height * width + ROUNDING >= min_area
                && object.visibility / before + ROUNDING >= min_visibility
                && (height / width).max(width / height) <= max_ratio + ROUNDING
        };
        for labels in &mut chain.picture.meta.labels {
            labels.objects.retain_mut(is_kept);
        }
        Ok(())
    },
    ..DEFAULTS
};
