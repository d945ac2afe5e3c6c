//! Waiting for a future on a thread that has no executor and no timer.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use futures::FutureExt;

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
