//! The operators that replace each level, which for 8-bit RGB is by a table.

use super::matrices::mix_channels;
use crate::base::error::Result;
use crate::base::matrix;
use crate::base::pixel::Bands;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::bands::BandOp;
use crate::steps::{Measure, PointOp};

pub const GAMMA: Operator = Operator {
    name: "gamma",
    summary: "Raises each level, as a share of white, to a power.",
    example: "gamma = 2.2",
    parameters: &[
        required("gamma", one(real(0.0, 100.0)), "Above 1 it darkens."),
        with_default("gain", one(real(0.0, 100.0)), "1.0", "Scales the result."),
        with_default(
            "method",
            ParameterKind::Choice(&["torchvision", "albumentations"]),
            "\"torchvision\"",
            "Whose table 8-bit RGB gets. Both round down, but torchvision's scales by 255.999 first.",
        ),
        P,
    ],
    lower: |args, chain| {
        let gamma = args.number("gamma");
        let gain = args.number("gain");
        // The fraction keeps a whole result from falling just short.
        let top = [255.999, 255.000_001][args.choice("method")];
        match chain.bands() {
            Some(bands) => chain
                .band_op(BandOp::Power { exponent: gamma as f32, gain: gain as f32 * bands.depth.white() }),
            None => chain.map_levels(|level| (top * gain * (f64::from(level) / 255.0).powf(gamma)) as u8),
        }
        Ok(())
    },
    ..DEFAULTS
};

pub const EXPOSURE: Operator = Operator {
    name: "exposure",
    summary: "Multiplies each level by 2 to the power of `stops`.",
    example: "stops = -0.8",
    parameters: &[required("stops", one(real(-8.0, 8.0)), "0 changes nothing."), P],
    lower: |args, chain| {
        let factor = args.number("stops").exp2();
        match chain.bands() {
            Some(_) => chain.band_op(BandOp::Linear { gain: factor as f32, offset: 0.0 }),
            None => chain.map_levels(|level| (f64::from(level) * factor).round() as u8),
        }
        Ok(())
    },
    ..DEFAULTS
};

pub const SCALE_LEVELS: Operator = Operator {
    name: "scale_levels",
    maps_range: true,
    summary: "Multiplies each level, and adds an offset. 8-bit RGB is then rounded down.",
    example: "multiplier = 1.4, offset = -30",
    parameters: &[
        with_default("multiplier", one(real(-100.0, 100.0)), "1.0", "For all channels."),
        with_default("offset", one(real(-4096.0, 4096.0)), "0.0", "In levels."),
        P,
    ],
    lower: |args, chain| {
        let multiplier = args.number("multiplier") as f32;
        let offset = args.number("offset") as f32;
        match chain.bands() {
            Some(_) => {
                chain.band_op(BandOp::Linear {
                    gain: multiplier,
                    offset: chain.level_depth().number_of_level(offset.into()),
                });
                chain.forget_source_range();
            }
            None => chain.map_levels(|level| (f32::from(level) * multiplier + offset) as u8),
        }
        Ok(())
    },
    ..DEFAULTS
};

pub const COLOR_TEMPERATURE: Operator = Operator {
    name: "color_temperature",
    summary: "Adds `shift` to red, and takes it from blue.",
    example: "shift = 40",
    parameters: &[required("shift", one(real(-255.0, 255.0)), "In levels. Above 0 it warms."), P],
    takes: Takes::Colours,
    lower: |args, chain| {
        let shift = args.number("shift");
        if chain.bands().is_some() {
            return mix_channels(chain, matrix::scaling([1.0; 2], [0.0; 2]), [shift, 0.0, -shift]);
        }
        let table = |shift: f64| std::array::from_fn(|level| (level as f64 + shift).round() as u8);
        chain.point_op(PointOp::Table(Box::new([shift, 0.0, -shift].map(table))));
        Ok(())
    },
    ..DEFAULTS
};

pub const INVERT: Operator = Operator {
    name: "invert",
    summary: "Takes each level from white.",
    lower: |_, chain| {
        invert(chain);
        Ok(())
    },
    ..DEFAULTS
};

pub const POSTERIZE: Operator = Operator {
    name: "posterize",
    summary: "Keeps the upper bits of each level.",
    example: "bits = 2",
    parameters: &[required("bits", one(whole(0.0, 8.0)), "How many."), P],
    takes: Takes::EightBits,
    lower: |args, chain| posterize(chain, args.number("bits")),
    ..DEFAULTS
};

pub fn posterize(chain: &mut Chain, bits: f64) -> Result<()> {
    chain.in_8_bits(|chain| chain.map_levels(|level| level & (0xff00 >> bits as u32) as u8))
}

pub const SOLARIZE: Operator = Operator {
    name: "solarize",
    summary: "Inverts the levels from a threshold on.",
    example: "threshold = 160",
    parameters: &[required("threshold", one(real(0.0, 256.0)), "A level, not a share."), P],
    lower: |args, chain| {
        solarize(chain, args.number("threshold"));
        Ok(())
    },
    ..DEFAULTS
};

pub fn solarize(chain: &mut Chain, threshold: f64) {
    let Some(Bands { depth, .. }) = chain.bands() else {
        return chain.map_levels(|level| if f64::from(level) < threshold { level } else { !level });
    };
    chain.band_op(BandOp::Solarize {
        threshold: chain.level_depth().number_of_level(threshold),
        mirror: depth.white(),
    });
}

pub fn invert(chain: &mut Chain) {
    solarize(chain, f64::NEG_INFINITY);
}

pub const EQUALIZE: Operator = Operator {
    name: "equalize",
    maps_range: true,
    summary: "Spreads each channel's levels so that its histogram is even.",
    parameters: &[
        with_default(
            "method",
            ParameterKind::Choice(&["pillow", "opencv"]),
            "\"pillow\"",
            "Whose table it is. OpenCV's counts each level's own pixels too. Other pictures than 8-bit RGB get that one.",
        ),
        P,
    ],
    lower: |args, chain| {
        chain.measure([Measure::Equalize, Measure::EqualizeByShare][args.choice("method")]);
        Ok(())
    },
    ..DEFAULTS
};

pub const AUTOCONTRAST: Operator = Operator {
    name: "autocontrast",
    maps_range: true,
    summary: "Stretches each channel so that its levels run from 0 to white.",
    lower: |_, chain| {
        chain.measure(Measure::Autocontrast);
        Ok(())
    },
    ..DEFAULTS
};
