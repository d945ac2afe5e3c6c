//! Runs a sink on a thread: it retries, commits in time, and acknowledges what is durable.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use futures::{FutureExt, Stream, StreamExt};
use metrics::{counter, histogram};
use tokio_util::sync::DropGuard;

use super::BatchSink;
use super::open::RunInfo;
use crate::base::error::{Error, Result, error, panic_text};
use crate::pipeline::{Handle, Pipeline};
use crate::store::Retries;
use crate::tensor::{Batch, PendingAcks};

/// A sink is committed once this many samples wait for their acknowledgement, which bounds what is kept of them.
const MAX_PENDING: usize = 100_000;

/// What the thread is asked to do.
enum Command {
    Write(Box<Batch>),
    Commit,
    Finish,
}

/// Stores one pipeline's batches in a sink, and acknowledges each sample once its output is durable.
///
/// A sink that is slow or down holds [`SinkWriter::write`] back. End with [`SinkWriter::close`]: what a dropped
/// writer still holds gets one more try, which the end of the process cuts short.
pub struct SinkWriter {
    commands: mpsc::Sender<(Command, oneshot::Sender<()>)>,
    /// Resolves to the error that has ended the writing.
    failure: Shared<oneshot::Receiver<Error>>,
    is_committed: Arc<AtomicBool>,
    _ends_retries: DropGuard,
}

impl SinkWriter {
    /// A writer for a sink of your own, which is retried without end.
    pub fn new(sink: impl BatchSink, pipeline: &Pipeline) -> Result<Self> {
        Self::start(Box::new(sink), &RunInfo::of(pipeline), None)
    }

    pub(super) fn start(
        sink: Box<dyn BatchSink>,
        run: &RunInfo,
        retry_for: Option<Duration>,
    ) -> Result<Self> {
        let (commands, queue) = mpsc::channel();
        let (failed, failure) = oneshot::channel();
        let retries = Retries { retry_for, stop: Default::default(), health: run.handle.sink_health() };
        let is_committed = Arc::new(AtomicBool::new(true));
        let _ends_retries = retries.stop.clone().drop_guard();
        let mut thread = SinkThread {
            sink,
            retries,
            handle: run.handle.clone(),
            name: run.setup.name.clone(),
            pending: None,
            is_committed: is_committed.clone(),
        };
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let run = move || {
            let _dispatch = tracing::dispatcher::set_default(&dispatch);
            let outcome = catch_unwind(AssertUnwindSafe(|| thread.run(&queue)))
                .unwrap_or_else(|panic| Err(error!(Internal, "the sink panicked: {}", panic_text(&*panic))));
            // The samples that were not stored go back to their source before anyone hears of it.
            drop(thread);
            if let Err(Err(unheard)) = outcome.map_err(|error| failed.send(error)) {
                tracing::error!("the sink has not stored its last batches: {}", unheard.message());
            }
        };
        let spawned = std::thread::Builder::new().name("feedmill-sink".into()).spawn(run);
        spawned.map_err(|cause| error!(Internal, "cannot start the sink's thread: {cause}"))?;
        Ok(Self { commands, failure: failure.shared(), is_committed, _ends_retries })
    }

    /// Gives the sink a batch, and commits if the sink is then full. Dropping the future does not withdraw the batch.
    /// After an error, every later call gives the same one.
    pub fn write(&self, batch: &Batch) -> impl Future<Output = Result<()>> + Send + use<> {
        self.send(Command::Write(Box::new(batch.clone())))
    }

    /// Stores `batches` until they end, and then finishes. If one is an error, those before it are still stored.
    pub async fn write_all(&self, batches: impl Stream<Item = Result<Batch>>) -> Result<()> {
        let mut batches = pin!(batches);
        loop {
            let next = match select(batches.next(), pin!(self.failed())).await {
                Either::Left((next, _)) => next,
                Either::Right((failure, _)) => return Err(failure),
            };
            match next {
                Some(Ok(batch)) => self.write(&batch).await?,
                Some(Err(failure)) => return self.commit().await.and(Err(failure)),
                None => return self.finish().await,
            }
        }
    }

    /// Makes all batches so far durable, and acknowledges them. Do this before you save a checkpoint.
    pub fn commit(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.send(Command::Commit)
    }

    /// Commits, and tells the sink that the stream has ended.
    pub fn finish(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.send(Command::Finish)
    }

    /// Commits, and waits until the sink has let go of its folder or connection, so that another run may have it.
    pub async fn close(self) -> Result<()> {
        let committed = self.commit().await;
        let ended = self.failed();
        drop(self);
        ended.await;
        committed
    }

    /// Whether every batch whose write has ended is durable and acknowledged.
    pub fn is_committed(&self) -> bool {
        self.is_committed.load(SeqCst)
    }

    /// Resolves once the writing has ended with an error, which a commit that comes by time may meet between calls.
    pub fn failed(&self) -> impl Future<Output = Error> + Send + use<> {
        self.failure.clone().map(|failure| failure.unwrap_or_else(|_| error!(Closed, "the sink is closed")))
    }

    fn send(&self, command: Command) -> impl Future<Output = Result<()>> + Send + use<> {
        let (done, is_done) = oneshot::channel();
        _ = self.commands.send((command, done));
        let failed = self.failed();
        async move { if is_done.await.is_ok() { Ok(()) } else { Err(failed.await) } }
    }
}

impl std::fmt::Debug for SinkWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SinkWriter").field("is_committed", &self.is_committed()).finish_non_exhaustive()
    }
}

/// The batches since the last commit.
struct PendingBatches {
    since: Instant,
    acks: PendingAcks,
    /// The valid rows.
    samples: usize,
    failures: usize,
}

/// The state of a writer's thread.
struct SinkThread {
    sink: Box<dyn BatchSink>,
    retries: Retries,
    handle: Handle,
    /// The pipeline's name in metrics.
    name: String,
    pending: Option<PendingBatches>,
    is_committed: Arc<AtomicBool>,
}

impl SinkThread {
    /// Carries out commands until the writer is dropped.
    fn run(&mut self, queue: &mpsc::Receiver<(Command, oneshot::Sender<()>)>) -> Result<()> {
        loop {
            let (command, done) = match queue.recv_timeout(self.time_left().unwrap_or(Duration::MAX)) {
                Ok(received) => received,
                Err(RecvTimeoutError::Timeout) => {
                    self.commit()?;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return self.commit(),
            };
            match command {
                Command::Write(batch) => self.write(*batch)?,
                Command::Commit => self.commit()?,
                Command::Finish => {
                    self.commit()?;
                    self.retries.run(|| self.sink.finish())?;
                }
            }
            _ = done.send(());
        }
    }

    /// The time until the pending batches must be committed.
    fn time_left(&self) -> Option<Duration> {
        Some(self.sink.commit_after()?.saturating_sub(self.pending.as_ref()?.since.elapsed()))
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        self.is_committed.store(false, SeqCst);
        self.retries.run(|| self.sink.write(&batch))?;
        let pending = self.pending.get_or_insert_with(|| PendingBatches {
            since: Instant::now(),
            acks: PendingAcks::default(),
            samples: 0,
            failures: 0,
        });
        pending.acks.append(batch.pending_acks());
        pending.samples += batch.valid_rows();
        pending.failures += batch.failures().len();
        drop(batch);
        self.retries.health.pending.store(pending.samples as u64, SeqCst);
        let most = self.handle.max_unacknowledged().unwrap_or(usize::MAX).min(MAX_PENDING);
        if pending.samples + pending.failures >= most
            || self.sink.is_full()
            || self.time_left() == Some(Duration::ZERO)
        {
            self.commit()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let start = Instant::now();
        self.retries.run(|| self.sink.commit())?;
        let labels = [("pipeline", self.name.clone())];
        histogram!("feedmill_sink_commit_seconds", &labels).record(start.elapsed());
        let latency = histogram!("feedmill_latency_seconds", &labels);
        for arrived in pending.acks.arrivals() {
            latency.record(arrived.elapsed());
        }
        counter!("feedmill_sink_samples_total", &labels).increment(pending.samples as u64);
        let health = &self.retries.health;
        health.samples.fetch_add(pending.samples as u64, SeqCst);
        health.pending.store(0, SeqCst);
        pollster::block_on(pending.acks.acknowledge())?;
        health.commits.fetch_add(1, SeqCst);
        self.is_committed.store(true, SeqCst);
        Ok(())
    }
}
