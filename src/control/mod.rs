//! What steers the stages: the tickets that can be replayed, live parameters, resuming, and the counters.

pub mod balance;
pub mod compiled;
pub mod counters;
pub mod intake;
#[cfg(test)]
mod planner_tests;
pub mod progress;
pub mod resume;
pub mod schedule;

pub use balance::Balance;
pub use counters::Counters;
pub use intake::Intake;
pub use progress::{Progress, StageLinks};
pub use schedule::When;
