//! One of FFmpeg's decoders, kept within its limits of memory and pixels.

use std::ffi::c_int;
use std::sync::Arc;

use ffmpeg_next::{Error as FfmpegError, Packet, codec, decoder, ffi, frame};
use parking_lot::Mutex;

use super::colours::{ColourTags, correct_colours, note_unstated_colours};
use super::ffmpeg::VideoTrack;
use super::hdr;
use super::memory::{DecoderLimits, DecoderMeter};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;

/// An open decoder whose frame buffers are counted against [`DecoderLimits`].
pub struct VideoDecoder {
    pub context: decoder::Opened,
    /// `context` points to the meter, and so is declared, and dropped, before it.
    meter: Arc<Mutex<DecoderMeter>>,
    /// The container's colours, where they are HDR. ProRes may state them nowhere else.
    stated_hdr: Option<ColourTags>,
}

/// What one packet gave.
#[derive(Default)]
pub struct DecodedPacket {
    pub frames: Vec<frame::Video>,
    /// The damage that the decoder or the demuxer reported, if any.
    pub fault: Option<FfmpegError>,
}

fn size(height: c_int, width: c_int) -> Size {
    Size::new(height.max(0) as usize, width.max(0) as usize)
}

/// Gives the decoder a buffer for a frame, if its meter has room.
///
/// # Safety
///
/// FFmpeg calls it, for a context whose `opaque` points to a live `Mutex<DecoderMeter>`.
unsafe extern "C" fn get_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller guarantees that `opaque` points to a live meter. FFmpeg has set the frame's size, and
    // touches neither the context nor the frame during the call.
    unsafe {
        let mut meter = (*(*context).opaque.cast::<Mutex<DecoderMeter>>()).lock();
        let size_check = meter.check_size(size((*context).height, (*context).width));
        if let Err(refusal) =
            size_check.and_then(|()| meter.admit((*context).pix_fmt, size((*frame).height, (*frame).width)))
        {
            meter.refusal = Some(refusal);
            return ffi::AVERROR(ffi::ENOMEM);
        }
        note_unstated_colours(&mut *frame);
        let status = ffi::avcodec_default_get_buffer2(context, frame, flags);
        meter.record_buffer((*frame).data[0]);
        status
    }
}

impl VideoDecoder {
    /// Opens a decoder for `track`. `reordering` is the least number of frames that an H.264 decoder holds back.
    pub fn new(track: &VideoTrack, reordering: i32, limits: &DecoderLimits) -> Result<Self> {
        let parameters = track.stream().parameters();
        let id = parameters.id();
        let unusable = |fault: FfmpegError| match fault {
            FfmpegError::DecoderNotFound => {
                error!(Sample, "this FFmpeg has no decoder for its {} track", id.name())
                    .with_help("encode it anew as H.264, or build feedmill against an FFmpeg that has one")
            }
            _ => error!(Sample, "FFmpeg cannot decode its {} track: {fault}", id.name()),
        };
        let meter = Arc::new(Mutex::new(DecoderMeter::new(limits.clone(), id)));
        let mut decoder = codec::Context::from_parameters(parameters).map_err(unusable)?.decoder();
        // SAFETY: the context is not yet open, and these fields are for its user to set.
        let context = unsafe { &mut *decoder.as_mut_ptr() };
        meter.lock().check_size(size(context.height, context.width))?;
        context.max_pixels = meter.lock().max_coded_pixels() as i64;
        context.opaque = Arc::as_ptr(&meter).cast_mut().cast();
        context.get_buffer2 = Some(get_buffer);
        // Threads work on different clips, which needs less memory, and gives the same verdict on damage every time.
        context.thread_count = 1;
        match id {
            // The H.264 decoder marks what it conceals. Asked to stop at errors, it would find some after any seek
            // into an open GOP.
            codec::Id::H264 => context.has_b_frames = context.has_b_frames.max(reordering),
            _ => context.err_recognition = ffi::AV_EF_EXPLODE | ffi::AV_EF_CRCCHECK,
        }
        let stated =
            ColourTags(context.color_range, context.colorspace, context.color_primaries, context.color_trc);
        let stated_hdr = hdr::is_hdr(context.color_trc.into()).then_some(stated);
        Ok(Self { context: decoder.open_as(id).map_err(unusable)?, meter, stated_hdr })
    }

    /// Leaves room within the limits for this many copies of frames, which the caller holds.
    pub fn with_copies(self, copies: usize) -> Self {
        self.meter.lock().copies = copies as u64;
        self
    }

    /// Leaves room within the limits for these further bytes, from the next frame on.
    pub fn reserve(&mut self, bytes: u64) {
        self.meter.lock().further_bytes = bytes;
    }

    /// The most frames that the decoder has found to come before one that is shown before them.
    pub fn reordering(&self) -> usize {
        // SAFETY: the context is ours, and at rest.
        unsafe { (*self.context.as_ptr()).has_b_frames.max(0) as usize }
    }

    /// Has an H.264 decoder give all frames after a seek. After a keyframe that is no IDR, FFmpeg doubts all frames
    /// until that one has come out, and by default drops them if it is drained sooner. With this flag it gives them,
    /// and marks as corrupt those that it would have dropped without a drain.
    pub fn for_seeking(mut self) -> Self {
        // SAFETY: the context is ours, and the field is for its user to set.
        let context = unsafe { &mut *self.context.as_mut_ptr() };
        if context.codec_id == ffi::AVCodecID::AV_CODEC_ID_H264 {
            context.flags2 |= ffi::AV_CODEC_FLAG2_SHOW_ALL;
        }
        self
    }

    /// Sets the colours of the H.264 frames that state none. They would take those of the last frame that did, which
    /// depends on where decoding began.
    pub fn set_colours(&mut self, colours: ColourTags) {
        // SAFETY: the context is ours, and at rest.
        let context = unsafe { &mut *self.context.as_mut_ptr() };
        if context.codec_id == ffi::AVCodecID::AV_CODEC_ID_H264 {
            ColourTags(context.color_range, context.colorspace, context.color_primaries, context.color_trc) =
                colours;
        }
    }

    /// Decodes one packet. `None` drains the frames that the decoder holds back. An error means that a limit was
    /// exceeded: damage is reported in [`DecodedPacket::fault`].
    pub fn decode(&mut self, packet: Option<&Packet>) -> Result<DecodedPacket> {
        let fault = match packet {
            Some(packet) => self
                .context
                .send_packet(packet)
                .err()
                .or(packet.is_corrupt().then_some(FfmpegError::InvalidData)),
            None => self.context.send_eof().err(),
        };
        let mut decoded = DecodedPacket { frames: Vec::new(), fault };
        let mut faults = 0;
        // A decoder may have more to give after a fault, but need not ever get past it.
        while faults < 32 {
            let mut frame = frame::Video::empty();
            match self.context.receive_frame(&mut frame) {
                Ok(()) => {
                    self.meter.lock().check_output(&frame)?;
                    correct_colours(&mut frame, self.context.id(), self.stated_hdr);
                    decoded.frames.push(frame);
                }
                Err(FfmpegError::Eof | FfmpegError::Other { errno: ffi::EAGAIN }) => break,
                Err(fault) => {
                    decoded.fault = Some(fault);
                    faults += 1;
                }
            }
        }
        self.check_limits(decoded.fault)?;
        Ok(decoded)
    }

    /// Fails if the last packet ran into a limit, which FFmpeg may have reported as an ordinary `fault`.
    fn check_limits(&self, fault: Option<FfmpegError>) -> Result<()> {
        let mut meter = self.meter.lock();
        if let Some(refusal) = meter.refusal.take() {
            return Err(refusal);
        }
        // SAFETY: the context is ours, and at rest.
        let context = unsafe { &*self.context.as_ptr() };
        meter.check_size(size(context.height, context.width))?;
        // FFmpeg checks a frame's size with its lines padded. Most decoders forget a size that FFmpeg refuses, and
        // AV1's never report it.
        let coded = size(context.coded_height.max(context.height), context.coded_width.max(context.width));
        let is_refused = match fault {
            Some(FfmpegError::Other { errno: ffi::EINVAL }) if context.width == 0 => true,
            Some(FfmpegError::Other { errno: ffi::ERANGE }) => {
                context.codec_id == ffi::AVCodecID::AV_CODEC_ID_AV1
            }
            Some(_) => (coded.height * coded.width.next_multiple_of(64)) as u64 > meter.max_coded_pixels(),
            None => false,
        };
        if is_refused { Err(meter.unknown_size()) } else { Ok(()) }
    }
}
