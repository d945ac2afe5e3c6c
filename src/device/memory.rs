//! Buffers on the device, and pinned ones on the host.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use cl3::memory::*;

use super::cl::{Explain, Memory, Raw};
use super::{Device, Job};
use crate::base::error::{Result, error};
use crate::runtime::budget::Allocator;
use crate::runtime::host::Bytes;

fn create(device: &Device, flags: u64, len: usize, from: *const u8) -> Result<Memory> {
    // SAFETY: `from` is null, or the flags ask for a copy of its `len` bytes. The new reference is ours.
    unsafe {
        create_buffer(device.raw_context(), flags, len, from.cast_mut().cast()).map(|raw| Memory::new(raw))
    }
    .explain("allocate a buffer")
}

pub struct DeviceBuffer {
    memory: Memory,
    len: usize,
    /// Freed after OpenCL has let go of it.
    cuda: Option<super::cuda::Mapping>,
    device: Device,
}

impl DeviceBuffer {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        Ok(Self::of(device, create(device, CL_MEM_READ_WRITE, len, null_mut())?, len))
    }

    pub(super) fn of(device: &Device, memory: Memory, len: usize) -> Self {
        Self { memory, len, cuda: None, device: device.clone() }
    }

    pub(super) fn with_cuda(self, mapping: super::cuda::Mapping) -> Self {
        Self { cuda: Some(mapping), ..self }
    }

    pub fn cuda(&self) -> Option<&super::cuda::Mapping> {
        self.cuda.as_ref()
    }

    /// A small buffer that kernels only read.
    pub fn constant<T: bytemuck::Pod>(device: &Device, values: &[T]) -> Result<Arc<Self>> {
        let len = size_of_val(values);
        let memory = create(device, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, len, values.as_ptr().cast())?;
        Ok(Arc::new(Self::of(device, memory, len)))
    }

    /// Takes a reference of its own to a caller's buffer.
    ///
    /// # Safety
    /// `raw` is a valid `cl_mem`.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Result<Self> {
        let query = |key| get_mem_object_info(raw, key).explain("query the buffer");
        if isize::from(query(CL_MEM_CONTEXT)?) != device.raw_context() as isize {
            return Err(error!(Usage, "the buffer belongs to another OpenCL context than the device")
                .with_help("wrap your context with `Device::from_raw`, and run the pipeline on that"));
        }
        if u64::from(query(CL_MEM_FLAGS)?) & CL_MEM_READ_ONLY != 0 {
            return Err(error!(Usage, "kernels may not write to the buffer")
                .with_help("create it without CL_MEM_READ_ONLY"));
        }
        let len = query(CL_MEM_SIZE)?.into();
        // SAFETY: the caller vouches for the buffer, and retaining it gives us a reference.
        let memory =
            unsafe { retain_mem_object(raw).map(|()| Memory::new(raw)) }.explain("retain the buffer")?;
        Ok(Self::of(device, memory, len))
    }

    /// A sub-buffer, whose start is aligned as the device asks.
    pub(crate) fn part(&self, bytes: std::ops::Range<usize>) -> Result<Self> {
        let region = [bytes.start, bytes.len()];
        // SAFETY: `region` is laid out as `cl_buffer_region`, the driver checks it, and the new reference is ours.
        let memory = unsafe {
            create_sub_buffer(self.raw(), 0, CL_BUFFER_CREATE_TYPE_REGION, region.as_ptr().cast())
                .map(|raw| Memory::new(raw))
        };
        Ok(Self::of(&self.device, memory.explain("make a sub-buffer")?, bytes.len()))
    }

    pub fn raw(&self) -> *mut c_void {
        self.memory.raw()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn device(&self) -> &Device {
        &self.device
    }
}

/// Allocates [`DeviceBuffer`]s.
pub struct OnDevice<'a>(pub &'a Device);

impl Allocator for OnDevice<'_> {
    type Buffer = DeviceBuffer;

    async fn allocate(&self, bytes: usize) -> Result<DeviceBuffer> {
        DeviceBuffer::new(self.0, bytes)
    }

    fn suits(&self, buffer: &DeviceBuffer) -> bool {
        buffer.cuda.is_none()
    }
}

/// Host memory that the driver has locked, so that transfers run at the bus's speed and overlap
/// with kernels. It stays mapped for its whole life.
pub struct PinnedBuffer {
    bytes: Bytes,
    mapping: Arc<Mapping>,
}

/// Made before the memory is mapped, so that it is unmapped even if the allocation is cancelled.
pub(super) struct Mapping {
    pub memory: Arc<Memory>,
    pub len: usize,
    pub address: std::sync::OnceLock<Raw>,
    device: Device,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(&address) = self.address.get() {
            self.device.0.scheduler.post(Job::unmap(self.memory.clone(), address));
        }
    }
}

impl std::ops::Deref for PinnedBuffer {
    type Target = Bytes;

    fn deref(&self) -> &Bytes {
        debug_assert_eq!(self.bytes.len(), self.mapping.len);
        &self.bytes
    }
}

/// Allocates [`PinnedBuffer`]s. Mapping needs a queue, so it is a job.
pub struct Pinned<'a>(pub &'a super::Client);

impl Allocator for Pinned<'_> {
    type Buffer = PinnedBuffer;

    async fn allocate(&self, len: usize) -> Result<PinnedBuffer> {
        let device = self.0.device().clone();
        let memory = Arc::new(create(&device, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, len, null_mut())?);
        let mapping = Arc::new(Mapping { memory, len, address: Default::default(), device });
        self.0.run(Job::map(mapping.clone())).await?;
        let start = mapping.address.get().and_then(|address| NonNull::new(address.0.cast()));
        let start = start.ok_or_else(|| error!(Device, "OpenCL mapped a buffer to no address"))?;
        // SAFETY: the memory is mapped for reading and writing until `mapping` is dropped.
        Ok(PinnedBuffer { bytes: unsafe { Bytes::new(start, len) }, mapping })
    }
}
