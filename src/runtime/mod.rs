//! Queues, the stage actor, thread pools, memory budgets and clocks. Nothing here knows of images.

pub mod arena;
pub mod blocking;
pub mod budget;
pub mod cache;
#[doc(hidden)]
pub mod clock;
pub mod host;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod stage;
pub mod turns;
pub mod workers;

/// The primitives under [`queue`]. Its loom test puts models in their place.
mod sync {
    pub use crossbeam_queue::ArrayQueue;
    pub use futures::task::AtomicWaker;
    pub use std::sync::Arc;
    pub use std::sync::atomic::{AtomicBool, Ordering};
}
