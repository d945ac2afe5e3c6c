//! OpenCL objects that the caller owns.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use feedmill::{Destination, Device};
use opencl3::context::context;
use opencl3::{command_queue, memory};

pub fn open_device() -> Device {
    Device::open(super::OPENCL).unwrap().unwrap()
}

pub struct OwnContext {
    pub raw: *mut c_void,
    device: *mut c_void,
}

impl OwnContext {
    pub fn create() -> Self {
        let device = open_device().raw_device();
        Self { raw: context::create_context(&[device], null(), None, null_mut()).unwrap(), device }
    }

    pub fn wrap(&self) -> Device {
        // SAFETY: the context was made for this device.
        unsafe { Device::from_raw(self.raw, self.device) }.unwrap()
    }
}

impl Drop for OwnContext {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's.
        unsafe { context::release_context(self.raw) }.unwrap();
    }
}

pub struct OwnBuffer {
    raw: *mut c_void,
    len: usize,
    device: Device,
}

impl OwnBuffer {
    pub fn filled(device: &Device, len: usize, byte: u8) -> Self {
        let (mut bytes, flags) = (vec![byte; len], memory::CL_MEM_READ_WRITE | memory::CL_MEM_COPY_HOST_PTR);
        // SAFETY: the call copies `len` bytes, which the vector has.
        let raw =
            unsafe { memory::create_buffer(device.raw_context(), flags, len, bytes.as_mut_ptr().cast()) };
        Self { raw: raw.unwrap(), len, device: device.clone() }
    }

    pub fn destination(&self, device: &Device) -> feedmill::Result<Destination<'static>> {
        // SAFETY: the buffer is valid, and reads of it block until they are done.
        unsafe { Destination::opencl(device, self.raw) }
    }

    pub fn read(&self) -> Vec<u8> {
        // SAFETY: the buffer is this value's.
        unsafe { read_buffer(&self.device, self.raw, self.len) }
    }
}

impl Drop for OwnBuffer {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's.
        unsafe { memory::release_mem_object(self.raw) }.unwrap();
    }
}

/// Reads through a queue of its own, as a user's code would.
///
/// # Safety
/// `buffer` is a valid `cl_mem` in the device's context.
pub unsafe fn read_buffer(device: &Device, buffer: *mut c_void, len: usize) -> Vec<u8> {
    let mut bytes = vec![0u8; len];
    // SAFETY: the read blocks, and the vector has room for it. The event and the queue are ours.
    unsafe {
        let queue =
            command_queue::create_command_queue(device.raw_context(), device.raw_device(), 0).unwrap();
        let read = command_queue::enqueue_read_buffer(
            queue,
            buffer,
            1,
            0,
            len,
            bytes.as_mut_ptr().cast(),
            0,
            null(),
        );
        opencl3::event::release_event(read.unwrap()).unwrap();
        command_queue::release_command_queue(queue).unwrap();
    }
    bytes
}
