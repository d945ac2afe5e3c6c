//! Shares clips of video out between a device's decoders and the cores.

use std::pin::pin;
use std::sync::Weak;

use futures::future::{Either, select};
use pollster::block_on;
use tokio::sync::Semaphore;

use crate::base::error::{Result, error};
use crate::device::video::{DeviceFrame, Refusal, VideoDecoders, refusals};
use crate::source::clips::{Clip, HardwareError};
use crate::spec::Decode;

/// A clip goes to one of the device's decoders if one is idle, and else to the first that becomes idle, or under `auto` to a core.
pub struct ClipDecoding {
    shares_with_cores: bool,
    /// A permit for each clip that the CPU may decode at once.
    cores: Semaphore,
}

/// Where the frames of a clip are once it has been read.
pub enum ReadFrames {
    /// In the buffers that were given. Holds why the device did not decode them, if it was asked.
    OnHost(Option<Refusal>),
    OnDevice(Vec<DeviceFrame>),
}

impl ClipDecoding {
    pub fn new(decode: Decode, cpu_decoders: usize) -> Self {
        Self { shares_with_cores: decode == Decode::Auto, cores: Semaphore::new(cpu_decoders) }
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
        let mut core = None;
        let mut refusal = None;
        if let Some(decoders) = decoders.upgrade() {
            let mut on_device = || {
                decoders.check(video.format()?)?;
                let session = match self.shares_with_cores {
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
                video.decode(&Vec::from_iter(frames.iter().map(|frame| frame.0)), session)
            };
            match on_device() {
                Ok(frames) => return Ok(ReadFrames::OnDevice(frames)),
                Err(HardwareError::Refused(reason)) => refusal = Some(reason),
                Err(HardwareError::Failed(cause)) => return Err(cause),
            }
        }
        let _core = core.unwrap_or_else(|| block_on(self.cores.acquire()));
        clip.read(frames).map(|()| ReadFrames::OnHost(refusal))
    }
}
