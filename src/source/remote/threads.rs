//! The threads that drive the connections.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::base::error::{Result, error};

/// The Tokio runtime that all stores share while there are any.
pub struct RemoteRuntime {
    handle: Handle,
    /// `None` only while this is dropped.
    runtime: Option<Runtime>,
}

impl RemoteRuntime {
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Weak<RemoteRuntime>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        if let Some(runtime) = shared.upgrade() {
            return Ok(runtime);
        }
        // One thread takes in what about eight can decode, TLS included.
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(8).min(8));
        let runtime = Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("feedmill-remote")
            .enable_all()
            .build()
            .map_err(|cause| error!(Internal, "cannot start the threads for HTTP and S3: {cause}"))?;
        let started = Arc::new(Self { handle: runtime.handle().clone(), runtime: Some(runtime) });
        *shared = Arc::downgrade(&started);
        Ok(started)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.handle.spawn(task).abort_handle()
    }

    /// Runs `future` on the calling thread. Unlike Tokio's own, this does not panic on a thread of the caller's
    /// runtime.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let _context = self.handle.enter();
        pollster::block_on(tokio::task::unconstrained(future))
    }
}

impl Drop for RemoteRuntime {
    fn drop(&mut self) {
        // A plain drop would wait for any name that is being looked up.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
