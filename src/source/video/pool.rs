//! The decoders of one source: the memory that they share, and those that wait for their video's next clip.

use std::cmp::Reverse;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::memory::DecoderLimits;
use super::player::Player;
use crate::base::error::Result;
use crate::data::limits::Limits;

pub struct Pool {
    /// `u64::MAX` without `limits.memory`.
    pub total: u64,
    max_pixels: u64,
    most_idle: usize,
    state: Mutex<State>,
    /// Signalled when bytes come back, or a player becomes idle.
    changed: Condvar,
    /// Held while a thread waits for bytes, so that small leases do not pass a large one for ever.
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// The bytes of all leases and idle players.
    leased: u64,
    /// The longest idle first.
    idle: Vec<Idle>,
}

struct Idle {
    video: usize,
    player: Player,
    allowance: DecoderLimits,
    bytes: u64,
}

/// A part of the pool's memory. Its holder waits for nothing else, so those who wait for it get their turn.
pub struct Lease<'a> {
    pool: &'a Pool,
    pub allowance: DecoderLimits,
    /// What goes back to the pool.
    bytes: u64,
}

impl Pool {
    pub fn new(limits: Limits, most_idle: usize) -> Self {
        Self {
            total: limits.decoders.unwrap_or(u64::MAX),
            max_pixels: limits.max_pixels,
            most_idle,
            state: Mutex::default(),
            changed: Condvar::new(),
            turn: Mutex::default(),
        }
    }

    /// Whether the limits are sure to allow a decoder of these bytes, for frames of these pixels.
    pub fn admits(&self, pixels: u64, bytes: u64) -> bool {
        pixels <= self.max_pixels && bytes <= self.total
    }

    /// Runs `work` with the `expected` bytes, and again with the whole pool if it needs more. So whether a video
    /// fits depends neither on the estimate nor on other threads.
    pub fn within<T>(&self, expected: u64, mut work: impl FnMut(Lease) -> Result<T>) -> Result<T> {
        let lease = self.lease(expected.min(self.total));
        let allowance = lease.allowance.clone();
        match work(lease) {
            Err(_) if allowance.is_exceeded() && allowance.bytes < self.total => work(self.lease(self.total)),
            outcome => outcome,
        }
    }

    /// Closes idle players to make room, and then waits for busy ones.
    fn lease(&self, bytes: u64) -> Lease<'_> {
        if self.total == u64::MAX {
            return Lease { pool: self, allowance: DecoderLimits::new(u64::MAX, self.max_pixels), bytes: 0 };
        }
        let _turn = self.turn.lock();
        let mut state = self.state.lock();
        while state.leased + bytes > self.total {
            if state.idle.is_empty() {
                self.changed.wait(&mut state);
            } else {
                Self::close_oldest(&mut state);
            }
        }
        state.leased += bytes;
        Lease { pool: self, allowance: DecoderLimits::new(bytes, self.max_pixels), bytes }
    }

    fn close_oldest(state: &mut MutexGuard<State>) {
        let Idle { player, bytes, .. } = state.idle.remove(0);
        // Closing takes a while.
        MutexGuard::unlocked(state, || drop(player));
        state.leased -= bytes;
    }

    /// An idle player of this video, if possible one that leads to the `frame`.
    pub fn resume(&self, video: usize, frame: usize) -> Option<(Player, Lease<'_>)> {
        let idle = &mut self.state.lock().idle;
        let own = (0..idle.len()).filter(|&at| idle[at].video == video);
        let best = own.max_by_key(|&at| (idle[at].player.leads_to(frame), Reverse(at)))?;
        let Idle { player, allowance, bytes, .. } = idle.remove(best);
        Some((player, Lease { pool: self, allowance, bytes }))
    }
}

impl Lease<'_> {
    /// Leaves a player, with these bytes, for a later clip of its video.
    pub fn park(mut self, video: usize, player: Player) {
        let bytes = std::mem::take(&mut self.bytes);
        let mut state = self.pool.state.lock();
        state.idle.push(Idle { video, player, allowance: self.allowance.clone(), bytes });
        if state.idle.len() > self.pool.most_idle {
            Pool::close_oldest(&mut state);
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state.lock().leased -= self.bytes;
        self.pool.changed.notify_all();
    }
}
