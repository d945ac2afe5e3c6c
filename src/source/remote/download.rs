//! A blocking reader of one object, which reads ahead as far as its memory allows.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use bytes::{Buf, Bytes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

use super::fault::{Fault, FaultKind};
use super::transfer::ObjectTransfer;
use super::{MIN_DOWNLOAD_BYTES, Store};

/// The most bytes that wait for a reader.
const MAX_READ_AHEAD: u64 = 2 << 20;
/// The least room with which a download reads ahead. It holds the largest chunk that the HTTP client gives.
const MIN_READ_AHEAD: u64 = 512 << 10;

/// Some bytes of the object, which are empty at its end.
#[derive(Default)]
struct BodyChunk {
    bytes: Bytes,
    /// The room that the bytes take, if they were read ahead.
    _permit: Option<OwnedSemaphorePermit>,
}

/// Where a download's next chunk comes from.
enum ChunkSource {
    OnDemand(Box<ObjectTransfer>),
    Ahead(Receiver<Result<BodyChunk, Fault>>, AbortHandle),
    Ended,
    Failed(Fault),
}

/// Reads one object in order. Each of its errors wraps an [`Error`](crate::Error).
pub struct Download {
    source: ChunkSource,
    current: BodyChunk,
    size: u64,
    path: String,
    store: Store,
}

impl Download {
    /// `memory` is all that the download may hold, with the buffers of its connection.
    pub(super) fn new(store: &Store, path: &str, transfer: ObjectTransfer, memory: Option<u64>) -> Self {
        let size = transfer.size();
        let room = memory.unwrap_or(u64::MAX).saturating_sub(MIN_DOWNLOAD_BYTES).min(MAX_READ_AHEAD);
        let source = if room < MIN_READ_AHEAD {
            ChunkSource::OnDemand(Box::new(transfer))
        } else {
            let (sender, chunks) = channel();
            let task = store.runtime.spawn(read_ahead(transfer, room as usize, sender));
            ChunkSource::Ahead(chunks, task)
        };
        Self { source, current: BodyChunk::default(), size, path: path.into(), store: store.clone() }
    }

    /// The size of the whole object, wherever the download starts.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Replaces `current` with the next chunk, which is empty at the end.
    fn advance(&mut self) -> Result<(), Fault> {
        // Gives back the room first, which the next chunk may need.
        self.current = BodyChunk::default();
        let disconnected = |_| Err(Fault::new(FaultKind::BadResponse, "the HTTP client has stopped"));
        let next = match &mut self.source {
            ChunkSource::OnDemand(transfer) => {
                self.store.runtime.block_on(transfer.next()).map(|bytes| BodyChunk { bytes, _permit: None })
            }
            ChunkSource::Ahead(chunks, _) => chunks.recv().unwrap_or_else(disconnected),
            ChunkSource::Ended => return Ok(()),
            ChunkSource::Failed(fault) => return Err(fault.clone()),
        };
        match next {
            Ok(chunk) if chunk.bytes.is_empty() => self.source = ChunkSource::Ended,
            Ok(chunk) => self.current = chunk,
            Err(fault) => {
                self.source = ChunkSource::Failed(fault.clone());
                return Err(fault);
            }
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.bytes.is_empty() {
            self.advance().map_err(|fault| io::Error::other(self.store.shard_error(&self.path, &fault)))?;
        }
        let len = self.current.bytes.len().min(into.len());
        self.current.bytes.copy_to_slice(&mut into[..len]);
        Ok(len)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let ChunkSource::Ahead(_, task) = &self.source {
            task.abort();
        }
    }
}

/// Sends the transfer's chunks until its end or a fault, with at most `room` bytes waiting.
async fn read_ahead(mut transfer: ObjectTransfer, room: usize, chunks: Sender<Result<BodyChunk, Fault>>) {
    let free = Arc::new(Semaphore::new(room));
    loop {
        match transfer.next().await {
            Ok(bytes) if !bytes.is_empty() => {
                let permit = free.clone().acquire_many_owned(bytes.len().min(room) as u32).await;
                let _ = chunks.send(Ok(BodyChunk { bytes, _permit: permit.ok() }));
            }
            last => {
                let _ = chunks.send(last.map(|bytes| BodyChunk { bytes, _permit: None }));
                return;
            }
        }
    }
}
