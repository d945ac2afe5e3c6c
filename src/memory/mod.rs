//! What a batch needs of memory, and how the limit is divided.

pub mod demand;
pub mod shares;
