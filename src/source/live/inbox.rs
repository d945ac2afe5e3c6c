//! The queue in which a live source's samples wait for their batch. It is bounded in samples and in bytes.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::base::error::{Error, Result, error};
use crate::source::Record;

/// Bytes are counted in units of this size, so that the count fits a semaphore.
const UNIT: u64 = 1024;

/// The bounded queue between a live source's producer and its feed.
pub struct SampleInbox {
    /// One permit for each sample. A sample holds its slot until it is in a batch.
    slots: Arc<Semaphore>,
    /// One permit for each `UNIT` of bytes. A sample holds its units until its batch is delivered.
    units: Arc<Semaphore>,
    capacity: usize,
    max_units: u32,
    state: Mutex<InboxState>,
    /// Notified when a sample arrives, the batching of requests changes, or the inbox closes.
    changed: Notify,
}

/// The part of an inbox that its mutex guards.
#[derive(Default)]
struct InboxState {
    /// The queue of sent samples at `SENT`, and that of requests at `REQUESTS`. The two never share a batch.
    queues: [VecDeque<InboxEntry>; 2],
    /// The size of all samples in both queues, in `UNIT`s.
    units: usize,
    /// Whether each request is a batch of its own.
    one_request_per_batch: bool,
    /// The samples that newer ones have displaced, or that found no room.
    dropped: u64,
    /// Once closed: the error that senders get, and whether the stream ends with that error too.
    closed: Option<(Error, bool)>,
}

/// A sample that waits in the inbox for its batch.
struct InboxEntry {
    record: Record,
    arrived: Instant,
    units: usize,
    _slot: OwnedSemaphorePermit,
}

/// The indices of the two queues.
const SENT: usize = 0;
const REQUESTS: usize = 1;

impl InboxEntry {
    /// Whether this is a request whose caller no longer waits for the reply.
    fn is_withdrawn(&self) -> bool {
        let sender_link = self.record.sender_link.as_ref();
        sender_link.is_some_and(|sender_link| {
            sender_link.reply.lock().as_ref().is_some_and(|caller| caller.is_canceled())
        })
    }
}

impl InboxState {
    fn len(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }

    /// When the oldest sample in `queue` arrived.
    fn oldest_arrival(&self, queue: usize) -> Option<Instant> {
        Some(self.queues[queue].front()?.arrived)
    }

    /// Takes a batch from the queue that has waited longest among those that are due, and says whether it holds
    /// requests. A queue is due when it fills a batch, has waited for `max_wait`, or cannot grow.
    fn take_batch(
        &mut self,
        size: usize,
        inbox: &SampleInbox,
        max_wait: Duration,
    ) -> Option<(Vec<InboxEntry>, bool)> {
        let batch_size = |queue| if queue == REQUESTS && self.one_request_per_batch { 1 } else { size };
        // Half the bytes are left for the samples that arrive while this batch is under way.
        let has_room = self.len() < inbox.capacity && 2 * self.units <= inbox.max_units as usize;
        let can_grow = self.closed.is_none() && has_room;
        let now = Instant::now();
        let due = |queue: usize| {
            let arrived = self.oldest_arrival(queue)?;
            (!can_grow || self.queues[queue].len() >= batch_size(queue) || now >= arrived + max_wait)
                .then_some((arrived, queue))
        };
        let (_, queue) = (0..2).filter_map(due).min()?;
        let count = self.queues[queue].len().min(batch_size(queue));
        let batch: Vec<_> = self.queues[queue].drain(..count).collect();
        self.units -= batch.iter().map(|queued| queued.units).sum::<usize>();
        Some((batch, queue == REQUESTS))
    }
}

/// Room for one sample.
pub struct InboxPermit<'a> {
    inbox: &'a SampleInbox,
    slot: OwnedSemaphorePermit,
    units: OwnedSemaphorePermit,
}

impl InboxPermit<'_> {
    /// Queues a sample. If the inbox has closed, it fails without calling `record`.
    pub fn fill(self, record: impl FnOnce() -> Record) -> Result<()> {
        let mut state = self.inbox.state.lock();
        if let Some((reason, _)) = &state.closed {
            return Err(reason.clone());
        }
        let units = self.units.num_permits();
        state.units += units;
        let record = Record { held: Some(self.units), ..record() };
        let is_request =
            record.sender_link.as_ref().is_some_and(|sender_link| sender_link.reply.lock().is_some());
        let queued = InboxEntry { record, arrived: Instant::now(), units, _slot: self.slot };
        state.queues[if is_request { REQUESTS } else { SENT }].push_back(queued);
        self.inbox.changed.notify_waiters();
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
            capacity: samples,
            max_units,
            state: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// The most samples that wait here.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn len(&self) -> usize {
        self.state.lock().len()
    }

    /// Sets whether each request is a batch of its own. Where sizes vary, requests can seldom share one.
    pub fn set_one_request_per_batch(&self, one_request_per_batch: bool) {
        self.state.lock().one_request_per_batch = one_request_per_batch;
        self.changed.notify_waiters();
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
        let closed = |_| self.close_reason().unwrap_or_else(stopped);
        let slot = self.slots.clone().acquire_owned().await.map_err(closed)?;
        Ok(InboxPermit {
            inbox: self,
            slot,
            units: self.units.clone().acquire_many_owned(self.units_for(bytes)).await.map_err(closed)?,
        })
    }

    /// Reserves room for a sample without waiting. A full inbox gives an `Overload` error.
    pub fn try_reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        let full = |_| {
            self.close_reason().unwrap_or_else(|| {
                error!(Overload, "the pipeline is full")
                    .with_help("try again later, or raise `source.queue` or `source.queue_bytes`")
            })
        };
        let slot = self.slots.clone().try_acquire_owned().map_err(full)?;
        Ok(InboxPermit {
            inbox: self,
            slot,
            units: self.units.clone().try_acquire_many_owned(self.units_for(bytes)).map_err(full)?,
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
            let Some(oldest) = state.queues[SENT].pop_front() else { return Ok(()) };
            state.units -= oldest.units;
        }
    }

    /// Counts a sample that was gone before it could be read.
    pub fn count_dropped(&self) {
        self.state.lock().dropped += 1;
    }

    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// Closes the inbox. If it is closed already, the earlier reason stays.
    fn close_with(&self, reason: Error, is_outage: bool) {
        self.state.lock().closed.get_or_insert((reason, is_outage));
        self.slots.close();
        self.units.close();
        self.changed.notify_waiters();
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
        let queues = std::mem::take(&mut self.state.lock().queues);
        queues.into_iter().flatten().map(|queued| queued.record).collect()
    }

    /// Resolves, on any executor, once the inbox is closed.
    pub async fn closed(&self) {
        loop {
            let changed = self.changed.notified();
            if self.is_closed() {
                return;
            }
            changed.await;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.slots.is_closed()
    }

    /// The next batch, and whether it is one of requests: `size` samples, or fewer once the first has waited
    /// for `max_wait`.
    pub(super) async fn next_batch(
        &self,
        size: usize,
        max_wait: Duration,
    ) -> Option<Result<(Vec<Record>, bool)>> {
        loop {
            let changed = pin!(self.changed.notified());
            // Samples are dropped outside the lock, since a caller's value may hold a sender.
            let taken = self.state.lock().take_batch(size, self, max_wait);
            if let Some((batch, is_requests)) = taken {
                let records = Vec::from_iter(
                    batch.into_iter().filter(|queued| !queued.is_withdrawn()).map(|queued| queued.record),
                );
                if records.is_empty() {
                    continue;
                }
                return Some(Ok((records, is_requests)));
            }
            let oldest = {
                let state = self.state.lock();
                match ((0..2).filter_map(|queue| state.oldest_arrival(queue)).min(), &state.closed) {
                    (None, Some((reason, is_outage))) => return is_outage.then(|| Err(reason.clone())),
                    (oldest, _) => oldest,
                }
            };
            match oldest {
                Some(arrived) => _ = tokio::time::timeout_at((arrived + max_wait).into(), changed).await,
                None => changed.await,
            }
        }
    }
}

#[cfg(test)]
mod tests;
