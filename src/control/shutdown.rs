//! How a pipeline ends: by a stop, by a drain, or by a failure that its callers must be told of.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::PipelineProgress;
use crate::base::error::Error;
use crate::runtime::stage::StageCommand;

/// How far a pipeline is with its stop or its drain.
#[derive(Default)]
pub struct ShutdownState {
    /// Wakes the monitor when a drain begins.
    pub drain_begun: Notify,
    is_stopped: AtomicBool,
    /// Whether the consumer has been given an error, and so takes no more.
    has_failed: AtomicBool,
    /// When the drain times out, if one has begun.
    deadline: Mutex<Option<Instant>>,
    /// The keys of the samples that were dropped from the inbox.
    refused: Mutex<Vec<String>>,
}

impl ShutdownState {
    /// Records whether the consumer has been given an error.
    pub fn set_failed(&self, has_failed: bool) {
        self.has_failed.store(has_failed, SeqCst);
    }

    pub fn is_draining(&self) -> bool {
        self.deadline.lock().is_some()
    }
}

impl PipelineProgress {
    /// Closes the inbox and stops the stages, without waiting. Later calls do nothing.
    pub fn stop(&self) {
        if !self.shutdown.is_stopped.swap(true, SeqCst) {
            self.close_inbox();
            self.send(StageCommand::Stop);
        }
    }

    fn close_inbox(&self) {
        if let Some(inbox) = self.feed.inbox() {
            inbox.close();
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.shutdown.is_stopped.load(SeqCst)
    }

    /// Takes no more samples, and has the monitor stop the pipeline once it is empty, or at the `deadline`.
    pub fn drain(&self, deadline: Instant) {
        // The inbox closes first, so that no sample can arrive once the pipeline has been seen to be empty.
        self.close_inbox();
        let mut earliest = self.shutdown.deadline.lock();
        *earliest = Some(earliest.map_or(deadline, |earlier| earlier.min(deadline)));
        self.shutdown.drain_begun.notify_one();
    }

    /// Whether the drain is over, or `None` if none has begun. Call it on the actors' thread, where no sample can be
    /// on its way from the inbox to the backlog.
    pub fn is_drained(&self) -> Option<bool> {
        let deadline = (*self.shutdown.deadline.lock())?;
        let is_empty = self.in_flight() == 0 && self.feed.inbox().is_none_or(|inbox| inbox.len() == 0);
        Some(is_empty || self.shutdown.has_failed.load(SeqCst) || Instant::now() >= deadline)
    }

    /// Fails every waiting request and all later sends with `reason`. Returns the keys of the undelivered samples.
    pub fn abandon_pending(&self, reason: &Error) -> Vec<String> {
        let mut keys = Vec::new();
        for ticket in self.take_undelivered() {
            for row in 0..ticket.picks.len() {
                if let Some(link) = ticket.sender_link(row) {
                    link.answer(|| Err(reason.clone()));
                }
                keys.push(ticket.key(row));
            }
        }
        for record in self.feed.inbox().into_iter().flat_map(|inbox| inbox.abandon(reason.clone())) {
            if let Some(link) = &record.sender_link {
                link.answer(|| Err(reason.clone()));
            }
            self.shutdown.refused.lock().push(record.key);
        }
        keys.extend(self.shutdown.refused.lock().clone());
        keys
    }
}
