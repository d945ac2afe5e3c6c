//! Runs a pipeline for a command: Ctrl-C and SIGTERM stop it, and it is always shut down.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::Duration;

use feedmill::{Batch, Handle, Pipeline, Spec};

use super::{Failure, Outcome, terminal};

static RUNNING: Mutex<Option<Handle>> = Mutex::new(None);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

static DRAIN: OnceLock<Duration> = OnceLock::new();

/// The status with which shells report a program that a signal has ended.
const ABORTED: i32 = 130;

pub fn interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

/// Has a signal drain the pipeline, for at most this long, where it would stop it at once.
pub fn drain_on_signal(timeout: Duration) {
    DRAIN.get_or_init(|| timeout);
}

fn on_signal() {
    let again = INTERRUPTED.swap(true, SeqCst);
    match &*RUNNING.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(handle) if !again => {
            terminal::note("stopping; a second signal aborts");
            DRAIN.get().map_or_else(|| handle.stop(), |&timeout| drop(handle.drain(timeout)));
        }
        _ => std::process::exit(ABORTED),
    }
}

pub fn with_pipeline<T>(spec: Spec, work: impl FnOnce(&mut Pipeline) -> Outcome<T>) -> Outcome<T> {
    let mut pipeline = Pipeline::start_blocking(spec)?;
    if pipeline.sender().is_ok() {
        return Err(Failure::call(
            "a `push` source takes its samples from a program\n  help: the command reads `watch`, `nats` and `stream`",
        ));
    }
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = Some(pipeline.handle());
    // Until now a signal simply ends the process, which has written nothing.
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        if let Err(cause) = ctrlc::set_handler(on_signal) {
            tracing::warn!("signals will not stop the run cleanly: {cause}");
        }
    });
    let outcome = work(&mut pipeline);
    let stopped = pipeline.shutdown_blocking();
    outcome.and_then(|value| stopped.map(|()| value).map_err(Failure::run))
}

/// The next batch. Whatever goes wrong once a pipeline runs is a failed run.
pub fn next(pipeline: &mut Pipeline) -> Outcome<Option<Batch>> {
    pipeline.iter().next().transpose().map_err(Failure::run)
}
