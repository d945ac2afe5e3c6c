//! Runs plans on the CPU.

mod host;
pub mod masks;
mod render;

pub use host::call;
pub use render::{Encoded, Pictures, needs, render};
