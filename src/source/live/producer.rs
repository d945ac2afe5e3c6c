//! The trait of live sources, and the inbox that they fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value;

use super::{Sample, SampleInbox};
use crate::base::error::{Error, Result};

/// A source whose samples arrive over time, such as a queue. feedmill's own live sources implement it too.
///
/// Give each sample a [`Receipt`](crate::Receipt), and remove it from your queue only when that is acknowledged.
/// `examples/own_live_source.rs` has a whole one.
pub trait LiveSource: Send + Sync + 'static {
    /// Where the source reads from, in words and without credentials.
    fn location(&self) -> String {
        String::new()
    }

    /// Checks what can be checked without taking a sample, for [`Spec::check`](crate::Spec::check) and before a start.
    /// May block.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// What the source chose or left out, for the summary and the log. Called after [`LiveSource::check`].
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Begins to fill `inbox` in the background, until it is closed. Called once for each pipeline, and may block.
    fn start(&self, inbox: Inbox) -> Result<()>;

    /// What a checkpoint must hold for the samples that are acknowledged. [`Inbox::saved`] gives it back.
    fn save(&self) -> Value {
        Value::Null
    }

    /// Called once the pipeline has dropped its receipts, since the process may end next. May block for a moment.
    fn finish(&self) {}
}

/// Where a [`LiveSource`] puts its samples, from any thread or task.
#[derive(Clone)]
pub struct Inbox {
    pub(super) queue: Arc<SampleInbox>,
    saved: Arc<Value>,
    in_flight: usize,
    /// Counts the samples sent, which gives each its default key.
    sent: Arc<AtomicU64>,
}

impl Inbox {
    pub(super) fn new(queue: Arc<SampleInbox>, saved: Value, in_flight: usize) -> Self {
        Self { queue, saved: Arc::new(saved), in_flight, sent: Arc::default() }
    }

    /// What [`LiveSource::save`] gave for the checkpoint from which the pipeline resumes, or null.
    pub fn saved(&self) -> &Value {
        &self.saved
    }

    /// The most samples that the pipeline holds between the inbox and its consumer.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Waits while the pipeline is full. Once it takes no more samples, the error's kind is `Closed`, and the sample's
    /// receipt is dropped.
    pub async fn send(&self, sample: Sample) -> Result<()> {
        sample.refuse_deadline()?;
        let permit = self.queue.reserve(sample.bytes().len()).await?;
        permit.fill(|| sample.into_record(self.sent.fetch_add(1, Relaxed), None))
    }

    /// [`Inbox::send`] for code that is not async.
    pub fn send_blocking(&self, sample: Sample) -> Result<()> {
        pollster::block_on(self.send(sample))
    }

    /// Ends the pipeline's stream after the samples that were sent.
    pub fn close(&self) {
        self.queue.close();
    }

    /// Ends the pipeline's stream with `error`, after the samples that were sent.
    pub fn fail(&self, error: Error) {
        self.queue.fail(error);
    }

    /// Whether the pipeline takes no more samples.
    pub fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    /// Resolves once the pipeline takes no more samples.
    pub async fn closed(&self) {
        self.queue.closed().await;
    }

    /// Says why the source cannot be reached for now, or with `None` that it is back. Meanwhile the pipeline is not
    /// [ready](crate::Statistics::not_ready).
    pub fn set_outage(&self, cause: Option<String>) {
        *self.queue.health.outage.lock() = cause;
    }

    /// Says how many samples wait in the source itself, for [statistics](crate::Statistics::backlog) and metrics.
    pub fn set_backlog(&self, samples: u64) {
        *self.queue.health.backlog.lock() = Some(samples);
    }

    /// Says that the source gives no more once this many samples are unacknowledged. A sink then finishes its shard
    /// early, and does not wait for it to fill.
    pub fn set_max_unacknowledged(&self, samples: usize) {
        *self.queue.health.max_unacknowledged.lock() = Some(samples.saturating_sub(self.in_flight));
    }
}

impl std::fmt::Debug for Inbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inbox").field("waiting", &self.queue.len()).finish_non_exhaustive()
    }
}
