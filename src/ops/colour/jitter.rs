//! `color_jitter`: random brightness, contrast, saturation and hue.

use super::enhance::{brightness, contrast, hue, saturation};
use crate::base::error::{Result, error};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;

const FACTORS: ParameterKind = numbers(real(0.0, 100.0), &[1, 2]);

pub const COLOR_JITTER: Operator = Operator {
    name: "color_jitter",
    summary: "Changes brightness, contrast, saturation and hue by evenly drawn factors, in a random order.",
    example: "brightness = 0.4, contrast = 0.4, saturation = 0.4, hue = 0.1",
    parameters: &[
        with_default("brightness", FACTORS, "0", "The factor's range, or its greatest distance from 1."),
        with_default("contrast", FACTORS, "0", "The same."),
        with_default("saturation", FACTORS, "0", "The same."),
        with_default(
            "hue",
            numbers(real(-0.5, 0.5), &[1, 2]),
            "0",
            "The factor's range, or its greatest distance from 0.",
        ),
        P,
    ],
    lower,
    check: |args| {
        for adjustment @ (name, ..) in ADJUSTMENTS {
            if args.are_constant(&[name]) && !range(args, &adjustment).is_sorted() {
                return Err(error!(Spec, "the range of `{name}` runs backwards")
                    .with_help("give `[low, high]`, or a distance of 0 or more"));
            }
        }
        Ok(())
    },
    ..DEFAULTS
};

/// A parameter's name, the factor that changes nothing, and the function that applies a factor.
type Adjustment = (&'static str, f64, fn(&mut Chain, f64) -> Result<()>);

const ADJUSTMENTS: [Adjustment; 4] = [
    ("brightness", 1.0, brightness),
    ("contrast", 1.0, contrast),
    ("saturation", 1.0, saturation),
    ("hue", 0.0, hue),
];

/// The lowest and highest factor of an adjustment.
fn range(args: &CallArgs, &(name, neutral, _): &Adjustment) -> [f64; 2] {
    match args.numbers(name)[..] {
        [distance] => [(neutral - distance).max(neutral - 1.0), neutral + distance],
        ref ends => [ends[0], ends[1]],
    }
}

fn lower(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let mut adjustments = ADJUSTMENTS;
    args.generator("order").shuffle(&mut adjustments);
    for adjustment @ (name, neutral, apply) in adjustments {
        let ends @ [low, high] = range(args, &adjustment);
        if ends != [neutral; 2] {
            apply(chain, args.generator(name).uniform(low, high))?;
        }
    }
    Ok(())
}
