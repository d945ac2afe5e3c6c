//! The queue in which a live source's samples wait for their batch. It is bounded in samples and in bytes.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::health::SourceHealth;
use super::occupancy::Occupancy;
use super::queues::{BatchingRules, InboxBatch, QueueKey, QueuedSample, SampleQueues};
use crate::base::error::{Error, Result, error};
use crate::source::Record;
use crate::tensor::Recipient;

/// Bytes are counted in units of this size, so that the count fits a semaphore.
const UNIT: u64 = 1024;

/// The bounded queue between a live source and its feed.
pub struct SampleInbox {
    /// One permit for each sample. A sample holds its slot until it is in a batch.
    slots: Arc<Semaphore>,
    /// One permit for each `UNIT` of bytes. A sample holds its units until its batch is delivered.
    units: Arc<Semaphore>,
    /// Large requests have slots of their own, and may take only a part of the units, so that they never keep the
    /// others out.
    large_slots: Arc<Semaphore>,
    large_units: Arc<Semaphore>,
    capacity: AtomicUsize,
    max_units: u32,
    state: Mutex<InboxState>,
    /// Its `changed` is also notified when a sample arrives, the batching of requests changes, or the inbox closes.
    pub occupancy: Arc<Occupancy>,
    pub health: SourceHealth,
    /// The requests whose callers have been told that their deadline has passed.
    pub expired: AtomicU64,
}

/// The part of an inbox that its mutex guards.
#[derive(Default)]
struct InboxState {
    queues: SampleQueues,
    /// The samples that newer ones have displaced, or that found no room.
    dropped: u64,
    /// Once closed: the error that senders get, and whether the stream ends with that error too.
    closed: Option<(Error, bool)>,
}

/// The part of an inbox's bytes that one sample holds.
pub struct HeldBytes {
    units: OwnedSemaphorePermit,
    _large_units: Option<OwnedSemaphorePermit>,
}

/// Room for one sample.
pub struct InboxPermit<'a> {
    inbox: &'a SampleInbox,
    slot: OwnedSemaphorePermit,
    bytes: HeldBytes,
    is_large: bool,
}

impl InboxPermit<'_> {
    /// Queues a sample. If the inbox has closed, it fails without calling `record`.
    pub fn fill(self, record: impl FnOnce() -> Record) -> Result<()> {
        let mut state = self.inbox.state.lock();
        if let Some((reason, _)) = &state.closed {
            return Err(reason.clone());
        }
        let units = self.bytes.units.num_permits();
        let record = Record { held: Some(self.bytes), ..record() };
        let arrived = Instant::now();
        let mut recipient = Recipient::Stream;
        if let Some(link) = &record.sender_link {
            link.arrived.get_or_init(|| arrived);
            recipient = link.recipient;
        }
        let key = QueueKey { recipient, is_large: self.is_large };
        state.queues.push(key, QueuedSample { record, arrived, units, _slot: self.slot });
        self.inbox.occupancy.changed.notify_waiters();
        Ok(())
    }
}

/// The error that senders get once the pipeline takes no more samples.
pub fn stopped() -> Error {
    error!(Closed, "the pipeline takes no more samples")
}

impl SampleInbox {
    pub fn new(samples: usize, bytes: u64) -> Self {
        let max_units = bytes.div_ceil(UNIT).min(1 << 28) as u32;
        Self {
            slots: Arc::new(Semaphore::new(samples)),
            units: Arc::new(Semaphore::new(max_units as usize)),
            large_slots: Arc::new(Semaphore::new(samples.div_ceil(4))),
            large_units: Arc::new(Semaphore::new(Self::large_share(max_units) as usize)),
            capacity: samples.into(),
            max_units,
            state: Mutex::default(),
            occupancy: Arc::default(),
            health: SourceHealth::default(),
            expired: AtomicU64::new(0),
        }
    }

    /// The units that large requests may hold together.
    fn large_share(max_units: u32) -> u32 {
        max_units - max_units / 4
    }

    /// The most samples that wait here.
    pub fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }

    /// Raises the capacity to this many samples, if it is lower.
    #[cfg(feature = "video")]
    pub fn grow_to(&self, samples: usize) {
        self.slots.add_permits(samples.saturating_sub(self.capacity.fetch_max(samples, Relaxed)));
    }

    pub fn len(&self) -> usize {
        self.state.lock().queues.len()
    }

    /// Sets whether each request is a batch of its own. Where sizes vary, requests can seldom share one.
    pub fn set_one_request_per_batch(&self, one_request_per_batch: bool) {
        self.state.lock().queues.one_request_per_batch = one_request_per_batch;
        self.occupancy.changed.notify_waiters();
    }

    pub fn has_one_request_per_batch(&self) -> bool {
        self.state.lock().queues.one_request_per_batch
    }

    /// Sets the number of threads for pixel work. Large requests leave one of them to the others.
    pub fn set_threads(&self, threads: usize) {
        self.state.lock().queues.large_rows = threads - 1;
    }

    /// The units that a sample takes. A sample above the whole limit takes them all, and so is admitted alone.
    fn units_for(&self, bytes: usize) -> u32 {
        (bytes as u64).div_ceil(UNIT).min(self.max_units.into()) as u32
    }

    fn close_reason(&self) -> Option<Error> {
        self.state.lock().closed.as_ref().map(|(reason, _)| reason.clone())
    }

    /// Waits in line, on any executor, for room for a sample that holds this many bytes.
    pub async fn reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        self.reserve_request(bytes, false).await
    }

    /// As [`Self::reserve`], for a request that may be large.
    pub async fn reserve_request(&self, bytes: usize, is_large: bool) -> Result<InboxPermit<'_>> {
        let acquire = async |semaphore: &Arc<Semaphore>, count: u32| {
            let permit = semaphore.clone().acquire_many_owned(count).await;
            permit.map_err(|_| self.close_reason().unwrap_or_else(stopped))
        };
        let mut units = self.units_for(bytes);
        let slots = if is_large { &self.large_slots } else { &self.slots };
        if slots.available_permits() == 0 || self.units.available_permits() < units as usize {
            // The binding makes the samples drop outside the lock.
            let _abandoned = self.state.lock().queues.take_all_abandoned();
        }
        let slot = acquire(slots, 1).await?;
        let mut large_units = None;
        if is_large {
            units = units.min(Self::large_share(self.max_units));
            large_units = Some(acquire(&self.large_units, units).await?);
        }
        let bytes = HeldBytes { units: acquire(&self.units, units).await?, _large_units: large_units };
        Ok(InboxPermit { inbox: self, slot, bytes, is_large })
    }

    /// Reserves room for a sample without waiting. A full inbox gives an `Overload` error.
    pub fn try_reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        self.try_reserve_request(bytes, false)
    }

    /// As [`Self::try_reserve`], for a request that may be large.
    pub fn try_reserve_request(&self, bytes: usize, is_large: bool) -> Result<InboxPermit<'_>> {
        // Tokio would otherwise make a task that has long been running yield here.
        let reserving = tokio::task::unconstrained(self.reserve_request(bytes, is_large));
        futures::FutureExt::now_or_never(reserving).unwrap_or_else(|| {
            Err(error!(Overload, "the pipeline is full")
                .with_help("try again later, or raise `source.queue` or `source.queue_bytes`"))
        })
    }

    /// Makes room for a sample by dropping those that have waited longest. Where batches under way hold all the
    /// room, the new sample is dropped instead.
    #[cfg(feature = "video")]
    pub fn displace(&self, bytes: usize, record: impl FnOnce() -> Record) -> Result<()> {
        loop {
            match self.try_reserve(bytes) {
                Ok(permit) => return permit.fill(record),
                Err(reason) if self.is_closed() => return Err(reason),
                Err(_) => {}
            }
            let mut state = self.state.lock();
            state.dropped += 1;
            if state.queues.pop(QueueKey { recipient: Recipient::Stream, is_large: false }, 1).is_empty() {
                return Ok(());
            }
        }
    }

    /// Counts a sample that was gone before it could be read.
    pub fn count_dropped(&self) {
        self.state.lock().dropped += 1;
    }

    pub fn count_expired(&self) {
        self.expired.fetch_add(1, Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// Closes the inbox. If it is closed already, the earlier reason stays.
    fn close_with(&self, reason: Error, is_outage: bool) {
        self.state.lock().closed.get_or_insert((reason, is_outage));
        for semaphore in [&self.slots, &self.units, &self.large_slots, &self.large_units] {
            semaphore.close();
        }
        self.occupancy.changed.notify_waiters();
    }

    /// Refuses further samples. The stream ends after the samples that wait.
    pub fn close(&self) {
        self.close_with(stopped(), false);
    }

    /// Refuses further samples. The stream ends with `outage`, after the samples that wait.
    pub fn fail(&self, outage: Error) {
        self.close_with(outage, true);
    }

    /// Refuses further samples, and removes and returns those that wait. The stream ends with `reason`.
    pub fn abandon(&self, reason: Error) -> Vec<Record> {
        self.fail(reason);
        self.state.lock().queues.take_all()
    }

    /// Resolves, on any executor, once the inbox is closed.
    pub async fn closed(&self) {
        loop {
            let changed = self.occupancy.changed.notified();
            if self.is_closed() {
                return;
            }
            changed.await;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.slots.is_closed()
    }

    /// Waits until a batch is due. `None` once the inbox is closed and empty.
    pub(super) async fn next_batch(&self, rules: BatchingRules) -> Option<Result<InboxBatch>> {
        loop {
            let changed = pin!(self.occupancy.changed.notified());
            let next_due = {
                let mut state = self.state.lock();
                // Half the bytes are left for the samples that arrive while a batch is under way.
                let has_room = state.queues.usual_len() < self.capacity()
                    && 2 * state.queues.units <= self.max_units as usize;
                match state.queues.next_due(rules, &self.occupancy, has_room && state.closed.is_none()) {
                    Some((due, key)) if due <= Instant::now() => {
                        let abandoned = state.queues.take_abandoned(key);
                        if abandoned.is_empty() {
                            return Some(Ok(state.queues.take_batch(key, rules, &self.occupancy)));
                        }
                        // Samples are dropped outside the lock, since a caller's value may hold a sender.
                        drop(state);
                        continue;
                    }
                    next_due => match &state.closed {
                        Some((reason, is_outage)) if state.queues.len() == 0 => {
                            return is_outage.then(|| Err(reason.clone()));
                        }
                        _ => next_due,
                    },
                }
            };
            match next_due {
                Some((due, _)) => _ = tokio::time::timeout_at(due.into(), changed).await,
                None => changed.await,
            }
        }
    }
}

#[cfg(test)]
mod tests;
