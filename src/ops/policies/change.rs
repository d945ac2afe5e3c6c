//! The changes that RandAugment, TrivialAugment and AutoAugment choose from, and their strengths.

use crate::base::error::Result;
use crate::base::random::Generator;
use crate::ops::CallArgs;
use crate::ops::colour::{brightness, contrast, invert, posterize, saturation, sharpness, solarize};
use crate::ops::geometry::{AffineParams, rotate};
use crate::plan::Chain;
use crate::steps::Measure;

/// One of the changes that a policy can make, named as in torchvision.
#[derive(Clone, Copy)]
pub enum PolicyChange {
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

/// How much each change does at the strongest bin.
pub struct MaxMagnitudes {
    pub shear: f64,
    /// The translation in pixels, for a side of the given length.
    pub shift: fn(usize) -> f64,
    pub degrees: f64,
    /// The distance of a factor from 1.
    pub enhancement: f64,
    /// The bits that posterizing keeps at the weakest bin.
    pub most_bits: f64,
    /// The bits that it drops of those.
    pub lost_bits: f64,
}

/// The magnitudes of RandAugment and AutoAugment.
pub const STANDARD: MaxMagnitudes = MaxMagnitudes {
    shear: 0.3,
    shift: |len| 150.0 / 331.0 * len as f64,
    degrees: 30.0,
    enhancement: 0.9,
    most_bits: 8.0,
    lost_bits: 4.0,
};

/// Element `bin` of `torch.linspace(first, last, bins)`. It is in single precision, which decides how shifts and
/// thresholds round.
fn linspace(first: f64, last: f64, (bin, bins): (usize, usize)) -> f64 {
    let (first, last) = (first as f32, last as f32);
    let step = (last - first) / (bins - 1) as f32;
    f64::from(if bin < bins / 2 {
        step.mul_add(bin as f32, first)
    } else {
        (-step).mul_add((bins - 1 - bin) as f32, last)
    })
}

impl PolicyChange {
    /// Adds the change to the chain. `strength` is a bin, and the number of bins. `args` has the filter and the fill.
    pub fn apply(
        self,
        args: &CallArgs,
        chain: &mut Chain,
        limits: &MaxMagnitudes,
        strength: (usize, usize),
        generator: &mut Generator,
    ) -> Result<()> {
        let sign = if generator.unit() < 0.5 { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * linspace(0.0, most, strength);
        let size = chain.size();
        let factor = 1.0 + signed(limits.enhancement);
        let slant = signed(limits.shear).atan().to_degrees();
        let shear = |shear| AffineParams { shear, centre: Some([0.0; 2]), ..AffineParams::NONE };
        let shift = |len: usize| signed((limits.shift)(len)).trunc();
        match self {
            Self::Identity => {}
            Self::ShearX => shear([slant, 0.0]).apply(args, chain)?,
            Self::ShearY => shear([0.0, slant]).apply(args, chain)?,
            Self::TranslateX => AffineParams { translate: [shift(size.width), 0.0], ..AffineParams::NONE }
                .apply(args, chain)?,
            Self::TranslateY => AffineParams { translate: [0.0, shift(size.height)], ..AffineParams::NONE }
                .apply(args, chain)?,
            Self::Rotate => rotate(args, chain, signed(limits.degrees), None, false)?,
            Self::Brightness => brightness(chain, factor)?,
            Self::Color => saturation(chain, factor)?,
            Self::Contrast => contrast(chain, factor)?,
            Self::Sharpness => sharpness(chain, factor)?,
            Self::Posterize => posterize(
                chain,
                (limits.most_bits - strength.0 as f64 * limits.lost_bits / (strength.1 - 1) as f64)
                    .round_ties_even(),
            )?,
            Self::Solarize => solarize(chain, 255.0 * linspace(1.0, 0.0, strength)),
            Self::AutoContrast => chain.measure(Measure::Autocontrast),
            Self::Equalize => chain.measure(Measure::Equalize),
            Self::Invert => invert(chain),
        }
        Ok(())
    }
}
