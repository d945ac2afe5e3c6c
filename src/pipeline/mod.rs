//! A running pipeline, as its consumer holds it.

mod handle;
mod launch;
mod statistics;
mod summary;
mod tensors;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::{FusedStream, Stream};
pub use handle::Handle;
pub use statistics::{Decoded, DeviceStatistics, MemoryStatistics, StageStatistics, Statistics, Times};
pub use summary::Summary;
pub use tensors::TensorInfo;

use crate::batch::Batch;
use crate::error::{Result, error};
use crate::gpu::Device;
use crate::runtime::queue::Receiver;
use crate::runtime::stage::{Control, Parcel};
use crate::source::Schedule;
use crate::spec::{Config, Spec};
use crate::stages::{Delivery, Position, Timeline};

/// A running pipeline: a [`Stream`] of batches that works on any executor.
///
/// After an error the stream ends. Dropping the pipeline stops it, without blocking.
pub struct Pipeline {
    batches: Receiver<Parcel<Delivery>>,
    handle: Handle,
    summary: Summary,
    schedule: Schedule,
    timeline: Arc<Timeline>,
    /// Only the pipeline's own thread keeps the device open, since releasing it can take a while.
    device: Option<Arc<dyn Fn() -> Option<Device> + Send + Sync>>,
    generation: u64,
    first_epoch: u64,
    /// Batches since the start of `first_epoch`.
    taken: u64,
    ended: bool,
}

impl Pipeline {
    /// Checks the description, lists the source, compiles what is needed, and begins to prefetch.
    /// All of that happens on the pipeline's own thread.
    pub async fn start(spec: Spec) -> Result<Self> {
        launch::launch(Config::new(&spec)?).await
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

    /// The samples still to come in this shard, failures included. `None` if there is no end.
    pub fn remaining(&self) -> Option<u64> {
        let Some((epoch, index)) = self.position() else { return Some(0) };
        let later_epochs = self.schedule.order.epochs? - epoch - 1;
        Some(
            self.schedule
                .samples_from(0)?
                .saturating_mul(later_epochs)
                .saturating_add(self.schedule.samples_from(index)?),
        )
    }

    /// The samples still to come in the next batch's epoch. `None` if that epoch is endless.
    pub fn remaining_in_epoch(&self) -> Option<u64> {
        self.position().map_or(Some(0), |(_, index)| self.schedule.samples_from(index))
    }

    fn position(&self) -> Option<(u64, u64)> {
        self.schedule
            .position(self.first_epoch, self.taken)
            .filter(|_| !self.ended && !self.handle.is_stopped())
    }

    /// Discards what is prefetched and goes to the start of `epoch`, counted from 0. This also
    /// restarts a stream that has ended or failed.
    pub fn reset(&mut self, epoch: u64) -> Result<()> {
        if self.handle.is_stopped() {
            return Err(error!(Usage, "the pipeline has been stopped").with_help("start a new one"));
        }
        if let Some(epochs) = self.schedule.order.epochs.filter(|&epochs| epoch >= epochs) {
            return Err(error!(
                Usage,
                "cannot go to epoch {epoch}: the pipeline has {epochs}, counted from 0"
            )
            .with_help("raise `epochs`, or set it to \"forever\""));
        }
        self.timeline.reset(epoch);
        (self.first_epoch, self.taken, self.ended) = (epoch, 0, false);
        self.restart();
        Ok(())
    }

    /// Discards what is prefetched, and has it made again from the next batch on.
    fn restart(&mut self) {
        while self.batches.try_recv().is_some() {}
        self.generation += 1;
        self.handle.send(Control::Reset {
            generation: self.generation,
            epoch: self.first_epoch,
            taken: self.taken,
        });
    }

    /// The device that it runs on, while it runs. `None` on the CPU path.
    pub fn device(&self) -> Option<Device> {
        self.device.as_ref()?()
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

    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Batch>>> {
        while !self.ended {
            let Poll::Ready(parcel) = self.batches.poll_recv(cx) else {
                self.handle.note_wait(cx);
                return Poll::Pending;
            };
            let content = match parcel {
                _ if self.handle.is_stopped() => Ok(None),
                Some(parcel) if parcel.generation < self.generation => continue,
                Some(_)
                    if self
                        .position()
                        .is_some_and(|(epoch, index)| !self.timeline.take(Position { epoch, index })) =>
                {
                    self.restart();
                    continue;
                }
                Some(parcel) => parcel.content.map(|delivery| delivery.map(|delivery| delivery.batch)),
                None => Err(error!(Internal, "the pipeline's thread ended unexpectedly")),
            };
            let batch = content.as_ref().ok().and_then(Option::as_ref);
            self.handle.note_delivery(batch, self.batches.len());
            (self.taken, self.ended) = (self.taken + 1, batch.is_none());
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
            .field("next", &self.position())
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
