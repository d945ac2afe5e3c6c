//! RandAugment and TrivialAugment, which draw their changes uniformly.

use super::change::PolicyChange::{self, *};
use super::change::{MaxMagnitudes, STANDARD};
use crate::base::error::error;
use crate::ops::declare::*;

const CHANGES: [PolicyChange; 14] = [
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
];

const BINS: Parameter = with_default(
    "num_magnitude_bins",
    one(whole(2.0, 1000.0)),
    "31",
    "The strengths from none to the greatest.",
);

pub const RAND_AUGMENT: Operator = Operator {
    name: "rand_augment",
    summary: "RandAugment: several changes of one strength, each drawn from 14.",
    example: "num_ops = 2, magnitude = 15",
    parameters: &[
        with_default("num_ops", one(whole(0.0, 32.0)), "2", "The number of changes."),
        with_default(
            "magnitude",
            one(whole(0.0, 999.0)),
            "9",
            "Their strength, as a bin from 0. A draw stops at the last bin.",
        ),
        BINS,
        NEAREST,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let bins = args.number("num_magnitude_bins") as usize;
        let mut generator = args.generator("changes");
        let strength = ((args.number("magnitude") as usize).min(bins - 1), bins);
        for _ in 0..args.number("num_ops") as usize {
            CHANGES[generator.index(CHANGES.len())].apply(
                args,
                chain,
                &STANDARD,
                strength,
                &mut generator,
            )?;
        }
        Ok(())
    },
    check: |args| match ["magnitude", "num_magnitude_bins"]
        .map(|name| args.are_constant(&[name]).then(|| args.number(name)))
    {
        [Some(magnitude), Some(bins)] if magnitude >= bins => Err(error!(
            Spec,
            "`magnitude` is {magnitude}, but must be below `num_magnitude_bins`, which is {bins}"
        )),
        _ => Ok(()),
    },
    ..DEFAULTS
};

/// The magnitudes of TrivialAugment.
const WIDE: MaxMagnitudes = MaxMagnitudes {
    shear: 0.99,
    shift: |_| 32.0,
    degrees: 135.0,
    enhancement: 0.99,
    lost_bits: 6.0,
    ..STANDARD
};

pub const TRIVIAL_AUGMENT: Operator = Operator {
    name: "trivial_augment",
    summary: "TrivialAugment with the wide ranges: one of RandAugment's changes, at a random strength.",
    parameters: &[BINS, NEAREST, FILL, P],
    lower: |args, chain| {
        let bins = args.number("num_magnitude_bins") as usize;
        let mut generator = args.generator("changes");
        let change = CHANGES[generator.index(CHANGES.len())];
        let strength = (generator.index(bins), bins);
        change.apply(args, chain, &WIDE, strength, &mut generator)
    },
    ..DEFAULTS
};
