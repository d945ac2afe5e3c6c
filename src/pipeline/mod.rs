//! A running pipeline, as its consumer holds it.

mod benchmark;
mod cameras;
#[cfg(test)]
mod fault_tests;
mod handle;
mod launch;
mod monitor;
mod serving;
mod statistics;
mod summary;
mod tensors;
#[cfg(all(test, feature = "video"))]
mod video_tests;

use std::pin::Pin;
use std::task::{Context, Poll};

pub use benchmark::Benchmark;
use futures::stream::{FusedStream, Stream};
pub use handle::Handle;
pub use serving::{Call, CallBatch, Calls, Reply, Service};
pub use statistics::{
    Decoded, DeviceStatistics, MemoryStatistics, SinkStatistics, StageStatistics, Statistics, Times,
};
pub use summary::Summary;
pub use tensors::TensorInfo;

use crate::base::error::{Result, error};
use crate::data::checkpoint::Checkpoint;
use crate::device::Device;
use crate::runtime::queue::Receiver;
use crate::runtime::stage::StageMessage;
use crate::source::live::{Sender, SenderFactory};
use crate::spec::{Config, SinkConfig, Spec};
use crate::stages::{CallDelivery, Delivery};
use crate::tensor::Batch;

/// A running pipeline: a [`Stream`] of batches that works on any executor.
///
/// After an error the stream ends. Dropping the pipeline stops it, without blocking.
pub struct Pipeline {
    batches: Receiver<StageMessage<Delivery>>,
    handle: Handle,
    dataset_guard: std::sync::Arc<handle::DatasetGuard>,
    summary: Summary,
    senders: Option<SenderFactory>,
    /// The batches for a served function, until one is served.
    calls: Option<tokio::sync::mpsc::UnboundedReceiver<CallDelivery>>,
    mixes_rows: bool,
    batch_size: usize,
    pub(crate) sink: SinkSetup,
    /// Whether the consumer has been given the end of the stream, or an error.
    ended: bool,
}

/// What a sink needs to know of its pipeline, beside the summary.
#[derive(Clone)]
pub struct SinkSetup {
    pub config: Option<SinkConfig>,
    /// The pipeline's name in metrics.
    pub name: String,
    /// Whether the pipeline began at a checkpoint.
    pub is_resumed: bool,
}

impl Pipeline {
    /// Checks the description, lists the source, compiles what is needed, and begins to prefetch.
    /// All of that happens on the pipeline's own thread.
    pub async fn start(spec: Spec) -> Result<Self> {
        launch::launch(Config::new(&spec)?, crate::control::find_device).await
    }

    /// [`Pipeline::start`] for code that is not async.
    pub fn start_blocking(spec: Spec) -> Result<Self> {
        pollster::block_on(Self::start(spec))
    }

    /// The next batch, or `None` at the end. Dropping the future loses no batch.
    pub async fn try_next(&mut self) -> Result<Option<Batch>> {
        std::future::poll_fn(|cx| self.poll_batch(cx)).await.transpose()
    }

    /// The batches as a blocking iterator. Leaving it early leaves the pipeline running.
    pub fn iter(&mut self) -> Batches<'_> {
        Batches(self)
    }

    /// What the pipeline reads and yields: the tensors and their shapes, the classes and the counts.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Where the next batch stands. After an epoch's last batch, that is the start of the next epoch, unless
    /// an archive without counts is about to drop the rest.
    pub fn position(&self) -> crate::data::position::Position {
        self.handle.progress().cursor().position
    }

    /// The samples still to come in this shard, failures included. `None` if there is no end, or it is not known.
    pub fn remaining(&self) -> Option<u64> {
        let Some(cursor) = self.cursor() else { return Some(0) };
        let progress = self.handle.progress();
        let later =
            progress.feed.outline().dealt?.saturating_mul(progress.epochs? - cursor.position.epoch - 1);
        Some(later.saturating_add(progress.feed.remaining(&cursor)?))
    }

    /// The samples still to come in the next batch's epoch. `None` if that epoch is endless, or its end not known.
    pub fn remaining_in_epoch(&self) -> Option<u64> {
        self.cursor().map_or(Some(0), |cursor| self.handle.progress().feed.remaining(&cursor))
    }

    /// The feed's position after the last batch taken, or `None` at the end of the stream.
    fn cursor(&self) -> Option<crate::data::position::Cursor> {
        let progress = self.handle.progress();
        let is_over = |epoch: u64| {
            self.ended || progress.is_stopped() || progress.epochs.is_some_and(|epochs| epoch >= epochs)
        };
        Some(progress.cursor()).filter(|cursor| !is_over(cursor.position.epoch))
    }

    /// Discards what is prefetched and goes to the start of `epoch`, counted from 0. This also
    /// restarts a stream that has ended or failed. A live source cannot go back.
    pub fn reset(&mut self, epoch: u64) -> Result<()> {
        let progress = self.handle.progress();
        if progress.is_stopped() {
            return Err(error!(Usage, "the pipeline has been stopped").with_help("start a new one"));
        }
        if self.summary.is_live {
            return Err(
                error!(Usage, "a live source has no epochs to go to").with_help("start a new pipeline")
            );
        }
        if let Some(epochs) = self.summary.epochs.filter(|&epochs| epoch >= epochs) {
            return Err(error!(
                Usage,
                "cannot go to epoch {epoch}: the pipeline has {epochs}, counted from 0"
            )
            .with_help("raise `epochs`, or set it to \"forever\""));
        }
        progress.reset(epoch);
        self.ended = false;
        Ok(())
    }

    /// A sender for a `push` source. The stream ends when all that were given out are dropped.
    pub fn sender(&mut self) -> Result<Sender> {
        let not_push =
            || error!(Usage, "the source is {}, and only `push` has a sender", self.summary.source);
        self.senders.as_mut().ok_or_else(not_push)?.next()
    }

    /// The state after the last batch that was taken, for [`Spec::resume`].
    pub fn checkpoint(&self) -> Checkpoint {
        self.handle.checkpoint_of(&self.dataset_guard)
    }

    /// The device that the pipeline runs on, while it runs. `None` on the CPU path.
    pub fn device(&self) -> Option<Device> {
        self.handle.device()
    }

    /// A handle for other tasks and threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Where the time has gone so far.
    pub fn statistics(&self) -> Statistics {
        self.handle.statistics()
    }

    /// Stops, and waits until the pipeline has let go of its memory and its device.
    pub async fn shutdown(self) -> Result<()> {
        let handle = self.handle();
        drop(self);
        handle.shutdown().await
    }

    /// [`Pipeline::shutdown`] for code that is not async.
    pub fn shutdown_blocking(self) -> Result<()> {
        pollster::block_on(self.shutdown())
    }

    /// Takes the next batch of the current generation, and records it as delivered.
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Batch>>> {
        if let Some(senders) = &self.senders {
            senders.record_consumer_thread();
        }
        while !self.ended {
            let Poll::Ready(message) = self.batches.poll_recv(cx) else {
                self.handle.record_wait(cx);
                return Poll::Pending;
            };
            let progress = self.handle.progress();
            let content = match message {
                _ if progress.is_stopped() => Ok(None),
                Some(StageMessage { generation, content, .. }) => match content {
                    Ok(Some(delivery)) if progress.deliver(generation, &delivery.ticket) => {
                        Ok(Some(delivery.batch))
                    }
                    end if progress.is_current(generation) => end.map(|_| None),
                    _ => continue,
                },
                None => Err(error!(Internal, "the pipeline's thread ended unexpectedly")),
            };
            if content.is_err() {
                progress.shutdown.set_failed(true);
            }
            let batch = content.as_ref().ok().and_then(Option::as_ref);
            self.handle.record_delivery(batch, self.batches.len());
            self.ended = batch.is_none();
            return Poll::Ready(content.transpose());
        }
        Poll::Ready(None)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

impl Stream for Pipeline {
    type Item = Result<Batch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_batch(cx)
    }
}

impl FusedStream for Pipeline {
    fn is_terminated(&self) -> bool {
        self.ended
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline")
            .field("source", &self.summary.source)
            .field("next", &self.cursor().map(|cursor| cursor.position))
            .finish()
    }
}

/// The blocking iterator of [`Pipeline::iter`].
#[derive(Debug)]
pub struct Batches<'a>(&'a mut Pipeline);

impl Iterator for Batches<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        pollster::block_on(self.0.try_next()).transpose()
    }
}

impl<'a> IntoIterator for &'a mut Pipeline {
    type Item = Result<Batch>;
    type IntoIter = Batches<'a>;

    fn into_iter(self) -> Batches<'a> {
        self.iter()
    }
}
