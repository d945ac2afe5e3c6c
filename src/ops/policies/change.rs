//! The changes that RandAugment, TrivialAugment and AutoAugment choose from, and their strengths.

use crate::base::error::Result;
use crate::base::random::Generator;
use crate::ops::Args;
use crate::ops::colour::{brightness, contrast, posterize, saturation, sharpness, solarize};
use crate::ops::geometry::{Parts, rotate};
use crate::plan::Chain;
use crate::steps::Measure;

#[derive(Clone, Copy)]
pub enum Change {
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
    Invert,
}

/// What the strongest bin does.
pub struct Ranges {
    pub shear: f64,
    /// Pixels, for a side of this length.
    pub shift: fn(usize) -> f64,
    pub degrees: f64,
    /// The distance of a factor from 1.
    pub enhancement: f64,
    pub lost_bits: f64,
}

pub const USUAL: Ranges = Ranges {
    shear: 0.3,
    shift: |len| 150.0 / 331.0 * len as f64,
    degrees: 30.0,
    enhancement: 0.9,
    lost_bits: 4.0,
};

/// `torch.linspace` in single precision, which decides how shifts and thresholds round.
fn between(first: f64, last: f64, (bin, bins): (usize, usize)) -> f64 {
    let (first, last) = (first as f32, last as f32);
    let step = (last - first) / (bins - 1) as f32;
    f64::from(if bin < bins / 2 {
        step.mul_add(bin as f32, first)
    } else {
        (-step).mul_add((bins - 1 - bin) as f32, last)
    })
}

impl Change {
    /// `strength` is a bin, and the number of bins. `args` has the filter and the fill.
    pub fn apply(
        self,
        args: &Args,
        chain: &mut Chain,
        ranges: &Ranges,
        strength: (usize, usize),
        generator: &mut Generator,
    ) -> Result<()> {
        let sign = if generator.unit() < 0.5 { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * between(0.0, most, strength);
        let (size, factor, slant) =
            (chain.size(), 1.0 + signed(ranges.enhancement), signed(ranges.shear).atan().to_degrees());
        let shear = |shear| Parts { shear, centre: Some([0.0; 2]), ..Parts::NONE };
        let shift = |len: usize| signed((ranges.shift)(len)).trunc();
        match self {
            Self::Identity => {}
            Self::ShearX => shear([slant, 0.0]).apply(args, chain)?,
            Self::ShearY => shear([0.0, slant]).apply(args, chain)?,
            Self::TranslateX => {
                Parts { translate: [shift(size.width), 0.0], ..Parts::NONE }.apply(args, chain)?
            }
            Self::TranslateY => {
                Parts { translate: [0.0, shift(size.height)], ..Parts::NONE }.apply(args, chain)?
            }
            Self::Rotate => rotate(args, chain, signed(ranges.degrees), None, false)?,
            Self::Brightness => brightness(chain, factor),
            Self::Color => saturation(chain, factor),
            Self::Contrast => contrast(chain, factor),
            Self::Sharpness => sharpness(chain, factor),
            Self::Posterize => posterize(
                chain,
                (8.0 - strength.0 as f64 * ranges.lost_bits / (strength.1 - 1) as f64).round_ties_even(),
            ),
            Self::Solarize => solarize(chain, 255.0 * between(1.0, 0.0, strength)),
            Self::AutoContrast => chain.measure(Measure::Autocontrast),
            Self::Equalize => chain.measure(Measure::Equalize),
            Self::Invert => solarize(chain, 0.0),
        }
        Ok(())
    }
}
