//! Forks and the interpreter's exit. After either, the library's threads and drivers cannot be relied on.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use feedmill::Handle;
use futures::FutureExt;
use parking_lot::Mutex;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{ClosedError, UsageError};

/// Whether this process has used the library.
static HAS_BEEN_USED: AtomicBool = AtomicBool::new(false);
/// Whether this process was forked from one that had used the library.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The number of the library's threads that are inside Python, or waiting for the GIL.
static THREADS_IN_PYTHON: AtomicUsize = AtomicUsize::new(0);

/// How long the exit waits for the library's threads to leave Python.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The pipelines that may still run, each with a token that is alive while Python holds the pipeline.
static RUNNING: Mutex<Vec<(Weak<()>, Handle)>> = Mutex::new(Vec::new());

/// Fails after a fork or during the exit, and starts the log at first use. Call it before whatever starts threads or
/// loads a driver.
pub fn ensure_usable() -> PyResult<()> {
    refuse_if_forked()?;
    if IS_EXITING.load(SeqCst) {
        return Err(ClosedError::new_err("Python is exiting"));
    }
    if !HAS_BEEN_USED.swap(true, SeqCst) {
        crate::logs::start();
    }
    Ok(())
}

fn refuse_if_forked() -> PyResult<()> {
    if IS_FORKED.load(SeqCst) {
        return Err(UsageError::new_err(
            "feedmill cannot run in a process that was forked after its parent had used it: threads and GPU drivers \
             do not survive a fork\n  help: start processes with `spawn` or `forkserver`, and make the pipeline in \
             each. Do not wrap one in a DataLoader with workers: it has threads of its own",
        ));
    }
    Ok(())
}

/// Python calls this in the child after each fork.
#[pyfunction]
pub fn after_fork() {
    IS_FORKED.store(HAS_BEEN_USED.load(SeqCst), SeqCst);
}

/// Lists a pipeline for [`shut_down`]. Keep the returned token with the pipeline.
pub fn register(handle: Handle) -> Arc<()> {
    let token = Arc::new(());
    let mut running = RUNNING.lock();
    running.retain(|(token, handle)| token.strong_count() > 0 || handle.shutdown().now_or_never().is_none());
    running.push((Arc::downgrade(&token), handle));
    token
}

/// Stops all pipelines when Python exits, since a thread that is inside a driver while the process exits can crash it.
#[pyfunction]
pub fn shut_down(py: Python) -> PyResult<()> {
    if refuse_if_forked().is_err() {
        return Ok(());
    }
    let running = std::mem::take(&mut *RUNNING.lock());
    let all = futures::future::join_all(running.iter().map(|(_, handle)| handle.shutdown()));
    let result = crate::task::wait(py, all, None);
    IS_EXITING.store(true, SeqCst);
    py.detach(|| {
        let start = Instant::now();
        while THREADS_IN_PYTHON.load(SeqCst) > 0 && start.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    result.map(drop)
}

/// Takes the GIL on one of the library's threads, unless Python is exiting.
pub fn attach<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    THREADS_IN_PYTHON.fetch_add(1, SeqCst);
    let result = if IS_EXITING.load(SeqCst) { None } else { Python::try_attach(work) };
    THREADS_IN_PYTHON.fetch_sub(1, SeqCst);
    result
}

/// Calls the user's Python code on one of the library's threads, where it may outlast [`EXIT_TIMEOUT`].
///
/// Before 3.14, Python ends a thread that wants the GIL too late by unwinding it. Dropping any object then, or giving
/// the GIL back, would crash the process. So the thread stays in this frame, which has nothing of Python's above it.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    /// Parks the thread for good if it is unwound.
    struct ParkOnUnwind;

    impl Drop for ParkOnUnwind {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }

    unsafe extern "C-unwind" {
        /// Declared again, since PyO3 declares it as a function that never unwinds.
        fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    }

    let guard = ParkOnUnwind;
    // SAFETY: the thread has the GIL, and the result is a new reference, or null with an exception set.
    unsafe {
        let result = PyObject_CallObject(function.as_ptr(), arguments.as_ptr());
        std::mem::forget(guard);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// Holds an object of the library. After a fork it cannot be reached. After a fork or during the exit it is not
/// dropped.
pub struct Guarded<T>(ManuallyDrop<T>);

impl<T> Guarded<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub fn get(&self) -> PyResult<&T> {
        refuse_if_forked()?;
        Ok(&*self.0)
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if !IS_FORKED.load(SeqCst) && !IS_EXITING.load(SeqCst) {
            // SAFETY: this is the wrapper's own drop, so the value is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
