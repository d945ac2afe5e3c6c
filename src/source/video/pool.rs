//! The decoders of one source: the memory that they share, and those that wait for their video's next clip.

use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::index::VideoIndex;
use super::memory::DecoderLimits;
use super::player::Player;
use crate::base::error::Result;
use crate::data::limits::Limits;

/// The memory budget of a source's decoders, and its idle players.
pub struct DecoderPool {
    /// The bytes that all decoders may hold together. `u64::MAX` without `limits.memory`.
    pub total: u64,
    max_pixels: u64,
    max_idle: usize,
    state: Mutex<DecoderPoolState>,
    /// Signalled when bytes come back, or a player becomes idle.
    changed: Condvar,
    /// Held while a thread waits for bytes, so that small leases do not pass a large one for ever.
    waiter: Mutex<()>,
}

/// The part of the pool that its mutex guards.
#[derive(Default)]
struct DecoderPoolState {
    /// The bytes of all leases and idle players.
    leased: u64,
    /// The idle players, the longest idle first.
    idle: Vec<IdlePlayer>,
}

/// A player that waits for its video's next clip, with the bytes of its lease.
struct IdlePlayer {
    player: Player,
    limits: DecoderLimits,
    bytes: u64,
}

/// A part of the pool's memory. Its holder waits for nothing else, so those who wait for it get their turn.
pub struct DecoderLease<'a> {
    pool: &'a DecoderPool,
    pub limits: DecoderLimits,
    /// The bytes that go back to the pool when the lease is dropped.
    bytes: u64,
}

impl DecoderPool {
    pub fn new(limits: Limits, max_idle: usize) -> Self {
        Self {
            total: limits.decoders.unwrap_or(u64::MAX),
            max_pixels: limits.max_pixels,
            max_idle,
            state: Mutex::default(),
            changed: Condvar::new(),
            waiter: Mutex::default(),
        }
    }

    /// Whether the limits are sure to allow a decoder of these bytes, for frames of these pixels.
    pub fn admits(&self, pixels: u64, bytes: u64) -> bool {
        pixels <= self.max_pixels && bytes <= self.total
    }

    /// Runs `work` with a lease of the `expected` bytes, and again with the whole pool if it needs more. So whether a
    /// video fits depends neither on the estimate nor on other threads.
    pub fn with_lease<T>(&self, expected: u64, mut work: impl FnMut(DecoderLease) -> Result<T>) -> Result<T> {
        let lease = self.lease(expected.min(self.total));
        let limits = lease.limits.clone();
        match work(lease) {
            Err(_) if limits.is_exceeded() && limits.bytes < self.total => work(self.lease(self.total)),
            outcome => outcome,
        }
    }

    /// Takes `bytes` from the pool. Closes idle players to make room, and then waits for busy ones.
    fn lease(&self, bytes: u64) -> DecoderLease<'_> {
        if self.total == u64::MAX {
            return DecoderLease {
                pool: self,
                limits: DecoderLimits::new(u64::MAX, self.max_pixels),
                bytes: 0,
            };
        }
        let _waiter = self.waiter.lock();
        let mut state = self.state.lock();
        while state.leased + bytes > self.total {
            if state.idle.is_empty() {
                self.changed.wait(&mut state);
            } else {
                Self::close_oldest(&mut state);
            }
        }
        state.leased += bytes;
        DecoderLease { pool: self, limits: DecoderLimits::new(bytes, self.max_pixels), bytes }
    }

    fn close_oldest(state: &mut MutexGuard<DecoderPoolState>) {
        let IdlePlayer { player, bytes, .. } = state.idle.remove(0);
        // Closing takes a while.
        MutexGuard::unlocked(state, || drop(player));
        state.leased -= bytes;
    }

    /// Takes an idle player of this video with its lease, if possible one that gets to `frame` without a seek.
    pub fn resume(&self, video: &Arc<VideoIndex>, frame: usize) -> Option<(Player, DecoderLease<'_>)> {
        let idle = &mut self.state.lock().idle;
        let of_video = (0..idle.len()).filter(|&index| Arc::ptr_eq(&idle[index].player.index, video));
        let best =
            of_video.max_by_key(|&index| (idle[index].player.reaches_without_seek(frame), Reverse(index)))?;
        let IdlePlayer { player, limits, bytes, .. } = idle.remove(best);
        Some((player, DecoderLease { pool: self, limits, bytes }))
    }
}

impl DecoderLease<'_> {
    /// Leaves a player in the pool, with the lease's bytes, for a later clip of its video.
    pub fn park(mut self, player: Player) {
        let bytes = std::mem::take(&mut self.bytes);
        let mut state = self.pool.state.lock();
        state.idle.push(IdlePlayer { player, limits: self.limits.clone(), bytes });
        if state.idle.len() > self.pool.max_idle {
            DecoderPool::close_oldest(&mut state);
        }
    }
}

impl Drop for DecoderLease<'_> {
    fn drop(&mut self) {
        self.pool.state.lock().leased -= self.bytes;
        self.pool.changed.notify_all();
    }
}
