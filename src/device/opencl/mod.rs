//! The OpenCL back end.

mod discovery;
mod import;
mod interop;
mod objects;
mod program;
mod queue;
mod signals;
mod unregistered;

use std::fs::File;
use std::ops::Range;
use std::ptr::{null, null_mut};

pub use discovery::{devices, driver_advice};
use import::ExternalMemory;
use objects::{OrFault, Owned};
use opencl3::context::Context;
use opencl3::context::context::create_context;
use opencl3::device::Device;
use opencl3::memory::{
    Buffer, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::types::{cl_context, cl_mem_flags};
use program::OpenClProgram;
use queue::OpenClQueue;

use super::backend::{Adapter, Allocation, Backend, BackendKind, DeviceFault, Program, Queue, RawHandle};
use super::programs::ProgramSource;
use super::{DeviceInfo, MemoryKind};

/// An OpenCL device, before a context is created on it.
#[derive(Debug)]
struct OpenClAdapter(Device);

impl Adapter for OpenClAdapter {
    fn handle(&self) -> RawHandle {
        RawHandle(self.0.id())
    }

    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Backend>, DeviceFault> {
        let context =
            create_context(&[self.0.id()], null(), None, null_mut()).or_fault("create a context")?;
        // SAFETY: the context is new, so its reference is ours, and it was created on this device.
        Ok(Box::new(unsafe { OpenClBackend::new(context, info) }))
    }
}

/// An OpenCL context on one device.
struct OpenClBackend {
    context: Owned<Context>,
    device: Device,
    /// `None` where the device imports no memory.
    external: Option<ExternalMemory>,
    /// PoCL miscounts the users of a kernel that runs on two queues with different grids, and aborts.
    needs_one_queue: bool,
}

impl OpenClBackend {
    /// # Safety
    /// One reference to `context` passes to the result, and `info` describes one of its devices.
    unsafe fn new(context: cl_context, info: &DeviceInfo) -> Self {
        let device = Device::new(info.adapter.handle().0);
        Self {
            // Without its list of devices, the context owns no heap memory, as `Owned` requires.
            context: Owned::new(Context::new(context, &[])),
            device,
            external: ExternalMemory::of(device, &info.extensions),
            needs_one_queue: info.platform.contains("Portable Computing Language"),
        }
    }

    fn buffer(&self, flags: cl_mem_flags, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        // SAFETY: no host memory is passed.
        let buffer = unsafe { Buffer::create(&self.context, flags, len, null_mut()) };
        Ok(Box::new(Owned::new(buffer.or_fault("allocate a buffer")?)))
    }
}

impl Backend for OpenClBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::OpenCl
    }

    fn context(&self) -> RawHandle {
        RawHandle(self.context.get())
    }

    fn allocate(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.buffer(CL_MEM_READ_WRITE, len)
    }

    fn allocate_constant(&self, bytes: &[u8]) -> Result<Box<dyn Allocation>, DeviceFault> {
        let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
        // SAFETY: with these flags the driver only copies the bytes, during the call.
        let buffer =
            unsafe { Buffer::create(&self.context, flags, bytes.len(), bytes.as_ptr().cast_mut().cast()) };
        Ok(Box::new(Owned::new(buffer.or_fault("allocate a buffer")?)))
    }

    fn pin(&self, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        self.buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, len)
    }

    fn import(&self, file: &File, kind: MemoryKind, len: usize) -> Result<Box<dyn Allocation>, DeviceFault> {
        Ok(Box::new(import::import(self, file, kind, len)?))
    }

    fn takes_spirv(&self) -> bool {
        self.device.il_version().is_ok_and(|versions| versions.contains("SPIR-V"))
    }

    fn compile(&self, source: &ProgramSource) -> Result<Box<dyn Program>, DeviceFault> {
        Ok(Box::new(OpenClProgram::compile(self, source)?))
    }

    fn load(&self, source: &ProgramSource, binary: &[u8]) -> Result<Box<dyn Program>, DeviceFault> {
        Ok(Box::new(OpenClProgram::load(self, source, binary)?))
    }

    fn queues(&self, most: usize) -> Result<Vec<Box<dyn Queue>>, DeviceFault> {
        let count = if self.needs_one_queue { 1 } else { most };
        (0..count).map(|_| Ok(Box::new(OpenClQueue::new(self)?) as Box<dyn Queue>)).collect()
    }
}

impl Allocation for Owned<Buffer<u8>> {
    fn handle(&self) -> RawHandle {
        RawHandle(self.get())
    }

    fn sub_buffer(&self, bytes: Range<usize>) -> Result<Box<dyn Allocation>, DeviceFault> {
        // SAFETY: the driver checks the range and its alignment.
        let buffer = unsafe { self.create_sub_buffer(0, bytes.start, bytes.len()) };
        Ok(Box::new(Owned::new(buffer.or_fault("make a sub-buffer")?)))
    }
}
