//! CUDA memory that the caller owns.

use std::sync::Arc;

use super::card::{Card, Stream};
use super::memory::BorrowedMemory;
use crate::base::error::Result;
use crate::device::{BackendKind, Device, DeviceBuffer};

/// A range of a card's memory that stays valid, and unused by others, for as long as this lives.
pub struct CallersMemory {
    card: Arc<Card>,
    address: u64,
    len: usize,
}

impl CallersMemory {
    /// # Safety
    /// `address` is that of `len` bytes on the card with this `ordinal`, which nothing else uses while the result lives.
    pub unsafe fn new(ordinal: usize, address: u64, len: usize) -> Result<Self> {
        Ok(Self { card: Card::with_ordinal(ordinal)?, address, len })
    }

    pub fn ordinal(&self) -> usize {
        self.card.ordinal
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Copies `bytes` to the start of the memory, as far as they fit, and waits until they are there.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        let stream = Stream::new(&self.card)?;
        // SAFETY: both ranges are valid, and the copy has ended when this returns.
        Ok(self.card.enter(|driver| unsafe {
            driver.upload(self.address, bytes.as_ptr().cast(), bytes.len().min(self.len), stream.handle)?;
            driver.wait_for_stream(stream.handle)
        })?)
    }

    /// As [`Self::upload`], from another address on the same card.
    ///
    /// # Safety
    /// `from` is the address of `len` bytes that nothing writes to.
    pub unsafe fn copy_from(&self, from: u64, len: usize) -> Result<()> {
        let stream = Stream::new(&self.card)?;
        // SAFETY: the caller vouches for the source, and the copy has ended when this returns.
        Ok(self.card.enter(|driver| unsafe {
            driver.copy(self.address, from, len.min(self.len), stream.handle)?;
            driver.wait_for_stream(stream.handle)
        })?)
    }

    /// The memory as a buffer of `device`, if that runs in CUDA's context on the same card.
    pub fn as_buffer(&self, device: &Device) -> Option<DeviceBuffer> {
        let is_shared = device.backend_kind() == BackendKind::Cuda
            && device.backend().context().0.addr() == self.card.context;
        is_shared.then(|| DeviceBuffer::of(device, Box::new(BorrowedMemory(self.address)), self.len))
    }
}
