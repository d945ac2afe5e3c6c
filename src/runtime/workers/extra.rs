//! Threads that join a pool while its work waits.
//!
//! A disk needs dozens of reads under way to reach its speed. As many threads that read from the page cache would take
//! the cores from the thread that feeds a model.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{PoolTask, TaskBacklog};

/// Starts a pool's extra threads. Each ends with the backlog, or with its first chunk that does not wait.
pub struct ExtraThreads {
    name: &'static str,
    /// One permit for each thread that may still be started.
    room: Arc<Semaphore>,
    backlog: Arc<Mutex<TaskBacklog>>,
}

impl ExtraThreads {
    pub(super) fn new(name: &'static str, most: usize, backlog: Arc<Mutex<TaskBacklog>>) -> Arc<Self> {
        Arc::new(Self { name, room: Arc::new(Semaphore::new(most)), backlog })
    }

    /// Runs a chunk, and gives whether most of its items waited. If so, one more thread takes up the backlog.
    pub(super) fn run_and_grow(self: &Arc<Self>, task: Arc<dyn PoolTask>, items: Range<usize>) -> bool {
        let count = items.len();
        let before = waits();
        task.run(items);
        let has_waited = 2 * (waits() - before) > count;
        drop(task);
        if has_waited && !self.backlog.lock().entries.is_empty() {
            self.start_thread();
        }
        has_waited
    }

    fn start_thread(self: &Arc<Self>) {
        let Ok(permit) = self.room.clone().try_acquire_owned() else { return };
        let extra = self.clone();
        // Where the system refuses a thread, the others do its work.
        _ = std::thread::Builder::new().name(self.name.into()).spawn(move || {
            let claim = || extra.backlog.lock().claim();
            while claim().is_some_and(|(task, items)| extra.run_and_grow(task, items)) {}
            drop(permit);
        });
    }
}

/// How often this thread has given up its core in order to wait.
#[cfg(target_os = "linux")]
fn waits() -> usize {
    // SAFETY: the usage is plain numbers, and outlives the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    usage.ru_nvcsw as usize
}

#[cfg(not(target_os = "linux"))]
fn waits() -> usize {
    0
}
