//! Who is woken, and when, with every poll made by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

#[path = "../../src/runtime/queue.rs"]
mod queue;
use queue::{Closed, Receiver, Sender, bounded};

mod sync {
    pub use std::sync::Arc;
    pub use std::sync::atomic::{AtomicBool, Ordering};

    pub use crossbeam_queue::ArrayQueue;
    pub use futures::task::AtomicWaker;
}

/// Stands in for an async task, and counts how often it is woken.
#[derive(Default)]
struct Task(AtomicUsize);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Task {
    fn new() -> Arc<Self> {
        Arc::default()
    }

    fn wakes(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// Polls one send. Gives the outcome, and the item if the queue did not take it.
    fn send<T>(self: &Arc<Self>, sender: &mut Sender<T>, item: T) -> (Poll<Result<(), Closed>>, Option<T>) {
        let mut slot = Some(item);
        (sender.poll_send(&mut Context::from_waker(&Waker::from(self.clone())), &mut slot), slot)
    }

    fn receive<T>(self: &Arc<Self>, receiver: &mut Receiver<T>) -> Poll<Option<T>> {
        receiver.poll_recv(&mut Context::from_waker(&Waker::from(self.clone())))
    }
}

const SENT: (Poll<Result<(), Closed>>, Option<i32>) = (Poll::Ready(Ok(())), None);

#[test]
fn a_full_queue_suspends_the_sender_until_an_item_is_taken() {
    let (mut sender, mut receiver) = bounded(2);
    let task = Task::new();
    assert_eq!([1, 2, 3].map(|item| task.send(&mut sender, item)), [SENT, SENT, (Poll::Pending, Some(3))]);
    assert_eq!((task.wakes(), receiver.try_recv(), task.wakes()), (0, Some(1), 1));
    assert_eq!(task.send(&mut sender, 3), SENT);
    assert_eq!([(); 3].map(|()| receiver.try_recv()), [Some(2), Some(3), None]);
}

#[test]
fn an_item_wakes_only_the_task_that_asked_last_and_only_once() {
    let (mut sender, mut receiver) = bounded(2);
    let tasks = [(); 3].map(|()| Task::new());
    assert!(tasks[..2].iter().all(|task| task.receive(&mut receiver).is_pending()));
    assert_eq!([1, 2].map(|item| tasks[2].send(&mut sender, item)), [SENT; 2]);
    assert_eq!(tasks.map(|task| task.wakes()), [0, 1, 0]);
}

#[test]
fn dropping_the_sender_wakes_the_receiver() {
    let (sender, mut receiver) = bounded::<i32>(1);
    let task = Task::new();
    assert_eq!(task.receive(&mut receiver), Poll::Pending);
    drop(sender);
    assert_eq!((task.wakes(), task.receive(&mut receiver)), (1, Poll::Ready(None)));
}

#[test]
fn what_was_sent_before_the_close_is_still_received() {
    let (mut sender, mut receiver) = bounded(1);
    let task = Task::new();
    assert_eq!(task.send(&mut sender, 1), SENT);
    drop(sender);
    assert_eq!([(); 2].map(|()| task.receive(&mut receiver)), [Some(1), None].map(Poll::Ready));
}

#[test]
fn dropping_the_receiver_wakes_the_sender_which_keeps_its_item() {
    let (mut sender, receiver) = bounded(1);
    let task = Task::new();
    assert_eq!([1, 2].map(|item| task.send(&mut sender, item)), [SENT, (Poll::Pending, Some(2))]);
    drop(receiver);
    assert_eq!((task.wakes(), task.send(&mut sender, 2)), (1, (Poll::Ready(Err(Closed)), Some(2))));
}

#[test]
fn the_length_counts_what_was_sent_and_not_yet_received() {
    let (mut sender, mut receiver) = bounded(3);
    let task = Task::new();
    for item in 0..2 {
        assert_eq!(task.send(&mut sender, item), SENT);
    }
    assert_eq!(receiver.len(), 2);
    assert_eq!((task.receive(&mut receiver), receiver.len()), (Poll::Ready(Some(0)), 1));
}

#[test]
fn a_drainer_drops_what_the_receiver_has_not_taken() {
    let (mut sender, mut receiver) = bounded(2);
    let task = Task::new();
    for item in 0..2 {
        assert_eq!(task.send(&mut sender, item), SENT);
    }
    drop(sender);
    receiver.drainer()();
    assert_eq!(task.receive(&mut receiver), Poll::Ready(None));
}
