//! OpenCL devices: discovery, programs, memory, the scheduler, and the steps of a plan as kernels.

mod cache;
mod caller;
mod choice;
mod cl;
pub mod convert;
pub mod cuda;
mod device;
mod discovery;
mod external;
pub mod frame;
mod job;
pub mod jpeg;
pub mod launches;
mod memory;
mod priority;
mod programs;
mod registry;
mod scheduler;
mod signals;
mod signature;
pub mod slice;
mod steps;
mod user;

pub use choice::DeviceChoice;
pub use device::Device;
pub use discovery::{DeviceInfo, DeviceKind, devices, driver_advice};
pub use external::{FrameMemory, Loan, MemoryKind};
pub use job::{Job, Report};
pub use memory::{DeviceBuffer, OnDevice, Pinned, PinnedBuffer};
pub use priority::{Priority, Realtime};
pub use programs::{Kernels, WarmProgress};
pub use scheduler::Client;
pub use signature::{Argument, KernelInfo};
pub use steps::KERNELS as STEP_KERNELS;
pub use user::{Program, UserKernel};
