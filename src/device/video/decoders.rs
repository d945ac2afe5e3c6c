//! One pipeline's video decoders on a device, and the memory for their frames.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{DeviceFrame, HardwareDecoder, Refusal, StreamFormat, VideoEngine, refusals};
use crate::base::error::Result;
use crate::device::DeviceBuffer;
use crate::runtime::budget::{Allocator, Budget};

/// Drivers round smaller buffers up to this.
const MIN_BUFFER: u64 = 2 << 20;
/// Kernels count a buffer's bytes in 32 bits, and smaller buffers are reused more often.
const MAX_BUFFER: usize = 256 << 20;
/// How long a stop waits for the next thread to let go of the decoders. The driver destroys them one at a time.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The decoders are slow to create, so the clips of all files share a few.
pub struct VideoDecoders {
    engine: Box<dyn VideoEngine>,
    surfaces: Budget,
    frames: Budget,
    /// Whether frames that cannot be decoded again need a copy on the host, for the pipeline to go on there after a fault.
    pub keeps_host_copies: bool,
    /// The clips that are decoded at once.
    pub sessions: usize,
    /// A permit for each idle decoder.
    turns: Semaphore,
    /// The longest idle first.
    idle: Mutex<Vec<PooledDecoder>>,
}

struct PooledDecoder {
    decoder: Box<dyn HardwareDecoder>,
    /// The format that it was last taken for.
    format: Option<StreamFormat>,
    /// What its last user needs to go on in the stream.
    bookmark: Option<Box<dyn Any + Send>>,
}

/// The use of one of the shared decoders.
pub struct VideoSession<'a> {
    pub decoders: &'a VideoDecoders,
    /// `None` until one has been chosen.
    taken: Option<PooledDecoder>,
    _turn: SemaphorePermit<'a>,
}

impl VideoDecoders {
    /// The most clips that are decoded at once.
    pub const MAX_SESSIONS: usize = 16;

    pub fn new(
        engine: Box<dyn VideoEngine>,
        surfaces: Budget,
        frames: Budget,
        keeps_host_copies: bool,
    ) -> Self {
        let sessions = engine.streams().min(Self::MAX_SESSIONS);
        let unused = |_| PooledDecoder { decoder: engine.decoder(&surfaces), format: None, bookmark: None };
        let idle = Mutex::new((0..sessions).map(unused).collect());
        Self { engine, surfaces, frames, keeps_host_copies, sessions, turns: Semaphore::new(sessions), idle }
    }

    /// Fails if the device cannot decode such a stream.
    pub fn check(&self, format: StreamFormat) -> Result<(), Refusal> {
        self.engine.check(format)
    }

    /// A decoder that is not shared, for a stream without an end.
    pub fn own_decoder(&self) -> Box<dyn HardwareDecoder> {
        self.engine.decoder(&self.surfaces)
    }

    /// Waits until one of the shared decoders is idle. Gives `None` once they are closed.
    pub async fn session(&self) -> Option<VideoSession<'_>> {
        Some(VideoSession { decoders: self, taken: None, _turn: self.turns.acquire().await.ok()? })
    }

    /// Waits for all other holders to let go, and frees the decoders. A process may crash if it exits while a thread is in the driver.
    pub fn close(self: &Arc<Self>) {
        self.turns.close();
        let (mut fewest_holders, mut since) = (Arc::strong_count(self), Instant::now());
        while fewest_holders > 1 && since.elapsed() < CLOSE_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
            if Arc::strong_count(self) < fewest_holders {
                (fewest_holders, since) = (Arc::strong_count(self), Instant::now());
            }
        }
        if Arc::strong_count(self) == 1 {
            self.idle.lock().clear();
        }
    }

    /// One buffer's worth of frames, which is at least one and usually `wanted` or more. It never waits for memory, since
    /// that may be held by a batch that waits for these frames.
    pub fn frames(&self, format: StreamFormat, wanted: usize) -> Result<Vec<DeviceFrame>, Refusal> {
        let len = format.frame_bytes();
        let needed = (len * wanted.min(MAX_BUFFER / len).max(1)) as u64;
        let bytes = self.frames.size_class(needed.max(MIN_BUFFER));
        if bytes < needed {
            return Err(refusals::MEMORY);
        }
        let mut reservation = loop {
            if let Some(reservation) = self.frames.try_reserve(bytes) {
                break reservation;
            }
            // A bookmark holds frames, and may never be taken up.
            let oldest = self.idle.lock().iter_mut().find_map(|pooled| pooled.bookmark.take());
            oldest.ok_or(refusals::MEMORY)?;
        };
        let lease = pollster::block_on(reservation.take(self, bytes));
        let buffer = Arc::new(lease.map_err(|cause| {
            tracing::debug!("no memory for decoded frames: {}", cause.message());
            refusals::MEMORY
        })?);
        let frame =
            |number| DeviceFrame { buffer: buffer.clone(), offset: number * len, format, on_host: None };
        Ok((0..bytes as usize / len).map(frame).collect())
    }
}

impl Allocator for VideoDecoders {
    type Buffer = DeviceBuffer;

    async fn allocate(&self, bytes: usize) -> Result<DeviceBuffer> {
        self.engine.allocate(bytes)
    }
}

impl VideoSession<'_> {
    /// Takes the decoder whose bookmark `is_own`, or else the one that is cheapest to use for this format. Gives it, and that
    /// bookmark. Call this once.
    pub fn take<T: Any>(
        &mut self,
        format: StreamFormat,
        is_own: impl Fn(&T) -> bool,
    ) -> (&mut dyn HardwareDecoder, Option<Box<T>>) {
        let has_own = |pooled: &PooledDecoder| {
            pooled.bookmark.as_ref().and_then(|bookmark| bookmark.downcast_ref()).is_some_and(&is_own)
        };
        let cost = |pooled: &PooledDecoder| {
            let has_other_codec =
                pooled.format.is_none_or(|last| (last.codec, last.depth) != (format.codec, format.depth));
            let is_other = pooled.format != Some(format);
            let is_used = pooled.format.is_some();
            let lacks_memory = is_used && !pooled.decoder.has_surfaces();
            (!has_own(pooled), lacks_memory, pooled.bookmark.is_some(), has_other_codec, is_other, is_used)
        };
        let mut idle = self.decoders.idle.lock();
        let best = (0..idle.len()).min_by_key(|&index| cost(&idle[index])).expect("each turn has a decoder");
        let taken = self.taken.insert(idle.remove(best));
        drop(idle);
        let is_resumed = has_own(taken);
        let bookmark = taken.bookmark.take().filter(|_| is_resumed);
        taken.format = Some(format);
        (&mut *taken.decoder, bookmark.and_then(|bookmark| bookmark.downcast().ok()))
    }

    /// Leaves a bookmark with the decoder, for whoever goes on in its stream.
    pub fn park(mut self, bookmark: Box<dyn Any + Send>) {
        if let Some(taken) = &mut self.taken {
            taken.bookmark = Some(bookmark);
        }
    }
}

impl Drop for VideoSession<'_> {
    fn drop(&mut self) {
        if let Some(mut taken) = self.taken.take() {
            if taken.bookmark.is_none() {
                taken.decoder.abandon();
            }
            self.decoders.idle.lock().push(taken);
        }
    }
}
