//! The scheduler's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::backlog::{Backlog, LANES};
use super::lane::Lane;
use super::{HOUSEKEEPING, Inbox, Message, Submission};
use crate::base::error::{ErrorKind, Result};
use crate::device::backend::Backend;
use crate::device::{Job, JobReport, priority};
use crate::runtime::stage::panicked;

/// Completion is polled, and only while jobs run. On NVIDIA's driver a blocking wait spins, and a
/// callback comes up to 20 ms late.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

pub struct Actor {
    inbox: Arc<Inbox>,
    backlog: Backlog<Submission>,
    lanes: Vec<Lane>,
    realtime_clients: usize,
    stopping: bool,
}

impl Actor {
    pub fn new(backend: &dyn Backend, inbox: Arc<Inbox>) -> Result<Self> {
        let queues = backend.queues(LANES)?.into_iter().enumerate();
        let lanes = queues.map(|(index, queue)| Lane::new(index, queue)).collect();
        Ok(Self { inbox, backlog: Backlog::new(), lanes, realtime_clients: 0, stopping: false })
    }

    pub fn run(mut self) {
        crate::runtime::turns::prefer_short_turns();
        while !(self.stopping && self.lanes.iter().all(Lane::is_free)) {
            // After a panic the thread goes on, to answer every job with the error.
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.turn())) {
                let _ = self.inbox.fault.set(panicked("GPU scheduler", &*panic));
            }
        }
    }

    fn turn(&mut self) {
        for message in self.receive() {
            self.handle(message);
        }
        for lane in 0..self.lanes.len() {
            if let Some((submission, outcome)) = self.lanes[lane].poll() {
                self.finish(submission, outcome);
            }
        }
        while let Some(lane) = self.lanes.iter().position(Lane::is_free)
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

    fn receive(&self) -> Vec<Message> {
        let (arrived, is_empty) = (&self.inbox.arrived, |messages: &mut Vec<Message>| messages.is_empty());
        let messages = self.inbox.messages.lock().unwrap_or_else(PoisonError::into_inner);
        let mut messages = if self.lanes.iter().all(Lane::is_free) {
            arrived.wait_while(messages, is_empty).unwrap_or_else(PoisonError::into_inner)
        } else {
            arrived
                .wait_timeout_while(messages, POLL_INTERVAL, is_empty)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        };
        std::mem::take(&mut messages)
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Run(submission) => self.backlog.push(submission.client, submission, Instant::now()),
            Message::Raise(reply) => {
                let raised = priority::set(true);
                self.realtime_clients += usize::from(raised.is_ok());
                let _ = reply.send(raised);
            }
            Message::Lower => {
                self.realtime_clients -= 1;
                if self.realtime_clients == 0 {
                    let _ = priority::set(false);
                }
            }
            Message::Stop => self.stopping = true,
        }
    }

    fn finish(&mut self, submission: Submission, outcome: Result<JobReport>) {
        self.backlog.finished(submission.client, Instant::now());
        // Running out of memory passes. Any other failure retires the context for all its users.
        if let Some(fault) = outcome.as_ref().err().filter(|error| error.kind() == ErrorKind::Device) {
            let _ = self.inbox.fault.set(fault.clone());
        }
        release(submission.job, &submission.busy);
        if let Some(reply) = submission.reply {
            let _ = reply.send(outcome);
        }
    }
}

/// Drops a job. The last owner of an imported frame runs its sender's callback, which must not happen on a thread with
/// real-time priority, so such frames are dropped on a thread of their own. Their client is `busy` until then.
fn release(mut job: Job, busy: &Option<Arc<()>>) {
    let last_owned: Vec<_> = job.loans.drain(..).filter_map(Arc::into_inner).collect();
    drop(job);
    if !last_owned.is_empty() {
        let held = (last_owned, busy.clone());
        _ = std::thread::Builder::new().name("feedmill-return".into()).spawn(move || drop(held));
    }
}
