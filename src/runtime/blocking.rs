//! Between futures and threads: waiting for a future without an executor, and awaiting work that blocks.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::channel::oneshot;

use crate::base::error::{Result, error};

/// The shortest timeout. A caller that retries with a shorter one would spin.
const MIN_TIMEOUT: Duration = Duration::from_millis(10);

/// A waker that unparks a thread.
struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks until `future` is ready, or gives `None` after `timeout`. The future can then be waited for again.
pub fn block_for<T>(timeout: Duration, future: &mut (impl Future<Output = T> + Unpin)) -> Option<T> {
    let start = Instant::now();
    let waker = Waker::from(Arc::new(ThreadWaker(std::thread::current())));
    loop {
        if let Poll::Ready(value) = future.poll_unpin(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        std::thread::park_timeout(timeout.max(MIN_TIMEOUT).checked_sub(start.elapsed())?);
    }
}

/// Starts `work` on a new thread, whose log goes where the caller's does. Dropping the future does not stop it.
pub fn in_background<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    name: &'static str,
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F> {
    let (done, result) = oneshot::channel();
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    let run = move || _ = done.send(tracing::dispatcher::with_default(&dispatch, work));
    let spawned = std::thread::Builder::new().name(name.into()).spawn(run);
    async move {
        spawned.map_err(|cause| error!(Internal, "cannot start the thread `{name}`: {cause}"))?;
        result.await.map_err(|_| error!(Internal, "the thread `{name}` has panicked"))
    }
}
