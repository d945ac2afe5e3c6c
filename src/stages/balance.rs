//! `decode = "auto"`: the share of JPEGs that the device decodes.
//!
//! Device time is taken from a model that trains on the same card, and idle cores cost nothing. So
//! the share falls while batches pile up ahead of the consumer, and rises as that pile shrinks.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::gpu::{DeviceInfo, DeviceKind};
use crate::spec::Decode;

/// The share moves in steps of one part in this many.
const WHOLE: u32 = 32;

/// About what one core takes to decode a kilobyte of JPEG.
const CPU_TIME_PER_KILOBYTE: Duration = Duration::from_micros(8);

pub struct Balance {
    share: AtomicU32,
    adapts: bool,
    prefetch: usize,
    threads: usize,
    /// The last job suggested that the cores alone would be faster.
    device_is_slow: AtomicBool,
}

impl Balance {
    /// Whether the device may be given any JPEG. One that is itself the CPU cannot relieve it.
    pub fn may_use(decode: Decode, device: &DeviceInfo) -> bool {
        decode == Decode::Device || (decode == Decode::Auto && device.kind != DeviceKind::Cpu)
    }

    /// Begins on the device, because the consumer waits for its first batch.
    pub fn new(decode: Decode, prefetch: usize, threads: usize) -> Self {
        Self {
            share: WHOLE.into(),
            adapts: decode == Decode::Auto,
            prefetch,
            threads,
            device_is_slow: false.into(),
        }
    }

    /// Whether the device decodes the sample of this `number`. Its turns are spread evenly.
    pub fn is_for_device(&self, number: u64) -> bool {
        let share = self.share.load(Relaxed);
        (number % u64::from(WHOLE)) as u32 * share % WHOLE < share
    }

    /// Notes that the consumer took a batch and left `ready` others.
    pub fn note_delivery(&self, ready: usize) {
        if !self.adapts {
            return;
        }
        // The newest batch or two are still being made, however fast the pipeline is.
        let full = self.prefetch.saturating_sub(2).max(1);
        let change = match ready {
            _ if ready >= full => -1,
            // The cores alone are tried again, a step at a time.
            _ if self.device_is_slow.swap(false, Relaxed) => -4,
            0 => 4,
            _ => i32::from(2 * ready < full),
        };
        self.share.store(self.share.load(Relaxed).saturating_add_signed(change).min(WHOLE), Relaxed);
    }

    /// Notes how long a job took from its submission, for a slice with this many bytes of files. It
    /// may have queued behind all the other prefetched batches.
    pub fn note_job(&self, took: Duration, file_bytes: usize) {
        let on_cpu = CPU_TIME_PER_KILOBYTE.mul_f64(file_bytes as f64 / 1000.0 / self.threads as f64);
        self.device_is_slow
            .store(took > (on_cpu * self.prefetch as u32).max(Duration::from_millis(20)), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_device(balance: &Balance) -> usize {
        (0..256).filter(|&number| balance.is_for_device(number)).count()
    }

    #[test]
    fn work_leaves_the_device_while_batches_pile_up_and_returns_when_the_consumer_waits() {
        let balance = Balance::new(Decode::Auto, 8, 16);
        (0..16).for_each(|_| balance.note_delivery(7));
        assert_eq!(on_device(&balance), 128);
        (0..16).for_each(|_| balance.note_delivery(7));
        assert_eq!(on_device(&balance), 0);
        (0..8).for_each(|_| balance.note_delivery(0));
        assert_eq!(on_device(&balance), 256);
    }

    #[test]
    fn a_device_slower_than_the_cores_is_relieved_although_the_consumer_waits() {
        let balance = Balance::new(Decode::Auto, 8, 16);
        balance.note_job(Duration::from_secs(1), 256 * 100_000);
        balance.note_delivery(0);
        assert_eq!(on_device(&balance), 224);
    }

    #[test]
    fn a_fixed_setting_does_not_move() {
        let balance = Balance::new(Decode::Device, 8, 16);
        (0..64).for_each(|_| balance.note_delivery(7));
        assert_eq!(on_device(&balance), 256);
    }
}
