//! The part of a pipeline that other tasks can hold.

use std::sync::{Arc, OnceLock, Weak};
use std::task::Context;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use serde_json::Value;

use super::statistics::{Statistics, StatisticsReader};
use crate::base::error::{Result, error};
use crate::control::{DeviceSupervisor, PipelineProgress, When};
use crate::data::checkpoint::Checkpoint;
use crate::data::position::Position;
use crate::device::Device;
use crate::exec::balance::DecodeBalance;
use crate::source::Feed;
use crate::spec::{Param, Spec};
use crate::stages::ConsumerState;
use crate::store::SinkHealth;
use crate::tensor::Batch;

/// Watches, changes and stops a pipeline from any task or thread. It does not keep the pipeline running.
#[derive(Clone)]
pub struct Handle(Arc<HandleShared>);

/// The keys of the samples that a pipeline left undelivered, or the error of its shutdown.
pub(super) type ShutdownOutcome = Result<Arc<Vec<String>>>;

/// Keeps the source's dataset for as long as the pipeline or its thread exists.
pub(super) struct DatasetGuard(pub Arc<dyn Feed>);

impl Drop for DatasetGuard {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// What all clones of a handle share. It keeps neither the dataset nor the device alive.
struct HandleShared {
    dataset_guard: Weak<DatasetGuard>,
    progress: Arc<PipelineProgress>,
    supervisor: Weak<DeviceSupervisor>,
    /// Resolves once the pipeline's thread has cleaned up.
    ended: Shared<oneshot::Receiver<ShutdownOutcome>>,
    consumer: Arc<ConsumerState>,
    balance: Arc<DecodeBalance>,
    statistics: StatisticsReader,
    spec: Spec,
    /// What a checkpoint stores to recognise the pipeline. The first checkpoint computes it.
    identity: OnceLock<Value>,
    /// This shard's index, and the number of shards.
    shard: (u64, u64),
}

impl Handle {
    pub(super) fn new(
        supervisor: &Arc<DeviceSupervisor>,
        dataset_guard: &Arc<DatasetGuard>,
        consumer: Arc<ConsumerState>,
        ended: oneshot::Receiver<ShutdownOutcome>,
    ) -> Self {
        Self(Arc::new(HandleShared {
            progress: supervisor.progress.clone(),
            supervisor: Arc::downgrade(supervisor),
            dataset_guard: Arc::downgrade(dataset_guard),
            ended: ended.shared(),
            consumer,
            balance: supervisor.shared.balance.clone(),
            statistics: StatisticsReader::new(supervisor),
            spec: supervisor.shared.config.spec.clone(),
            identity: OnceLock::new(),
            shard: (supervisor.shared.config.order.shard, supervisor.shared.config.order.shards),
        }))
    }

    /// Where the time has gone since the start, or since [`Handle::clear_statistics`].
    pub fn statistics(&self) -> Statistics {
        self.0.statistics.read()
    }

    /// The state after the last batch that the consumer took, for [`Spec::resume`]. It works after a stop too. A
    /// pipeline's first checkpoint reads every key of the source, so it cannot be taken once the pipeline is dropped.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        match (self.0.dataset_guard.upgrade(), self.0.identity.get()) {
            (Some(dataset_guard), _) => Ok(self.checkpoint_of(&dataset_guard)),
            (None, Some(identity)) => {
                Ok(Checkpoint::new(identity.clone(), self.0.shard, self.0.progress.checkpoint_state()))
            }
            (None, None) => Err(error!(Usage, "the pipeline has been dropped, and its source with it")
                .with_help("take one checkpoint before that; later ones do not need the source")),
        }
    }

    /// A checkpoint, for a caller that keeps the dataset alive.
    pub(super) fn checkpoint_of(&self, dataset_guard: &DatasetGuard) -> Checkpoint {
        let identity = self.0.identity.get_or_init(|| self.0.spec.identity(dataset_guard.0.identity()));
        Checkpoint::new(identity.clone(), self.0.shard, self.0.progress.checkpoint_state())
    }

    /// Starts the statistics afresh, for example after a warm-up.
    pub fn clear_statistics(&self) {
        self.0.statistics.clear();
    }

    /// Changes an operator's parameter, and gives the first batch that has the new value. `key` is
    /// `"ops.0.size"`, or `"ops.crop.size"` for the operator with that id.
    ///
    /// Prefetched batches from there on are made again. A refused change leaves everything as it was.
    pub fn set(&self, key: &str, value: impl Into<Param>, when: When) -> Result<Position> {
        self.set_all([(key, value.into())], when)
    }

    /// As [`Handle::set`], for several changes that hold from the same batch, all or none.
    pub fn set_all(
        &self,
        changes: impl IntoIterator<Item = (impl Into<String>, Param)>,
        when: When,
    ) -> Result<Position> {
        self.supervisor()?
            .change(changes.into_iter().map(|(key, value)| (key.into(), value.0)).collect(), when)
    }

    /// Fails once the pipeline has been stopped.
    pub(super) fn supervisor(&self) -> Result<Arc<DeviceSupervisor>> {
        let supervisor = self.0.supervisor.upgrade().filter(|_| !self.0.progress.is_stopped());
        supervisor.ok_or_else(|| error!(Usage, "the pipeline has been stopped").with_help("start a new one"))
    }

    /// Ends the stream at once, without waiting. Prefetched batches are discarded, and requests get an error.
    pub fn stop(&self) {
        self.0.progress.stop();
    }

    /// Stops, and waits until the stages have let go of their memory and the device. It does not
    /// wait for a read that is stuck.
    pub async fn shutdown(&self) -> Result<()> {
        self.stop();
        self.shutdown_outcome().await.map(drop)
    }

    /// Takes no more samples from now on, and shuts down once those under way are delivered, or after `timeout`.
    /// The consumer must go on taking batches meanwhile. The future gives the keys of the samples that were
    /// abandoned, and need not be awaited.
    pub fn drain(&self, timeout: Duration) -> impl Future<Output = Result<Vec<String>>> + Send + use<> {
        self.0.progress.drain(Instant::now() + timeout.min(Duration::from_secs(1 << 30)));
        self.shutdown_outcome().map(|outcome| outcome.map(Arc::unwrap_or_clone))
    }

    fn shutdown_outcome(&self) -> impl Future<Output = ShutdownOutcome> + Send + use<> {
        self.0.ended.clone().map(|outcome| {
            outcome.unwrap_or_else(|_| Err(error!(Internal, "the pipeline's thread panicked")))
        })
    }

    /// The description that the pipeline started with.
    pub(crate) fn spec(&self) -> &Spec {
        &self.0.spec
    }

    pub(crate) fn sink_health(&self) -> Arc<SinkHealth> {
        self.0.statistics.counters.sink.clone()
    }

    /// How often the sink has made its batches durable and acknowledged them.
    #[cfg(feature = "cli")]
    pub(crate) fn sink_commits(&self) -> u64 {
        self.0.statistics.counters.sink.commits.load(std::sync::atomic::Ordering::SeqCst)
    }

    /// How many delivered samples may be unacknowledged before the source stops giving more, if it has such a limit.
    pub(crate) fn max_unacknowledged(&self) -> Option<usize> {
        *self.0.progress.feed.inbox()?.health.max_unacknowledged.lock()
    }

    pub(super) fn progress(&self) -> &PipelineProgress {
        &self.0.progress
    }

    /// The device, while it is open. Only the pipeline's own thread keeps it open, since releasing it can take a while.
    pub(super) fn device(&self) -> Option<Device> {
        self.0.statistics.counters.gauges.lock().open.as_ref()?()
    }

    /// Records that the consumer asked for a batch and got none.
    pub(super) fn record_wait(&self, cx: &Context<'_>) {
        self.0.consumer.record_wait(cx);
        self.0.statistics.record_wait();
    }

    /// Records that the consumer got a batch, or with `None` the end or an error. `ready` batches are left in the
    /// queue.
    pub(super) fn record_delivery(&self, batch: Option<&Batch>, ready: usize) {
        self.0.balance.record_delivery(Instant::now(), ready);
        self.0.statistics.record_delivery(batch);
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").field("stopped", &self.0.progress.is_stopped()).finish()
    }
}
