//! Shares clips of video out between a device's decoders and the cores.

use std::pin::pin;
use std::sync::Weak;
use std::time::Instant;

use futures::future::{Either, select};
use parking_lot::Mutex;
use pollster::block_on;
use tokio::sync::Semaphore;

use crate::base::error::{Result, error};
use crate::base::mean::update_mean;
use crate::device::video::{DeviceFrame, Refusal, VideoDecoders, refusals};
use crate::source::clips::{Clip, HardwareError};
use crate::spec::Decode;

/// A clip goes to one of the device's decoders if one is idle, and else to the first that becomes idle, or under `auto` to a core
/// that would be done before the device runs out of other clips.
pub struct ClipDecoding {
    shares_with_cores: bool,
    /// A permit for each clip that the CPU may decode at once.
    cores: Semaphore,
    pace: Mutex<DecodingPace>,
}

/// Where the frames of a clip are once it has been read.
pub enum ReadFrames {
    /// In the buffers that were given. Holds why the device did not decode them, if it was asked.
    OnHost(Option<Refusal>),
    OnDevice(Vec<DeviceFrame>),
}

impl ClipDecoding {
    pub fn new(decode: Decode, cpu_decoders: usize, clips_under_way: usize) -> Self {
        Self {
            shares_with_cores: decode == Decode::Auto,
            cores: Semaphore::new(cpu_decoders),
            pace: Mutex::new(DecodingPace::new(clips_under_way)),
        }
    }

    /// As [`Clip::read`], unless the device decodes the frames. The CPU has the last word on what the device gives up.
    pub fn read(
        &self,
        clip: &dyn Clip,
        frames: &mut [(usize, &mut [u8])],
        decoders: &Weak<VideoDecoders>,
    ) -> Result<ReadFrames> {
        let Some(video) = clip.as_video() else {
            return clip.read(frames).map(|()| ReadFrames::OnHost(None));
        };
        let Some(decoders) = decoders.upgrade() else {
            let _core = block_on(self.cores.acquire());
            return clip.read(frames).map(|()| ReadFrames::OnHost(None));
        };
        let numbers = Vec::from_iter(frames.iter().map(|frame| frame.0));
        let pixels = video.pixels_to_decode(&numbers);
        let mut core = None;
        let mut on_device = || {
            decoders.check(video.format()?)?;
            let may_use_core = self.shares_with_cores && self.pace.lock().is_core_in_time(pixels);
            let session = match may_use_core {
                false => block_on(decoders.session()),
                true => match block_on(select(pin!(decoders.session()), pin!(self.cores.acquire()))) {
                    Either::Left((session, _)) => session,
                    Either::Right((idle_core, _)) => {
                        core = Some(idle_core);
                        return Err(refusals::IDLE_CORES.into());
                    }
                },
            };
            let session = session.ok_or_else(|| error!(Closed, "the pipeline has stopped"))?;
            let start = Instant::now();
            let decoded = video.decode(&numbers, session)?;
            self.pace.lock().record_device(start.elapsed().as_secs_f64() / decoders.sessions as f64);
            Ok(decoded)
        };
        let refusal = match on_device() {
            Ok(frames) => return Ok(ReadFrames::OnDevice(frames)),
            Err(HardwareError::Refused(reason)) => reason,
            Err(HardwareError::Failed(cause)) => return Err(cause),
        };
        // A stop waits for whoever holds them.
        drop(decoders);
        let _core = core.unwrap_or_else(|| block_on(self.cores.acquire()));
        let start = Instant::now();
        clip.read(frames)?;
        if refusal == refusals::IDLE_CORES {
            self.pace.lock().record_core(start.elapsed().as_secs_f64(), pixels);
        }
        Ok(ReadFrames::OnHost(Some(refusal)))
    }
}

/// How fast the device and a core have lately decoded.
///
/// Batches leave in order, so a core that is slow with one clip leaves the device without work once `prefetch` is used up.
struct DecodingPace {
    /// The clips that the device can go on with while a core has one.
    clips_ahead: f64,
    /// The seconds from one clip to the next while all of the device's decoders are busy. `None` until it has made one.
    device_interval: Option<f64>,
    core_seconds_per_pixel: f64,
}

impl DecodingPace {
    /// The weight of the latest clip in the running means.
    const LATEST: f64 = 1.0 / 16.0;

    fn new(clips_under_way: usize) -> Self {
        Self {
            // The rest are done or being decoded when the core begins, or go to other cores. To guess too many costs far
            // more than to guess too few.
            clips_ahead: 0.5 * clips_under_way as f64,
            device_interval: None,
            // A server's core decodes about 220 frames of 720p a second.
            core_seconds_per_pixel: 5e-9,
        }
    }

    /// Whether a core would decode these `pixels` before the device runs out of other clips.
    fn is_core_in_time(&self, pixels: f64) -> bool {
        let seconds = pixels * self.core_seconds_per_pixel;
        self.device_interval.is_none_or(|interval| seconds <= self.clips_ahead * interval)
    }

    fn record_device(&mut self, interval: f64) {
        update_mean(self.device_interval.get_or_insert(interval), interval, Self::LATEST);
    }

    fn record_core(&mut self, seconds: f64, pixels: f64) {
        update_mean(&mut self.core_seconds_per_pixel, seconds / pixels.max(1.0), Self::LATEST);
    }
}

#[cfg(test)]
mod tests {
    use super::DecodingPace;

    const FRAME: f64 = 1e6;

    #[test]
    fn a_core_gets_only_the_clips_that_it_ends_before_the_device_runs_out_of_others() {
        // The device has 48 other clips, which take it 0.48 s. A core decodes 96 frames in that time.
        let mut pace = DecodingPace::new(96);
        assert!(pace.is_core_in_time(1000.0 * FRAME));
        pace.record_device(0.01);
        assert!(pace.is_core_in_time(90.0 * FRAME) && !pace.is_core_in_time(100.0 * FRAME));

        // A core that turns out to be half as fast.
        (0..100).for_each(|_| pace.record_core(0.2, 20.0 * FRAME));
        assert!(pace.is_core_in_time(45.0 * FRAME) && !pace.is_core_in_time(50.0 * FRAME));

        // And a device that is too.
        (0..100).for_each(|_| pace.record_device(0.02));
        assert!(pace.is_core_in_time(90.0 * FRAME) && !pace.is_core_in_time(100.0 * FRAME));
    }
}
