//! The loader's inlet. It lets batches in one at a time and in order, each with a prefetch permit and
//! all the memory that it keeps until it is delivered.

use std::cell::Cell;
use std::ops::ControlFlow;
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
use super::loader::{LoaderStage, RowReader};
use super::{StageShared, depth, sizes};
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
    /// One permit for each batch that may be admitted and not yet taken.
    permits: Arc<Semaphore>,
    prefetch: usize,
    /// Whether the consumer has polled in vain since the last [`Self::is_waiting`].
    has_asked: AtomicBool,
    waker: AtomicWaker,
}

impl ConsumerState {
    pub fn new(prefetch: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(prefetch)),
            prefetch,
            has_asked: false.into(),
            waker: AtomicWaker::new(),
        }
    }

    /// Batches that are admitted, or next in line for memory, and not yet taken.
    fn in_flight(&self) -> usize {
        self.prefetch - self.permits.available_permits()
    }

    /// Records that the consumer asked for a batch and got none.
    pub fn record_wait(&self, cx: &Context<'_>) {
        self.waker.register(cx.waker());
        self.has_asked.store(true, Relaxed);
    }

    /// Whether the consumer asked for a batch since the last call. This wakes it: a consumer that still waits then asks
    /// again, and one that has given up, and is busy with the batches that it holds, does not.
    fn is_waiting(&self) -> bool {
        let has_asked = self.has_asked.swap(false, Relaxed);
        self.waker.wake();
        has_asked
    }
}

/// The stream of admitted batches, which begins anew with each generation.
pub struct Admission {
    state: Rc<AdmissionState>,
    messages: LocalBoxStream<'static, StageMessage<AdmittedBatch>>,
}

/// The part of admission that outlives a generation.
struct AdmissionState {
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
        let state = Rc::new(AdmissionState {
            shared,
            supervisor,
            intake: Mutex::new(intake),
            consumer,
            activity: Cell::new(Activity::Blocked),
        });
        let mut inlet = Self { state, messages: stream::pending().boxed_local() };
        inlet.reset(0);
        inlet
    }
}

impl Inlet<AdmittedBatch> for Admission {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<StageMessage<AdmittedBatch>>> {
        self.messages.poll_next_unpin(cx)
    }

    fn waiting(&self) -> Activity {
        self.state.activity.get()
    }

    fn reset(&mut self, generation: u64) {
        self.state.activity.set(Activity::Blocked);
        let admission = self.state.clone();
        let messages = stream::unfold(Some((0, None)), move |state: Option<(u64, Option<Position>)>| {
            let admission = admission.clone();
            async move {
                let (sequence, last) = state?;
                let outcome =
                    AssertUnwindSafe(admit(&admission, last, generation, sequence)).catch_unwind().await;
                admission.activity.set(Activity::Blocked);
                let content = outcome.unwrap_or_else(|panic| Err(panicked(LoaderStage::NAME, &*panic)));
                let next = match &content {
                    Ok(Some(batch)) => Some((sequence + 1, Some(batch.state.ticket.position))),
                    Ok(None) | Err(_) => None,
                };
                Some((StageMessage { generation, sequence, content }, next))
            }
        });
        // The stages stay up after the end, since a reset may follow.
        self.messages = messages.chain(stream::pending()).boxed_local();
    }
}

/// Admits the batch after the one at `last`. `None` at the end of the stream.
async fn admit(
    admission: &AdmissionState,
    mut last: Option<Position>,
    generation: u64,
    sequence: u64,
) -> Result<Option<AdmittedBatch>> {
    loop {
        match try_admit(admission, last, generation, sequence).await? {
            ControlFlow::Break(batch) => return Ok(batch),
            ControlFlow::Continue(refused) => last = Some(refused),
        }
    }
}

/// As [`admit`]. If a batch of requests finds no memory, it tells their callers, and gives that batch's position.
async fn try_admit(
    admission: &AdmissionState,
    last: Option<Position>,
    generation: u64,
    sequence: u64,
) -> Result<ControlFlow<Option<AdmittedBatch>, Position>> {
    let AdmissionState { shared, supervisor, intake, consumer, activity } = admission;
    let permit = consumer.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
    let (executor, ticket, compiled) = loop {
        activity.set(if shared.is_live() { Activity::Starved } else { Activity::Working });
        let Some((ticket, compiled)) = intake.lock().await.next(last).await? else {
            return Ok(ControlFlow::Break(None));
        };
        activity.set(Activity::Working);
        let executor = supervisor.executor().await?;
        if !shared.is_live() || compiled.footprint.fixed.is_some() {
            break (executor, ticket, compiled);
        }
        // Nobody chooses what arrives, so sizes that differ must not end a live run.
        let reader =
            RowReader { shared, executor: &executor, ticket: &ticket, compiled: &compiled, sequence };
        let run_lengths = sizes::run_lengths(reader).await?;
        if run_lengths.len() == 1 {
            let compiled = compiled.with_rows(ticket.rows);
            break (executor, ticket, compiled);
        }
        shared.progress.replace_ticket(&ticket, ticket.split(&run_lengths, shared.config.order.last_batch));
    };
    let reader = RowReader { shared, executor: &executor, ticket: &ticket, compiled: &compiled, sequence };
    let (shapes, failures) = match &compiled.footprint.fixed {
        Some(shapes) => (shapes.clone(), Default::default()),
        None => sizes::batch_shapes(reader).await?,
    };
    let shapes = depth::admitted_shapes(shared, &executor, &compiled, shapes);
    activity.set(Activity::Blocked);
    let budgets = &executor.budgets;
    let peak = compiled.footprint.peak(&shapes, executor.device().is_some());
    if compiled.graph.has_padding() && !peak.fits(budgets.room()) {
        let needed = ByteSize(peak.host.max(peak.device));
        let size = shapes.iter().max_by_key(|shape| shape.bytes()).expect("there is a view");
        return Err(error!(
            Overload,
            "a batch that is padded to {size} needs {needed}, more than `limits.memory` leaves for it"
        )
        .with_help("raise that limit, lower `batch_size`, or give `resize` a `max_size`"));
    }
    budgets.large_file.age();
    // Short batches take as much as full ones, so that the pool has few sizes.
    let guessed = shared.reader.typical_file_bytes.load(Relaxed) * compiled.footprint.rows as u64 * 5 / 4;
    let known: Option<u64> =
        ticket.picks.iter().map(|pick| Some(ticket.samples.decoded_bytes(pick.index)? + 64)).sum();
    let expected = known.unwrap_or(guessed);
    // Under a limit, files that are encoded at any size take half the room of those that are read.
    let is_bounded = compiled.encodes_each_sample && shared.config.limits.memory.is_some();
    let encoded_bytes = if is_bounded { budgets.max_files / 2 } else { 0 };
    let file_bytes = expected
        .next_power_of_two()
        .max(MIN_FILES)
        .min(budgets.max_files - encoded_bytes)
        .min(budgets.batches.limit() - peak.host - encoded_bytes);
    let host_bytes = peak.host + file_bytes + encoded_bytes;
    let reserve_both = async {
        let host = reserve(&executor, consumer, &budgets.batches, host_bytes, u64::MAX).await?;
        let capacity = executor.device_capacity();
        Result::<_>::Ok((
            host,
            reserve(&executor, consumer, &budgets.device_batches, peak.device, capacity).await?,
        ))
    };
    let (host, device) = match reserve_both.await {
        Err(no_room) if ticket.is_requests() => {
            for caller in (0..ticket.picks.len()).filter_map(|row| ticket.sender_link(row)) {
                caller.answer(|| Err(no_room.clone()));
            }
            shared.progress.deliver(generation, &ticket);
            return Ok(ControlFlow::Continue(ticket.position));
        }
        reservations => reservations?,
    };
    let layout = Arc::new(compiled.footprint.layout(shapes));
    let state = BatchState {
        shared: shared.clone(),
        executor,
        generation,
        sequence,
        permit,
        memory: BatchMemory { footprint: compiled.footprint.clone(), layout, host, device },
        compiled,
        sizing_row: (0..).find(|row| !failures.contains_key(row)).unwrap_or(0),
        failures: RowFailures::new(failures, ticket.is_requests()),
        fields: vec![Default::default(); ticket.picks.len()],
        max_row_bytes: if is_bounded { encoded_bytes / ticket.picks.len() as u64 } else { u64::MAX },
        ticket,
        selections: Default::default(),
        metas: Vec::new(),
        pixels: Vec::new(),
        files: Vec::new(),
    };
    Ok(ControlFlow::Break(Some(AdmittedBatch { state: Box::new(state), file_bytes })))
}

/// Awaits `bytes` of a budget. Only the consumer may be able to free them, while it is itself waiting for a batch. If
/// the pipeline has no memory limit, the budget then grows, up to `capacity`. Otherwise the wait is an error after
/// `limits.stall_timeout`.
async fn reserve(
    executor: &Executor,
    consumer: &ConsumerState,
    budget: &Budget,
    bytes: u64,
    capacity: u64,
) -> Result<Reservation> {
    const CHECKS: u32 = 8;
    const MIN_INTERVAL: Duration = Duration::from_millis(10);
    let mut reservation = pin!(budget.reserve(bytes));
    let limits = executor.shared.config.limits;
    let mut stalled_checks = 0;
    while stalled_checks <= CHECKS {
        let can_grow = limits.memory.is_none() && budget.limit().saturating_add(bytes) <= capacity;
        let interval = if can_grow { MIN_INTERVAL } else { MIN_INTERVAL.max(limits.stall_timeout / CHECKS) };
        if let Ok(reservation) = tokio::time::timeout(interval, &mut reservation).await {
            return Ok(reservation);
        }
        let awaits_buffers = executor.awaits_buffers();
        stalled_checks += u32::from(consumer.in_flight() == 1 && consumer.is_waiting() && !awaits_buffers);
        // The first sign of a wait may be from before the consumer got its last batch.
        if can_grow && stalled_checks >= 2 {
            budget.raise(capacity.min(budget.limit() + bytes * consumer.prefetch as u64));
            stalled_checks = 0;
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
