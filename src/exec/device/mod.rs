//! Turns plans into uploads and launches of kernels.

pub mod frame;
pub mod jpeg;
mod kernels;
mod launcher;
pub mod launches;
pub mod slice;
mod steps;

pub use kernels::Kernels;
pub use steps::FRAME_KERNEL;
