//! OpenCL devices: discovery, programs, memory, jobs and the scheduler. Nothing here knows of plans.

mod cache;
mod choice;
pub mod cl;
pub mod convert;
pub mod cuda;
mod discovery;
mod external;
mod handle;
pub mod job;
mod memory;
mod priority;
pub mod programs;
mod registry;
mod scheduler;
mod signals;
mod signature;

pub use choice::DeviceChoice;
pub use discovery::{DeviceInfo, DeviceKind, devices, driver_advice};
pub use external::{FrameMemory, Loan, MemoryKind};
pub use handle::Device;
pub use job::{Job, Report};
pub use memory::{DeviceBuffer, OnDevice, Pinned, PinnedBuffer};
pub use priority::{Priority, Realtime};
pub use programs::WarmProgress;
pub use scheduler::Client;
pub use signature::{Argument, KernelInfo};
