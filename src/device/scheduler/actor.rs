//! The scheduler's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::backlog::{JobBacklog, LANES};
use super::lane::SchedulerLane;
use super::{HOUSEKEEPING, SchedulerInbox, SchedulerMessage, Submission};
use crate::base::error::Result;
use crate::device::backend::Backend;
use crate::device::{Job, JobReport, priority};
use crate::runtime::stage::panicked;

/// Completion is polled, and only while jobs run. On NVIDIA's driver a blocking wait spins, and a
/// callback comes up to 20 ms late.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// The state of the scheduler's thread.
pub struct SchedulerActor {
    inbox: Arc<SchedulerInbox>,
    backlog: JobBacklog<Submission>,
    lanes: Vec<SchedulerLane>,
    /// The clients that were granted real-time priority. The thread keeps it while there is one.
    realtime_clients: usize,
    stopping: bool,
}

impl SchedulerActor {
    pub fn new(backend: &dyn Backend, inbox: Arc<SchedulerInbox>) -> Result<Self> {
        let queues = backend.queues(LANES)?.into_iter().enumerate();
        let lanes = queues.map(|(index, queue)| SchedulerLane::new(index, queue)).collect();
        Ok(Self { inbox, backlog: JobBacklog::new(), lanes, realtime_clients: 0, stopping: false })
    }

    pub fn run(mut self) {
        crate::runtime::turns::prefer_short_turns();
        while !(self.stopping && self.lanes.iter().all(SchedulerLane::is_free)) {
            // After a panic the thread goes on, to answer every job with the error.
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.run_once())) {
                self.inbox.retire(panicked("GPU scheduler", &*panic));
                self.inbox.send(SchedulerMessage::Wake);
            }
        }
    }

    /// Takes new messages, collects the jobs that have ended, and fills the free lanes.
    fn run_once(&mut self) {
        for message in self.receive() {
            self.handle(message);
        }
        for lane in 0..self.lanes.len() {
            if let Some((submission, outcome)) = self.lanes[lane].poll() {
                self.finish(submission, outcome);
            }
        }
        while let Some(lane) = self.lanes.iter().position(SchedulerLane::is_free)
            && let Some(submission) = self.backlog.pop(Instant::now())
        {
            match self.inbox.fault.get().filter(|_| submission.client != HOUSEKEEPING).cloned() {
                Some(fault) => self.finish(submission, Err(fault)),
                None if submission.reply.as_ref().is_some_and(|reply| reply.is_canceled()) => {
                    self.backlog.finished(submission.client, Instant::now());
                    release(submission.job, &submission.busy);
                }
                None => self.lanes[lane].start(submission),
            }
        }
    }

    /// Waits for messages: without end while all lanes are free, and otherwise until the next poll.
    fn receive(&self) -> Vec<SchedulerMessage> {
        let arrived = &self.inbox.arrived;
        let is_empty = |messages: &mut Vec<SchedulerMessage>| messages.is_empty();
        let messages = self.inbox.messages.lock().unwrap_or_else(PoisonError::into_inner);
        let mut messages = if self.lanes.iter().all(SchedulerLane::is_free) {
            arrived.wait_while(messages, is_empty).unwrap_or_else(PoisonError::into_inner)
        } else {
            arrived
                .wait_timeout_while(messages, POLL_INTERVAL, is_empty)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        };
        std::mem::take(&mut messages)
    }

    fn handle(&mut self, message: SchedulerMessage) {
        match message {
            SchedulerMessage::Run(submission) => {
                self.backlog.push(submission.client, submission, Instant::now())
            }
            SchedulerMessage::RaisePriority(reply) => {
                let raised = priority::set(true);
                self.realtime_clients += usize::from(raised.is_ok());
                let _ = reply.send(raised);
            }
            SchedulerMessage::LowerPriority => {
                self.realtime_clients -= 1;
                if self.realtime_clients == 0 {
                    let _ = priority::set(false);
                }
            }
            SchedulerMessage::Wake => {}
            SchedulerMessage::Stop => self.stopping = true,
        }
    }

    /// Drops a job, and then sends its outcome to its client.
    fn finish(&mut self, submission: Submission, outcome: Result<JobReport>) {
        self.backlog.finished(submission.client, Instant::now());
        self.inbox.retire_if_faulty(&outcome);
        release(submission.job, &submission.busy);
        if let Some(reply) = submission.reply {
            let _ = reply.send(outcome);
        }
    }
}

/// Drops a job. The last owner of an imported frame runs its sender's callback, which must not happen on a thread with
/// real-time priority, so such frames are dropped on a thread of their own. Their client is `busy` until then.
fn release(mut job: Job, busy: &Option<Arc<()>>) {
    let last_owned: Vec<_> = job.imported_frames.drain(..).filter_map(Arc::into_inner).collect();
    drop(job);
    if !last_owned.is_empty() {
        let held = (last_owned, busy.clone());
        _ = std::thread::Builder::new().name("feedmill-return".into()).spawn(move || drop(held));
    }
}
