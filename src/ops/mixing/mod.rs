//! Operators that make one image of several.

mod blend;
mod mosaic;
mod pairs;

pub use mosaic::MOSAIC;

use super::declare::{Operator, Parameter, one, optional, whole};

pub const ALL: &[Operator] = &[blend::BLEND, pairs::MIXUP, pairs::CUTMIX, mosaic::MOSAIC];

const NUM_CLASSES: Parameter = optional(
    "num_classes",
    one(whole(1.0, 1e6)),
    "The width of `label.soft`. By default it is the number of the source's classes.",
);
