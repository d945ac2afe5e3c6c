//! `vignette`: darkens or brightens the corners.

use crate::ops::declare::*;
use crate::steps::PointOp;
use crate::steps::bands::BandOp;
use crate::steps::point::Vignette;

pub const VIGNETTE: Operator = Operator {
    name: "vignette",
    summary: "Multiplies each level by 1 - strength r², where r is the distance from the centre and the corners are at 1.",
    example: "strength = 1.0",
    parameters: &[
        with_default("strength", one(real(-2.0, 2.0)), "0.5", "Below 0 it brightens the corners."),
        P,
    ],
    lower: |args, chain| {
        let (width, height) = (chain.size().width as i32, chain.size().height as i32);
        if chain.bands().is_some() {
            let centre = [width, height].map(|side| (side - 1) as f32 / 2.0);
            let strength = 4.0 * args.number("strength") / f64::from(width).hypot(height.into()).powi(2);
            chain.band_op(BandOp::Vignette { centre, strength: strength as f32 });
            return Ok(());
        }
        let unit = (f64::from(1 << 30) / f64::from(width).hypot(height.into())) as i32;
        chain.point_op(PointOp::Vignette(Vignette {
            width,
            height,
            unit,
            strength: (args.number("strength") * 16_384.0) as i32,
        }));
        Ok(())
    },
    ..DEFAULTS
};
