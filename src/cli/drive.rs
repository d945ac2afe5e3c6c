//! Runs a pipeline for a command: a signal stops or drains it, and it is always shut down.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::{Batch, Handle, Pipeline, Spec};

use super::{Failure, Outcome, allocator, signals, terminal};

/// How long a command that got a signal waits for its pipeline to start or to shut down. A listing or the pixel work
/// of one image cannot be interrupted, and may take minutes.
const GRACE: Duration = Duration::from_secs(2);

static DRAIN: OnceLock<Duration> = OnceLock::new();
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static HAS_LEFT_WORK: AtomicBool = AtomicBool::new(false);

pub fn interrupted() -> bool {
    signals::status().is_some()
}

/// Has a signal drain the pipeline, for at most this long, where it would stop it at once.
pub fn drain_on_signal(timeout: Duration) {
    DRAIN.get_or_init(|| timeout);
    signals::catch();
}

/// The exit status of a command that met no error. A signal cuts any command short but a live run, which has no other end.
pub fn status() -> u8 {
    if DRAIN.get().is_some() { 0 } else { signals::status().unwrap_or(0) }
}

/// Whether a pipeline's threads are still at work, since a signal ended the wait for them.
pub fn has_left_work() -> bool {
    HAS_LEFT_WORK.load(SeqCst)
}

/// Waits for `future`, but for no longer than `grace` after a signal.
fn wait<T>(future: impl Future<Output = T>, grace: Duration) -> Option<T> {
    let mut noticed = None;
    let is_late = || interrupted() && noticed.get_or_insert_with(Instant::now).elapsed() >= grace;
    let output = signals::block_on_unless(pin!(future), is_late);
    if output.is_none() {
        tracing::info!("ending without the work that cannot be interrupted");
        HAS_LEFT_WORK.store(true, SeqCst);
    }
    output
}

pub fn with_pipeline<T>(spec: Spec, work: impl FnOnce(&mut Pipeline) -> Outcome<T>) -> Outcome<T> {
    signals::catch();
    if spec.get("limits.memory").is_some() {
        allocator::return_large_blocks();
    }
    // A live source accepts samples just before the start returns, and those are drained like any others.
    let grace = if DRAIN.get().is_some() { GRACE } else { Duration::ZERO };
    let mut pipeline = wait(Pipeline::start(spec), grace).ok_or_else(Failure::interrupted)??;
    if pipeline.sender().is_ok() {
        return Err(Failure::call(
            "a `push` source takes its samples from a program\n  help: the command reads `watch`, `nats` and `stream`",
        ));
    }
    let outcome = work(&mut pipeline);
    let stopped = wait(pipeline.shutdown(), GRACE).unwrap_or(Ok(()));
    let value = outcome?;
    stopped.map_err(Failure::run)?;
    Ok(value)
}

fn act_on_signal(pipeline: &Handle) {
    if !interrupted() || IS_STOPPING.swap(true, SeqCst) {
        return;
    }
    terminal::note("stopping; a second signal aborts");
    match DRAIN.get() {
        Some(&timeout) => drop(pipeline.drain(timeout)),
        None => pipeline.stop(),
    }
}

/// The next batch, or `Pending` at the `deadline`. Whatever goes wrong once a pipeline runs is a failed run.
pub fn next_before(pipeline: &mut Pipeline, deadline: Option<Instant>) -> Poll<Outcome<Option<Batch>>> {
    let handle = pipeline.handle();
    let is_late = || {
        act_on_signal(&handle);
        deadline.is_some_and(|deadline| Instant::now() >= deadline)
    };
    match signals::block_on_unless(pin!(pipeline.try_next()), is_late) {
        Some(batch) => Poll::Ready(batch.map_err(Failure::run)),
        None => Poll::Pending,
    }
}

pub fn next(pipeline: &mut Pipeline) -> Outcome<Option<Batch>> {
    loop {
        if let Poll::Ready(batch) = next_before(pipeline, None) {
            return batch;
        }
    }
}
