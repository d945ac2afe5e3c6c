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

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The library's threads that are inside Python, or on their way.
static CALLERS: AtomicUsize = AtomicUsize::new(0);

/// How long the exit waits for them.
const PATIENCE: Duration = Duration::from_secs(1);

/// The pipelines that may still run, each with a sign of whether Python has it.
static RUNNING: Mutex<Vec<(Weak<()>, Handle)>> = Mutex::new(Vec::new());

/// Comes before whatever starts threads or loads a driver.
pub fn begin() -> PyResult<()> {
    check()?;
    if IS_EXITING.load(SeqCst) {
        return Err(ClosedError::new_err("Python is exiting"));
    }
    if !HAS_BEGUN.swap(true, SeqCst) {
        crate::logs::start();
    }
    Ok(())
}

fn check() -> PyResult<()> {
    if IS_FORKED.load(SeqCst) {
        return Err(UsageError::new_err(
            "feedmill cannot run in a process that was forked after its parent had used it: threads and GPU drivers \
             do not survive a fork\n  help: start processes with `spawn` or `forkserver`, and make the pipeline in \
             each. Do not wrap one in a DataLoader with workers: it has threads of its own",
        ));
    }
    Ok(())
}

#[pyfunction]
pub fn note_fork() {
    IS_FORKED.store(HAS_BEGUN.load(SeqCst), SeqCst);
}

/// The result is to be kept with the pipeline.
pub fn register(handle: Handle) -> Arc<()> {
    let (sign, mut running) = (Arc::new(()), RUNNING.lock());
    running.retain(|(sign, handle)| sign.strong_count() > 0 || handle.shutdown().now_or_never().is_none());
    running.push((Arc::downgrade(&sign), handle));
    sign
}

/// A thread that is inside a driver while the process exits can crash it.
#[pyfunction]
pub fn shut_down(py: Python) -> PyResult<()> {
    if check().is_err() {
        return Ok(());
    }
    let running = std::mem::take(&mut *RUNNING.lock());
    let all = futures::future::join_all(running.iter().map(|(_, handle)| handle.shutdown()));
    let outcome = crate::task::wait(py, all, None);
    IS_EXITING.store(true, SeqCst);
    py.detach(|| {
        let start = Instant::now();
        while CALLERS.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    outcome.map(drop)
}

/// Takes the GIL on one of the library's threads, unless Python is exiting.
pub fn attach<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    CALLERS.fetch_add(1, SeqCst);
    let outcome = if IS_EXITING.load(SeqCst) { None } else { Python::try_attach(work) };
    CALLERS.fetch_sub(1, SeqCst);
    outcome
}

/// Runs the program's code on such a thread, where it may outlast the exit's patience.
///
/// Before 3.14, Python ends a thread that wants the GIL too late by unwinding it. Dropping any object then, or giving
/// the GIL back, would crash the process. So the thread stays in this frame, which has nothing of Python's above it.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    struct Stay;

    impl Drop for Stay {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }

    unsafe extern "C-unwind" {
        /// PyO3 declares it as a function that never unwinds.
        fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    }

    let stay = Stay;
    // SAFETY: the thread has the GIL, and the result is a new reference, or null with an exception set.
    unsafe {
        let result = PyObject_CallObject(function.as_ptr(), arguments.as_ptr());
        std::mem::forget(stay);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// Something of the library's. After a fork it cannot be reached, and then, as during the exit, it is not dropped.
pub struct Guarded<T>(ManuallyDrop<T>);

impl<T> Guarded<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub fn get(&self) -> PyResult<&T> {
        check().map(|()| &*self.0)
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if !IS_FORKED.load(SeqCst) && !IS_EXITING.load(SeqCst) {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
