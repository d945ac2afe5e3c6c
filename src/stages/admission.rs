//! The loader's inlet. It lets batches in one at a time and in order, each with a prefetch permit and
//! all the memory that it keeps until it is delivered.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytesize::ByteSize;
use futures::stream::{self, LocalBoxStream};
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};
use tokio::sync::Semaphore;

use super::engine::Engine;
use super::loader::{self, Loader};
use super::shares::MIN_FILES;
use super::timeline::Position;
use super::work::{Handle, Work};
use crate::error::{Result, error};
use crate::runtime::clock::Activity;
use crate::runtime::stage::{Inlet, Parcel, Stage, panicked};
use crate::source::Ticket;

/// What admission can see of the consumer.
pub struct Consumer {
    /// One for each batch that may be admitted and not yet taken.
    permits: Arc<Semaphore>,
    prefetch: usize,
    asked: AtomicBool,
    waker: AtomicWaker,
}

impl Consumer {
    pub fn new(prefetch: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(prefetch)),
            prefetch,
            asked: false.into(),
            waker: AtomicWaker::new(),
        }
    }

    /// Batches that are admitted, or next in line for memory, and not yet taken.
    pub fn in_flight(&self) -> usize {
        self.prefetch - self.permits.available_permits()
    }

    /// Notes that the consumer asked for a batch and got none.
    pub fn waits(&self, cx: &Context<'_>) {
        self.waker.register(cx.waker());
        self.asked.store(true, Relaxed);
    }

    /// Whether it asked since the last call. If it still waits, being woken makes it ask again; one
    /// that has given up its wait, and is busy with the batches that it holds, does not.
    fn is_waiting(&self) -> bool {
        let asked = self.asked.swap(false, Relaxed);
        self.waker.wake();
        asked
    }
}

pub struct Admission {
    engine: Arc<Engine>,
    consumer: Arc<Consumer>,
    /// Admission mostly waits for room, but where sizes vary it also reads a sample.
    activity: Rc<Cell<Activity>>,
    parcels: LocalBoxStream<'static, Parcel<Handle>>,
}

impl Admission {
    pub fn new(engine: Arc<Engine>, consumer: Arc<Consumer>) -> Self {
        let activity = Rc::new(Cell::new(Activity::Blocked));
        let mut admission = Self { engine, consumer, activity, parcels: stream::pending().boxed_local() };
        admission.reset(0, 0, 0);
        admission
    }
}

impl Inlet<Handle> for Admission {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Parcel<Handle>>> {
        self.parcels.poll_next_unpin(cx)
    }

    fn waiting(&self) -> Activity {
        self.activity.get()
    }

    fn reset(&mut self, generation: u64, first_epoch: u64, taken: u64) {
        self.activity.set(Activity::Blocked);
        let (engine, consumer, activity) =
            (self.engine.clone(), self.consumer.clone(), self.activity.clone());
        let parcels = stream::unfold(Some(taken), move |sequence: Option<u64>| {
            let (engine, consumer, activity) = (engine.clone(), consumer.clone(), activity.clone());
            async move {
                let sequence = sequence?;
                let content = match engine.schedule.position(first_epoch, sequence) {
                    Some((epoch, index)) => {
                        let ticket = engine.schedule.ticket(epoch, index);
                        let admitted = admit(&engine, &consumer, &activity, ticket, generation, sequence);
                        let outcome = AssertUnwindSafe(admitted).catch_unwind().await;
                        activity.set(Activity::Blocked);
                        outcome.unwrap_or_else(|panic| Err(panicked(Loader::NAME, &*panic))).map(Some)
                    }
                    None => Ok(None),
                };
                let next = matches!(content, Ok(Some(_))).then_some(sequence + 1);
                Some((Parcel { generation, sequence, content }, next))
            }
        });
        // The stages stay up after the end, since a reset may follow.
        self.parcels = parcels.chain(stream::pending()).boxed_local();
    }
}

async fn admit(
    engine: &Engine,
    consumer: &Consumer,
    activity: &Cell<Activity>,
    ticket: Ticket,
    generation: u64,
    sequence: u64,
) -> Result<Handle> {
    let permit = consumer.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
    activity.set(Activity::Working);
    let version = engine.timeline.admit(Position { epoch: ticket.epoch, index: ticket.index });
    let (sized_by, shapes) = match &version.demand.fixed {
        Some(shapes) => (0, shapes[..].into()),
        None => loader::first_shapes(engine, &ticket, &version, sequence).await?,
    };
    activity.set(Activity::Blocked);
    let (shares, peak) = (&engine.shares, version.demand.peak(&shapes));
    shares.large_file.age();
    let expected = engine.reader.typical_file.load(Relaxed) * ticket.picks.len() as u64 * 5 / 4;
    let files = expected
        .next_power_of_two()
        .clamp(MIN_FILES, shares.max_files)
        .min(shares.batches.limit() - peak.host);
    let memory = async {
        (shares.batches.reserve(peak.host + files).await, shares.device_batches.reserve(peak.device).await)
    };
    let (host, device) = unless_stalled(engine, consumer, memory).await?;
    Ok(Box::new(Work {
        unread: (0..ticket.picks.len()).collect(),
        ticket,
        generation,
        sequence,
        permit,
        version,
        shapes,
        sized_by,
        host,
        device,
        files,
        portion: None,
        large: Vec::new(),
        failures: Default::default(),
        traces: Vec::new(),
        pictures: None,
        gather: None,
        written: None,
    }))
}

/// Awaits memory, unless only the consumer can give it back and it is waiting itself.
async fn unless_stalled<T>(
    engine: &Engine,
    consumer: &Consumer,
    memory: impl Future<Output = T>,
) -> Result<T> {
    const CHECKS: u32 = 8;
    let (mut memory, timeout) = (pin!(memory), engine.config.limits.stall_timeout);
    let interval = (timeout / CHECKS).max(std::time::Duration::from_millis(10));
    let mut stalled = 0;
    while stalled <= CHECKS {
        if let Ok(memory) = tokio::time::timeout(interval, &mut memory).await {
            return Ok(memory);
        }
        stalled += u32::from(consumer.in_flight() == 1 && consumer.is_waiting());
    }
    let limit = ByteSize(engine.shares.on_host().iter().map(|share| share.limit()).sum());
    let limit = engine
        .config
        .limits
        .memory
        .map_or(format!("{limit} by default"), |limit| ByteSize(limit).to_string());
    Err(error!(Overload, "the batches that the consumer holds leave no room for another under `limits.memory` ({limit})")
        .with_help("drop each batch and its image tensors before you ask for more, copy out what you keep, or raise the limit"))
}
