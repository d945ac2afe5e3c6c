//! The horizontal and vertical flips.

use crate::ops::declare::*;

pub const HORIZONTAL_FLIP: Operator = Operator {
    name: "horizontal_flip",
    summary: "Swaps left and right.",
    example: "p = 1",
    parameters: &[REQUIRED_P],
    lower: |_, chain| {
        chain.flip(0);
        Ok(())
    },
    ..DEFAULTS
};

pub const VERTICAL_FLIP: Operator = Operator {
    name: "vertical_flip",
    summary: "Swaps top and bottom.",
    example: "p = 1",
    parameters: &[REQUIRED_P],
    lower: |_, chain| {
        chain.flip(1);
        Ok(())
    },
    ..DEFAULTS
};
