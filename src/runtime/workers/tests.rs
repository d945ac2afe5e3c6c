//! Tests of the order in which a pool runs items, of withdrawal, and of panics.

use std::pin::Pin;
use std::sync::mpsc;

use futures::FutureExt;
use pollster::block_on;

use super::*;

/// The name of the task and the index of each item that has run.
type RunLog = Arc<Mutex<Vec<(char, usize)>>>;

/// A pool of one thread, which begins no work until the sender is dropped.
fn paused_pool() -> (Arc<ThreadPool>, mpsc::Sender<()>) {
    let pool = ThreadPool::new("test", 1).unwrap();
    let (pause, resumed) = mpsc::channel();
    let (begin, begun) = mpsc::channel();
    pool.threads.spawn(move || {
        begin.send(()).unwrap();
        _ = resumed.recv();
    });
    begun.recv().unwrap();
    (pool, pause)
}

/// Submits `count` items to a paused pool. Each logs `name` and its index when it runs.
fn submit<'a>(
    workers: &'a PoolClient,
    log: &RunLog,
    name: char,
    order: u64,
    count: usize,
    grain: usize,
) -> Pin<Box<dyn Future<Output = Vec<()>> + 'a>> {
    let log = log.clone();
    let mut results = Box::pin(workers.map(order, count, grain, move |item| log.lock().push((name, item))));
    assert!(results.as_mut().now_or_never().is_none());
    results
}

#[test]
fn each_item_runs_once_and_results_come_in_order() {
    let workers = PoolClient::new(ThreadPool::new("test", 3).unwrap());
    for (count, grain) in [(0, 1), (1, 8), (10, 3), (100, 7), (100, 1000)] {
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let squares = block_on(workers.map(0, count, grain, move |item| {
            counter.fetch_add(1, Relaxed);
            item * item
        }));
        assert_eq!(squares, Vec::from_iter((0..count).map(|item| item * item)));
        assert_eq!(runs.load(Relaxed), count);
        assert_eq!(Arc::strong_count(&runs), 1, "the closure is dropped before the results arrive");
    }
}

#[test]
fn a_pipelines_oldest_batch_runs_first() {
    let (pool, pause) = paused_pool();
    let workers = PoolClient::new(pool);
    let log = RunLog::default();
    let batches =
        [('c', 7), ('a', 5), ('b', 6)].map(|(name, order)| submit(&workers, &log, name, order, 2, 1));
    drop(pause);
    block_on(futures::future::join_all(batches));
    assert_eq!(*log.lock(), [('a', 0), ('a', 1), ('b', 0), ('b', 1), ('c', 0), ('c', 1)]);
}

#[test]
fn pipelines_take_turns_by_the_chunk_whatever_their_batch_numbers() {
    let (pool, pause) = paused_pool();
    let [first, second] = [pool.clone(), pool].map(PoolClient::new);
    let log = RunLog::default();
    let batches = [submit(&first, &log, 'a', 0, 5, 2), submit(&second, &log, 'b', 1000, 2, 1)];
    drop(pause);
    block_on(futures::future::join_all(batches));
    assert_eq!(*log.lock(), [('a', 0), ('a', 1), ('b', 0), ('a', 2), ('a', 3), ('b', 1), ('a', 4)]);
}

#[test]
fn dropping_the_future_withdraws_its_items_and_no_others() {
    let (pool, pause) = paused_pool();
    let [first, second] = [pool.clone(), pool].map(PoolClient::new);
    let log = RunLog::default();
    let withdrawn = submit(&first, &log, 'a', 0, 3, 1);
    let kept = submit(&second, &log, 'b', 1, 2, 1);
    assert!(!first.is_idle());
    drop(withdrawn);
    assert!(first.is_idle() && !second.is_idle());
    drop(pause);
    block_on(kept);
    assert_eq!(*log.lock(), [('b', 0), ('b', 1)]);
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_works_on() {
    let workers = PoolClient::new(ThreadPool::new("test", 1).unwrap());
    let failing = workers.map(0, 4, 1, |item| {
        if item == 2 {
            resume_unwind(Box::new(item));
        }
    });
    let panic = block_on(AssertUnwindSafe(failing).catch_unwind()).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&2_usize));
    assert_eq!(block_on(workers.map(1, 2, 1, |item| item)), [0, 1]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_growing_pool_takes_up_more_threads_while_its_work_waits() {
    let workers = PoolClient::new(ThreadPool::growing("test", 1, 4).unwrap());
    let running = AtomicUsize::new(0);
    let at_once = block_on(workers.map(0, 200, 1, move |_| {
        let at_once = running.fetch_add(1, Relaxed) + 1;
        std::thread::sleep(std::time::Duration::from_millis(2));
        running.fetch_sub(1, Relaxed);
        at_once
    }));
    assert_eq!(at_once.into_iter().max(), Some(4));
}
