//! Gaussian noise, shot noise, and salt and pepper.

use super::fixed;
use crate::ops::declare::*;
use crate::steps::PointOp;
use crate::steps::bands::BandOp;
use crate::steps::filters::ShotNoise;
use crate::steps::point::{Noise, Speckle};

pub const GAUSSIAN_NOISE: Operator = Operator {
    name: "gaussian_noise",
    summary: "Adds its own noise to each level, and clips. The noise is a smoothed sum of 32 coins, which is normal to \
              within 0.3% in any quantile's probability.",
    example: "sigma = 0.12",
    parameters: &[
        with_default("mean", one(real(-1.0, 1.0)), "0.0", "As a share of white."),
        with_default("sigma", SHARE, "0.1", "The standard deviation, as a share of white."),
        P,
    ],
    lower: |args, chain| {
        if let Some(bands) = chain.bands() {
            let [mean, sigma] = ["mean", "sigma"].map(|name| args.number(name) as f32 * bands.depth.white());
            chain.band_op(BandOp::Noise { seed: args.seed(), mean, sigma });
            return Ok(());
        }
        let mean = fixed(255.0 * args.number("mean"), 8);
        let scale = fixed(255.0 * args.number("sigma") / Noise::SPREAD, 8);
        chain.point_op(PointOp::Noise(Noise { seed: args.seed(), mean, scale }));
        Ok(())
    },
    ..DEFAULTS
};

pub const SHOT_NOISE: Operator = Operator {
    name: "shot_noise",
    summary: "Replaces each level with a Poisson draw of photons. Its light is its share of white to the power of 2.2.",
    example: "scale = 0.05",
    parameters: &[
        required(
            "scale",
            one(real(0.000_001, 1000.0)),
            "The light of one photon, where white is 1. More is noisier.",
        ),
        P,
    ],
    lower: |args, chain| {
        chain.step(ShotNoise { seed: args.seed(), scale: args.number("scale") as f32, pixel: chain.pixel() });
        Ok(())
    },
    ..DEFAULTS
};

pub const SALT_AND_PEPPER: Operator = Operator {
    name: "salt_and_pepper",
    summary: "Makes random pixels white or black.",
    example: "amount = 0.05",
    parameters: &[
        with_default("amount", SHARE, "0.05", "The chance that a pixel is replaced."),
        with_default("salt", SHARE, "0.5", "The chance that it is then white."),
        P,
    ],
    lower: |args, chain| {
        let threshold = (args.number("amount") * f64::from(u32::MAX)) as u32;
        let speckle = Speckle { seed: args.seed(), threshold, salt: fixed(args.number("salt"), 16) as u32 };
        match chain.bands() {
            Some(_) => chain.band_op(BandOp::Speckle(speckle)),
            None => chain.point_op(PointOp::Speckle(speckle)),
        }
        Ok(())
    },
    ..DEFAULTS
};
