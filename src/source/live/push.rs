//! The `push` source: samples that the embedding program sends.

use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::ThreadId;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::inbox::{InboxPermit, stopped};
use super::request::UsualCost;
use super::sample::Caller;
use super::{Inbox, LiveSource, Sample, SampleInbox};
use crate::base::error::{Error, Result, error};
use crate::data::limits::Limits;
use crate::runtime::blocking::block_for;

/// A `push` source. It starts nothing, because [`Sender`]s fill the inbox.
pub struct Push;

impl LiveSource for Push {
    fn start(&self, _: Inbox) -> Result<()> {
        Ok(())
    }
}

/// A sample that a pipeline did not take, and why. It converts into its error.
#[derive(Debug)]
pub struct Refused {
    sample: Box<Sample>,
    error: Error,
}

impl Refused {
    /// Why the sample was refused. The kind is `Overload` where the pipeline is full, `Closed` where it has stopped
    /// or failed, and `Sample` for a sample larger than `limits.max_bytes`.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The sample, to be sent again.
    pub fn into_sample(self) -> Sample {
        *self.sample
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Refused {}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

/// Sends samples to a pipeline whose source is `push`, from any task or thread.
///
/// When the last clone is dropped, the samples that wait leave as a batch and the stream ends.
#[derive(Clone)]
pub struct Sender(pub(super) Arc<SenderShared>);

/// The thread that last asked the pipeline for a batch or a sender.
type ConsumerThread = Arc<Mutex<Option<ThreadId>>>;

/// What the clones of a [`Sender`] share. Dropping it closes the inbox.
pub(super) struct SenderShared {
    pub inbox: Arc<SampleInbox>,
    max_bytes: u64,
    stall_timeout: Duration,
    /// Counts the samples sent, which gives each its default key.
    sent: AtomicU64,
    pub usual_cost: UsualCost,
    consumer: ConsumerThread,
}

impl Drop for SenderShared {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

/// Gives out a pipeline's senders. It holds the first one itself until that is asked for, and none after that.
pub struct SenderFactory {
    first: Option<Sender>,
    shared: Weak<SenderShared>,
    consumer: ConsumerThread,
}

impl SenderFactory {
    pub fn new(inbox: Arc<SampleInbox>, limits: &Limits) -> Self {
        let Limits { max_bytes, stall_timeout, .. } = *limits;
        let consumer = ConsumerThread::default();
        let shared = Arc::new(SenderShared {
            inbox,
            max_bytes,
            stall_timeout,
            sent: 0.into(),
            usual_cost: UsualCost::default(),
            consumer: consumer.clone(),
        });
        Self { shared: Arc::downgrade(&shared), first: Some(Sender(shared)), consumer }
    }

    /// Records the current thread as the one that takes the pipeline's batches.
    pub fn record_consumer_thread(&self) {
        *self.consumer.lock() = Some(std::thread::current().id());
    }

    /// Gives out a sender. Fails once all that were given out have been dropped.
    pub fn next(&mut self) -> Result<Sender> {
        self.record_consumer_thread();
        self.first
            .take()
            .or_else(|| self.shared.upgrade().map(Sender))
            .ok_or_else(|| stopped().with_help("its last sender was dropped"))
    }
}

impl Sender {
    /// Waits while the pipeline is full. Dropping the future sends nothing.
    pub async fn send(&self, sample: Sample) -> Result<(), Refused> {
        self.fill(self.reserve(sample.bytes().len()).await, sample, None)
    }

    /// [`Sender::send`] for code that is not async. On the thread that takes the pipeline's batches, a full pipeline
    /// would block it for good, so there the sample comes back with an `Overload` error after `limits.stall_timeout`.
    pub fn send_blocking(&self, sample: Sample) -> Result<(), Refused> {
        let mut reserving = pin!(self.reserve(sample.bytes().len()));
        let permit = loop {
            if let Some(permit) = block_for(self.0.stall_timeout, &mut reserving) {
                break permit;
            }
            if *self.0.consumer.lock() == Some(std::thread::current().id()) {
                break Err(error!(
                    Overload,
                    "the pipeline is full, and the thread that takes its batches is sending"
                )
                .with_help("take batches between sends, send from another thread, or raise `source.queue`"));
            }
        };
        self.fill(permit, sample, None)
    }

    /// Hands the sample back if the pipeline is full.
    pub fn try_send(&self, sample: Sample) -> Result<(), Refused> {
        let bytes = sample.bytes().len();
        self.fill(self.check_size(bytes).and_then(|()| self.0.inbox.try_reserve(bytes)), sample, None)
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        let (len, limit) = (ByteSize(bytes as u64), ByteSize(self.0.max_bytes));
        if len > limit {
            return Err(error!(Sample, "the sample has {len}, more than `limits.max_bytes` ({limit})")
                .with_help("raise that limit"));
        }
        Ok(())
    }

    async fn reserve(&self, bytes: usize) -> Result<InboxPermit<'_>> {
        self.check_size(bytes)?;
        self.0.inbox.reserve(bytes).await
    }

    /// Queues `sample` under `permit`, or hands it back with the error.
    pub(super) fn fill(
        &self,
        permit: Result<InboxPermit>,
        sample: Sample,
        caller: Option<Caller>,
    ) -> Result<(), Refused> {
        let permit = if caller.is_none() { sample.refuse_deadline().and(permit) } else { permit };
        let mut unsent = Some(sample);
        let record =
            || unsent.take().expect("it is made once").into_record(self.0.sent.fetch_add(1, Relaxed), caller);
        let outcome = permit.and_then(|permit| permit.fill(record));
        outcome.map_err(|error| Refused {
            sample: Box::new(unsent.expect("a refused sample is not taken")),
            error,
        })
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("waiting", &self.0.inbox.len()).finish()
    }
}
