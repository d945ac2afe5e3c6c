//! Devices: back ends, programs, memory, jobs and the scheduler. Nothing here knows of plans.

pub mod backend;
mod cache;
mod choice;
pub mod convert;
pub mod cuda;
mod external;
mod handle;
mod info;
pub mod job;
mod memory;
mod opencl;
mod priority;
pub mod programs;
mod registry;
mod scheduler;
#[cfg(test)]
pub mod scripted;
mod signature;
mod user;
pub mod video;

pub use backend::BackendKind;
pub use choice::DeviceChoice;
pub use external::{FrameMemory, ImportedFrame, MemoryKind};
pub use handle::Device;
pub use info::{DeviceInfo, DeviceKind};
pub use job::{Job, JobReport};
pub use memory::{DeviceAllocator, DeviceBuffer, PinnedAllocator, PinnedBuffer};
pub use opencl::{devices, driver_advice};
pub use priority::{Priority, Realtime};
pub use programs::WarmProgress;
pub use scheduler::SchedulerClient;
pub use signature::{KernelArgument, KernelInfo};
pub use user::{UserKernel, UserProgram};
