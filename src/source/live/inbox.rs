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

pub struct SampleInbox {
    /// A sample holds a place until it is in a batch, and its units until that batch is delivered.
    places: Arc<Semaphore>,
    units: Arc<Semaphore>,
    capacity: usize,
    most_units: u32,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The queue of sent samples and, at `REQUESTS`, that of requests. The two never share a batch.
    lines: [VecDeque<Waiting>; 2],
    /// The size of all samples in both lines, in `UNIT`s.
    units: usize,
    /// Whether each request is a batch of its own.
    singles_out: bool,
    /// The samples that newer ones have displaced, or that found no room.
    dropped: u64,
    /// Once closed: the error that senders get, and whether the stream ends with that error too.
    closed: Option<(Error, bool)>,
}

struct Waiting {
    record: Record,
    since: Instant,
    units: usize,
    _place: OwnedSemaphorePermit,
}

const REQUESTS: usize = 1;

impl Waiting {
    fn is_withdrawn(&self) -> bool {
        let extras = self.record.extras.as_ref();
        extras.is_some_and(|extras| extras.reply.lock().as_ref().is_some_and(|caller| caller.is_canceled()))
    }
}

impl State {
    fn len(&self) -> usize {
        self.lines.iter().map(VecDeque::len).sum()
    }

    /// When the oldest sample in `line` arrived.
    fn since(&self, line: usize) -> Option<Instant> {
        Some(self.lines[line].front()?.since)
    }

    /// Takes a batch from the line that has waited longest among those that are due, and says whether it holds
    /// requests. A line is due when it fills a batch, has waited for `max_wait`, or cannot grow.
    fn take(&mut self, size: usize, inbox: &SampleInbox, max_wait: Duration) -> Option<(Vec<Waiting>, bool)> {
        let most = |line| if line == REQUESTS && self.singles_out { 1 } else { size };
        // Half the bytes are left for the samples that arrive while this batch is under way.
        let has_room = self.len() < inbox.capacity && 2 * self.units <= inbox.most_units as usize;
        let can_grow = self.closed.is_none() && has_room;
        let now = Instant::now();
        let due = |line: usize| {
            let since = self.since(line)?;
            (!can_grow || self.lines[line].len() >= most(line) || now >= since + max_wait)
                .then_some((since, line))
        };
        let (_, line) = (0..2).filter_map(due).min()?;
        let count = self.lines[line].len().min(most(line));
        let batch: Vec<_> = self.lines[line].drain(..count).collect();
        self.units -= batch.iter().map(|waiting| waiting.units).sum::<usize>();
        Some((batch, line == REQUESTS))
    }
}

/// Room for one sample.
pub struct InboxPermit<'a> {
    inbox: &'a SampleInbox,
    place: OwnedSemaphorePermit,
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
        let is_request = record.extras.as_ref().is_some_and(|extras| extras.reply.lock().is_some());
        let waiting = Waiting { record, since: Instant::now(), units, _place: self.place };
        state.lines[usize::from(is_request)].push_back(waiting);
        self.inbox.changed.notify_waiters();
        Ok(())
    }
}

pub fn stopped() -> Error {
    error!(Closed, "the pipeline takes no more samples")
}

impl SampleInbox {
    pub fn new(samples: usize, bytes: u64) -> Self {
        let most_units = bytes.div_ceil(UNIT).min(1 << 28) as u32;
        Self {
            places: Arc::new(Semaphore::new(samples)),
            units: Arc::new(Semaphore::new(most_units as usize)),
            capacity: samples,
            most_units,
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
    pub fn single_out_requests(&self, singles_out: bool) {
        self.state.lock().singles_out = singles_out;
        self.changed.notify_waiters();
    }

    /// The units that a sample takes. One above the whole limit takes them all, and so is admitted alone.
    fn units(&self, bytes: usize) -> u32 {
        (bytes as u64).div_ceil(UNIT).min(self.most_units.into()) as u32
    }

    fn reason(&self) -> Option<Error> {
        self.state.lock().closed.as_ref().map(|(reason, _)| reason.clone())
    }

    /// Waits its turn, on any executor, for room for a sample that holds this many bytes.
    pub async fn reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        let closed = |_| self.reason().unwrap_or_else(stopped);
        let place = self.places.clone().acquire_owned().await.map_err(closed)?;
        Ok(InboxPermit {
            inbox: self,
            place,
            units: self.units.clone().acquire_many_owned(self.units(bytes)).await.map_err(closed)?,
        })
    }

    pub fn try_reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        let full = |_| {
            self.reason().unwrap_or_else(|| {
                error!(Overload, "the pipeline is full")
                    .with_help("try again later, or raise `source.queue` or `source.queue_bytes`")
            })
        };
        let place = self.places.clone().try_acquire_owned().map_err(full)?;
        Ok(InboxPermit {
            inbox: self,
            place,
            units: self.units.clone().try_acquire_many_owned(self.units(bytes)).map_err(full)?,
        })
    }

    /// Makes room for a sample by dropping those that have waited longest. Where batches under way hold all the
    /// room, the new sample is dropped instead.
    #[cfg(feature = "video")]
    pub fn displace(&self, bytes: usize, record: impl FnOnce() -> Record) -> Result<()> {
        loop {
            match self.try_reserve(bytes) {
                Ok(slot) => return slot.fill(record),
                Err(reason) if self.is_closed() => return Err(reason),
                Err(_) => {}
            }
            let mut state = self.state.lock();
            state.dropped += 1;
            let Some(oldest) = state.lines[0].pop_front() else { return Ok(()) };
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

    fn shut(&self, reason: Error, is_outage: bool) {
        self.state.lock().closed.get_or_insert((reason, is_outage));
        self.places.close();
        self.units.close();
        self.changed.notify_waiters();
    }

    /// Refuses further samples. The stream ends after the samples that wait.
    pub fn close(&self) {
        self.shut(stopped(), false);
    }

    /// Refuses further samples. The stream ends with `outage`, after the samples that wait.
    pub fn fail(&self, outage: Error) {
        self.shut(outage, true);
    }

    /// As [`SampleInbox::fail`], but removes the samples that wait and returns them.
    pub fn abandon(&self, reason: Error) -> Vec<Record> {
        self.fail(reason);
        let lines = std::mem::take(&mut self.state.lock().lines);
        lines.into_iter().flatten().map(|waiting| waiting.record).collect()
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
        self.places.is_closed()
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
            let taken = self.state.lock().take(size, self, max_wait);
            if let Some((batch, is_requests)) = taken {
                let records =
                    Vec::from_iter(batch.into_iter().filter(|at| !at.is_withdrawn()).map(|at| at.record));
                if records.is_empty() {
                    continue;
                }
                return Some(Ok((records, is_requests)));
            }
            let first = {
                let state = self.state.lock();
                match ((0..2).filter_map(|line| state.since(line)).min(), &state.closed) {
                    (None, Some((reason, is_outage))) => return is_outage.then(|| Err(reason.clone())),
                    (first, _) => first,
                }
            };
            match first {
                Some(since) => _ = tokio::time::timeout_at((since + max_wait).into(), changed).await,
                None => changed.await,
            }
        }
    }
}

#[cfg(test)]
mod tests;
