//! Counts the batches of requests that are under way, so that the inbox can tell when the next should leave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

/// A kind of batch that is counted.
#[derive(Clone, Copy)]
pub enum Counted {
    /// For the served function, from the inbox until it is answered. Large requests do not count.
    Calls,
    /// Prepared for the served function, until it is answered.
    Prepared,
    /// Of large requests, from the inbox until it is answered.
    Large,
}

/// The count of each kind of batch.
#[derive(Default)]
pub struct Occupancy {
    counts: [AtomicUsize; 3],
    /// Notified when a count falls, and by the inbox for its own changes.
    pub(super) changed: Notify,
}

impl Occupancy {
    pub(super) fn get(&self, kind: Counted) -> usize {
        self.counts[kind as usize].load(SeqCst)
    }

    /// Counts a batch until the result is dropped.
    pub fn count(self: &Arc<Self>, kind: Counted) -> OccupancyGuard {
        self.counts[kind as usize].fetch_add(1, SeqCst);
        OccupancyGuard { occupancy: self.clone(), kind }
    }
}

/// Counts one batch for as long as it lives.
pub struct OccupancyGuard {
    occupancy: Arc<Occupancy>,
    kind: Counted,
}

impl Drop for OccupancyGuard {
    fn drop(&mut self) {
        self.occupancy.counts[self.kind as usize].fetch_sub(1, SeqCst);
        self.occupancy.changed.notify_waiters();
    }
}
