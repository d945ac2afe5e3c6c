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

use crate::errors::raise;
use crate::logs;
use crate::process::Guarded;

/// How often a waiting thread looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Waits without the GIL, and calls `check` once a tick. An exception from that, a signal or the log drops the future,
/// and never comes after its result.
pub fn wait<T>(py: Python, future: impl Future<Output = T>, check: Option<&Bound<PyAny>>) -> PyResult<T> {
    let mut checked = Instant::now();
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(std::thread::current()))));
    loop {
        logs::pass_on(py)?;
        py.check_signals()?;
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        if let Some(check) = check
            && checked.elapsed() >= TICK
        {
            checked = Instant::now();
            check.call0()?;
        }
        py.detach(|| std::thread::park_timeout(TICK));
    }
}

/// The callbacks of tasks that can go on. One Python thread calls them, so that no thread of the library needs the GIL.
static WOKEN: (Mutex<VecDeque<Py<PyAny>>>, Condvar) = (Mutex::new(VecDeque::new()), Condvar::new());

struct Callback(Mutex<Option<Py<PyAny>>>);

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        WOKEN.0.lock().extend(self.0.lock().take());
        WOKEN.1.notify_one();
    }
}

#[pyfunction]
pub fn next_woken(py: Python) -> Option<Py<PyAny>> {
    py.detach(|| {
        let mut woken = WOKEN.0.lock();
        WOKEN.1.wait_while(&mut woken, |woken| woken.is_empty());
        woken.pop_front()
    })
}

type Finish = Box<dyn FnOnce(Python) -> PyResult<Py<PyAny>> + Send>;

/// A future that is waited for once.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Task(Guarded<Mutex<Option<BoxFuture<'static, Finish>>>>);

impl Task {
    pub fn new<T>(future: impl Future<Output = feedmill::Result<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let finish = |outcome: feedmill::Result<T>| -> Finish {
            Box::new(|py| outcome.map_err(raise)?.into_py_any(py))
        };
        Self(Guarded::new(Mutex::new(Some(future.map(finish).boxed()))))
    }

    fn take(&self) -> PyResult<BoxFuture<'static, Finish>> {
        Ok(self.0.get()?.lock().take().expect("a task is not used after its end"))
    }
}

#[pymethods]
impl Task {
    #[pyo3(signature = (check=None))]
    fn wait(&self, py: Python, check: Option<Bound<PyAny>>) -> PyResult<Py<PyAny>> {
        wait(py, self.take()?, check.as_ref())?(py)
    }

    /// The result in a tuple, or else `None`, and `wake` is later given to `next_woken`.
    fn poll(&self, py: Python, wake: Py<PyAny>) -> PyResult<Option<(Py<PyAny>,)>> {
        let (mut future, waker) = (self.take()?, Waker::from(Arc::new(Callback(Mutex::new(Some(wake))))));
        logs::pass_on(py)?;
        match future.poll_unpin(&mut Context::from_waker(&waker)) {
            Poll::Ready(finish) => finish(py).map(|value| Some((value,))),
            Poll::Pending => {
                *self.0.get()?.lock() = Some(future);
                Ok(None)
            }
        }
    }

    fn cancel(&self) -> PyResult<()> {
        let _future = self.0.get()?.lock().take();
        Ok(())
    }
}
