//! A device's own decoders of video. Each vendor's lie behind [`VideoEngine`], and know nothing of containers.
#![cfg_attr(not(feature = "video"), allow(dead_code))]

mod decoders;
mod frame;

pub use decoders::{VideoDecoders, VideoSession};
pub use frame::DeviceFrame;

use super::{Device, DeviceBuffer};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::runtime::budget::Budget;

/// Why the CPU decodes a clip, in the words of the statistics.
pub type Refusal = &'static str;

/// The refusals that several layers give.
pub mod refusals {
    pub const CODEC: &str = "unsupported codec";
    pub const PIXEL_FORMAT: &str = "unsupported pixel format";
    pub const SIZE: &str = "unsupported size";
    pub const INTERLACED: &str = "interlaced";
    pub const CHANGING_FORMAT: &str = "changing format";
    pub const DAMAGED: &str = "damaged";
    pub const MEMORY: &str = "device memory";
    pub const IDLE_CORES: &str = "idle cores";
    pub const FAULT: &str = "decoder fault";
}

/// AV1 is left to the CPU until its bytes have been compared on a card that decodes it. An H100 does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VideoCodec {
    H264,
    Hevc,
    Vp9,
}

/// A progressive stream in 4:2:0, of an even width and height.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamFormat {
    pub codec: VideoCodec,
    pub size: Size,
    /// The bits of a sample.
    pub depth: u32,
}

impl StreamFormat {
    /// The bytes of one row of a [`DeviceFrame`].
    pub fn row_bytes(&self) -> usize {
        self.size.width * self.depth.div_ceil(8) as usize
    }

    pub fn frame_bytes(&self) -> usize {
        self.row_bytes() * self.size.height * 3 / 2
    }
}

/// Opens a device's video decoders, or says why they cannot be used.
pub type OpenVideoEngine = fn(&Device) -> Result<Box<dyn VideoEngine>>;

/// The video decoders of one device. Every method may block, and may be called from any thread.
pub trait VideoEngine: Send + Sync {
    /// How many streams it takes to keep all of them busy.
    fn streams(&self) -> usize;

    /// Fails if they cannot decode such a stream.
    fn check(&self, format: StreamFormat) -> Result<(), Refusal>;

    /// A decoder, which holds no memory until it is used. It then charges its surfaces to the budget.
    fn decoder(&self, surfaces: &Budget) -> Box<dyn HardwareDecoder>;

    /// A buffer that the decoders can write, and the device's kernels read.
    fn allocate(&self, len: usize) -> Result<DeviceBuffer>;
}

/// Decodes one stream at a time, and gives its pictures in the order of their packets. A packet of H.264 or HEVC has start
/// codes. After an error it decodes nothing until the next [`HardwareDecoder::begin`].
pub trait HardwareDecoder: Send {
    /// Forgets what it has decoded. The next packet must be a keyframe with all its headers.
    fn begin(&mut self, format: StreamFormat) -> Result<(), Refusal>;

    /// Has a packet decoded, without waiting for that. Gives whether the packet shows a picture.
    fn decode(&mut self, packet: &[u8]) -> Result<bool, Refusal>;

    /// Takes note of the headers of a packet whose picture cannot be decoded, and is not needed.
    fn pass_over(&mut self, packet: &[u8]) -> Result<(), Refusal>;

    /// Has the picture of the last packet written to `frame`.
    fn copy_picture(&mut self, frame: &DeviceFrame) -> Result<(), Refusal>;

    /// Waits until the frames are written. Fails if any packet so far was damaged.
    fn finish(&mut self) -> Result<(), Refusal>;

    /// Forgets the stream, and lets go of its frames once they are no longer written.
    fn abandon(&mut self);

    /// Whether it holds memory from an earlier stream.
    fn has_surfaces(&self) -> bool;
}
