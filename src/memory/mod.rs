//! What a batch needs of memory, and how the limit is divided.

pub mod budgets;
pub mod footprint;
