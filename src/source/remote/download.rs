//! A blocking reader of one object, which reads ahead as far as its memory allows.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use bytes::{Buf, Bytes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

use super::fault::{Cause, Fault};
use super::transfer::Transfer;
use super::{MIN_DOWNLOAD_BYTES, Store};

/// The most bytes that wait for a reader.
const MAX_READ_AHEAD: u64 = 2 << 20;
/// Holds the largest piece that the HTTP client gives.
const MIN_READ_AHEAD: u64 = 512 << 10;

/// Bytes, which are empty at the end, and the room that they take.
type Piece = (Bytes, Option<OwnedSemaphorePermit>);

enum Supply {
    OnDemand(Box<Transfer>),
    Ahead(Receiver<Result<Piece, Fault>>, AbortHandle),
    Ended,
    Failed(Fault),
}

/// Each of its errors wraps an [`Error`](crate::Error).
pub struct Download {
    supply: Supply,
    current: Piece,
    size: u64,
    path: String,
    store: Store,
}

impl Download {
    /// `memory` is all that it may hold, with the buffers of its connection.
    pub(super) fn new(store: &Store, path: &str, transfer: Transfer, memory: Option<u64>) -> Self {
        let size = transfer.size();
        let room = memory.unwrap_or(u64::MAX).saturating_sub(MIN_DOWNLOAD_BYTES).min(MAX_READ_AHEAD);
        let supply = if room < MIN_READ_AHEAD {
            Supply::OnDemand(Box::new(transfer))
        } else {
            let (sender, pieces) = channel();
            let task = store.threads.spawn(read_ahead(transfer, room as usize, sender));
            Supply::Ahead(pieces, task)
        };
        Self { supply, current: Piece::default(), size, path: path.into(), store: store.clone() }
    }

    /// The whole object's, wherever the download starts.
    pub fn size(&self) -> u64 {
        self.size
    }

    fn advance(&mut self) -> Result<(), Fault> {
        // Gives back the room first, which the next piece may need.
        self.current = Piece::default();
        let lost = |_| Err(Fault::new(Cause::Answer, "the HTTP client has stopped"));
        let next = match &mut self.supply {
            Supply::OnDemand(transfer) => self.store.threads.block_on(transfer.next()).map(|it| (it, None)),
            Supply::Ahead(pieces, _) => pieces.recv().unwrap_or_else(lost),
            Supply::Ended => return Ok(()),
            Supply::Failed(fault) => return Err(fault.clone()),
        };
        match next {
            Ok((bytes, _)) if bytes.is_empty() => self.supply = Supply::Ended,
            Ok(piece) => self.current = piece,
            Err(fault) => {
                self.supply = Supply::Failed(fault.clone());
                return Err(fault);
            }
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.0.is_empty() {
            self.advance().map_err(|fault| io::Error::other(self.store.error(&self.path, &fault)))?;
        }
        let len = self.current.0.len().min(into.len());
        self.current.0.copy_to_slice(&mut into[..len]);
        Ok(len)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Supply::Ahead(_, task) = &self.supply {
            task.abort();
        }
    }
}

async fn read_ahead(mut transfer: Transfer, room: usize, pieces: Sender<Result<Piece, Fault>>) {
    let free = Arc::new(Semaphore::new(room));
    loop {
        match transfer.next().await {
            Ok(bytes) if !bytes.is_empty() => {
                let permit = free.clone().acquire_many_owned(bytes.len().min(room) as u32).await;
                let _ = pieces.send(Ok((bytes, permit.ok())));
            }
            last => {
                let _ = pieces.send(last.map(|end| (end, None)));
                return;
            }
        }
    }
}
