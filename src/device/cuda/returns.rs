//! Keeps a buffer out of its pool until CUDA has done the work that was queued on it.
//!
//! A tensor may be read on any stream, so the wait is for all that the context was given before the tensor was dropped.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;

use super::capture;
use super::driver::{BLOCKING_EVENT, CudaHandle};
use super::outputs::CudaMapping;
use crate::base::error::{Result, error};
use crate::device::DeviceBuffer;
use crate::runtime::budget::Lease;

type LeasedBuffer = Arc<Lease<DeviceBuffer>>;

fn mapping(buffer: &LeasedBuffer) -> &CudaMapping {
    buffer.cuda().expect("only CUDA's buffers are lent")
}

/// A buffer, and the point in CUDA's work after which it is free.
struct Fence {
    buffer: LeasedBuffer,
    /// `None` where the context's work could not be recorded: during a capture, and on drivers before CUDA 12.5.
    event: Option<CudaHandle>,
}

impl Fence {
    /// Records the context's queued work. This runs on the consumer's thread.
    fn new(buffer: LeasedBuffer) -> Self {
        let card = &mapping(&buffer).card;
        let mut event = 0;
        // SAFETY: the event is new, and of this context.
        let recorded = card.enter(|driver| unsafe {
            // Recording would spoil the capture.
            if capture::is_under_way(driver) {
                return Ok(None);
            }
            driver.create_event(&mut event, BLOCKING_EVENT)?;
            let recorded = driver.record_context(card.context, event);
            if recorded.is_err() {
                _ = driver.destroy_event(event);
            }
            recorded.map(|()| Some(event))
        });
        Self { event: recorded.ok().flatten(), buffer }
    }
}

impl Drop for Fence {
    /// Blocks until CUDA has passed the fence. An error means that the context is lost, and so runs nothing more.
    fn drop(&mut self) {
        // SAFETY: the event is ours, and so is the memory.
        _ = mapping(&self.buffer).card.enter(|driver| unsafe {
            match self.event {
                Some(event) => driver.wait_for_event(event).and(driver.destroy_event(event)),
                // Freeing memory is the one way to wait for all streams that leaves a capture unharmed. It holds up
                // the program's launches meanwhile.
                None => {
                    let mut address = std::ptr::null_mut();
                    driver.pin(&mut address, 1, 0)?;
                    driver.unpin(address)
                }
            }
        });
    }
}

/// The way to the thread that waits for fences.
struct FenceQueue {
    fences: mpsc::Sender<Fence>,
    /// The fences that were sent and have not been passed.
    waiting: Arc<AtomicUsize>,
}

/// A thread that waits for the fences of one pipeline. Dropping it waits for them too.
pub struct FenceWaiter {
    fence_queue: Option<Arc<FenceQueue>>,
    thread: Option<JoinHandle<()>>,
}

impl FenceWaiter {
    pub(super) fn start() -> Result<Self> {
        let (fences, queue) = mpsc::channel::<Fence>();
        let waiting = Arc::<AtomicUsize>::default();
        let fence_queue = Some(Arc::new(FenceQueue { fences, waiting: waiting.clone() }));
        let wait = move || {
            for fence in queue {
                drop(fence);
                waiting.fetch_sub(1, SeqCst);
            }
        };
        let thread = std::thread::Builder::new().name("feedmill-cuda".into()).spawn(wait);
        Ok(Self {
            fence_queue,
            thread: Some(thread.map_err(|cause| error!(Internal, "cannot start a thread: {cause}"))?),
        })
    }

    /// Wraps a buffer for a tensor, so that it returns to its pool by way of a fence.
    pub fn lend(&self, buffer: LeasedBuffer) -> CudaTensorBuffer {
        CudaTensorBuffer {
            buffer: Some(buffer),
            is_address_shared: false.into(),
            fence_queue: self.fence_queue.as_ref().map_or_else(Weak::new, Arc::downgrade),
        }
    }

    /// Whether a buffer will come back without the consumer's doing anything more.
    pub fn has_pending(&self) -> bool {
        self.fence_queue.as_ref().is_some_and(|fence_queue| fence_queue.waiting.load(SeqCst) > 0)
    }
}

impl Drop for FenceWaiter {
    fn drop(&mut self) {
        self.fence_queue = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

/// The buffer of a tensor that was left for CUDA.
pub struct CudaTensorBuffer {
    buffer: Option<LeasedBuffer>,
    /// Whether the address was given out. If not, CUDA cannot have work on the buffer, and it needs no fence.
    is_address_shared: AtomicBool,
    fence_queue: Weak<FenceQueue>,
}

impl CudaTensorBuffer {
    pub fn buffer(&self) -> &LeasedBuffer {
        self.buffer.as_ref().expect("it is taken on drop")
    }

    /// The `CUdeviceptr`.
    pub fn address(&self) -> u64 {
        self.is_address_shared.store(true, SeqCst);
        mapping(self.buffer()).address
    }

    /// CUDA's number for the card.
    pub fn ordinal(&self) -> usize {
        mapping(self.buffer()).card.ordinal
    }
}

impl Drop for CudaTensorBuffer {
    /// Queues the buffer's fence. Once the pipeline is gone, this waits for the fence itself, as freeing CUDA's memory
    /// always does.
    fn drop(&mut self) {
        let fence = self.buffer.take().filter(|_| *self.is_address_shared.get_mut()).map(Fence::new);
        if let (Some(fence), Some(fence_queue)) = (fence, self.fence_queue.upgrade()) {
            fence_queue.waiting.fetch_add(1, SeqCst);
            _ = fence_queue.fences.send(fence);
        }
    }
}
