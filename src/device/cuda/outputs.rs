//! The buffers of outputs that are left for CUDA. Where the pipeline runs on OpenCL, CUDA allocates and exports
//! each, and OpenCL imports it.
//!
//! NVIDIA's driver needs no acquiring and releasing of them: a batch leaves only once its job has completed.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::card::{Card, Stream};
use super::driver::{AllocationProperties, CudaResult, POSIX_DESCRIPTOR};
use super::memory::BorrowedMemory;
use super::returns::FenceWaiter;
use crate::base::error::{Result, error};
use crate::device::backend::{BackendKind, DeviceFault};
use crate::device::{Device, DeviceBuffer, MemoryKind, SchedulerClient};
use crate::runtime::budget::Allocator;

/// CUDA's side of a buffer.
pub struct CudaMapping {
    pub(super) card: Arc<Card>,
    pub(super) address: u64,
    len: usize,
}

impl CudaMapping {
    /// Allocates and maps at least `len` bytes, and exports their descriptor.
    fn new(card: &Arc<Card>, len: usize) -> CudaResult<(Self, File)> {
        let properties = AllocationProperties::exportable(card.device);
        let mut unit = 1;
        let mut handle = 0;
        let mut address = 0;
        let mut descriptor = -1;
        // SAFETY: sizes are whole units, and each call gets what those before it made. The mapping keeps the memory
        // once its handle is released.
        card.enter(|driver| unsafe {
            driver.granularity(&mut unit, &properties, 0)?;
            let len = len.next_multiple_of(unit);
            driver.reserve(&mut address, len, 0, 0, 0)?;
            let mapping = Self { card: card.clone(), address, len };
            driver.create(&mut handle, len, &properties, 0)?;
            let exported = driver
                .map(address, len, 0, handle, 0)
                .and_then(|()| driver.set_access(address, len, &properties.access(), 1))
                .and_then(|()| driver.export(&mut descriptor, handle, POSIX_DESCRIPTOR, 0));
            _ = driver.release(handle);
            exported.map(|()| (mapping, file_from_descriptor(descriptor)))
        })
    }

    /// Copies a range of the memory to the host, and blocks meanwhile.
    pub fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        assert!(range.end <= self.len);
        let stream = Stream::new(&self.card)?;
        let mut bytes = vec![0u8; range.len()];
        // SAFETY: both ranges are valid, and the copy has ended when this returns.
        self.card.enter(|driver| unsafe {
            let from = self.address + range.start as u64;
            driver.download(bytes.as_mut_ptr().cast(), from, range.len(), stream.handle)?;
            driver.wait_for_stream(stream.handle)
        })?;
        Ok(bytes)
    }
}

/// # Safety
/// Nothing else owns the descriptor.
#[cfg(unix)]
unsafe fn file_from_descriptor(descriptor: c_int) -> File {
    // SAFETY: the caller gives up the descriptor.
    unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) }
}

#[cfg(not(unix))]
unsafe fn file_from_descriptor(_: c_int) -> File {
    unreachable!("only Linux has this driver")
}

impl Drop for CudaMapping {
    fn drop(&mut self) {
        // SAFETY: the addresses are ours, and whoever used them has finished.
        _ = self.card.enter(|driver| unsafe {
            _ = driver.unmap(self.address, self.len);
            driver.unreserve(self.address, self.len)
        });
    }
}

/// One pipeline's buffers for CUDA: where they are allocated, and how they come back.
pub struct CudaSharing {
    card: Arc<Card>,
    pub fence_waiter: FenceWaiter,
}

impl CudaSharing {
    /// Allocates and imports one small buffer, and fails if the device cannot share memory with CUDA.
    pub fn open(device: &Device) -> Result<Self> {
        let card = Card::of(device.info())?;
        shared_buffer(&card, device, 1)?;
        Ok(Self { card, fence_waiter: FenceWaiter::start()? })
    }
}

/// A buffer that CUDA allocates, and that the device's back end can write.
pub(super) fn shared_buffer(card: &Arc<Card>, device: &Device, len: usize) -> Result<DeviceBuffer> {
    let (mapping, file) = CudaMapping::new(card, len)?;
    let memory = match device.backend_kind() {
        BackendKind::Cuda => Box::new(BorrowedMemory(mapping.address)),
        BackendKind::OpenCl => {
            device.backend().import(&file, MemoryKind::Opaque, mapping.len).map_err(|fault| match fault {
                DeviceFault::OutOfMemory(_) => fault.into(),
                _ => error!(Device, "{} cannot import its descriptor: {fault}", device.info().name),
            })?
        }
    };
    Ok(DeviceBuffer::of(device, memory, mapping.len).with_cuda(mapping))
}

/// Allocates [`DeviceBuffer`]s that CUDA can read.
pub struct CudaAllocator<'a>(pub &'a CudaSharing, pub &'a SchedulerClient);

impl Allocator for CudaAllocator<'_> {
    type Buffer = DeviceBuffer;

    async fn allocate(&self, bytes: usize) -> Result<DeviceBuffer> {
        let card = self.0.card.clone();
        self.1.allocate(move |device| shared_buffer(&card, device, bytes)).await.map_err(|cause| {
            cause
                .context(format_args!("cannot allocate {} for CUDA", bytesize::ByteSize(bytes as u64)))
                .with_help("if the card is full, lower `prefetch` or `batch_size`")
        })
    }

    fn suits(&self, buffer: &DeviceBuffer) -> bool {
        buffer.cuda().is_some()
    }
}
