//! NVIDIA's video decoders, which run in a card's primary context.
//!
//! They are driven directly, since FFmpeg creates one anew after each seek, which takes longer than a clip does.
#![cfg_attr(not(feature = "video"), allow(dead_code))]

mod api;
mod decoder;
mod surfaces;

use std::collections::HashMap;
use std::sync::Arc;

use api::{CHROMA_420, Capabilities, Nvcuvid, codec_number, surface_format};
use bytemuck::Zeroable;
use decoder::NvdecDecoder;
use parking_lot::Mutex;

use super::card::Card;
use super::driver::{CudaError, CudaResult};
use super::outputs::shared_buffer;
use crate::base::error::{Result, error};
use crate::device::video::{HardwareDecoder, Refusal, StreamFormat, VideoCodec, VideoEngine, refusals};
use crate::device::{Device, DeviceBuffer};
use crate::runtime::budget::Budget;

struct Nvdec {
    api: &'static Nvcuvid,
    card: Arc<Card>,
    device: Device,
    /// The card's decoding engines.
    engines: usize,
    /// What the card has said of each codec and depth.
    capabilities: Mutex<HashMap<(VideoCodec, u32), Capabilities>>,
}

pub fn open(device: &Device) -> Result<Box<dyn VideoEngine>> {
    let mut nvdec = Nvdec {
        card: Card::of(device.info())?,
        api: Nvcuvid::get()?,
        device: device.clone(),
        engines: 0,
        capabilities: Mutex::default(),
    };
    let h264 = nvdec.capabilities(VideoCodec::H264, 8)?;
    if h264.is_supported == 0 {
        return Err(error!(Device, "it has no video decoder"));
    }
    nvdec.engines = h264.engines.max(1).into();
    nvdec.allocate(1)?;
    Ok(Box::new(nvdec))
}

/// Logs a call that has failed, and gives what the statistics call that.
fn refusal(cause: CudaError) -> Refusal {
    tracing::debug!("a video decoder gives up: {cause}");
    if cause.is_out_of_memory() { refusals::MEMORY } else { refusals::FAULT }
}

impl Nvdec {
    fn capabilities(&self, codec: VideoCodec, depth: u32) -> CudaResult<Capabilities> {
        let mut known = self.capabilities.lock();
        if let Some(&capabilities) = known.get(&(codec, depth)) {
            return Ok(capabilities);
        }
        let mut capabilities = Capabilities {
            codec: codec_number(codec),
            chroma: CHROMA_420,
            bits_above_8: depth - 8,
            ..Zeroable::zeroed()
        };
        // SAFETY: the call only fills in the rest.
        self.card.enter(|_| unsafe { self.api.capabilities(&mut capabilities) })?;
        known.insert((codec, depth), capabilities);
        Ok(capabilities)
    }
}

impl VideoEngine for Nvdec {
    /// A stream runs on one engine at a time, and pauses while the host seeks and takes pictures.
    fn streams(&self) -> usize {
        2 * self.engines + 2
    }

    fn check(&self, StreamFormat { codec, size, depth }: StreamFormat) -> Result<(), Refusal> {
        let card = self.capabilities(codec, depth).map_err(refusal)?;
        if card.is_supported == 0 && depth == 8 {
            return Err(refusals::CODEC);
        }
        if card.is_supported == 0 || card.surface_formats >> surface_format(depth) & 1 == 0 {
            return Err(refusals::PIXEL_FORMAT);
        }
        let sides = [size.width, size.height];
        let is_within =
            |axis: usize| (card.min_size[axis].into()..=card.max_size[axis] as usize).contains(&sides[axis]);
        let macroblocks = size.width.div_ceil(16) * size.height.div_ceil(16);
        if is_within(0) && is_within(1) && macroblocks <= card.max_macroblocks as usize {
            Ok(())
        } else {
            Err(refusals::SIZE)
        }
    }

    fn decoder(&self, surfaces: &Budget) -> Box<dyn HardwareDecoder> {
        Box::new(NvdecDecoder::new(self.api, &self.card, surfaces))
    }

    fn allocate(&self, len: usize) -> Result<DeviceBuffer> {
        shared_buffer(&self.card, &self.device, len)
    }
}
