//! `blend`: the weighted mean of two branches of one sample.

use crate::base::error::error;
use crate::ops::declare::*;
use crate::steps::Layer;

pub const BLEND: Operator = Operator {
    name: "blend",
    summary: "Takes the weighted mean of two branches of one size, given as `from = [first, second]`. A sample that does \
              not get it keeps the first.",
    example: "from = [\"input\", \"mirrored\"], weight = 0.5",
    parameters: &[with_default("weight", SHARE, "0.5", "The share of the second."), P],
    role: OperatorRole::Joins,
    lower: |args, chain| {
        let size = chain.size();
        let second = args.context.others[0].clone();
        if second.size() != size {
            return Err(error!(Sample, "the two images are {size} and {}", second.size())
                .with_help("resize both to one size first"));
        }
        chain.compose(
            size,
            0,
            Layer::whole(size),
            vec![(second, Layer::whole(size).faded(args.number("weight")), None)],
        )
    },
    ..DEFAULTS
};
