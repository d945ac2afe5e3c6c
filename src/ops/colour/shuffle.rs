//! `channel_shuffle`: puts the bands in a random order.

use super::matrices::mix_channels;
use crate::ops::declare::*;
use crate::steps::filters::ReorderBands;

pub const CHANNEL_SHUFFLE: Operator = Operator {
    name: "channel_shuffle",
    summary: "Puts the bands in a random order, which may be the one that they have. Alpha stays last.",
    lower: |args, chain| {
        let bands = chain.pixel().bands();
        let mut order: Vec<u8> = (0..bands.count as u8).collect();
        args.generator("order").shuffle(&mut order[..bands.colours()]);
        if order.is_sorted() {
            return Ok(());
        }
        if chain.bands().is_some() {
            chain.step(ReorderBands(order));
            return Ok(());
        }
        mix_channels(
            chain,
            [0, 1, 2].map(|row| [0, 1, 2].map(|from| f64::from(order[row] == from))),
            [0.0; 3],
        )
    },
    ..DEFAULTS
};
