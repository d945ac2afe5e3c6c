//! Reads a video on a server in ranges, with few requests and little that is not needed.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::file::ReadPurpose;
use crate::base::error::Result;
use crate::source::remote::Store;

/// Where the need is not known, a request has the least of these sizes, and each that goes on from it twice as much.
const MIN_REQUEST: u64 = 64 << 10;
const MAX_REQUEST: u64 = 2 << 20;

/// The most bytes of a header that are kept for the next opening.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// The answer to one request.
#[derive(Clone, Default)]
struct Block {
    start: u64,
    bytes: Bytes,
}

impl Block {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn has(&self, position: u64) -> bool {
        (self.start..self.end()).contains(&position)
    }
}

/// A video on a server, with the blocks that hold its header.
pub struct RemoteVideo {
    store: Store,
    pub path: String,
    pub len: u64,
    header: Mutex<Vec<Block>>,
}

impl RemoteVideo {
    /// Requests the video's start, which also tells its length.
    pub fn open(store: Store, path: String) -> Result<Self> {
        let (bytes, len) = store.part_of_sample(&path, 0..MIN_REQUEST)?;
        Ok(Self { store, path, len, header: Mutex::new(vec![Block { start: 0, bytes: bytes.into() }]) })
    }

    pub fn kept_bytes(&self) -> usize {
        self.header.lock().iter().map(|block| block.bytes.len()).sum()
    }
}

/// One reader's last block.
pub struct RemoteReader {
    video: Arc<RemoteVideo>,
    block: Block,
    /// The size of the next request that goes on from that block, where the need is not known.
    read_ahead: u64,
}

impl RemoteReader {
    pub fn new(video: Arc<RemoteVideo>) -> Self {
        Self { video, block: Block::default(), read_ahead: MIN_REQUEST }
    }

    /// Reads at least one byte at `position`, which lies within the video.
    pub fn read_at(&mut self, position: u64, into: &mut [u8], purpose: &ReadPurpose) -> Result<usize> {
        if !self.block.has(position) {
            let kept = self.video.header.lock().iter().find(|block| block.has(position)).cloned();
            self.block = kept.map_or_else(|| self.request(position, purpose), Ok)?;
        }
        let bytes = &self.block.bytes[(position - self.block.start) as usize..];
        let len = bytes.len().min(into.len());
        into[..len].copy_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn request(&mut self, start: u64, purpose: &ReadPurpose) -> Result<Block> {
        let video = &self.video;
        let goes_on = (self.block.end()..self.block.end() + self.read_ahead).contains(&start);
        let guess = if goes_on { self.read_ahead } else { MIN_REQUEST };
        let len;
        (len, self.read_ahead) = match purpose {
            ReadPurpose::Packets(needed) if start < needed.end && start + MIN_REQUEST >= needed.start => {
                (needed.end - start, MIN_REQUEST)
            }
            _ => (guess, (2 * guess).min(MAX_REQUEST)),
        };
        let (bytes, _) =
            video.store.part_of_sample(&video.path, start..video.len.min(start + len.min(MAX_REQUEST)))?;
        let block = Block { start, bytes: bytes.into() };
        if matches!(purpose, ReadPurpose::Header) && video.kept_bytes() + block.bytes.len() <= MAX_KEPT_BYTES
        {
            video.header.lock().push(block.clone());
        }
        Ok(block)
    }
}
