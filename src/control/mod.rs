//! What steers the stages: setting up, the tickets that can be replayed, live parameters, and recovery from faults.

pub mod batch_schema;
pub mod compiled;
pub mod intake;
#[cfg(test)]
mod planner_tests;
pub mod progress;
pub mod resume;
pub mod schedule;
mod setup;
mod shutdown;
mod supervisor;

pub use intake::TicketIntake;
pub use progress::{PipelineProgress, StageLinks};
pub use schedule::When;
pub use setup::{Setup, find_device};
pub use supervisor::DeviceSupervisor;
