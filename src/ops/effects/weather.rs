//! Fog, rain and snow.

use super::fixed;
use crate::ops::declare::*;
use crate::steps::PointOp;
use crate::steps::point::{Fog, Rain, Snow};

pub const FOG: Operator = Operator {
    name: "fog",
    summary: "Moves each pixel towards a colour, by a share that drifts smoothly between a quarter of `density` and all of it.",
    example: "density = 0.9",
    parameters: &[
        with_default("density", SHARE, "0.6", "The share where the fog is thickest."),
        with_default(
            "scale",
            one(real(0.01, 10.0)),
            "0.3",
            "The size of a cloud, as a share of the longer side.",
        ),
        with_default("color", ParameterKind::COLOUR, "230", "A grey, or `[red, green, blue]`."),
        P,
    ],
    takes: Takes::EightBits,
    lower: |args, chain| {
        let cloud = args.number("scale") * chain.size().height.max(chain.size().width) as f64;
        let frequency = fixed(1.0 / cloud.max(1.0), 24) as u32;
        let density = fixed(args.number("density"), 8);
        let effect = Fog { seed: args.seed(), frequency, density, colour: args.colour("color") };
        chain.in_8_bits(|chain| chain.point_op(PointOp::Fog(effect)))
    },
    ..DEFAULTS
};

pub const RAIN: Operator = Operator {
    name: "rain",
    summary: "Draws parallel streaks, one pixel wide.",
    example: "amount = 0.08, angle = 15",
    parameters: &[
        with_default("amount", SHARE, "0.05", "The share of the pixels that streaks cover."),
        with_default("length", one(whole(1.0, 1000.0)), "12", "The rows of a streak."),
        with_default(
            "angle",
            one(real(-60.0, 60.0)),
            "0.0",
            "In degrees from the vertical. Above 0 the rain falls to the right.",
        ),
        with_default("opacity", SHARE, "0.6", "How far a streak moves a pixel towards its colour."),
        with_default("color", ParameterKind::COLOUR, "210", "A grey, or `[red, green, blue]`."),
        P,
    ],
    takes: Takes::EightBits,
    lower: |args, chain| {
        let effect = Rain {
            seed: args.seed(),
            slant: fixed(args.number("angle").to_radians().tan(), 8),
            length: args.number("length") as u32,
            chance: fixed(args.number("amount"), 16) as u32,
            opacity: fixed(args.number("opacity"), 8),
            colour: args.colour("color"),
        };
        chain.in_8_bits(|chain| chain.point_op(PointOp::Rain(effect)))
    },
    ..DEFAULTS
};

pub const SNOW: Operator = Operator {
    name: "snow",
    summary: "Draws round white flakes that fade towards their rims, at most one in each square of four radii.",
    example: "amount = 0.6",
    parameters: &[
        with_default("amount", SHARE, "0.3", "The chance that a square has a flake."),
        with_default(
            "radius",
            one(whole(1.0, 64.0)),
            "3",
            "Of the largest flakes, in pixels. The smallest have half of it.",
        ),
        with_default("opacity", SHARE, "0.9", "How far a flake's middle moves a pixel towards white."),
        P,
    ],
    takes: Takes::EightBits,
    lower: |args, chain| {
        let chance = fixed(args.number("amount"), 16) as u32;
        let opacity = fixed(args.number("opacity"), 8);
        let effect = Snow { seed: args.seed(), radius: args.number("radius") as u32, chance, opacity };
        chain.in_8_bits(|chain| chain.point_op(PointOp::Snow(effect)))
    },
    ..DEFAULTS
};
