//! timm's RandAugment, and the changes that its policies are made of. Their magnitudes are real numbers, of which 10
//! is the usual greatest.

use crate::base::error::Result;
use crate::base::matrix::{self, Matrix};
use crate::base::random::Generator;
use crate::ops::colour::{brightness, contrast, invert, posterize, saturation, sharpness, solarize};
use crate::ops::declare::*;
use crate::ops::geometry::{rotation, warp_with};
use crate::ops::{CallArgs, Setting};
use crate::plan::Chain;
use crate::steps::{Interpolation, Measure};

/// Declares [`TimmChange`] with the word for each variant.
macro_rules! changes {
    ($($variant:ident = $word:literal,)+) => {
        /// One of timm's changes.
        #[derive(Clone, Copy)]
        enum TimmChange { $($variant),+ }

        const CHANGES: &[TimmChange] = &[$(TimmChange::$variant),+];
        const WORDS: &[&str] = &[$($word),+];
    };
}

changes! {
    AutoContrast = "auto_contrast",
    Equalize = "equalize",
    Invert = "invert",
    Rotate = "rotate",
    Posterize = "posterize",
    Solarize = "solarize",
    SolarizeAdd = "solarize_add",
    Color = "color",
    Contrast = "contrast",
    Brightness = "brightness",
    Sharpness = "sharpness",
    ShearX = "shear_x",
    ShearY = "shear_y",
    TranslateXRel = "translate_x_rel",
    TranslateYRel = "translate_y_rel",
    PosterizeOriginal = "posterize_original",
    Desaturate = "desaturate",
}

/// RandAugment draws from this many of [`CHANGES`], from the first on.
const DRAWN: usize = 15;

const MAGNITUDE: Parameter = with_default("magnitude", one(real(0.0, 100.0)), "10", "The strength.");
const MAGNITUDE_STD: Parameter = with_default(
    "magnitude_std",
    one(real(0.0, 100.0)),
    "0",
    "The standard deviation of the normal noise that each change adds to the strength.",
);
const MAGNITUDE_MAX: Parameter =
    with_default("magnitude_max", one(real(0.0, 100.0)), "10", "The strength is clamped from 0 to this.");
const INCREASING: Parameter = with_default(
    "increasing",
    ParameterKind::Flag,
    "false",
    "Makes posterizing, solarizing and the four enhancements stronger as the magnitude grows, as `inc1` does.",
);
const TRANSLATE: Parameter =
    with_default("translate", SHARE, "0.45", "The move at a strength of 10, as a share of the side.");
const FILTER: Parameter = optional(
    "interpolation",
    NEAREST.kind,
    "The filter. By default each change draws `bilinear` or `bicubic`.",
);
const GREY_FILL: Parameter = Parameter { presence: Presence::Default("128"), ..FILL };

pub const TIMM_RAND_AUGMENT: Operator = Operator {
    name: "timm_rand_augment",
    summary: "RandAugment as timm has it: several changes, each drawn from 15. `rand-m9-mstd0.5-inc1` is `magnitude = 9`, \
              `magnitude_std = 0.5` and `increasing = true`.",
    example: "magnitude = 9, increasing = true, chance = 1",
    parameters: &[
        with_default("num_ops", one(whole(0.0, 32.0)), "2", "The number of changes that are drawn."),
        with_default("chance", SHARE, "0.5", "The probability that a drawn change is made."),
        MAGNITUDE,
        MAGNITUDE_STD,
        MAGNITUDE_MAX,
        INCREASING,
        TRANSLATE,
        FILTER,
        GREY_FILL,
        P,
    ],
    lower: |args, chain| {
        let mut generator = args.generator("changes");
        for _ in 0..args.number("num_ops") as usize {
            let change = CHANGES[generator.index(DRAWN)];
            if generator.unit() < args.number("chance") {
                change.apply(args, chain, &mut generator)?;
            }
        }
        Ok(())
    },
    ..DEFAULTS
};

pub const TIMM_CHANGE: Operator = Operator {
    name: "timm_change",
    summary: "One change of timm's policies, from which `one_of`, `some_of` and `sequence` build any of them. A change \
              that has a direction draws it.",
    example: "change = \"shear_x\", magnitude = 9",
    parameters: &[
        required("change", ParameterKind::Choice(WORDS), "Named as in timm."),
        MAGNITUDE,
        MAGNITUDE_STD,
        MAGNITUDE_MAX,
        INCREASING,
        TRANSLATE,
        FILTER,
        GREY_FILL,
        P,
    ],
    lower: |args, chain| CHANGES[args.choice("change")].apply(args, chain, &mut args.generator("changes")),
    ..DEFAULTS
};

impl TimmChange {
    fn apply(self, args: &CallArgs, chain: &mut Chain, generator: &mut Generator) -> Result<()> {
        let magnitude = generator.normal(args.number("magnitude"), args.number("magnitude_std"));
        let strength = magnitude.clamp(0.0, args.number("magnitude_max")) / 10.0;
        let signed = if generator.unit() < 0.5 { -strength } else { strength };
        let is_increasing = args.flag("increasing");
        let factor = if is_increasing { (1.0 + 0.9 * signed).max(0.1) } else { 0.1 + 1.8 * strength };
        // A number of bits or a threshold, of which less is a stronger change.
        let steps = |most: f64| {
            let steps = (strength * most).trunc();
            if is_increasing { most - steps } else { steps }
        };
        let size = chain.size();
        let shear = 0.3 * signed;
        let shift = |len: usize| signed * args.number("translate") * len as f64;
        let mut warp = |inverse: Matrix| {
            let filter = match args.setting("interpolation").0 {
                Setting::Choice(_) => args.interpolation(),
                _ => [Interpolation::Bilinear, Interpolation::Bicubic][generator.index(2)],
            };
            warp_with(chain, inverse, size, filter, args.colour("fill"))
        };
        match self {
            Self::Rotate => warp(rotation(size, 30.0 * signed, None, false).0)?,
            Self::ShearX => warp([[1.0, shear, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])?,
            Self::ShearY => warp([[1.0, 0.0, 0.0], [shear, 1.0, 0.0], [0.0, 0.0, 1.0]])?,
            Self::TranslateXRel => warp(matrix::scaling([1.0; 2], [shift(size.width), 0.0]))?,
            Self::TranslateYRel => warp(matrix::scaling([1.0; 2], [0.0, shift(size.height)]))?,
            Self::AutoContrast => chain.measure(Measure::Autocontrast),
            Self::Equalize => chain.measure(Measure::Equalize),
            Self::Invert => invert(chain),
            Self::Posterize => posterize(chain, steps(4.0).clamp(0.0, 8.0))?,
            Self::PosterizeOriginal => posterize(chain, (4.0 + (4.0 * strength).trunc()).min(8.0))?,
            Self::Solarize => solarize(chain, steps(256.0)),
            Self::SolarizeAdd => {
                let added = (110.0 * strength).min(128.0) as u8;
                chain.in_8_bits(|chain| {
                    chain.map_levels(|level| if level < 128 { level + added } else { level })
                })?;
            }
            Self::Color => saturation(chain, factor)?,
            Self::Desaturate => saturation(chain, 1.0 - (0.5 + 0.5 * strength).min(1.0))?,
            Self::Contrast => contrast(chain, factor)?,
            Self::Brightness => brightness(chain, factor)?,
            Self::Sharpness => sharpness(chain, factor)?,
        }
        Ok(())
    }
}
