//! A bounded lock-free queue from one sender to one receiver, with waking and closing.

use std::task::{Context, Poll};

use super::sync::{Arc, ArrayQueue, AtomicBool, AtomicWaker, Ordering};

/// What the two ends of a queue share.
struct QueueShared<T> {
    items: ArrayQueue<T>,
    closed: AtomicBool,
    sender: AtomicWaker,
    receiver: AtomicWaker,
}

impl<T> QueueShared<T> {
    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    fn close(&self, peer: &AtomicWaker) {
        self.closed.store(true, Ordering::Release);
        peer.wake();
    }
}

/// The sending end. Dropping it closes the queue; what was sent can still be received.
pub struct Sender<T>(Arc<QueueShared<T>>);

/// The receiving end. Dropping it closes the queue.
pub struct Receiver<T>(Arc<QueueShared<T>>);

/// The receiver is gone.
#[derive(Debug, PartialEq, Eq)]
pub struct Closed;

/// A queue that holds up to `capacity` items.
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(QueueShared {
        items: ArrayQueue::new(capacity),
        closed: AtomicBool::new(false),
        sender: AtomicWaker::new(),
        receiver: AtomicWaker::new(),
    });
    (Sender(shared.clone()), Receiver(shared))
}

impl<T> Sender<T> {
    /// Moves the item out of `slot` into the queue. While the queue is full, the item stays in `slot`.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, slot: &mut Option<T>) -> Poll<Result<(), Closed>> {
        if let Some(sent) = self.try_send(slot) {
            return Poll::Ready(sent);
        }
        // The second try sees whatever happened before the waker was in place.
        self.0.sender.register(cx.waker());
        self.try_send(slot).map_or(Poll::Pending, Poll::Ready)
    }

    /// Sends without waiting. `None` means that the queue is full.
    fn try_send(&self, slot: &mut Option<T>) -> Option<Result<(), Closed>> {
        if self.0.is_closed() {
            return Some(Err(Closed));
        }
        *slot = slot.take().and_then(|item| self.0.items.push(item).err());
        if slot.is_some() {
            return None;
        }
        self.0.receiver.wake();
        Some(Ok(()))
    }
}

#[allow(clippy::len_without_is_empty, reason = "only the length is asked for")]
impl<T> Receiver<T> {
    /// The next item, or `None` once the queue is closed and empty.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if let Some(item) = self.try_recv() {
            return Poll::Ready(Some(item));
        }
        self.0.receiver.register(cx.waker());
        // The flag is read before the queue, or an item sent just ahead of the close could be missed.
        let closed = self.0.is_closed();
        match self.try_recv() {
            None if !closed => Poll::Pending,
            item => Poll::Ready(item),
        }
    }

    /// A function with which another thread can drop the queued items. Calling it does not wake the sender.
    pub fn drainer(&self) -> impl Fn() + use<T> {
        let shared = self.0.clone();
        move || while shared.items.pop().is_some() {}
    }

    /// The number of items in the queue.
    pub fn len(&self) -> usize {
        self.0.items.len()
    }

    /// The next item, if one is there.
    pub fn try_recv(&mut self) -> Option<T> {
        let item = self.0.items.pop()?;
        self.0.sender.wake();
        Some(item)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.close(&self.0.receiver);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.close(&self.0.sender);
    }
}
