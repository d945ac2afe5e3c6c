//! `shift_hsv`: shifts in OpenCV's 8-bit HSV.

use crate::ops::declare::*;
use crate::steps::PointOp;

const LEVELS: ParameterKind = one(real(-255.0, 255.0));

pub const SHIFT_HSV: Operator = Operator {
    name: "shift_hsv",
    summary: "Adds to the hue, the saturation and the value in OpenCV's 8-bit HSV, as Albumentations does. Grey stays grey.",
    example: "hue = 20, saturation = 40, value = -20",
    parameters: &[
        with_default("hue", one(real(-360.0, 360.0)), "0", "A full turn is 180. It is rounded down."),
        with_default("saturation", LEVELS, "0", "In levels, without its fraction."),
        with_default("value", LEVELS, "0", "The same."),
        P,
    ],
    takes: Takes::EightBits,
    lower: |args, chain| {
        let shifts @ [hue, saturation, value] = ["hue", "saturation", "value"].map(|name| args.number(name));
        // The way through HSV alone would change some levels.
        if shifts != [0.0; 3] {
            let hue = (hue.floor() as i32).rem_euclid(180);
            chain.in_8_bits(|chain| chain.point_op(PointOp::Hsv([hue, saturation as i32, value as i32])))?;
        }
        Ok(())
    },
    ..DEFAULTS
};
