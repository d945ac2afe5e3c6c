//! Threads that work ahead of their reader, by a bounded number of bytes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::base::error::{Result, error, panic_text};

/// Ends all threads of one stream at their next read. Nobody waits for them.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct StopOnDrop(pub Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

/// Room is counted in these, because permits are taken by the `u32`.
const UNIT: u64 = 4096;

type Message<T> = (Result<T>, Option<OwnedSemaphorePermit>);

pub struct Sender<T> {
    items: mpsc::UnboundedSender<Message<T>>,
    room: Arc<Semaphore>,
    units: u64,
}

impl<T> Sender<T> {
    /// Waits for room. An item larger than all of it goes alone. Fails once the receiver is gone.
    pub fn send(&self, item: T, bytes: u64) -> Result<()> {
        let units = bytes.div_ceil(UNIT).clamp(1, self.units) as u32;
        let permit = pollster::block_on(self.room.clone().acquire_many_owned(units)).ok();
        let sent = permit.and_then(|permit| self.items.send((Ok(item), Some(permit))).ok());
        sent.ok_or_else(|| error!(Source, "the source was stopped"))
    }
}

pub struct Receiver<T> {
    items: mpsc::UnboundedReceiver<Message<T>>,
    room: Arc<Semaphore>,
}

impl<T> Receiver<T> {
    pub async fn next(&mut self) -> Option<Result<T>> {
        Some(self.items.recv().await?.0)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.room.close();
    }
}

/// Runs `work` on a new thread. Its error or panic comes last, so neither can pass for the end.
pub fn spawn<T: Send + 'static>(
    name: &str,
    bytes: u64,
    work: impl FnOnce(&Sender<T>) -> Result<()> + Send + 'static,
) -> Result<Receiver<T>> {
    let units = bytes.div_ceil(UNIT).clamp(1, 1 << 28);
    let ((items, taken), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(units as usize)));
    let sender = Sender { items, room: room.clone(), units };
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
    Ok(Receiver { items: taken, room })
}

/// Maps in order on at most `threads` threads, for work that mostly waits. The first error ends it.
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
        let receiver = spawn("test", 2 * UNIT, move |sender| {
            loop {
                sender.send((), UNIT)?;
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
