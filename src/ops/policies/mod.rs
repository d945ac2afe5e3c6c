//! Operators that choose and run others.

mod aug_mix;
mod change;
mod learned;
mod nesting;
mod sampled;
mod timm;

pub const ALL: &[super::Operator] = &[
    nesting::ONE_OF,
    nesting::SEQUENCE,
    nesting::SOME_OF,
    sampled::RAND_AUGMENT,
    sampled::TRIVIAL_AUGMENT,
    learned::AUTO_AUGMENT,
    aug_mix::AUG_MIX,
    timm::TIMM_RAND_AUGMENT,
    timm::TIMM_CHANGE,
];
