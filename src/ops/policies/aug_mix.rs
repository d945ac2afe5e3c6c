//! AugMix, which blends the image with several changed copies of it.

use super::change::PolicyChange::{self, *};
use super::change::{MaxMagnitudes, STANDARD};
use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Layer;

/// The last four are drawn only with `all_ops`.
const CHANGES: [PolicyChange; 13] = [
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Brightness,
    Color,
    Contrast,
    Sharpness,
];

const MAGNITUDES: MaxMagnitudes = MaxMagnitudes { shift: |len| len as f64 / 3.0, most_bits: 4.0, ..STANDARD };
const BINS: usize = 10;

pub const AUG_MIX: Operator = Operator {
    name: "aug_mix",
    summary: "AugMix: blends the image with several copies, each after its own random changes. Labels stay as they are. \
              One change is `posterize`, which works on 8 bits.",
    example: "severity = 8",
    parameters: &[
        with_default(
            "severity",
            one(whole(1.0, BINS as f64)),
            "3",
            "Each change draws one of this many strengths, of 10.",
        ),
        with_default("mixture_width", one(whole(1.0, 16.0)), "3", "The number of copies."),
        optional(
            "chain_depth",
            one(whole(1.0, 16.0)),
            "The changes of each copy. By default each draws from 1 to 3.",
        ),
        with_default(
            "alpha",
            one(real(0.001, 1000.0)),
            "1.0",
            "The parameter of the weights' Dirichlet distributions.",
        ),
        with_default(
            "all_ops",
            ParameterKind::Flag,
            "true",
            "Whether brightness, saturation, contrast and sharpness are among the changes.",
        ),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| chain.keeping_labels(|chain| mix(args, chain)),
    ..DEFAULTS
};

fn mix(args: &CallArgs, chain: &mut Chain) -> Result<()> {
    let size = chain.size();
    let changes = &CHANGES[..if args.flag("all_ops") { CHANGES.len() } else { CHANGES.len() - 4 }];
    let mut generator = args.generator("changes");
    let alpha = args.number("alpha");
    let changed_share = generator.beta(alpha);
    // The weights of the layers so far. Each further one gets its share of the new total.
    let mut total = 1.0 - changed_share;
    let mut layers = Vec::new();
    chain.picture.share(chain.draft);
    for weight in generator.dirichlet(alpha, args.number("mixture_width") as usize) {
        let mut copy = chain.picture.clone();
        let mut branch = Chain { draft: chain.draft, picture: &mut copy };
        let depth = args
            .optional_number("chain_depth")
            .map_or_else(|| 1 + generator.index(3), |depth| depth as usize);
        for _ in 0..depth {
            let change = changes[generator.index(changes.len())];
            let strength = (generator.index(args.number("severity") as usize), BINS);
            change.apply(args, &mut branch, &MAGNITUDES, strength, &mut generator)?;
        }
        total += changed_share * weight;
        let share = changed_share * weight / total.max(f64::MIN_POSITIVE);
        layers.push((copy, Layer::whole(size).faded(share), None));
    }
    chain.compose(size, 0, Layer::whole(size), layers)
}
