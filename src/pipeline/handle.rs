//! The part of a pipeline that other tasks can hold.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Context;

use actix::Recipient;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;

use super::statistics::{Meter, Statistics};
use crate::batch::Batch;
use crate::error::{Result, error};
use crate::runtime::stage::Control;
use crate::spec::Param;
use crate::stages::{Balance, Consumer, Engine, Position, When};

/// Watches, changes and stops a pipeline from any task or thread. It does not keep the pipeline running.
#[derive(Clone)]
pub struct Handle(Arc<Inner>);

struct Inner {
    mailboxes: Vec<Recipient<Control>>,
    stopped: AtomicBool,
    ended: Shared<oneshot::Receiver<Result<()>>>,
    consumer: Arc<Consumer>,
    balance: Arc<Balance>,
    meter: Meter,
    engine: Weak<Engine>,
}

impl Handle {
    pub(super) fn new(
        engine: &Arc<Engine>,
        consumer: Arc<Consumer>,
        mailboxes: Vec<Recipient<Control>>,
        ended: oneshot::Receiver<Result<()>>,
    ) -> Self {
        Self(Arc::new(Inner {
            mailboxes,
            stopped: false.into(),
            ended: ended.shared(),
            consumer,
            balance: engine.balance.clone(),
            meter: Meter::new(engine),
            engine: Arc::downgrade(engine),
        }))
    }

    /// Where the time has gone since the start, or since [`Handle::clear_statistics`].
    pub fn statistics(&self) -> Statistics {
        self.0.meter.read(self.0.consumer.in_flight())
    }

    /// Starts the statistics afresh, for example after a warm-up.
    pub fn clear_statistics(&self) {
        self.0.meter.clear();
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
        let engine = self.0.engine.upgrade().filter(|_| !self.is_stopped());
        let engine = engine
            .ok_or_else(|| error!(Usage, "the pipeline has been stopped").with_help("start a new one"))?;
        engine.change(changes.into_iter().map(|(key, value)| (key.into(), value)).collect(), when)
    }

    /// Ends the stream at once, without waiting. Prefetched batches are discarded.
    pub fn stop(&self) {
        if !self.0.stopped.swap(true, Ordering::SeqCst) {
            self.send(Control::Stop);
        }
    }

    /// Stops, and waits until the stages have let go of their memory and the device. It does not
    /// wait for a read that is stuck.
    pub async fn shutdown(&self) -> Result<()> {
        self.stop();
        self.0.ended.clone().await.unwrap_or_else(|_| Err(error!(Internal, "the pipeline's thread panicked")))
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.stopped.load(Ordering::SeqCst)
    }

    pub(super) fn send(&self, message: Control) {
        self.0.mailboxes.iter().for_each(|mailbox| mailbox.do_send(message));
    }

    pub(super) fn note_wait(&self, cx: &Context<'_>) {
        self.0.consumer.waits(cx);
        self.0.meter.note_wait();
    }

    /// `ready` batches are left in the queue.
    pub(super) fn note_delivery(&self, batch: Option<&Batch>, ready: usize) {
        self.0.balance.note_delivery(ready);
        self.0.meter.note_delivery(batch);
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").field("stopped", &self.is_stopped()).finish()
    }
}
