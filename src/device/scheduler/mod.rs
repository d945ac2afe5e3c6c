//! The GPU scheduler: one actor for each device, and the only one that touches its command queues.
//!
//! It may run at real-time priority, where spinning could starve the very thread that it waits for.
//! So it has a thread and a blocking inbox of its own in place of an actix mailbox.

mod actor;
mod backlog;
mod lane;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use futures::channel::oneshot;
use tokio_util::sync::CancellationToken;

use super::backend::Backend;
use super::{Device, Job, JobReport, Priority, Realtime};
use crate::base::error::{Error, ErrorKind, Result, error};

/// The client that stands for the scheduler's own housekeeping.
const HOUSEKEEPING: u64 = 0;

/// The client that all copies out of tensors share. They come from a pipeline's own consumer, so they
/// do not count as its neighbour.
const COPIES: u64 = u64::MAX;

/// A request to the scheduler's thread.
enum SchedulerMessage {
    Run(Submission),
    /// One more client wants real-time priority.
    RaisePriority(mpsc::Sender<std::io::Result<()>>),
    /// A client that had real-time priority has gone.
    LowerPriority,
    /// Has the thread look at its lanes and its backlog again.
    Wake,
    Stop,
}

/// A job on its way through the scheduler.
///
/// Fields drop in order, so a job's buffers are back before its client counts as idle.
struct Submission {
    job: Job,
    client: u64,
    submitted: Instant,
    /// `None` where no one waits for the job.
    reply: Option<oneshot::Sender<Result<JobReport>>>,
    /// A clone of [`SchedulerClient::busy`].
    busy: Option<Arc<()>>,
}

/// What a scheduler's thread shares with its clients.
#[derive(Default)]
struct SchedulerInbox {
    messages: Mutex<Vec<SchedulerMessage>>,
    arrived: Condvar,
    /// The fault that retired the device.
    fault: OnceLock<Error>,
    /// Cancelled once `fault` is set.
    retired: CancellationToken,
}

impl SchedulerInbox {
    fn send(&self, message: SchedulerMessage) {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner).push(message);
        self.arrived.notify_one();
    }

    /// Makes the context unusable for all its clients. Only the first fault is kept.
    fn retire(&self, fault: Error) {
        _ = self.fault.set(fault);
        self.retired.cancel();
    }

    /// Running out of memory is temporary. Any other failure of the device retires its context.
    fn retire_if_faulty<T>(&self, outcome: &Result<T>) {
        if let Some(fault) = outcome.as_ref().err().filter(|error| error.kind() == ErrorKind::Device) {
            self.retire(fault.clone());
        }
    }
}

/// Owns a scheduler's thread. Dropping it waits for the jobs that were posted.
pub struct Scheduler {
    inbox: Arc<SchedulerInbox>,
    thread: Option<JoinHandle<()>>,
}

impl Scheduler {
    pub fn start(backend: &dyn Backend) -> Result<Self> {
        let inbox = Arc::<SchedulerInbox>::default();
        let actor = actor::SchedulerActor::new(backend, inbox.clone())?;
        let thread = std::thread::Builder::new().name("feedmill-gpu".into()).spawn(|| actor.run());
        let thread = thread.map_err(|cause| error!(Internal, "cannot start the GPU scheduler: {cause}"))?;
        Ok(Self { inbox, thread: Some(thread) })
    }

    /// Whether a fault has made the context unusable. All its clients' further jobs then fail.
    pub fn is_retired(&self) -> bool {
        self.inbox.fault.get().is_some()
    }

    /// Runs a job that no one waits for.
    pub fn post(&self, job: Job) {
        let submission =
            Submission { job, client: HOUSEKEEPING, submitted: Instant::now(), reply: None, busy: None };
        self.inbox.send(SchedulerMessage::Run(submission));
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.inbox.send(SchedulerMessage::Stop);
        // A finished job can be the device's last user. It is dropped on the scheduler's thread, which cannot
        // join itself.
        if let Some(thread) = self.thread.take()
            && thread.thread().id() != std::thread::current().id()
        {
            let _ = thread.join();
        }
    }
}

/// One user of a scheduler. Clients are served in turn.
pub struct SchedulerClient {
    device: Device,
    id: u64,
    priority: Priority,
    /// Each of the client's jobs and allocations holds a clone, so the count tells whether any is under way.
    busy: Arc<()>,
}

impl SchedulerClient {
    fn new(device: &Device, id: u64) -> Self {
        Self { device: device.clone(), id, priority: Priority::Off, busy: Arc::default() }
    }

    /// The client for copies out of tensors. See [`COPIES`].
    pub fn for_copies(device: &Device) -> Self {
        Self::new(device, COPIES)
    }

    /// A pipeline's client. Unless `realtime` is off, it asks that the scheduler have real-time priority for as long as
    /// the client lives, and blocks for the answer.
    pub fn with_priority(device: &Device, realtime: Realtime) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(HOUSEKEEPING + 1);
        let mut client = Self::new(device, NEXT.fetch_add(1, Relaxed));
        if realtime == Realtime::Off {
            return Ok(client);
        }
        let (reply, answer) = mpsc::channel();
        client.inbox().send(SchedulerMessage::RaisePriority(reply));
        client.priority = match answer.recv().map_err(|_| stopped())? {
            Ok(()) => Priority::Granted,
            Err(cause) if realtime == Realtime::Required => {
                return Err(error!(Device, "the system denied real-time priority (SCHED_FIFO): {cause}")
                    .with_help("grant CAP_SYS_NICE or `ulimit -r 1`, or set `realtime = \"auto\"`"));
            }
            Err(_) => Priority::Denied,
        };
        Ok(client)
    }

    fn inbox(&self) -> &SchedulerInbox {
        &self.device.0.scheduler.inbox
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// Whether all its jobs and allocations have ended.
    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.busy) == 1
    }

    /// Runs `allocate` on a thread of its own. A driver can take long over it, and the caller's thread also serves the
    /// other batches and the watchdog.
    pub(super) async fn allocate<T: Send + 'static>(
        &self,
        allocate: impl FnOnce(&Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        let device = self.device.clone();
        let busy = self.busy.clone();
        let run = move || {
            let allocated = allocate(&device);
            device.0.scheduler.inbox.retire_if_faulty(&allocated);
            drop(device);
            drop(reply.send(allocated));
            drop(busy);
        };
        let spawned = std::thread::Builder::new().name("feedmill-alloc".into()).spawn(run);
        spawned.map_err(|cause| error!(Internal, "cannot start a thread to allocate: {cause}"))?;
        outcome.await.map_err(|_| error!(Internal, "allocating a buffer panicked"))?
    }

    /// Awaits `future`, or fails once a fault has retired the context. A lost job keeps its memory for ever, so a wait
    /// for memory needs this way out.
    pub async fn unless_retired<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let inbox = self.inbox();
        let output = inbox.retired.run_until_cancelled(future).await;
        output.ok_or_else(|| inbox.fault.get().cloned().unwrap_or_else(stopped))
    }

    /// Runs a job, which has been dropped when the report arrives. Dropping the future withdraws a
    /// job that is not yet with the driver.
    pub async fn run(&self, job: Job) -> Result<JobReport> {
        let (reply, report) = oneshot::channel();
        let busy = Some(self.busy.clone());
        self.inbox().send(SchedulerMessage::Run(Submission {
            job,
            client: self.id,
            submitted: Instant::now(),
            reply: Some(reply),
            busy,
        }));
        report.await.map_err(|_| stopped())?
    }
}

impl Drop for SchedulerClient {
    fn drop(&mut self) {
        if self.priority == Priority::Granted {
            self.inbox().send(SchedulerMessage::LowerPriority);
        }
    }
}

fn stopped() -> Error {
    error!(Internal, "the GPU scheduler has stopped")
}
