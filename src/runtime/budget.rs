//! A share of the memory limit, and the buffers pooled under it.
//!
//! A [`Reservation`] is a promise of bytes, awaited first come, first served. Buffers are then taken
//! from it without waiting. Idle buffers never delay a reservation: they are freed when an
//! allocation needs their room, so buffers in use and idle ones together stay under the limit.

use std::any::Any;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::error::Result;

/// Budgets count in pages.
const PAGE: u64 = 4096;

/// An idle buffer is freed when this many takes in a row were of other sizes, so that a rare
/// huge image does not leave the pool large.
const MAX_IDLE_AGE: u64 = 256;

/// What a buffer of `bytes` counts against a budget.
pub fn whole_pages(bytes: u64) -> u64 {
    bytes.max(1).checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

/// Makes buffers of one kind.
pub trait Allocator {
    type Buffer: Send + Sync + 'static;

    fn allocate(&self, bytes: usize) -> impl Future<Output = Result<Self::Buffer>>;

    /// Whether this allocator could have made an idle buffer, so that the buffer may be reused.
    fn suits(&self, _buffer: &Self::Buffer) -> bool {
        true
    }
}

/// A limit in bytes, with a pool of the buffers that were allocated under it. Clones share both.
#[derive(Clone)]
pub struct Budget {
    limit: Arc<AtomicU64>,
    /// One permit for each page that is not reserved.
    pages: Arc<Semaphore>,
    pool: Arc<Mutex<BufferPool>>,
}

/// A budget's idle buffers and its accounts.
#[derive(Default)]
struct BufferPool {
    /// The buffers that are not in use, oldest first.
    idle: Vec<IdleBuffer>,
    usage: Usage,
    /// Counts takes, charges and calls of [`Budget::age`]. The age of an idle buffer is measured in these.
    takes: u64,
}

/// A buffer that waits to be reused.
struct IdleBuffer {
    buffer: Box<dyn Any + Send>,
    bytes: u64,
    /// The value of `takes` when a buffer of this size was last asked for or this one was returned.
    wanted_at: u64,
}

/// What a budget holds.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Bytes in use or idle.
    pub held: u64,
    pub allocations: u64,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        let budget = Self { limit: Arc::default(), pages: Arc::new(Semaphore::new(0)), pool: Arc::default() };
        budget.raise(limit);
        budget
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    /// Raises the limit to `limit`, rounded down to pages. A lower `limit` changes nothing.
    pub fn raise(&self, limit: u64) {
        let limit = (limit / PAGE).min(u64::from(u32::MAX)) * PAGE;
        let before = self.limit.fetch_max(limit, Relaxed);
        self.pages.add_permits((limit.saturating_sub(before) / PAGE) as usize);
    }

    /// A function that reads the usage, without keeping the pool's buffers alive.
    pub fn gauge(&self) -> impl Fn() -> Usage + Send + Sync + use<> {
        let pool = Arc::downgrade(&self.pool);
        move || pool.upgrade().map_or_else(Usage::default, |pool| pool.lock().usage)
    }

    /// The size of buffer to use for `bytes` where needs vary: few sizes, so that buffers are reused.
    pub fn size_class(&self, bytes: u64) -> u64 {
        whole_pages(bytes).next_power_of_two().min(self.limit())
    }

    /// Waits for `bytes`, which is a sum of [`whole_pages`]s and at most the limit.
    pub async fn reserve(&self, bytes: u64) -> Reservation {
        assert!(bytes <= self.limit(), "{bytes} bytes can never be reserved under {}", self.limit());
        let permit = self.pages.clone().acquire_many_owned(bytes.div_ceil(PAGE) as u32).await;
        Reservation { permit: permit.expect("the semaphore is never closed"), budget: self.clone() }
    }

    /// Reserves `bytes` if they are free now. This never overtakes a waiting reservation.
    pub fn try_reserve(&self, bytes: u64) -> Option<Reservation> {
        let permit = self.pages.clone().try_acquire_many_owned(bytes.div_ceil(PAGE) as u32).ok()?;
        Some(Reservation { permit, budget: self.clone() })
    }

    /// Waits for one buffer of at least `bytes`.
    pub async fn lease<A: Allocator>(&self, allocator: &A, bytes: u64) -> Result<Lease<A::Buffer>> {
        let bytes = self.size_class(bytes);
        self.reserve(bytes).await.take(allocator, bytes).await
    }

    /// Makes idle buffers older, as a take does. Without this, a budget that is rarely used would keep them.
    pub fn age(&self) {
        self.make_room(0);
    }

    /// Counts `bytes` more as held, and frees idle buffers that are stale or in the way.
    fn make_room(&self, bytes: u64) {
        let mut pool = self.pool.lock();
        pool.takes += 1;
        pool.usage.held += bytes;
        let BufferPool { idle, usage, takes } = &mut *pool;
        let is_freed = |idle: &mut IdleBuffer| {
            let is_freed = usage.held > self.limit() || *takes - idle.wanted_at > MAX_IDLE_AGE;
            if is_freed {
                usage.held -= idle.bytes;
            }
            is_freed
        };
        let _freed: Vec<_> = idle.extract_if(.., is_freed).collect();
        // Freeing can be slow, so it happens outside the lock.
        drop(pool);
    }

    /// The most recently returned buffer of this kind and size: it is the likeliest to be in cache.
    fn reuse<A: Allocator>(&self, allocator: &A, bytes: u64) -> Option<Box<A::Buffer>> {
        let BufferPool { idle, takes, .. } = &mut *self.pool.lock();
        for same_size in idle.iter_mut().filter(|idle| idle.bytes == bytes) {
            same_size.wanted_at = *takes;
        }
        let index = idle.iter().rposition(|idle| {
            idle.bytes == bytes && idle.buffer.downcast_ref().is_some_and(|buffer| allocator.suits(buffer))
        })?;
        idle.remove(index).buffer.downcast().ok()
    }
}

/// Bytes promised by a budget. What is not taken returns when this is dropped.
pub struct Reservation {
    permit: OwnedSemaphorePermit,
    budget: Budget,
}

impl Reservation {
    /// Takes a buffer of `bytes`, from the pool or new. Its contents are left over from earlier use.
    pub async fn take<A: Allocator>(&mut self, allocator: &A, bytes: u64) -> Result<Lease<A::Buffer>> {
        let bytes = whole_pages(bytes);
        let reused = self.budget.reuse(allocator, bytes);
        self.budget.make_room(if reused.is_some() { 0 } else { bytes });
        let mut lease = self.split(bytes, reused);
        if lease.buffer.is_none() {
            lease.buffer = Some(Box::new(allocator.allocate(bytes as usize).await?));
            self.budget.pool.lock().usage.allocations += 1;
        }
        Ok(lease)
    }

    /// Accounts for `bytes` that a library allocates by itself, until the result is dropped.
    pub fn charge(&mut self, bytes: u64) -> Lease<()> {
        let bytes = whole_pages(bytes);
        self.budget.make_room(bytes);
        self.split(bytes, None)
    }

    /// Moves `bytes` of this reservation into a lease.
    fn split<B: Send>(&mut self, bytes: u64, buffer: Option<Box<B>>) -> Lease<B> {
        let permit = self.permit.split((bytes / PAGE) as usize).expect("buffers were reserved beforehand");
        Lease { buffer, bytes, pool: Arc::downgrade(&self.budget.pool), _permit: permit }
    }
}

/// A buffer that returns to its pool when dropped, or is freed if the pool is gone.
pub struct Lease<B: Send + 'static> {
    /// `None` for a [`Reservation::charge`], and until the buffer has been allocated.
    buffer: Option<Box<B>>,
    bytes: u64,
    pool: Weak<Mutex<BufferPool>>,
    /// Released after the buffer is back, so that the next in line finds it.
    _permit: OwnedSemaphorePermit,
}

impl<B: Send> Deref for Lease<B> {
    type Target = B;

    fn deref(&self) -> &B {
        self.buffer.as_ref().expect("a lease that was taken has a buffer")
    }
}

impl<B: Send> Drop for Lease<B> {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut pool = pool.lock();
        let bytes = self.bytes;
        let wanted_at = pool.takes;
        match self.buffer.take() {
            Some(buffer) => pool.idle.push(IdleBuffer { buffer, bytes, wanted_at }),
            None => pool.usage.held -= bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::runtime::host::HostAllocator;

    fn lease(budget: &Budget, pages: u64) -> Option<Lease<crate::runtime::host::HostBuffer>> {
        budget.lease(&HostAllocator, pages * PAGE).now_or_never().map(Result::unwrap)
    }

    #[test]
    fn steady_sizes_allocate_once() {
        let budget = Budget::new(8 * PAGE);
        for _ in 0..100 {
            drop(lease(&budget, 4));
        }
        assert_eq!(budget.gauge()().allocations, 1);
    }

    #[test]
    fn idle_buffers_make_way_and_used_ones_do_not() {
        let budget = Budget::new(8 * PAGE);
        drop(lease(&budget, 4));
        let whole = lease(&budget, 8);
        assert_eq!((whole.is_some(), budget.gauge()().held), (true, 8 * PAGE));
        assert!(lease(&budget, 1).is_none());
    }

    #[test]
    fn a_rare_huge_buffer_is_not_kept() {
        let budget = Budget::new(2048 * PAGE);
        drop(lease(&budget, 1024));
        for _ in 0..=MAX_IDLE_AGE {
            drop(lease(&budget, 1));
        }
        assert_eq!(budget.gauge()().held, PAGE);
    }

    #[test]
    fn a_small_request_does_not_overtake_a_large_one() {
        let budget = Budget::new(8 * PAGE);
        let held = lease(&budget, 4);
        let mut large = Box::pin(budget.reserve(8 * PAGE));
        assert!((&mut large).now_or_never().is_none());
        assert!(lease(&budget, 1).is_none());
        drop(held);
        assert!(large.now_or_never().is_some());
    }
}
