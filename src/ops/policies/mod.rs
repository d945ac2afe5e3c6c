//! Operators that choose and run others.

mod change;
mod learned;
mod nesting;
mod sampled;

pub const ALL: &[super::Operator] = &[
    nesting::ONE_OF,
    nesting::SEQUENCE,
    sampled::RAND_AUGMENT,
    sampled::TRIVIAL_AUGMENT,
    learned::AUTO_AUGMENT,
];
