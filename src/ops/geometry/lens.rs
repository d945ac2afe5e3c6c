//! The radial distortions: `fisheye` and `lens_correction`.

use crate::base::error::Result;
use crate::ops::CallArgs;
use crate::ops::declare::*;
use crate::plan::Chain;
use crate::steps::{Warp, WarpMap};

pub const FISHEYE: Operator = Operator {
    name: "fisheye",
    summary: "Bulges the middle. A point at distance r from the centre shows the one at r (1 - strength + strength r²), \
              where the corners are at 1.",
    example: "strength = 0.5",
    parameters: &[
        with_default("strength", one(real(-0.5, 0.95)), "0.5", "Below 0 it pinches the middle."),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| {
        let strength = args.number("strength");
        distort(args, chain, [1.0 - strength, strength, 0.0])
    },
    ..DEFAULTS
};

pub const LENS_CORRECTION: Operator = Operator {
    name: "lens_correction",
    summary: "Undoes a lens's radial distortion. A point at distance r from the centre shows the one at \
              r (1 + k1 r² + k2 r⁴) / zoom, where the corners are at 1.",
    example: "k1 = 0.3",
    parameters: &[
        required("k1", one(real(-4.0, 4.0)), "Below 0 it undoes a barrel, and above 0 a pincushion."),
        with_default("k2", one(real(-4.0, 4.0)), "0.0", "The next term."),
        with_default("zoom", one(real(0.1, 10.0)), "1.0", "Enlarges the result."),
        BILINEAR,
        FILL,
        P,
    ],
    lower: |args, chain| {
        distort(
            args,
            chain,
            [1.0, args.number("k1"), args.number("k2")].map(|term| term / args.number("zoom")),
        )
    },
    ..DEFAULTS
};

/// Adds a radial warp. `terms` are the factors of 1, r² and r⁴.
fn distort(args: &CallArgs, chain: &mut Chain, terms: [f64; 3]) -> Result<()> {
    let size = chain.size();
    chain.warp(
        Warp { map: WarpMap::radial(terms, size), filter: args.interpolation(), fill: args.colour("fill") },
        None,
        size,
    )
}
