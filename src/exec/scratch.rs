//! Pixel work that needs scratch memory.
//!
//! Pipelines share the pool's threads, so no thread ever waits for one pipeline's memory. An item that finds no room
//! leaves the pool, and goes back to it with a reservation.

use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;

use super::Executor;
use crate::base::error::Result;
use crate::codec::ScratchNeeds;
use crate::runtime::budget::{Budget, Lease, Reservation, whole_pages};
use crate::runtime::host::{HostAllocator, HostBuffer};

/// Ordinary photos all fit this, so one buffer for each thread serves them.
const USUAL_SCRATCH: u64 = 2 << 20;

/// The bytes that one item takes of the scratch budget.
#[derive(Clone, Copy)]
struct ScratchSize {
    /// The buffer that the work is given.
    buffer: u64,
    /// What a decoding library allocates by itself.
    library: u64,
}

impl ScratchSize {
    fn new(needs: ScratchNeeds, budget: &Budget) -> Self {
        let library = whole_pages(needs.library as u64);
        Self {
            buffer: budget.size_class(USUAL_SCRATCH.max(needs.scratch as u64)).min(budget.limit() - library),
            library,
        }
    }

    fn total(self) -> u64 {
        self.buffer + self.library
    }

    /// Takes this much from `reservation`, and runs `work` with the buffer.
    fn run(self, mut reservation: Reservation, work: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        // The host's allocator never waits.
        let buffer = pollster::block_on(reservation.take(&HostAllocator, self.buffer))?;
        let _library = reservation.charge(self.library);
        // SAFETY: the lease is this thread's alone.
        work(unsafe { buffer.get_mut(0..buffer.len()) })
    }
}

impl Executor {
    /// As [`PoolClient::map`](crate::runtime::workers::PoolClient::map), where `work` gets the scratch memory that
    /// `needs` asks for. An item that needs `None` gets an empty buffer.
    pub(super) async fn map_with_scratch(
        &self,
        order: u64,
        count: usize,
        grain: usize,
        needs: impl Fn(usize) -> Option<ScratchNeeds> + Send + Sync + 'static,
        work: impl Fn(usize, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<Result<()>> {
        let work = Arc::new(work);
        let attempt = {
            let work = work.clone();
            let budget = self.budgets.scratch.clone();
            move |item: usize| -> Result<Result<()>, ScratchSize> {
                let Some(needs) = needs(item) else { return Ok(work(item, &mut [])) };
                let size = ScratchSize::new(needs, &budget);
                let reservation = budget.try_reserve(size.total()).ok_or(size)?;
                Ok(size.run(reservation, |scratch| work(item, scratch)))
            }
        };
        let attempts = self.shared.workers.map(order, count, grain, attempt).await;
        if attempts.iter().all(Result::is_ok) {
            return attempts.into_iter().flatten().collect();
        }
        let finish = async |(item, attempt): (usize, Result<Result<()>, ScratchSize>)| {
            let size = match attempt {
                Ok(outcome) => return outcome,
                Err(size) => size,
            };
            let work = work.clone();
            let reservation = Mutex::new(Some(self.budgets.scratch.reserve(size.total()).await));
            let run = move |_| {
                let reservation = reservation.lock().take().expect("the item runs once");
                size.run(reservation, |scratch| work(item, scratch))
            };
            self.shared.workers.map(order, 1, 1, run).await.remove(0)
        };
        join_all(attempts.into_iter().enumerate().map(finish)).await
    }

    /// Cuts `buffer` into one chunk of `len` bytes for each of `needs`, and has `fill` write each on the pool, with
    /// that much scratch memory.
    pub async fn fill_pieces(
        &self,
        order: u64,
        (buffer, len): (Lease<HostBuffer>, usize),
        needs: Vec<ScratchNeeds>,
        fill: impl Fn(usize, &mut [u8], &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Arc<Lease<HostBuffer>>> {
        let buffer = Arc::new(buffer);
        let target = buffer.clone();
        let fill = move |chunk: usize, scratch: &mut [u8]| {
            // SAFETY: each chunk has one task, and nothing else has the buffer until they are done.
            fill(chunk, unsafe { target.get_mut(chunk * len..(chunk + 1) * len) }, scratch)
        };
        let outcomes =
            self.map_with_scratch(order, needs.len(), 1, move |chunk| Some(needs[chunk]), fill).await;
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(buffer)
    }
}
