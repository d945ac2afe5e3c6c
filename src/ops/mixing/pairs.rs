//! The operators that mix each row with one other.

use super::NUM_CLASSES;
use crate::base::error::Result;
use crate::base::geometry::{Region, Span};
use crate::ops::Args;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::Layer;

const PAIR: Operator = Operator {
    example: "alpha = 20.0",
    parameters: &[
        preset(
            "alpha",
            one(real(0.001, 1000.0)),
            "1.0",
            "Both parameters of the beta distribution that λ is drawn from.",
        ),
        NUM_CLASSES,
        P,
    ],
    role: OperatorRole::Mixes { rows: 2, per_batch: true },
    ..PLAIN
};

pub const MIXUP: Operator = Operator {
    name: "mixup",
    summary: "Blends each row with another, which gets the share 1 - λ, and adds `label.soft`. It draws once for each batch \
              unless `per = \"sample\"`.",
    lower: |args, chain| lay(args, chain, Layer::whole(chain.size()).faded(partners_share(args))),
    ..PAIR
};

pub const CUTMIX: Operator = Operator {
    name: "cutmix",
    summary: "Takes a rectangle of up to 1 - λ of the area from another row, and adds `label.soft` by the true areas. It draws \
              once for each batch unless `per = \"sample\"`.",
    lower: |args, chain| {
        let (size, reach) = (chain.size(), 0.5 * partners_share(args).sqrt());
        let span = |name: &str, len: usize| {
            let (centre, half) = (args.generator(name).index(len), (reach * len as f64) as usize);
            Span::new(centre.saturating_sub(half), centre + half)
        };
        lay(
            args,
            chain,
            Layer::at([0, 0], size, Region { x: span("x", size.width), y: span("y", size.height) }),
        )
    },
    ..PAIR
};

fn partners_share(args: &Args) -> f64 {
    args.generator("share").beta(args.number("alpha"))
}

fn lay(args: &Args, chain: &mut Chain, layer: Layer) -> Result<()> {
    // Mixed with itself, a row would keep its pixels but show each object twice.
    if args.is_alone() {
        return Ok(());
    }
    let ([(partner, row)], size) = (args.partners(chain.draft), chain.size());
    chain.compose(size, 0, Layer::whole(size), vec![(partner, layer, Some(row))])
}
