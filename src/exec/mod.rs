//! Runs plans and writes the outputs, on the CPU or as kernels on a device. Both give the same bytes.

pub mod balance;
mod batch;
pub mod counters;
mod device;
mod executor;
pub mod host;
mod masks;
mod scratch;

pub use batch::{HostCopy, ImageBytes, IndexMap, PlannedSample, RowFailures, SampleImage};
pub use device::compile;
pub use executor::{BatchPictures, Executor, ExecutorShared};
pub use masks::{BatchMasks, PictureMasks};
