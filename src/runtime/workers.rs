//! Thread pools that take pipelines in turn, and each pipeline's oldest batch first.
//!
//! Rayon owns the threads but has no priorities, so its tasks here only drain a queue that does.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::base::error::{Result, error};

mod extra;

use extra::ExtraThreads;

/// A pool of worker threads. They end once the pool is dropped and their current items are done. Nothing joins
/// them, so a read that is stuck delays no one.
pub struct ThreadPool {
    threads: rayon::ThreadPool,
    backlog: Arc<Mutex<TaskBacklog>>,
    /// The number of threads that are draining the backlog.
    active: Arc<AtomicUsize>,
    extra: Option<Arc<ExtraThreads>>,
}

/// The tasks that still have unclaimed items.
#[derive(Default)]
struct TaskBacklog {
    entries: Vec<QueuedTask>,
    /// The number of chunks claimed so far, which serves as a clock for `last_served`.
    chunks_claimed: u64,
}

/// A task in the backlog. Threads claim its items a chunk at a time.
struct QueuedTask {
    /// The value of `chunks_claimed` when this task's pipeline was last served.
    last_served: Arc<AtomicU64>,
    /// Among the tasks of one pipeline, the lowest goes first.
    order: u64,
    unclaimed: Range<usize>,
    /// The most items in one chunk.
    grain: usize,
    task: Arc<dyn PoolTask>,
}

/// Work on numbered items, of which several threads run different ranges at once.
trait PoolTask: Send + Sync {
    fn run(&self, items: Range<usize>);
}

impl ThreadPool {
    pub fn new(name: &'static str, threads: usize) -> Result<Arc<Self>> {
        Self::growing(name, threads, threads)
    }

    /// A pool that has up to `most` threads for as long as its work waits, as reads from a disk do.
    pub fn growing(name: &'static str, threads: usize, most: usize) -> Result<Arc<Self>> {
        let backlog = Arc::<Mutex<TaskBacklog>>::default();
        let extra = (most > threads).then(|| ExtraThreads::new(name, most - threads, backlog.clone()));
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(move |index| format!("{name}-{index}"))
            .build()
            .map_err(|cause| error!(Internal, "cannot start {threads} threads for {name}: {cause}"))?;
        Ok(Arc::new(Self { threads, backlog, active: Arc::default(), extra }))
    }

    /// The pool for pixel work that pipelines share. It lives as long as one of them does.
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Weak<ThreadPool>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let pool = shared.upgrade().map_or_else(|| Self::new("feedmill-px", cores()), Ok)?;
        *shared = Arc::downgrade(&pool);
        Ok(pool)
    }

    /// Queues a task, and sets idle threads to draining the backlog.
    fn submit(&self, entry: QueuedTask) {
        let chunks = entry.unclaimed.len().div_ceil(entry.grain);
        let mut backlog = self.backlog.lock();
        backlog.entries.push(entry);
        // `active` changes only under the lock, so no entry is left without a thread.
        let wanted = chunks.min(self.threads.current_num_threads() - self.active.load(Relaxed));
        self.active.fetch_add(wanted, Relaxed);
        drop(backlog);
        for _ in 0..wanted {
            let backlog = self.backlog.clone();
            let active = self.active.clone();
            let extra = self.extra.clone();
            self.threads.spawn(move || {
                while let Some((task, items)) = claim(&backlog, &active) {
                    match &extra {
                        Some(extra) => _ = extra.run_and_grow(task, items),
                        None => task.run(items),
                    }
                }
            });
        }
    }
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl TaskBacklog {
    /// Takes the next chunk, from the pipeline that has waited longest.
    fn claim(&mut self) -> Option<(Arc<dyn PoolTask>, Range<usize>)> {
        let Self { entries, chunks_claimed } = self;
        let index = (0..entries.len())
            .min_by_key(|&index| (entries[index].last_served.load(Relaxed), entries[index].order))?;
        let entry = &mut entries[index];
        *chunks_claimed += 1;
        entry.last_served.store(*chunks_claimed, Relaxed);
        let items = entry.unclaimed.start..entry.unclaimed.end.min(entry.unclaimed.start + entry.grain);
        entry.unclaimed.start = items.end;
        let task = if entry.unclaimed.is_empty() { entries.remove(index).task } else { entry.task.clone() };
        Some((task, items))
    }
}

/// Takes the next chunk. With none left, the thread stops being active.
fn claim(backlog: &Mutex<TaskBacklog>, active: &AtomicUsize) -> Option<(Arc<dyn PoolTask>, Range<usize>)> {
    let mut backlog = backlog.lock();
    let chunk = backlog.claim();
    if chunk.is_none() {
        active.fetch_sub(1, Relaxed);
    }
    chunk
}

/// One pipeline's use of a pool.
pub struct PoolClient {
    pool: Arc<ThreadPool>,
    last_served: Arc<AtomicU64>,
    /// Counts this pipeline's live tasks: each holds a clone.
    busy: Arc<()>,
}

impl PoolClient {
    pub fn new(pool: Arc<ThreadPool>) -> Self {
        Self { pool, last_served: Arc::default(), busy: Arc::default() }
    }

    /// Whether the pool has let go of all this pipeline's work.
    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.busy) == 1
    }

    pub fn threads(&self) -> usize {
        self.pool.threads.current_num_threads()
    }

    /// Runs `work` for each index below `count`, at most `grain` at a time on one thread. Lower
    /// `order`s go first.
    ///
    /// `work` has been dropped, with all it holds, when the results arrive. A panic in it is resumed in
    /// the caller. Dropping the future withdraws the items that have not begun.
    pub async fn map<T, F>(&self, order: u64, count: usize, grain: usize, work: F) -> Vec<T>
    where
        T: Send + 'static,
        F: Fn(usize) -> T + Send + Sync + 'static,
    {
        if count == 0 {
            return Vec::new();
        }
        let (done, outcome) = oneshot::channel();
        let slots = (0..count).map(|_| Mutex::new(None)).collect();
        let results =
            MapResults { slots, panic: Mutex::new(None), done: Some(done), _busy: self.busy.clone() };
        let task: Arc<dyn PoolTask> = Arc::new(MapTask { work, span: tracing::Span::current(), results });
        let _withdraw = WithdrawOnDrop { pool: &self.pool, task: Arc::downgrade(&task) };
        let grain = grain.min(count.div_ceil(self.threads()));
        self.pool.submit(QueuedTask {
            last_served: self.last_served.clone(),
            order,
            unclaimed: 0..count,
            grain,
            task,
        });
        match outcome.await.expect("results are sent when the task is dropped") {
            Ok(slots) => slots.into_iter().map(|slot| slot.into_inner().expect("every item ran")).collect(),
            Err(panic) => resume_unwind(panic),
        }
    }
}

type ResultSlots<T> = Vec<Mutex<Option<T>>>;
type PanicPayload = Box<dyn Any + Send>;

/// The task of one [`PoolClient::map`]. Fields drop in order, so `work` is gone before `results` reports.
struct MapTask<T, F> {
    work: F,
    span: tracing::Span,
    results: MapResults<T>,
}

/// Collects a task's results, and sends them to the caller when it is dropped.
struct MapResults<T> {
    slots: ResultSlots<T>,
    panic: Mutex<Option<PanicPayload>>,
    done: Option<oneshot::Sender<Result<ResultSlots<T>, PanicPayload>>>,
    _busy: Arc<()>,
}

impl<T: Send, F: Fn(usize) -> T + Send + Sync> PoolTask for MapTask<T, F> {
    fn run(&self, items: Range<usize>) {
        let _entered = self.span.enter();
        let run = move || {
            for item in items {
                let result = (self.work)(item);
                *self.results.slots[item].lock() = Some(result);
            }
        };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(run)) {
            *self.results.panic.lock() = Some(panic);
        }
    }
}

impl<T> Drop for MapResults<T> {
    fn drop(&mut self) {
        let outcome = self.panic.get_mut().take().map_or(Ok(std::mem::take(&mut self.slots)), Err);
        if let Some(done) = self.done.take() {
            // The caller may have gone.
            let _ = done.send(outcome);
        }
    }
}

/// Removes a task's unclaimed items from the backlog when it is dropped.
struct WithdrawOnDrop<'a> {
    pool: &'a ThreadPool,
    task: Weak<dyn PoolTask>,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        // Holding the task here keeps its buffers from being freed under the lock.
        if let Some(task) = self.task.upgrade() {
            self.pool.backlog.lock().entries.retain(|entry| !Arc::ptr_eq(&entry.task, &task));
        }
    }
}

#[cfg(test)]
mod tests;
