//! OpenCL devices: discovery, programs, memory, the scheduler, and the steps of a plan as kernels.

mod cache;
mod choice;
mod cl;
pub mod convert;
mod device;
mod discovery;
mod job;
pub mod jpeg;
mod memory;
mod priority;
mod programs;
mod scheduler;
pub mod slice;
mod steps;

pub use choice::DeviceChoice;
pub use device::Device;
pub use discovery::{DeviceInfo, DeviceKind, devices, driver_advice};
pub use job::{Job, Report};
pub use memory::{DeviceBuffer, OnDevice, Pinned, PinnedBuffer};
pub use priority::{Priority, Realtime};
pub use programs::{Kernels, WarmProgress};
pub use scheduler::Client;
