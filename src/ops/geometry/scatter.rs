//! Operators that coarsen an image but leave its objects where they are.

use crate::base::geometry::Size;
use crate::base::matrix;
use crate::ops::declare::*;
use crate::steps::{Interpolation, Warp, WarpMap};

pub const PIXEL_JITTER: Operator = Operator {
    name: "pixel_jitter",
    summary: "Gives each pixel the colour of a random neighbour. Masks follow; boxes and keypoints stay.",
    example: "radius = 3",
    parameters: &[
        with_default(
            "radius",
            one(whole(0.0, 255.0)),
            "1",
            "The greatest distance on each axis. It stops at the edge.",
        ),
        P,
    ],
    lower: |args, chain| {
        let map = WarpMap::Jitter { seed: args.seed(), radius: args.number("radius") as u32 };
        chain.warp(
            Warp { map, filter: Interpolation::Nearest, fill: 0 },
            Some(matrix::IDENTITY),
            chain.size(),
        )
    },
    ..DEFAULTS
};

pub const PIXELATE: Operator = Operator {
    name: "pixelate",
    summary: "Shrinks the image with `bilinear`, and enlarges it again with `nearest`. Labels stay as they are.",
    example: "block = 8",
    parameters: &[
        with_default("block", one(LENGTH), "8", "Each side is divided by this, and rounded up."),
        P,
    ],
    lower: |args, chain| {
        let size = chain.size();
        let block = args.number("block") as usize;
        chain.keeping_labels(|chain| {
            chain.resize(
                Size::new(size.height.div_ceil(block), size.width.div_ceil(block)),
                Interpolation::Bilinear,
            )?;
            chain.resize(size, Interpolation::Nearest)
        })
    },
    ..DEFAULTS
};
