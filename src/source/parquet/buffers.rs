//! Keeps large buffers for the next block. Fresh memory faults at each page, which costs more than filling it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// The allocator reuses smaller buffers by itself.
const MIN_KEPT_BYTES: usize = 128 << 10;

/// Buffers that are not in use. Clones share them.
#[derive(Clone, Default)]
pub struct BufferPool {
    /// The oldest comes first.
    spare: Arc<Mutex<Vec<Vec<u8>>>>,
    /// The most bytes that wait here.
    limit: usize,
}

/// The first `len` bytes of a buffer, which goes back to its pool when this is dropped.
struct PooledBytes {
    buffer: Vec<u8>,
    len: usize,
    pool: BufferPool,
}

impl BufferPool {
    pub fn new(limit: usize) -> Self {
        Self { spare: Arc::default(), limit }
    }

    /// `len` bytes, all of which `fill` must write.
    pub fn filled<E>(&self, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Bytes, E> {
        let mut spare = self.spare.lock();
        let fitting = spare.iter().rposition(|buffer| (len..=len + len / 2).contains(&buffer.len()));
        let reused = fitting.map(|index| spare.remove(index));
        drop(spare);
        // With some room to spare, it fits the next block too.
        let buffer = reused.unwrap_or_else(|| vec![0; len + len / 8]);
        let mut bytes = PooledBytes { buffer, len, pool: self.clone() };
        fill(&mut bytes.buffer[..len])?;
        Ok(Bytes::from_owner(bytes))
    }
}

impl AsRef<[u8]> for PooledBytes {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl Drop for PooledBytes {
    fn drop(&mut self) {
        if self.buffer.len() < MIN_KEPT_BYTES {
            return;
        }
        let mut spare = self.pool.spare.lock();
        spare.push(std::mem::take(&mut self.buffer));
        while spare.iter().map(Vec::len).sum::<usize>() > self.pool.limit {
            spare.remove(0);
        }
    }
}
