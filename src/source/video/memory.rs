//! What one decoder may hold, and the count that keeps it to that.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytesize::ByteSize;
use ffmpeg_next::{codec, ffi, frame};

use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;

/// What a decoder and its demuxer hold whatever the size of the frames.
const BASE_BYTES: u64 = 4 << 20;
/// For each pixel: a decoder's own tables, and one frame on its way to RGB.
const WORKING_BYTES_PER_PIXEL: u64 = 6;
/// For each pixel of each frame: motion vectors and the like.
const TABLE_BYTES_PER_PIXEL: u64 = 1;

/// The limits of one decoder.
#[derive(Clone)]
pub struct DecoderLimits {
    /// The most that the decoder may hold. `u64::MAX` without `limits.memory`.
    pub bytes: u64,
    max_pixels: u64,
    /// Set when the decoder runs into these limits. Clones share the flag.
    is_exceeded: Arc<AtomicBool>,
}

impl DecoderLimits {
    pub fn new(bytes: u64, max_pixels: u64) -> Self {
        Self { bytes, max_pixels, is_exceeded: Arc::default() }
    }

    /// Whether a decoder has failed for want of more bytes.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Relaxed)
    }
}

/// The frames that a codec's decoder usually holds at most. H.264 and HEVC may hold more.
fn usual_frames(codec: codec::Id) -> u64 {
    use codec::Id::{AV1, H264, HEVC, VP9};
    match codec {
        H264 | HEVC => 16,
        VP9 | AV1 => 12,
        _ => 6,
    }
}

/// A frame's area with the padding that decoders give it.
fn padded(size: Size) -> Size {
    Size::new(size.height.next_multiple_of(64) + 2, size.width.next_multiple_of(128))
}

/// What a decoder holds for one frame: its padded planes and its tables.
fn frame_bytes(format: ffi::AVPixelFormat, size: Size) -> u64 {
    let size = padded(size);
    // SAFETY: the function only computes. A size or format that it refuses gives a negative number.
    let planes = unsafe { ffi::av_image_get_buffer_size(format, size.width as i32, size.height as i32, 1) };
    u64::try_from(planes).unwrap_or(8 * size.area() as u64) + TABLE_BYTES_PER_PIXEL * size.area() as u64
}

/// What a decoder holds in all, with this many frames.
fn decoder_bytes(format: ffi::AVPixelFormat, size: Size, frames: u64) -> u64 {
    BASE_BYTES + WORKING_BYTES_PER_PIXEL * size.area() as u64 + frames * frame_bytes(format, size)
}

fn size_of(frame: &frame::Video) -> Size {
    Size::new(frame.height() as usize, frame.width() as usize)
}

/// What it costs to keep a decoded frame.
pub fn bytes_of(frame: &frame::Video) -> u64 {
    frame_bytes(frame.format().into(), size_of(frame))
}

/// What a decoder of such frames is expected to hold at most.
pub fn expected_bytes(codec: codec::Id, frame: &frame::Video) -> u64 {
    decoder_bytes(frame.format().into(), size_of(frame), usual_frames(codec))
}

/// Counts a decoder's frames. FFmpeg keeps the buffer of each for the next, until their size changes.
pub struct DecoderMeter {
    limits: DecoderLimits,
    codec: codec::Id,
    /// Copies of frames that the decoder's user holds.
    pub copies: u64,
    /// What else the user holds.
    pub further_bytes: u64,
    /// The pixel format and size of the current buffers. `None` until the decoder asks for one.
    buffer_format: Option<(ffi::AVPixelFormat, Size)>,
    /// The addresses of the buffers of that format and size.
    buffers: HashSet<usize>,
    /// Why a buffer was refused.
    pub refusal: Option<Error>,
}

impl DecoderMeter {
    pub fn new(limits: DecoderLimits, codec: codec::Id) -> Self {
        Self {
            limits,
            codec,
            copies: 0,
            further_bytes: 0,
            buffer_format: None,
            buffers: HashSet::new(),
            refusal: None,
        }
    }

    /// The most pixels of a coded frame that could fit. FFmpeg refuses larger ones before it allocates for them.
    pub fn max_coded_pixels(&self) -> u64 {
        // AV1's decoders ask for no buffers, so all their frames count from the start. A frame has at least 12 bits a pixel.
        let frames = if self.codec == codec::Id::AV1 { usual_frames(self.codec) } else { 2 };
        let per_pixel = WORKING_BYTES_PER_PIXEL + frames * TABLE_BYTES_PER_PIXEL + frames * 3 / 2;
        // A coded frame is padded.
        let by_limit = 2 * self.limits.max_pixels + (1 << 16);
        (self.limits.bytes / per_pixel).min(by_limit).min(i32::MAX as u64)
    }

    /// Checks the size that a container or a bitstream states.
    pub fn check_size(&self, size: Size) -> Result<()> {
        let limit = self.limits.max_pixels;
        if size.area() as u64 > limit {
            return Err(error!(
                Sample,
                "its frames are {size} pixels, more than `limits.max_pixels` ({limit})"
            )
            .with_help("raise that limit if the video is real"));
        }
        if size.area() as u64 > self.max_coded_pixels() {
            return Err(self.too_large(format_args!("frames of {size}")));
        }
        Ok(())
    }

    /// The error for frames that FFmpeg has refused for their size, which it does not tell.
    pub fn unknown_size(&self) -> Error {
        self.limits.is_exceeded.store(true, Relaxed);
        error!(
            Sample,
            "its frames have more than {} pixels, which the limits do not allow",
            self.max_coded_pixels()
        )
        .with_help("raise `limits.memory` or `limits.max_pixels` if the video is real")
    }

    /// Checks that there is room for one more buffer.
    pub fn admit(&mut self, format: ffi::AVPixelFormat, size: Size) -> Result<()> {
        if self.buffer_format.replace((format, size)) != Some((format, size)) {
            self.buffers.clear();
        }
        self.check_frames(format, size, self.buffers.len() as u64 + 1)
    }

    pub fn record_buffer(&mut self, buffer: *const u8) {
        self.buffers.insert(buffer.addr());
    }

    /// Checks a frame from a decoder that may allocate by itself.
    pub fn check_output(&self, frame: &frame::Video) -> Result<()> {
        match self.buffer_format {
            Some(_) => Ok(()),
            None => self.check_frames(frame.format().into(), size_of(frame), usual_frames(self.codec)),
        }
    }

    fn check_frames(&self, format: ffi::AVPixelFormat, size: Size, frames: u64) -> Result<()> {
        let frames = frames + self.copies;
        if decoder_bytes(format, size, frames) + self.further_bytes > self.limits.bytes {
            return Err(self.too_large(format_args!("{frames} frames of {size} at once")));
        }
        Ok(())
    }

    /// Marks the limits as exceeded, and gives the error for it.
    fn too_large(&self, what: std::fmt::Arguments) -> Error {
        self.limits.is_exceeded.store(true, Relaxed);
        let room = ByteSize(self.limits.bytes);
        error!(Sample, "decoding {what} needs more than the {room} that `limits.memory` leaves for it")
            .with_help("raise `limits.memory`")
    }
}
