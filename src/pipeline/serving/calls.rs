//! The model's half of a service: it takes batches, and answers their callers.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;

use futures::channel::oneshot;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Reply;
use crate::base::error::{BoxError, Error, error};
use crate::pipeline::Handle;
use crate::source::live::OccupancyGuard;
use crate::stages::CallDelivery;
use crate::tensor::{Batch, SenderLink};

/// Dropped once the calls and all their batches are.
type EndSignal = Arc<oneshot::Sender<()>>;

/// The batches that a [`Service`](super::Service)'s callers wait for. [`Pipeline::calls`](crate::Pipeline::calls) makes
/// it.
pub struct Calls<T> {
    batches: UnboundedReceiver<CallDelivery>,
    handle: Handle,
    end_signal: Option<EndSignal>,
    results: PhantomData<fn(T)>,
}

impl<T: Send + 'static> Calls<T> {
    /// Also gives a receiver that resolves once the last batch is answered.
    pub(super) fn new(
        batches: UnboundedReceiver<CallDelivery>,
        handle: Handle,
    ) -> (Self, oneshot::Receiver<()>) {
        let (end_signal, ended) = oneshot::channel();
        (Self { batches, handle, end_signal: Some(Arc::new(end_signal)), results: PhantomData }, ended)
    }

    /// The next batch for which a caller still waits, or `None` once the pipeline has stopped. Dropping the future
    /// loses no batch.
    pub async fn next(&mut self) -> Option<CallBatch<T>> {
        loop {
            let delivery = std::future::poll_fn(|cx| {
                let polled = self.batches.poll_recv(cx);
                match polled {
                    Poll::Pending => self.handle.record_wait(cx),
                    Poll::Ready(_) => self.handle.record_delivery(None, self.batches.len()),
                }
                polled
            });
            let Some(CallDelivery { batch, occupancy, .. }) = delivery.await else {
                self.end_signal = None;
                return None;
            };
            if !batch.sender_links.iter().flatten().all(|link| link.is_abandoned()) {
                let end_signal = self.end_signal.clone();
                return Some(CallBatch {
                    batch,
                    _occupancy: occupancy,
                    _end_signal: end_signal,
                    results: PhantomData,
                });
            }
        }
    }
}

/// A batch whose callers wait for its results. Dropping it gives them an error of the kind `Model`.
pub struct CallBatch<T> {
    batch: Batch,
    _occupancy: (Option<Arc<OccupancyGuard>>, Option<OccupancyGuard>),
    _end_signal: Option<EndSignal>,
    results: PhantomData<fn(T)>,
}

impl<T> CallBatch<T> {
    /// The batch. Its valid rows come first, and any padding after them.
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// The link to the caller of each valid row. A caller with several regions has consecutive rows.
    fn callers(&self) -> Vec<&Arc<SenderLink>> {
        self.batch.sender_links.iter().flatten().collect()
    }

    /// Gives every caller an error of the kind `Model`, whose source is `cause`.
    pub fn fail(self, cause: impl Into<BoxError>) {
        let cause: BoxError = cause.into();
        let error = error!(Model, "the model failed: {cause}").with_source(cause);
        tracing::warn!("{}", error.message());
        self.fail_with(&error);
    }

    fn fail_with(&self, error: &Error) {
        for caller in self.callers() {
            caller.answer(|| Err(error.clone()));
        }
    }
}

impl<T: Send + 'static> CallBatch<T> {
    /// Gives each caller the results of its rows. There must be one for each row, with the padding or without.
    pub fn answer(self, results: Vec<T>) {
        let batch = &self.batch;
        if ![batch.len(), batch.valid_rows()].contains(&results.len()) {
            let cause = format!(
                "it must give one result for each of {} rows, and gave {}",
                batch.len(),
                results.len()
            );
            return self.fail(cause);
        }
        let mut replies = results.into_iter().enumerate().map(|(row, value)| Reply::new(value, batch, row));
        for rows in self.callers().chunk_by(|a, b| Arc::ptr_eq(a, b)) {
            let own = Vec::from_iter(replies.by_ref().take(rows.len()));
            rows[0].answer(|| Ok(Box::new(own)));
        }
    }
}

impl<T> Drop for CallBatch<T> {
    fn drop(&mut self) {
        self.fail_with(&error!(Model, "the model dropped the batch without an answer"));
    }
}

impl<T> fmt::Debug for Calls<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("ready", &self.batches.len()).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for CallBatch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallBatch").field(&self.batch).finish()
    }
}
