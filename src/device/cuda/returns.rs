//! Keeps a buffer out of its pool until CUDA has done the work that was queued on it.
//!
//! A tensor may be read on any stream, so the wait is for all that the context was given before the tensor was dropped.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;

use super::CudaMapping;
use super::driver::{Object, QUIET_EVENT};
use crate::base::error::{Result, error};
use crate::device::DeviceBuffer;
use crate::runtime::budget::Lease;

type Buffer = Arc<Lease<DeviceBuffer>>;

fn mapping(buffer: &Buffer) -> &CudaMapping {
    buffer.cuda().expect("only CUDA's buffers are lent")
}

/// A buffer, and the point in CUDA's work after which it is free.
struct Fence {
    buffer: Buffer,
    /// Drivers before CUDA 12.5 cannot record a whole context.
    event: Option<Object>,
}

impl Fence {
    /// On the consumer's thread, which is then not capturing a graph: recording would spoil that.
    fn new(buffer: Buffer) -> Self {
        let (card, mut event) = (&mapping(&buffer).card, 0);
        // SAFETY: the event is new, and of this context.
        let recorded = card.enter(|driver| unsafe {
            driver.create_event(&mut event, QUIET_EVENT)?;
            driver.record_context(card.context, event).inspect_err(|_| _ = driver.destroy_event(event))
        });
        Self { event: recorded.ok().map(|()| event), buffer }
    }
}

impl Drop for Fence {
    /// Blocks. An error means that the context is lost, and so runs nothing more.
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        _ = mapping(&self.buffer).card.enter(|driver| unsafe {
            match self.event {
                Some(event) => driver.wait_for_event(event).and(driver.destroy_event(event)),
                None => driver.wait_for_context(),
            }
        });
    }
}

struct FenceQueue {
    fences: mpsc::Sender<Fence>,
    waiting: Arc<AtomicUsize>,
}

/// A thread that waits for the fences of one pipeline. Dropping it waits for them too.
pub struct Returns {
    fence_queue: Option<Arc<FenceQueue>>,
    thread: Option<JoinHandle<()>>,
}

impl Returns {
    pub(super) fn start() -> Result<Self> {
        let ((fences, queue), waiting) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        let fence_queue = Some(Arc::new(FenceQueue { fences, waiting: waiting.clone() }));
        let wait =
            move || queue.into_iter().map(drop::<Fence>).for_each(|()| _ = waiting.fetch_sub(1, SeqCst));
        let thread = std::thread::Builder::new().name("feedmill-cuda".into()).spawn(wait);
        Ok(Self {
            fence_queue,
            thread: Some(thread.map_err(|cause| error!(Internal, "cannot start a thread: {cause}"))?),
        })
    }

    pub fn lend(&self, buffer: Buffer) -> CudaTensorBuffer {
        CudaTensorBuffer {
            buffer: Some(buffer),
            is_known: false.into(),
            fence_queue: self.fence_queue.as_ref().map_or_else(Weak::new, Arc::downgrade),
        }
    }

    /// Whether a buffer will come back without the consumer's doing anything more.
    pub fn are_due(&self) -> bool {
        self.fence_queue.as_ref().is_some_and(|fence_queue| fence_queue.waiting.load(SeqCst) > 0)
    }
}

impl Drop for Returns {
    fn drop(&mut self) {
        self.fence_queue = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A tensor's buffer.
pub struct CudaTensorBuffer {
    buffer: Option<Buffer>,
    /// Whether its address was given out.
    is_known: AtomicBool,
    fence_queue: Weak<FenceQueue>,
}

impl CudaTensorBuffer {
    pub fn buffer(&self) -> &Buffer {
        self.buffer.as_ref().expect("it is taken on drop")
    }

    pub fn address(&self) -> u64 {
        self.is_known.store(true, SeqCst);
        mapping(self.buffer()).address
    }

    pub fn ordinal(&self) -> usize {
        mapping(self.buffer()).card.ordinal
    }
}

impl Drop for CudaTensorBuffer {
    /// Once the pipeline is gone, it waits here, as freeing CUDA's memory always does.
    fn drop(&mut self) {
        let fence = self.buffer.take().filter(|_| *self.is_known.get_mut()).map(Fence::new);
        if let (Some(fence), Some(fence_queue)) = (fence, self.fence_queue.upgrade()) {
            fence_queue.waiting.fetch_add(1, SeqCst);
            _ = fence_queue.fences.send(fence);
        }
    }
}
