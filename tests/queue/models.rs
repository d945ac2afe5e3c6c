//! The interleavings of a sender and a receiver. loom reports a lost wake-up as a deadlock.

use std::future::poll_fn;

use loom::future::block_on;
use loom::thread;

#[path = "../../src/runtime/queue.rs"]
#[allow(clippy::duplicate_mod, reason = "here it stands on other primitives")]
mod queue;
use queue::{Closed, Receiver, Sender, bounded};

/// Models of the primitives under the queue. Other crates answer for the real ones, so each call is one step here.
mod sync {
    use std::collections::VecDeque;
    use std::task::Waker;

    pub use loom::sync::Arc;
    use loom::sync::Mutex;
    pub use loom::sync::atomic::{AtomicBool, Ordering};

    /// The items, and the capacity.
    pub struct ArrayQueue<T>(Mutex<VecDeque<T>>, usize);

    impl<T> ArrayQueue<T> {
        pub fn new(capacity: usize) -> Self {
            Self(Mutex::default(), capacity)
        }

        pub fn push(&self, item: T) -> Result<(), T> {
            let mut items = self.0.lock().unwrap();
            if items.len() == self.1 {
                return Err(item);
            }
            items.push_back(item);
            Ok(())
        }

        pub fn len(&self) -> usize {
            self.0.lock().unwrap().len()
        }

        pub fn pop(&self) -> Option<T> {
            self.0.lock().unwrap().pop_front()
        }
    }

    pub struct AtomicWaker(Mutex<Option<Waker>>);

    impl AtomicWaker {
        pub fn new() -> Self {
            Self(Mutex::default())
        }

        pub fn register(&self, waker: &Waker) {
            *self.0.lock().unwrap() = Some(waker.clone());
        }

        pub fn wake(&self) {
            let waker = self.0.lock().unwrap().take();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }
}

fn send(sender: &mut Sender<u8>, item: u8) -> Result<(), Closed> {
    let mut slot = Some(item);
    block_on(poll_fn(|cx| sender.poll_send(cx, &mut slot)))
}

fn receive(receiver: &mut Receiver<u8>) -> Option<u8> {
    block_on(poll_fn(|cx| receiver.poll_recv(cx)))
}

#[test]
fn every_item_arrives_in_order_and_then_the_end() {
    // A second item multiplies the interleavings too far to run them all, so its preemptions are limited.
    for (count, preemptions) in [(0, None), (1, None), (2, Some(3))] {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = preemptions;
        model.check(move || {
            let (mut sender, mut receiver) = bounded(1);
            let sending = thread::spawn(move || (0..count).try_for_each(|item| send(&mut sender, item)));
            assert!(std::iter::from_fn(|| receive(&mut receiver)).eq(0..count));
            assert_eq!(sending.join().unwrap(), Ok(()));
        });
    }
}

#[test]
fn an_item_wakes_the_receiver_while_the_queue_stays_open() {
    loom::model(|| {
        let (mut sender, mut receiver) = bounded(1);
        let sending = thread::spawn(move || (send(&mut sender, 1), sender));
        assert_eq!(receive(&mut receiver), Some(1));
        assert_eq!(sending.join().unwrap().0, Ok(()));
        assert_eq!(receiver.len(), 0);
    });
}

#[test]
fn a_sender_on_a_full_queue_learns_that_the_receiver_is_gone() {
    loom::model(|| {
        let (mut sender, receiver) = bounded(1);
        send(&mut sender, 1).unwrap();
        let closing = thread::spawn(move || drop(receiver));
        assert_eq!(send(&mut sender, 2), Err(Closed));
        closing.join().unwrap();
    });
}

#[test]
fn a_drainer_beside_the_receiver_leaves_it_the_end() {
    loom::model(|| {
        let (mut sender, mut receiver) = bounded(1);
        send(&mut sender, 1).unwrap();
        drop(sender);
        let draining = thread::spawn(receiver.drainer());
        receive(&mut receiver);
        assert_eq!(receive(&mut receiver), None);
        draining.join().unwrap();
    });
}
