//! The CUDA back end's memory. A handle is the memory's address.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::card::{Card, Stream};
use super::driver::{CudaError, CudaHandle, CudaResult, ExternalHandle, ExternalRange, PoolProperties};
use crate::device::backend::{Allocation, DeviceFault, RawHandle};

/// `CU_MEMPOOL_ATTR_RELEASE_THRESHOLD`
const RELEASE_THRESHOLD: c_int = 4;

/// The pool keeps this much from the card while it is unused, so that a batch's small constants do not each take
/// and return pages.
const KEPT_BYTES: u64 = 32 << 20;

/// Memory on the card that something else keeps alive.
pub struct BorrowedMemory(pub u64);

impl Allocation for BorrowedMemory {
    fn handle(&self) -> RawHandle {
        RawHandle(std::ptr::without_provenance_mut(self.0 as usize))
    }

    fn sub_buffer(&self, bytes: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        Ok(Box::new(Self(self.0 + bytes.start as u64)))
    }
}

/// Allocates and frees on a stream of its own. The plain call to free would wait for all the model's queued work.
pub struct MemoryPool {
    handle: CudaHandle,
    stream: Stream,
}

impl MemoryPool {
    pub fn new(card: &Arc<Card>) -> CudaResult<Arc<Self>> {
        let stream = Stream::new(card)?;
        let mut handle = 0;
        // SAFETY: the calls get what the manual asks for, and the pool is destroyed on drop.
        card.enter(|driver| unsafe {
            driver.create_pool(&mut handle, &PoolProperties::on(card.device))?;
            let pool = Arc::new(Self { handle, stream });
            driver.set_pool_attribute(handle, RELEASE_THRESHOLD, &KEPT_BYTES)?;
            Ok(pool)
        })
    }

    /// `len` bytes that begin with `contents`, and that any stream may use at once.
    pub fn allocate(self: &Arc<Self>, len: usize, contents: &[u8]) -> CudaResult<PooledMemory> {
        let stream = self.stream.handle;
        let mut address = 0;
        // SAFETY: the contents fit the memory. They are pageable, so the driver copies them during the call.
        self.stream.card.enter(|driver| unsafe {
            driver.allocate_in_order(&mut address, len.max(1), self.handle, stream)?;
            let memory = PooledMemory { memory: BorrowedMemory(address), pool: self.clone() };
            if !contents.is_empty() {
                driver.upload(address, contents.as_ptr().cast(), contents.len().min(len), stream)?;
            }
            driver.wait_for_stream(stream)?;
            Ok(memory)
        })
    }

    pub fn is_context_poisoned(&self) -> bool {
        // SAFETY: the stream is ours.
        let query = self.stream.card.enter(|driver| unsafe { driver.query_stream(self.stream.handle) });
        query.is_err_and(CudaError::has_poisoned_context)
    }
}

impl Drop for MemoryPool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and all its memory has been freed on the stream.
        _ = self.stream.card.enter(|driver| unsafe {
            _ = driver.wait_for_stream(self.stream.handle);
            driver.destroy_pool(self.handle)
        });
    }
}

/// Memory from a [`MemoryPool`].
pub struct PooledMemory {
    memory: BorrowedMemory,
    pool: Arc<MemoryPool>,
}

impl Allocation for PooledMemory {
    fn handle(&self) -> RawHandle {
        self.memory.handle()
    }

    fn sub_buffer(&self, bytes: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.memory.sub_buffer(bytes)
    }
}

impl Drop for PooledMemory {
    fn drop(&mut self) {
        let Stream { card, handle } = &self.pool.stream;
        // SAFETY: a job holds its memory until it has ended, so no stream uses this. The pool returns pages to the
        // card only at a wait.
        _ = card.enter(|driver| unsafe {
            driver.free_in_order(self.memory.0, *handle)?;
            driver.wait_for_stream(*handle)
        });
    }
}

/// Page-locked memory on the host.
pub struct PinnedMemory {
    card: Arc<Card>,
    address: RawHandle,
}

impl PinnedMemory {
    pub fn new(card: &Arc<Card>, len: usize) -> CudaResult<Self> {
        let mut address = std::ptr::null_mut::<c_void>();
        // SAFETY: the call only writes its result.
        card.enter(|driver| unsafe { driver.pin(&mut address, len.max(1), 0) })?;
        Ok(Self { card: card.clone(), address: RawHandle(address) })
    }
}

impl Allocation for PinnedMemory {
    fn handle(&self) -> RawHandle {
        self.address
    }

    fn sub_buffer(&self, _: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        Err(DeviceFault::Unsupported("kernels do not take pinned memory".into()))
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no job holds it.
        _ = self.card.enter(|driver| unsafe { driver.unpin(self.address.0) });
    }
}

/// Memory that another process or API has exported as an opaque descriptor.
pub struct ImportedMemory {
    card: Arc<Card>,
    import: CudaHandle,
    memory: BorrowedMemory,
}

impl ImportedMemory {
    /// The driver gets a copy of the descriptor.
    #[cfg(unix)]
    pub fn new(card: &Arc<Card>, file: &File, len: usize) -> Result<Self, DeviceFault> {
        use std::os::fd::AsRawFd;

        let copy = file.try_clone().map_err(|cause| DeviceFault::Unsupported(cause.to_string()))?;
        let mut import = 0;
        // SAFETY: the driver checks the descriptor and the length.
        let imported = card.enter(|driver| unsafe {
            driver.import(&mut import, &ExternalHandle::opaque(copy.as_raw_fd(), len))?;
            // The driver now owns the copy of the descriptor.
            std::mem::forget(copy);
            let mut imported = Self { card: card.clone(), import, memory: BorrowedMemory(0) };
            driver.map_import(&mut imported.memory.0, import, &ExternalRange::first(len))?;
            Ok(imported)
        });
        imported.map_err(|cause| match cause.into() {
            DeviceFault::Lost(text) if !cause.has_poisoned_context() => DeviceFault::Unsupported(text),
            fault => fault,
        })
    }

    #[cfg(not(unix))]
    pub fn new(_: &Arc<Card>, _: &File, _: usize) -> Result<Self, DeviceFault> {
        Err(DeviceFault::Unsupported("this system has no file descriptors".into()))
    }
}

impl Allocation for ImportedMemory {
    fn handle(&self) -> RawHandle {
        self.memory.handle()
    }

    fn sub_buffer(&self, bytes: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.memory.sub_buffer(bytes)
    }
}

impl Drop for ImportedMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping and the import are ours, and no job holds them. Freeing the address 0 does nothing.
        _ = self.card.enter(|driver| unsafe {
            _ = driver.free(self.memory.0);
            driver.destroy_import(self.import)
        });
    }
}
