//! NVIDIA's cards as CUDA numbers them, and their primary contexts.

use std::ffi::c_int;
use std::sync::Arc;

use super::driver::{CAPTURE_RELAXED, CudaHandle, CudaResult, Driver};
use crate::base::error::{Result, error};
use crate::device::DeviceInfo;
use crate::device::info::uuid_text;

/// `CU_STREAM_NON_BLOCKING`
const NON_BLOCKING: u32 = 1;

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
            Ok((device, uuid_text(&uuid)))
        };
        (0..count).map(describe).collect()
    }
}

/// A card's primary context, which is the one that PyTorch, JAX and CUDA's runtime use.
pub struct Card {
    driver: &'static Driver,
    pub ordinal: usize,
    pub device: c_int,
    pub context: CudaHandle,
}

impl Card {
    /// Retains the primary context of the card that has the OpenCL device's UUID.
    pub fn of(info: &DeviceInfo) -> Result<Arc<Self>> {
        if !info.is_nvidias() {
            return Err(error!(Device, "it is not one of NVIDIA's GPUs"));
        }
        let ordinal = cards()?.iter().position(|(_, uuid)| Some(uuid) == info.uuid.as_ref());
        Self::with_ordinal(ordinal.ok_or_else(|| error!(Device, "CUDA has no card with its UUID"))?)
    }

    /// Retains the primary context of the card that CUDA numbers so.
    pub fn with_ordinal(ordinal: usize) -> Result<Arc<Self>> {
        let driver = Driver::get()?;
        let &(device, _) =
            cards()?.get(ordinal).ok_or_else(|| error!(Device, "CUDA has no card {ordinal}"))?;
        let mut context = 0;
        // SAFETY: the device is CUDA's, and the reference is given back on drop.
        unsafe { driver.retain_context(&mut context, device) }?;
        Ok(Arc::new(Self { driver, ordinal, device, context }))
    }

    /// Runs `calls` in the context, in relaxed capture mode. In another mode they would spoil a graph that another
    /// thread is capturing.
    pub fn enter<T>(&self, calls: impl FnOnce(&Driver) -> CudaResult<T>) -> CudaResult<T> {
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
        // SAFETY: this is the reference that `with_ordinal` took.
        _ = unsafe { self.driver.release_context(self.device) };
    }
}

/// A stream of the highest priority, which neither waits for the default stream nor holds it up.
pub struct Stream {
    pub card: Arc<Card>,
    pub handle: CudaHandle,
}

impl Stream {
    pub fn new(card: &Arc<Card>) -> CudaResult<Self> {
        let mut highest = 0;
        let mut handle = 0;
        // SAFETY: these calls only write their results.
        card.enter(|driver| unsafe {
            driver.priority_range(&mut 0, &mut highest)?;
            driver.create_stream(&mut handle, NON_BLOCKING, highest)
        })?;
        Ok(Self { card: card.clone(), handle })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours. The driver keeps it until its work is done.
        _ = self.card.enter(|driver| unsafe { driver.destroy_stream(self.handle) });
    }
}
