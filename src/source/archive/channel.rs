//! Threads that work ahead of their reader, by a bounded number of bytes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::base::error::{Error, Result, error, panic_text};

/// Ends all threads of one stream at their next read. Nobody waits for them.
#[derive(Clone, Default)]
pub struct StopFlag(Arc<AtomicBool>);

impl StopFlag {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Sets its flag when it is dropped.
pub struct StopOnDrop(pub StopFlag);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

/// The bytes that one permit stands for, because permits are taken by the `u32`.
const PERMIT_BYTES: u64 = 4096;

/// An item or the final error, with the permits that it holds until it is received.
type ChannelMessage<T> = (Result<T>, Option<OwnedSemaphorePermit>);

/// The sending end of a channel that is bounded in bytes.
pub struct BoundedSender<T> {
    items: mpsc::UnboundedSender<ChannelMessage<T>>,
    room: Arc<Semaphore>,
    /// The channel's capacity, in permits.
    permits: u64,
}

impl<T> BoundedSender<T> {
    /// Fails once the receiver is gone.
    pub fn check_open(&self) -> Result<()> {
        if self.room.is_closed() { Err(stopped()) } else { Ok(()) }
    }

    /// Waits for room, and sends. An item larger than the whole channel goes alone. Fails once the receiver is gone.
    pub fn send(&self, item: T, bytes: u64) -> Result<()> {
        let permits = bytes.div_ceil(PERMIT_BYTES).clamp(1, self.permits) as u32;
        let permit = pollster::block_on(self.room.clone().acquire_many_owned(permits)).ok();
        let sent = permit.and_then(|permit| self.items.send((Ok(item), Some(permit))).ok());
        sent.ok_or_else(stopped)
    }
}

fn stopped() -> Error {
    error!(Source, "the source was stopped")
}

/// The receiving end of a channel that is bounded in bytes. Dropping it fails a sender that waits.
pub struct BoundedReceiver<T> {
    items: mpsc::UnboundedReceiver<ChannelMessage<T>>,
    room: Arc<Semaphore>,
}

impl<T> BoundedReceiver<T> {
    pub async fn next(&mut self) -> Option<Result<T>> {
        Some(self.items.recv().await?.0)
    }
}

impl<T> Drop for BoundedReceiver<T> {
    fn drop(&mut self) {
        self.room.close();
    }
}

/// Runs `work` on a new thread, which may send up to `bytes` ahead. Its error or panic arrives as the last item, so
/// neither can pass for the end.
pub fn spawn<T: Send + 'static>(
    name: &str,
    bytes: u64,
    work: impl FnOnce(&BoundedSender<T>) -> Result<()> + Send + 'static,
) -> Result<BoundedReceiver<T>> {
    let permits = bytes.div_ceil(PERMIT_BYTES).clamp(1, 1 << 28);
    let (items, received) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(permits as usize));
    let sender = BoundedSender { items, room: room.clone(), permits };
    let run = move || {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&sender))).unwrap_or_else(|panic| {
            Err(error!(Internal, "reading shards panicked: {}", panic_text(&*panic)))
        });
        if let Err(cause) = outcome {
            _ = sender.items.send((Err(cause), None));
        }
    };
    let thread = std::thread::Builder::new().name(name.into()).spawn(run);
    thread.map_err(|cause| error!(Internal, "cannot start a thread to read shards: {cause}"))?;
    Ok(BoundedReceiver { items: received, room })
}

/// Maps in order on at most `threads` threads, for work that mostly waits. Stops at the first error.
pub fn map<T: Sync, U: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    use rayon::prelude::*;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(items.len()).max(1)).build();
    let pool =
        pool.map_err(|cause| error!(Internal, "cannot start threads to look at the files: {cause}"))?;
    pool.install(|| items.par_iter().with_max_len(1).map(work).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiting_sender_ends_with_its_receiver() {
        let (sent, counted) = std::sync::mpsc::channel();
        let receiver = spawn("test", 2 * PERMIT_BYTES, move |sender| {
            loop {
                sender.send((), PERMIT_BYTES)?;
                _ = sent.send(());
            }
        });
        assert_eq!(counted.iter().take(2).count(), 2);
        drop(receiver);
        assert_eq!(counted.iter().count(), 0);
    }

    #[test]
    fn a_panic_does_not_pass_for_the_end() {
        let mut receiver = spawn::<()>("test", 1, |_| panic!("boom")).unwrap();
        assert!(pollster::block_on(receiver.next()).unwrap().unwrap_err().message().contains("boom"));
    }
}
