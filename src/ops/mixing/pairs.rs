//! The operators that mix each row with one other.

use super::NUM_CLASSES;
use crate::base::error::Result;
use crate::base::geometry::{Region, Span};
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Layer;

/// What the declarations of `mixup` and `cutmix` share.
const PAIR: Operator = Operator {
    example: "alpha = 20.0",
    parameters: &[
        with_default(
            "alpha",
            one(real(0.001, 1000.0)),
            "1.0",
            "Both parameters of the beta distribution that λ is drawn from.",
        ),
        NUM_CLASSES,
        P,
    ],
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
    lower: |args, chain| {
        let size = chain.size();
        let reach = 0.5 * partners_share(args).sqrt();
        let span = |name: &str, len: usize| {
            let centre = args.generator(name).index(len);
            let half = (reach * len as f64) as usize;
            Span::new(centre.saturating_sub(half), centre + half)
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
