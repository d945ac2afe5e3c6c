//! Waits for the library's futures: on the calling thread, or in an event loop.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::raise_with_cause;
use crate::logs;
use crate::process::Guarded;

/// How often a waiting thread looks for Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A waker that unparks a thread.
struct ThreadWaker(std::thread::Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Waits without the GIL, and calls `check` once every [`POLL_INTERVAL`]. An exception from `check`, a signal or the
/// log drops the future, and never comes after the future's result.
pub fn wait<T>(py: Python, future: impl Future<Output = T>, check: Option<&Bound<PyAny>>) -> PyResult<T> {
    let mut last_check = Instant::now();
    let mut future = pin!(future);
    let waker = Waker::from(Arc::new(ThreadWaker(std::thread::current())));
    loop {
        logs::flush(py)?;
        py.check_signals()?;
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        if let Some(check) = check
            && last_check.elapsed() >= POLL_INTERVAL
        {
            last_check = Instant::now();
            check.call0()?;
        }
        py.detach(|| std::thread::park_timeout(POLL_INTERVAL));
    }
}

/// The callbacks of tasks that can go on. One Python thread calls them, so that no thread of the library needs the GIL.
static WOKEN: (Mutex<VecDeque<Py<PyAny>>>, Condvar) = (Mutex::new(VecDeque::new()), Condvar::new());

/// A waker that adds a Python callback to [`WOKEN`], once.
struct CallbackWaker(Mutex<Option<Py<PyAny>>>);

impl Wake for CallbackWaker {
    fn wake(self: Arc<Self>) {
        WOKEN.0.lock().extend(self.0.lock().take());
        WOKEN.1.notify_one();
    }
}

/// Waits for the callback of a task that can go on.
#[pyfunction]
pub fn next_woken(py: Python) -> Option<Py<PyAny>> {
    py.detach(|| {
        let mut woken = WOKEN.0.lock();
        WOKEN.1.wait_while(&mut woken, |woken| woken.is_empty());
        woken.pop_front()
    })
}

/// Turns a future's result into a Python object, once the GIL is held.
type ResultConverter = Box<dyn FnOnce(Python) -> PyResult<Py<PyAny>> + Send>;

/// A future that is waited for once.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Task(Guarded<Mutex<Option<BoxFuture<'static, ResultConverter>>>>);

impl Task {
    pub fn new<T>(future: impl Future<Output = feedmill::Result<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let convert = |result: feedmill::Result<T>| -> ResultConverter {
            Box::new(|py| result.map_err(|error| raise_with_cause(py, error))?.into_py_any(py))
        };
        Self(Guarded::new(Mutex::new(Some(future.map(convert).boxed()))))
    }

    fn take(&self) -> PyResult<BoxFuture<'static, ResultConverter>> {
        Ok(self.0.get()?.lock().take().expect("a task is not used after its end"))
    }
}

#[pymethods]
impl Task {
    #[pyo3(signature = (check=None))]
    fn wait(&self, py: Python, check: Option<Bound<PyAny>>) -> PyResult<Py<PyAny>> {
        wait(py, self.take()?, check.as_ref())?(py)
    }

    /// Returns the result in a tuple if it is ready. Otherwise returns `None`, and `next_woken` later gives `wake`.
    fn poll(&self, py: Python, wake: Py<PyAny>) -> PyResult<Option<(Py<PyAny>,)>> {
        let mut future = self.take()?;
        let waker = Waker::from(Arc::new(CallbackWaker(Mutex::new(Some(wake)))));
        logs::flush(py)?;
        match future.poll_unpin(&mut Context::from_waker(&waker)) {
            Poll::Ready(convert) => convert(py).map(|value| Some((value,))),
            Poll::Pending => {
                *self.0.get()?.lock() = Some(future);
                Ok(None)
            }
        }
    }

    fn cancel(&self) -> PyResult<()> {
        // The binding makes the future drop after the lock is released.
        let _future = self.0.get()?.lock().take();
        Ok(())
    }
}
