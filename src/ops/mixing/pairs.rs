//! The operators that mix each row with one other.

use super::NUM_CLASSES;
use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Span};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Layer;

const ALPHA: Parameter = with_default(
    "alpha",
    one(real(0.001, 1000.0)),
    "1.0",
    "Both parameters of the beta distribution that λ is drawn from.",
);

const LABEL_SMOOTHING: Parameter = with_default(
    "label_smoothing",
    SHARE,
    "0.0",
    "The share of `label.soft` that is spread evenly over all classes, also in rows that are not mixed. The greatest in \
     a pipeline counts.",
);

/// What the declarations of `mixup` and `cutmix` share.
const PAIR: Operator = Operator {
    example: "alpha = 20.0",
    parameters: &[ALPHA, NUM_CLASSES, LABEL_SMOOTHING, P],
    check: |args| match args.are_constant(&["label_smoothing"]) {
        true => Ok(()),
        false => Err(error!(Spec, "`label_smoothing` cannot be a draw").with_help("give a number")),
    },
    role: OperatorRole::Mixes { rows: 2, per_batch: true },
    ..DEFAULTS
};

pub const MIXUP: Operator = Operator {
    name: "mixup",
    summary: "Blends each row with another, which gets the share 1 - λ, and adds `label.soft`. It draws once for each batch \
              unless `per = \"sample\"`.",
    lower: |args, chain| overlay_partner(args, chain, Layer::whole(chain.size()).faded(partners_share(args))),
    ..PAIR
};

pub const CUTMIX: Operator = Operator {
    name: "cutmix",
    summary: "Takes a rectangle of up to 1 - λ of the area from another row, and adds `label.soft` by the true areas. It draws \
              once for each batch unless `per = \"sample\"`.",
    parameters: &[
        ALPHA,
        with_default(
            "odd_sides",
            ParameterKind::Flag,
            "false",
            "Whether the rectangle's sides may be odd, as in timm. Otherwise they are cut to even ones, as in torchvision.",
        ),
        NUM_CLASSES,
        LABEL_SMOOTHING,
        P,
    ],
    lower: |args, chain| {
        let size = chain.size();
        let reach = 0.5 * partners_share(args).sqrt();
        let span = |name: &str, len: usize| {
            let centre = args.generator(name).index(len);
            let half = (reach * len as f64) as usize;
            let odd = if args.flag("odd_sides") { (2.0 * reach * len as f64) as usize % 2 } else { 0 };
            Span::new(centre.saturating_sub(half), centre + half + odd)
        };
        overlay_partner(
            args,
            chain,
            Layer::at([0, 0], size, Region { x: span("x", size.width), y: span("y", size.height) }),
        )
    },
    ..PAIR
};

/// Draws 1 - λ.
fn partners_share(args: &CallArgs) -> f64 {
    args.generator("share").beta(args.number("alpha"))
}

/// Lays another row's picture over this one, as `layer`.
fn overlay_partner(args: &CallArgs, chain: &mut Chain, layer: Layer) -> Result<()> {
    // Mixed with itself, a row would keep its pixels but show each object twice.
    if args.is_alone() {
        return Ok(());
    }
    let [(partner, row)] = args.partners(chain.draft);
    let size = chain.size();
    chain.compose(size, 0, Layer::whole(size), vec![(partner, layer, Some(row))])
}
