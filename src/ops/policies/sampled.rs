//! The policies that draw their changes evenly.

use super::change::Change::{self, *};
use super::change::{Ranges, USUAL};
use crate::base::error::error;
use crate::ops::declare::*;

const CHANGES: [Change; 14] = [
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

const BINS: Parameter =
    preset("num_magnitude_bins", one(whole(2.0, 1000.0)), "31", "The strengths from none to the greatest.");

pub const RAND_AUGMENT: Operator = Operator {
    name: "rand_augment",
    summary: "RandAugment: several changes of one strength, each drawn from 14.",
    example: "num_ops = 2, magnitude = 15",
    parameters: &[
        preset("num_ops", one(whole(0.0, 32.0)), "2", "The number of changes."),
        preset(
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
        let (bins, mut generator) = (args.number("num_magnitude_bins") as usize, args.generator("changes"));
        let strength = ((args.number("magnitude") as usize).min(bins - 1), bins);
        (0..args.number("num_ops") as usize).try_for_each(|_| {
            CHANGES[generator.index(CHANGES.len())].apply(args, chain, &USUAL, strength, &mut generator)
        })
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
    ..PLAIN
};

const WIDE: Ranges =
    Ranges { shear: 0.99, shift: |_| 32.0, degrees: 135.0, enhancement: 0.99, lost_bits: 6.0 };

pub const TRIVIAL_AUGMENT: Operator = Operator {
    name: "trivial_augment",
    summary: "TrivialAugment with the wide ranges: one of RandAugment's changes, at a random strength.",
    parameters: &[BINS, NEAREST, FILL, P],
    lower: |args, chain| {
        let (bins, mut generator) = (args.number("num_magnitude_bins") as usize, args.generator("changes"));
        CHANGES[generator.index(CHANGES.len())].apply(
            args,
            chain,
            &WIDE,
            (generator.index(bins), bins),
            &mut generator,
        )
    },
    ..PLAIN
};
