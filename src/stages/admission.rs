//! The loader's inlet. It lets batches in one at a time and in order, each with a prefetch permit and
//! all the memory that it keeps until it is delivered.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use bytesize::ByteSize;
use futures::stream::{self, LocalBoxStream};
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};
use tokio::sync::{Mutex, Semaphore};

use super::batch::{AdmittedBatch, BatchState};
use super::loader::{Loader, RowReader};
use super::{StageShared, sizes};
use crate::base::error::{Result, error};
use crate::control::{DeviceSupervisor, TicketIntake};
use crate::data::position::Position;
use crate::exec::{Executor, RowFailures};
use crate::memory::BatchMemory;
use crate::memory::budgets::MIN_FILES;
use crate::runtime::budget::{Budget, Reservation};
use crate::runtime::clock::Activity;
use crate::runtime::stage::{Inlet, Stage, StageMessage, panicked};

/// What admission can see of the consumer.
pub struct ConsumerState {
    /// One for each batch that may be admitted and not yet taken.
    permits: Arc<Semaphore>,
    prefetch: usize,
    asked: AtomicBool,
    waker: AtomicWaker,
}

impl ConsumerState {
    pub fn new(prefetch: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(prefetch)),
            prefetch,
            asked: false.into(),
            waker: AtomicWaker::new(),
        }
    }

    /// Batches that are admitted, or next in line for memory, and not yet taken.
    fn in_flight(&self) -> usize {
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
    gate: Rc<Gate>,
    parcels: LocalBoxStream<'static, StageMessage<AdmittedBatch>>,
}

/// What outlives a generation.
struct Gate {
    shared: Arc<StageShared>,
    supervisor: Arc<DeviceSupervisor>,
    intake: Mutex<TicketIntake>,
    consumer: Arc<ConsumerState>,
    /// Admission mostly waits for room, but it also waits for the source, and where sizes vary it reads a sample.
    activity: Cell<Activity>,
}

impl Admission {
    pub fn new(
        shared: Arc<StageShared>,
        supervisor: Arc<DeviceSupervisor>,
        intake: TicketIntake,
        consumer: Arc<ConsumerState>,
    ) -> Self {
        let gate = Rc::new(Gate {
            shared,
            supervisor,
            intake: Mutex::new(intake),
            consumer,
            activity: Cell::new(Activity::Blocked),
        });
        let mut admission = Self { gate, parcels: stream::pending().boxed_local() };
        admission.reset(0);
        admission
    }
}

impl Inlet<AdmittedBatch> for Admission {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<StageMessage<AdmittedBatch>>> {
        self.parcels.poll_next_unpin(cx)
    }

    fn waiting(&self) -> Activity {
        self.gate.activity.get()
    }

    fn reset(&mut self, generation: u64) {
        self.gate.activity.set(Activity::Blocked);
        let gate = self.gate.clone();
        let parcels = stream::unfold(Some((0, None)), move |state: Option<(u64, Option<Position>)>| {
            let gate = gate.clone();
            async move {
                let (sequence, last) = state?;
                let outcome = AssertUnwindSafe(admit(&gate, last, generation, sequence)).catch_unwind().await;
                gate.activity.set(Activity::Blocked);
                let content = outcome.unwrap_or_else(|panic| Err(panicked(Loader::NAME, &*panic)));
                let next = content
                    .iter()
                    .flatten()
                    .next()
                    .map(|batch| (sequence + 1, Some(batch.state.ticket.position)));
                Some((StageMessage { generation, sequence, content }, next))
            }
        });
        // The stages stay up after the end, since a reset may follow.
        self.parcels = parcels.chain(stream::pending()).boxed_local();
    }
}

/// The batch after the one at `last`.
async fn admit(
    gate: &Gate,
    last: Option<Position>,
    generation: u64,
    sequence: u64,
) -> Result<Option<AdmittedBatch>> {
    let Gate { shared, supervisor, intake, consumer, activity } = gate;
    let permit = consumer.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
    let (executor, ticket, compiled) = loop {
        activity.set(if shared.is_live() { Activity::Starved } else { Activity::Working });
        let Some((ticket, compiled)) = intake.lock().await.next(last).await? else { return Ok(None) };
        activity.set(Activity::Working);
        let executor = supervisor.executor().await?;
        if !shared.is_live() || compiled.footprint.fixed.is_some() {
            break (executor, ticket, compiled);
        }
        // Nobody chooses what arrives, so sizes that differ must not end a live run.
        let reader =
            RowReader { shared, executor: &executor, ticket: &ticket, compiled: &compiled, sequence };
        let lengths = sizes::runs(reader).await?;
        if lengths.len() == 1 {
            let compiled = compiled.with_rows(ticket.rows);
            break (executor, ticket, compiled);
        }
        shared.progress.replace(&ticket, ticket.split(&lengths, shared.config.order.last_batch));
    };
    let reader = RowReader { shared, executor: &executor, ticket: &ticket, compiled: &compiled, sequence };
    let (shapes, failures) = match &compiled.footprint.fixed {
        Some(shapes) => (shapes.clone(), Default::default()),
        None => sizes::of_first(reader).await?,
    };
    activity.set(Activity::Blocked);
    let budgets = &executor.budgets;
    let peak = compiled.footprint.peak(&shapes, executor.device().is_some());
    budgets.large_file.age();
    // Short batches take as much as full ones, so that the pool has few sizes.
    let guessed = shared.reader.typical_file.load(Relaxed) * compiled.footprint.rows as u64 * 5 / 4;
    let known: Option<u64> =
        ticket.picks.iter().map(|pick| Some(ticket.samples.decoded_bytes(pick.index)? + 64)).sum();
    let expected = known.unwrap_or(guessed);
    let files = expected
        .next_power_of_two()
        .clamp(MIN_FILES, budgets.max_files)
        .min(budgets.batches.limit() - peak.host);
    let host = reserve(&executor, consumer, &budgets.batches, peak.host + files, u64::MAX).await?;
    let capacity = executor.device_capacity();
    let device = reserve(&executor, consumer, &budgets.device_batches, peak.device, capacity).await?;
    let layout = Arc::new(compiled.footprint.layout(shapes));
    let state = BatchState {
        shared: shared.clone(),
        executor,
        generation,
        sequence,
        permit,
        memory: BatchMemory { footprint: compiled.footprint.clone(), layout, host, device },
        compiled,
        sized_by: failures.len(),
        failures: RowFailures::new(failures, ticket.is_requests),
        fields: vec![Default::default(); ticket.picks.len()],
        ticket,
        selections: Default::default(),
        metas: Vec::new(),
    };
    Ok(Some(AdmittedBatch { state: Box::new(state), file_bytes: files }))
}

/// Awaits `bytes` of a budget. Where only the consumer can give them back and it is waiting itself, the budget grows
/// up to `capacity` if the pipeline set no limit, and otherwise that is an error after `limits.stall_timeout`.
async fn reserve(
    executor: &Executor,
    consumer: &ConsumerState,
    budget: &Budget,
    bytes: u64,
    capacity: u64,
) -> Result<Reservation> {
    const CHECKS: u32 = 8;
    const SHORTEST: Duration = Duration::from_millis(10);
    let (mut reservation, limits) = (pin!(budget.reserve(bytes)), executor.shared.config.limits);
    let mut stalled = 0;
    while stalled <= CHECKS {
        let can_grow = limits.memory.is_none() && budget.limit().saturating_add(bytes) <= capacity;
        let interval = if can_grow { SHORTEST } else { SHORTEST.max(limits.stall_timeout / CHECKS) };
        if let Ok(reservation) = tokio::time::timeout(interval, &mut reservation).await {
            return Ok(reservation);
        }
        let is_due = executor.awaits_buffers();
        stalled += u32::from(consumer.in_flight() == 1 && consumer.is_waiting() && !is_due);
        // The first sign of a wait may be from before the consumer got its last batch.
        if can_grow && stalled >= 2 {
            budget.raise(capacity.min(budget.limit() + bytes * consumer.prefetch as u64));
            stalled = 0;
        }
    }
    let held = ByteSize(budget.limit());
    let error = match limits.memory.map(ByteSize) {
        Some(limit) => error!(
            Overload,
            "the batches that the consumer holds leave no room for another under `limits.memory` ({limit}, of which batches may take {held})"
        ),
        None => error!(Overload, "the batches that the consumer holds fill the device's memory ({held})"),
    };
    Err(error.with_help("drop each batch and its image tensors before you ask for more, copy out what you keep, or raise the limit"))
}
