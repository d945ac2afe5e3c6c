//! Buffers that OpenCL writes and CUDA reads: CUDA allocates and exports each, and OpenCL imports it.
//!
//! NVIDIA's driver needs no acquiring and releasing of them: a batch leaves only once its job has completed.

mod driver;
mod returns;

use std::ffi::c_int;
use std::fs::File;
use std::sync::Arc;

use driver::{AllocationProperties, CAPTURE_RELAXED, CudaHandle, Driver, POSIX_DESCRIPTOR};
pub use returns::{CudaTensorBuffer, FenceWaiter};

use super::backend::DeviceFault;
use super::{Device, DeviceBuffer, MemoryKind, SchedulerClient};
use crate::base::error::{Result, error};
use crate::runtime::budget::Allocator;

/// The UUID of each card that CUDA shows this process, in CUDA's order.
pub fn uuids() -> Result<Vec<String>> {
    Ok(cards()?.into_iter().map(|(_, uuid)| uuid).collect())
}

/// CUDA's handle and the UUID of each card, in CUDA's order.
fn cards() -> Result<Vec<(c_int, String)>> {
    let driver = Driver::get()?;
    let mut count = 0;
    // SAFETY: these calls only write their results.
    unsafe {
        driver.count(&mut count)?;
        let describe = |ordinal| {
            let mut device = 0;
            let mut uuid = [0; 16];
            driver.device(&mut device, ordinal)?;
            driver.uuid(&mut uuid, device)?;
            Ok((device, super::info::uuid_text(&uuid)))
        };
        (0..count).map(describe).collect()
    }
}

/// A card's primary context, which is the one that PyTorch, JAX and CUDA's runtime use.
struct Card {
    driver: &'static Driver,
    ordinal: usize,
    device: c_int,
    context: CudaHandle,
}

impl Card {
    /// Retains the primary context of the card that has the OpenCL device's UUID.
    fn of(opencl: &Device) -> Result<Self> {
        let driver = Driver::get()?;
        let info = opencl.info();
        let mut context = 0;
        let found = cards()?.into_iter().enumerate().find(|(_, (_, uuid))| Some(uuid) == info.uuid.as_ref());
        let (ordinal, (device, _)) = found.ok_or_else(|| error!(Device, "CUDA has no card with its UUID"))?;
        // SAFETY: the device is CUDA's, and the reference is given back on drop.
        unsafe { driver.retain_context(&mut context, device) }?;
        Ok(Self { driver, ordinal, device, context })
    }

    /// Runs `calls` in the context, in relaxed capture mode. In another mode they would spoil a graph that another
    /// thread is capturing.
    fn enter<T>(&self, calls: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let mut mode = CAPTURE_RELAXED;
        // SAFETY: the context is retained, and the thread is left as it was found.
        unsafe {
            self.driver.push_context(self.context)?;
            _ = self.driver.swap_capture_mode(&mut mode);
            let outcome = calls(self.driver);
            _ = self.driver.swap_capture_mode(&mut mode);
            self.driver.pop_context(&mut 0).and(outcome)
        }
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `of` took.
        _ = unsafe { self.driver.release_context(self.device) };
    }
}

/// CUDA's side of a buffer.
pub struct CudaMapping {
    card: Arc<Card>,
    address: u64,
    len: usize,
}

impl CudaMapping {
    /// Allocates and maps at least `len` bytes, and exports their descriptor.
    fn new(card: &Arc<Card>, len: usize) -> Result<(Self, File)> {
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
        if !device.info().is_nvidias() {
            return Err(error!(Device, "it is not one of NVIDIA's GPUs"));
        }
        let card = Arc::new(Card::of(device)?);
        shared_buffer(&card, device, 1)?;
        Ok(Self { card, fence_waiter: FenceWaiter::start()? })
    }
}

/// A buffer that CUDA allocates and the device imports.
fn shared_buffer(card: &Arc<Card>, device: &Device, len: usize) -> Result<DeviceBuffer> {
    let (mapping, file) = CudaMapping::new(card, len)?;
    let memory =
        device.backend().import(&file, MemoryKind::Opaque, mapping.len).map_err(|fault| match fault {
            DeviceFault::OutOfMemory(_) => fault.into(),
            _ => error!(Device, "{} cannot import its descriptor: {fault}", device.info().name),
        })?;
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
