use super::enhance::{brightness, contrast, hue, saturation};
use crate::base::error::{Result, error};
use crate::ops::Args;
use crate::ops::declare::*;
use crate::plan::Chain;

const FACTORS: ParameterKind = numbers(real(0.0, 100.0), &[1, 2]);

pub const COLOR_JITTER: Operator = Operator {
    name: "color_jitter",
    summary: "Changes brightness, contrast, saturation and hue by evenly drawn factors, in a random order.",
    example: "brightness = 0.4, contrast = 0.4, saturation = 0.4, hue = 0.1",
    parameters: &[
        preset("brightness", FACTORS, "0", "The factor's range, or its greatest distance from 1."),
        preset("contrast", FACTORS, "0", "The same."),
        preset("saturation", FACTORS, "0", "The same."),
        preset(
            "hue",
            numbers(real(-0.5, 0.5), &[1, 2]),
            "0",
            "The factor's range, or its greatest distance from 0.",
        ),
        P,
    ],
    lower,
    check: |args| {
        let is_backwards =
            |change: &&Change| args.are_constant(&[change.0]) && !range(args, change).is_sorted();
        CHANGES.iter().find(is_backwards).map_or(Ok(()), |(name, ..)| {
            Err(error!(Spec, "the range of `{name}` runs backwards")
                .with_help("give `[low, high]`, or a distance of 0 or more"))
        })
    },
    ..PLAIN
};

/// A parameter, the factor that changes nothing, and the change.
type Change = (&'static str, f64, fn(&mut Chain, f64));

const CHANGES: [Change; 4] = [
    ("brightness", 1.0, brightness),
    ("contrast", 1.0, contrast),
    ("saturation", 1.0, saturation),
    ("hue", 0.0, hue),
];

fn range(args: &Args, &(name, neutral, _): &Change) -> [f64; 2] {
    match args.numbers(name)[..] {
        [distance] => [(neutral - distance).max(neutral - 1.0), neutral + distance],
        ref ends => [ends[0], ends[1]],
    }
}

fn lower(args: &Args, chain: &mut Chain) -> Result<()> {
    let mut changes = CHANGES;
    args.generator("order").shuffle(&mut changes);
    for change @ (name, neutral, apply) in changes {
        let ends @ [low, high] = range(args, &change);
        if ends != [neutral; 2] {
            apply(chain, args.generator(name).uniform(low, high));
        }
    }
    Ok(())
}
