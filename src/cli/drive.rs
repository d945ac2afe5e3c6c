//! Runs a pipeline for a command: a signal stops or drains it, and it is always shut down.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::runtime::blocking::in_background;
use crate::{Batch, Handle, Pipeline, Spec};

use super::{CommandError, CommandResult, allocator, signals, terminal};

/// How long a command that got a signal waits for its pipeline to start or to shut down. A listing or the pixel work
/// of one image cannot be interrupted, and may take minutes.
const GRACE: Duration = Duration::from_secs(2);

/// Set if a signal is to drain the pipeline, and not to stop it at once.
static DRAIN_TIMEOUT: OnceLock<Duration> = OnceLock::new();
/// Whether the user has been told that the command is stopping.
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static HAS_ABANDONED_WORK: AtomicBool = AtomicBool::new(false);

/// Whether a signal has come.
pub fn interrupted() -> bool {
    signals::status().is_some()
}

/// Makes a signal drain the pipeline for at most `timeout`, instead of stopping it at once, and SIGHUP ask for a
/// reload.
pub fn drain_on_signal(timeout: Duration) {
    signals::reload_on_hangup();
    DRAIN_TIMEOUT.get_or_init(|| timeout);
    signals::catch();
}

/// The exit status of a command that met no error. A signal counts as an interruption, except in a live run, which has
/// no other way to end.
pub fn exit_status() -> u8 {
    if DRAIN_TIMEOUT.get().is_some() { 0 } else { signals::status().unwrap_or(0) }
}

/// Whether a pipeline's threads are still at work, since a signal ended the wait for them.
pub fn has_abandoned_work() -> bool {
    HAS_ABANDONED_WORK.load(SeqCst)
}

/// Waits for `future`, but for no longer than `grace` after a signal.
fn wait<T>(future: impl Future<Output = T>, grace: Duration) -> Option<T> {
    let mut interrupted_at = None;
    let is_late = || interrupted() && interrupted_at.get_or_insert_with(Instant::now).elapsed() >= grace;
    let output = signals::block_on_unless(pin!(future), is_late);
    if output.is_none() {
        tracing::info!("ending without the work that cannot be interrupted");
        HAS_ABANDONED_WORK.store(true, SeqCst);
    }
    output
}

/// Does work that may block for long on another thread, and gives it up at a signal.
pub fn interruptibly<T: Send + 'static>(
    work: impl FnOnce() -> crate::Result<T> + Send + 'static,
) -> CommandResult<T> {
    Ok(wait(in_background("feedmill-start", work), GRACE).ok_or_else(CommandError::interrupted)???)
}

/// Starts a pipeline. End it with [`shut_down`].
pub fn start(spec: Spec) -> CommandResult<Pipeline> {
    signals::catch();
    if spec.get("limits.memory").is_some() {
        allocator::return_large_blocks();
    }
    // A live source accepts samples just before the start returns, and those are drained like any others.
    let grace = if DRAIN_TIMEOUT.get().is_some() { GRACE } else { Duration::ZERO };
    let mut pipeline = wait(Pipeline::start(spec), grace).ok_or_else(CommandError::interrupted)??;
    if pipeline.sender().is_ok() {
        return Err(push_source_error());
    }
    Ok(pipeline)
}

pub fn push_source_error() -> CommandError {
    CommandError::usage(
        "a `push` source takes its samples from a program\n  help: the command reads `watch`, `nats`, `kafka` and `stream`",
    )
}

/// Shuts a pipeline down, and gives the `result` of the work with it unless that fails.
pub fn shut_down<T>(pipeline: Pipeline, result: CommandResult<T>) -> CommandResult<T> {
    let stopped = wait(pipeline.shutdown(), GRACE).unwrap_or(Ok(()));
    let value = result?;
    stopped.map_err(CommandError::runtime)?;
    Ok(value)
}

/// Starts a pipeline, calls `work` with it, and shuts it down.
pub fn with_pipeline<T>(
    spec: Spec,
    work: impl FnOnce(&mut Pipeline) -> CommandResult<T>,
) -> CommandResult<T> {
    let mut pipeline = start(spec)?;
    let result = work(&mut pipeline);
    shut_down(pipeline, result)
}

/// Stops or drains the pipeline if a signal has come.
fn act_on_signal(pipeline: &Handle) {
    if !interrupted() {
        return;
    }
    if !IS_STOPPING.swap(true, SeqCst) {
        terminal::print_notice("stopping; a second signal aborts");
    }
    match DRAIN_TIMEOUT.get() {
        Some(&timeout) => drop(pipeline.drain(timeout)),
        None => pipeline.stop(),
    }
}

/// Waits for the work of a pipeline's sink. After a signal, a sink that is down gets only as long as a drain. Gives
/// `Pending` once `asks_for_pause` holds.
pub fn wait_for_sink(
    pipeline: &Handle,
    work: impl Future<Output = crate::Result<()>>,
    mut asks_for_pause: impl FnMut() -> bool,
) -> CommandResult<Poll<()>> {
    let mut is_asked = false;
    let grace = DRAIN_TIMEOUT.get().copied().unwrap_or(GRACE);
    let mut interrupted_at = None;
    let gives_up = || {
        act_on_signal(pipeline);
        is_asked = asks_for_pause();
        is_asked
            || interrupted()
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() >= grace
                && pipeline.statistics().sink.is_down
    };
    match signals::block_on_unless(pin!(work), gives_up) {
        Some(outcome) => outcome.map(Poll::Ready).map_err(CommandError::runtime),
        None if is_asked => Ok(Poll::Pending),
        None => Err(CommandError::stopped(
            "stopped while the sink is down; what it has not stored will come again",
        )),
    }
}

/// The next batch, or `Pending` once `gives_up` holds. Whatever goes wrong once a pipeline runs is a failed run.
pub fn next_unless(
    pipeline: &mut Pipeline,
    mut gives_up: impl FnMut() -> bool,
) -> Poll<CommandResult<Option<Batch>>> {
    let handle = pipeline.handle();
    let gives_up = || {
        act_on_signal(&handle);
        gives_up()
    };
    match signals::block_on_unless(pin!(pipeline.try_next()), gives_up) {
        Some(batch) => Poll::Ready(batch.map_err(CommandError::runtime)),
        None => Poll::Pending,
    }
}

/// The next batch, or `None` at the end of the stream.
pub fn next(pipeline: &mut Pipeline) -> CommandResult<Option<Batch>> {
    loop {
        if let Poll::Ready(batch) = next_unless(pipeline, || false) {
            return batch;
        }
    }
}
