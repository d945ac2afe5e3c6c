//! The samples that wait in an inbox, and the rules by which they leave as batches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;

use super::occupancy::{Counted, Occupancy, OccupancyGuard};
use crate::source::Record;
use crate::tensor::Recipient;

/// The default of `max_wait`. Calls of a served function have none: their batches grow while it is busy.
const DEFAULT_MAX_WAIT: Duration = Duration::from_millis(50);
/// A short batch of calls leaves while fewer than this many are under way: one with the function, and one being
/// prepared.
const CALL_BATCHES: usize = 2;
/// A short batch of calls also leaves after this time if the function is idle, since the batches ahead of it are slow.
const IDLE_MODEL_WAIT: Duration = Duration::from_millis(10);

/// What the samples of one queue have in common. Samples of different queues never share a batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    pub recipient: Recipient,
    /// Whether these are requests that take far longer than the usual ones.
    pub is_large: bool,
}

/// A sample that waits for its batch.
pub struct QueuedSample {
    pub record: Record,
    pub arrived: Instant,
    /// The sample's size, in the inbox's units.
    pub units: usize,
    pub _slot: OwnedSemaphorePermit,
}

/// The pipeline's settings for forming batches.
#[derive(Clone, Copy)]
pub struct BatchingRules {
    pub batch_size: usize,
    /// How long a sample waits for its batch to fill, if the description says so.
    pub max_wait: Option<Duration>,
}

/// The samples of one batch, as they leave the inbox.
pub struct InboxBatch {
    pub records: Vec<Record>,
    pub recipient: Recipient,
    pub occupancy: Option<OccupancyGuard>,
}

/// The queues of an inbox. None of them is empty.
#[derive(Default)]
pub struct SampleQueues {
    queues: BTreeMap<QueueKey, VecDeque<QueuedSample>>,
    /// The size of all samples, in the inbox's units.
    pub units: usize,
    /// Whether each request is a batch of its own.
    pub one_request_per_batch: bool,
    /// The most rows in a batch of large requests, which leaves a thread free for the others.
    pub large_rows: usize,
}

impl SampleQueues {
    pub fn len(&self) -> usize {
        self.queues.values().map(VecDeque::len).sum()
    }

    /// The samples that are not large.
    pub fn usual_len(&self) -> usize {
        self.queues.iter().filter(|(key, _)| !key.is_large).map(|(_, queue)| queue.len()).sum()
    }

    pub fn push(&mut self, key: QueueKey, sample: QueuedSample) {
        self.units += sample.units;
        self.queues.entry(key).or_default().push_back(sample);
    }

    /// Removes the first `count` samples of a queue.
    pub fn pop(&mut self, key: QueueKey, count: usize) -> Vec<Record> {
        let Some(queue) = self.queues.get_mut(&key) else { return Vec::new() };
        let samples = Vec::from_iter(queue.drain(..count.min(queue.len())));
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        self.units -= samples.iter().map(|sample| sample.units).sum::<usize>();
        samples.into_iter().map(|sample| sample.record).collect()
    }

    pub fn take_all(&mut self) -> Vec<Record> {
        self.units = 0;
        std::mem::take(&mut self.queues).into_values().flatten().map(|sample| sample.record).collect()
    }

    /// Removes the requests of a queue that nobody waits for any more.
    pub fn take_abandoned(&mut self, key: QueueKey) -> Vec<Record> {
        let Some(queue) = self.queues.get_mut(&key).filter(|_| key.recipient != Recipient::Stream) else {
            return Vec::new();
        };
        let (abandoned, wanted): (Vec<_>, Vec<_>) =
            queue.drain(..).partition(|sample| sample.record.is_abandoned());
        let count = abandoned.len();
        queue.extend(abandoned.into_iter().chain(wanted));
        self.pop(key, count)
    }

    /// Removes the requests of all queues that nobody waits for any more.
    pub fn take_all_abandoned(&mut self) -> Vec<Record> {
        let keys = Vec::from_iter(self.queues.keys().copied());
        keys.into_iter().flat_map(|key| self.take_abandoned(key)).collect()
    }

    /// The most rows in a batch from this queue.
    fn batch_rows(&self, key: QueueKey, rules: BatchingRules) -> usize {
        match key {
            QueueKey { recipient: Recipient::Stream, .. } => rules.batch_size,
            _ if self.one_request_per_batch => 1,
            QueueKey { is_large: true, .. } => self.large_rows.clamp(1, rules.batch_size),
            _ => rules.batch_size,
        }
    }

    /// The queue whose batch is due first, and when. `can_grow` is false once no further sample can join.
    pub fn next_due(
        &self,
        rules: BatchingRules,
        occupancy: &Occupancy,
        can_grow: bool,
    ) -> Option<(Instant, QueueKey)> {
        let due = |(&key, queue): (&QueueKey, &VecDeque<QueuedSample>)| {
            let arrived = queue.front()?.arrived;
            let rows = self.batch_rows(key, rules);
            let is_full = queue.iter().take(rows).map(|sample| sample.record.rows()).sum::<usize>() >= rows;
            let wait = match key.recipient {
                _ if key.is_large => (occupancy.get(Counted::Large) == 0).then_some(Duration::ZERO)?,
                _ if is_full || !can_grow => Duration::ZERO,
                Recipient::Stream | Recipient::Caller => rules.max_wait.unwrap_or(DEFAULT_MAX_WAIT),
                Recipient::Model if occupancy.get(Counted::Calls) < CALL_BATCHES => {
                    rules.max_wait.unwrap_or_default()
                }
                Recipient::Model if occupancy.get(Counted::Prepared) == 0 => {
                    rules.max_wait.unwrap_or_default().max(IDLE_MODEL_WAIT)
                }
                Recipient::Model => return None,
            };
            Some((arrived + wait, key))
        };
        self.queues.iter().filter_map(due).min()
    }

    /// Takes the samples at the front of a queue that fit one batch.
    pub fn take_batch(
        &mut self,
        key: QueueKey,
        rules: BatchingRules,
        occupancy: &Arc<Occupancy>,
    ) -> InboxBatch {
        let most = self.batch_rows(key, rules);
        let mut rows = 0;
        let fitting = self.queues[&key].iter().take_while(|sample| {
            rows += sample.record.rows();
            rows <= most
        });
        let records = self.pop(key, fitting.count().max(1));
        let counted = match key {
            QueueKey { is_large: true, .. } => Some(Counted::Large),
            QueueKey { recipient: Recipient::Model, .. } => Some(Counted::Calls),
            _ => None,
        };
        InboxBatch { records, recipient: key.recipient, occupancy: counted.map(|kind| occupancy.count(kind)) }
    }
}
