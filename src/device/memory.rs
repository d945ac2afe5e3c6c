//! Buffers on the device, and pinned ones on the host.

use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use super::backend::{Allocation, RawHandle};
use super::cuda::CudaMapping;
use super::job::DeviceCommand;
use super::{Device, Job, SchedulerClient};
use crate::base::error::{Result, error};
use crate::runtime::budget::Allocator;
use crate::runtime::host::RawBytes;

/// A buffer in a device's memory. It keeps the device open.
pub struct DeviceBuffer {
    memory: Box<dyn Allocation>,
    len: usize,
    /// Set if CUDA allocated the memory. Fields drop in order, so the back end lets go of the memory first.
    cuda: Option<CudaMapping>,
    device: Device,
}

impl DeviceBuffer {
    /// Allocates `len` bytes with undefined contents. May block.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        Ok(Self::of(device, device.backend().allocate(len)?, len))
    }

    /// Wraps memory that the device's back end has allocated or imported.
    pub(super) fn of(device: &Device, memory: Box<dyn Allocation>, len: usize) -> Self {
        Self { memory, len, cuda: None, device: device.clone() }
    }

    pub(super) fn with_cuda(self, mapping: CudaMapping) -> Self {
        Self { cuda: Some(mapping), ..self }
    }

    pub fn cuda(&self) -> Option<&CudaMapping> {
        self.cuda.as_ref()
    }

    /// A small buffer that kernels only read.
    pub fn constant<T: bytemuck::Pod>(device: &Device, values: &[T]) -> Result<Arc<Self>> {
        let memory = device.backend().allocate_constant(bytemuck::cast_slice(values))?;
        Ok(Arc::new(Self::of(device, memory, size_of_val(values))))
    }

    /// A buffer for a range of this one, whose start must be aligned as the device asks. It does not keep this
    /// buffer's lease, so a job must hold that too.
    pub fn sub_buffer(&self, bytes: Range<usize>) -> Result<Self> {
        Ok(Self::of(&self.device, self.memory.sub_buffer(bytes.clone())?, bytes.len()))
    }

    pub fn handle(&self) -> RawHandle {
        self.memory.handle()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn device(&self) -> &Device {
        &self.device
    }
}

/// Allocates [`DeviceBuffer`]s.
pub struct DeviceAllocator<'a>(pub &'a SchedulerClient);

impl Allocator for DeviceAllocator<'_> {
    type Buffer = DeviceBuffer;

    async fn allocate(&self, bytes: usize) -> Result<DeviceBuffer> {
        self.0.allocate(move |device| DeviceBuffer::new(device, bytes)).await
    }

    fn suits(&self, buffer: &DeviceBuffer) -> bool {
        buffer.cuda.is_none()
    }
}

/// Host memory that the driver has locked, so that transfers run at the bus's speed and overlap
/// with kernels. It stays mapped for its whole life.
pub struct PinnedBuffer {
    bytes: RawBytes,
    _mapping: Arc<PinnedMapping>,
}

/// Unmaps pinned memory when it is dropped. It is made before the memory is mapped, so that the memory is unmapped
/// even if the allocation is cancelled.
pub struct PinnedMapping {
    pub memory: Arc<dyn Allocation>,
    pub len: usize,
    /// Set by [`DeviceCommand::Map`].
    pub address: OnceLock<RawHandle>,
    device: Device,
}

impl Drop for PinnedMapping {
    fn drop(&mut self) {
        if let Some(&address) = self.address.get() {
            self.device
                .0
                .scheduler
                .post(Job::of(DeviceCommand::Unmap { memory: self.memory.clone(), address }));
        }
    }
}

impl Deref for PinnedBuffer {
    type Target = RawBytes;

    fn deref(&self) -> &RawBytes {
        &self.bytes
    }
}

/// Allocates [`PinnedBuffer`]s. Mapping needs a queue, so it is a job.
pub struct PinnedAllocator<'a>(pub &'a SchedulerClient);

impl Allocator for PinnedAllocator<'_> {
    type Buffer = PinnedBuffer;

    async fn allocate(&self, len: usize) -> Result<PinnedBuffer> {
        let memory = self.0.allocate(move |device| Ok(device.backend().pin(len)?)).await?.into();
        let device = self.0.device().clone();
        let mapping = Arc::new(PinnedMapping { memory, len, address: OnceLock::new(), device });
        self.0.run(Job::of(DeviceCommand::Map(mapping.clone()))).await?;
        let start = mapping.address.get().and_then(|address| NonNull::new(address.0.cast()));
        let start = start.ok_or_else(|| error!(Device, "the driver mapped a buffer to no address"))?;
        // SAFETY: the memory is mapped for reading and writing until `mapping` is dropped.
        Ok(PinnedBuffer { bytes: unsafe { RawBytes::new(start, len) }, _mapping: mapping })
    }
}
