//! A decoded frame in a device's memory.

use std::sync::Arc;

use bytes::Bytes;

use super::StreamFormat;
use crate::base::error::Result;
use crate::device::{Device, DeviceBuffer, Job, SchedulerClient};
use crate::runtime::budget::Lease;
use crate::runtime::host::HostBuffer;

/// A plane of luma, and after it one with the two chromas in turns, both without padding. A sample of more than 8 bits has two
/// bytes, and lies in their high bits. Clones share the memory.
#[derive(Clone)]
pub struct DeviceFrame {
    /// It may hold other frames too.
    pub buffer: Arc<Lease<DeviceBuffer>>,
    pub offset: usize,
    pub format: StreamFormat,
    /// Its bytes, if they must outlast the device.
    pub on_host: Option<Bytes>,
}

impl DeviceFrame {
    pub fn is_on(&self, device: &Device) -> bool {
        self.buffer.device().shares_context_with(device)
    }

    /// Copies the frame to the host, and blocks meanwhile.
    pub fn download(&self) -> Result<Bytes> {
        if let Some(bytes) = &self.on_host {
            return Ok(bytes.clone());
        }
        let len = self.format.frame_bytes();
        // CUDA can read it even after a fault has retired the context that it was decoded for.
        if let Some(mapping) = self.buffer.cuda() {
            return mapping.read(self.offset..self.offset + len).map(Bytes::from);
        }
        let host = Arc::new(HostBuffer::new(len)?);
        let mut job = Job::default();
        // SAFETY: `host` is read only once the job is dropped.
        unsafe { job.download(&host, 0..len, &self.buffer, self.offset) };
        pollster::block_on(SchedulerClient::for_copies(self.buffer.device()).run(job))?;
        // SAFETY: the job is dropped, and nothing else has the buffer.
        Ok(Bytes::copy_from_slice(unsafe { host.get::<u8>(0..len) }))
    }
}
