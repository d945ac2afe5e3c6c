//! One of FFmpeg's decoders, kept within an allowance.

use std::ffi::c_int;
use std::sync::Arc;

use ffmpeg_next::{Error as Fault, Packet, codec, decoder, ffi, frame};
use parking_lot::Mutex;

use super::ffmpeg::Track;
use super::memory::{DecoderLimits, Meter};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;

pub struct VideoDecoder {
    pub context: decoder::Opened,
    /// The context points to it, and so is dropped first.
    meter: Arc<Mutex<Meter>>,
}

/// What one packet gave.
#[derive(Default)]
pub struct DecodedPacket {
    pub frames: Vec<frame::Video>,
    pub fault: Option<Fault>,
}

fn size(height: c_int, width: c_int) -> Size {
    Size::new(height.max(0) as usize, width.max(0) as usize)
}

/// Gives the decoder a buffer for a frame, if its meter has room.
///
/// # Safety
///
/// FFmpeg calls it, for a context whose `opaque` points to a live `Mutex<Meter>`.
unsafe extern "C" fn get_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    flags: c_int,
) -> c_int {
    // SAFETY: as above. FFmpeg has set the frame's size, and does not touch either during the call.
    unsafe {
        let mut meter = (*(*context).opaque.cast::<Mutex<Meter>>()).lock();
        let shown = meter.check_size(size((*context).height, (*context).width));
        if let Err(refusal) =
            shown.and_then(|()| meter.admit((*context).pix_fmt, size((*frame).height, (*frame).width)))
        {
            meter.refusal = Some(refusal);
            return ffi::AVERROR(ffi::ENOMEM);
        }
        let status = ffi::avcodec_default_get_buffer2(context, frame, flags);
        meter.count((*frame).data[0]);
        status
    }
}

impl VideoDecoder {
    /// `reordering` is the least number of frames that an H.264 decoder holds back.
    pub fn new(track: &Track, reordering: i32, allowance: &DecoderLimits) -> Result<Self> {
        let parameters = track.stream().parameters();
        let id = parameters.id();
        let unusable = |fault: Fault| error!(Sample, "FFmpeg cannot decode its {} track: {fault}", id.name());
        let meter = Arc::new(Mutex::new(Meter::new(allowance.clone(), id)));
        let mut decoder = codec::Context::from_parameters(parameters).map_err(unusable)?.decoder();
        // SAFETY: the context is not yet open, and these fields are for its user to set.
        let context = unsafe { &mut *decoder.as_mut_ptr() };
        meter.lock().check_size(size(context.height, context.width))?;
        context.max_pixels = meter.lock().most_pixels() as i64;
        context.opaque = Arc::as_ptr(&meter).cast_mut().cast();
        context.get_buffer2 = Some(get_buffer);
        // Threads work on different clips, which needs less memory, and gives the same verdict on damage every time.
        context.thread_count = 1;
        match id {
            // It marks what it conceals. Asked to stop at errors, it would find some after any seek into an open GOP.
            codec::Id::H264 => context.has_b_frames = context.has_b_frames.max(reordering),
            _ => context.err_recognition = ffi::AV_EF_EXPLODE | ffi::AV_EF_CRCCHECK,
        }
        Ok(Self { context: decoder.open_as(id).map_err(unusable)?, meter })
    }

    /// Leaves room in its allowance for this many copies of frames.
    pub fn beside(self, copies: usize) -> Self {
        self.meter.lock().copies = copies as u64;
        self
    }

    /// After a keyframe that is no IDR, FFmpeg's H.264 decoder doubts all frames until that one has come out, and
    /// drops them if it is drained sooner. With this it gives them. It marks as corrupt those that it would have
    /// dropped without a drain.
    pub fn for_seeking(mut self) -> Self {
        // SAFETY: the context is ours, and the field is for its user to set.
        let context = unsafe { &mut *self.context.as_mut_ptr() };
        if context.codec_id == ffi::AVCodecID::AV_CODEC_ID_H264 {
            context.flags2 |= ffi::AV_CODEC_FLAG2_SHOW_ALL;
        }
        self
    }

    /// `None` asks for the frames that it holds back. The error is that of a limit: damage is in the yield.
    pub fn decode(&mut self, packet: Option<&Packet>) -> Result<DecodedPacket> {
        let fault = match packet {
            Some(packet) => {
                self.context.send_packet(packet).err().or(packet.is_corrupt().then_some(Fault::InvalidData))
            }
            None => self.context.send_eof().err(),
        };
        let (mut yielded, mut faults) = (DecodedPacket { frames: Vec::new(), fault }, 0);
        // A decoder may have more to give after a fault, but need not ever get past it.
        while faults < 32 {
            let mut frame = frame::Video::empty();
            match self.context.receive_frame(&mut frame) {
                Ok(()) => {
                    self.meter.lock().check_output(&frame)?;
                    yielded.frames.push(frame);
                }
                Err(Fault::Eof | Fault::Other { errno: ffi::EAGAIN }) => break,
                Err(fault) => (yielded.fault, faults) = (Some(fault), faults + 1),
            }
        }
        self.check_limits(yielded.fault).map(|()| yielded)
    }

    fn check_limits(&self, fault: Option<Fault>) -> Result<()> {
        let mut meter = self.meter.lock();
        if let Some(refusal) = meter.refusal.take() {
            return Err(refusal);
        }
        // SAFETY: the context is ours, and at rest.
        let context = unsafe { &*self.context.as_ptr() };
        meter.check_size(size(context.height, context.width))?;
        // FFmpeg checks a frame with padded rows. Most decoders forget a size that it refuses, and AV1's never say it.
        let coded = size(context.coded_height.max(context.height), context.coded_width.max(context.width));
        let is_refused = match fault {
            Some(Fault::Other { errno: ffi::EINVAL }) if context.width == 0 => true,
            Some(Fault::Other { errno: ffi::ERANGE }) => context.codec_id == ffi::AVCodecID::AV_CODEC_ID_AV1,
            Some(_) => (coded.height * coded.width.next_multiple_of(64)) as u64 > meter.most_pixels(),
            None => false,
        };
        if is_refused { Err(meter.unknown_size()) } else { Ok(()) }
    }
}
