use crate::ops::declare::*;

/// torchvision's default here is 0.5 and every other operator's is 1, so either would surprise.
const REQUIRED_P: Parameter = Parameter { presence: Presence::Required, ..P };

pub const HORIZONTAL_FLIP: Operator = Operator {
    name: "horizontal_flip",
    summary: "Swaps left and right.",
    example: "p = 1",
    parameters: &[REQUIRED_P],
    lower: |_, chain| {
        chain.flip(0);
        Ok(())
    },
    ..PLAIN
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
    ..PLAIN
};
