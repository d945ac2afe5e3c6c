//! Decoded frames as plain pixels: square, of a standard dynamic range, and in one layout for a whole video.

use ffmpeg_next::format::Pixel;
use ffmpeg_next::{codec, frame};

use super::ffmpeg::VideoTrack;
use super::form::FrameForm;
use super::hdr::HdrColours;
use super::scaler::Scaler;
use crate::base::error::Result;
use crate::base::geometry::{Orientation, Region, Size};
use crate::codec::RawFrame;
use crate::device::video::{Refusal, StreamFormat, VideoCodec, refusals};
use crate::tree::TreeNode;

/// Pixels that are this near to square are left alone. Scaling a video to an even width gives such ratios.
const SQUARE_TOLERANCE: f64 = 0.01;
/// A pixel that is this many times as wide as high, or the reverse, comes from a damaged header.
const MAX_ASPECT: f64 = 8.0;

/// The keys `hdr` and `pixel_aspect`.
#[derive(Clone, Copy, Debug)]
pub struct PixelOptions {
    pub maps_hdr: bool,
    pub makes_square: bool,
}

impl PixelOptions {
    pub fn read(node: &TreeNode) -> Result<Self> {
        let is_default = |key: &str, default: &'static str| {
            Result::<_>::Ok(node.read(key, |value| value.choice("value", &[default, "keep"]))? != Some(1))
        };
        Ok(Self { maps_hdr: is_default("hdr", "sdr")?, makes_square: is_default("pixel_aspect", "square")? })
    }
}

/// The layout to which frames are brought.
#[derive(Clone, Copy)]
pub struct VideoLayout {
    pub raw: RawFrame,
    /// Planar, or else RGB.
    form: FrameForm,
    maps_hdr: bool,
    /// The bytes by which `raw` exceeds a decoded frame.
    growth: u64,
    /// The bytes of the buffers between a decoded frame and `raw`, beyond what counts for any decoder.
    buffer_bytes: u64,
}

impl VideoLayout {
    /// The layout that suits a `frame` of this track.
    pub fn new(
        track: &VideoTrack,
        frame: &frame::Video,
        orientation: Orientation,
        options: PixelOptions,
    ) -> Self {
        let stored = FrameForm::of(frame);
        let aspect = track.pixel_aspect(frame).filter(|aspect| {
            options.makes_square
                && (aspect - 1.0).abs() > SQUARE_TOLERANCE
                && (MAX_ASPECT.recip()..=MAX_ASPECT).contains(aspect)
        });
        let width = (stored.size.width as f64 * aspect.unwrap_or(1.0)).round().max(1.0);
        let size = Size::new(stored.size.height, width as usize);
        let is_mapped = options.maps_hdr && HdrColours::of(frame).is_some();
        let form = if stored.is_planar() && !is_mapped {
            FrameForm { size, ..stored }
        } else {
            FrameForm::rgb(size)
        };
        let raw = form.raw(orientation);
        let stored_len = stored.raw(orientation).len();
        let buffer_bytes =
            if is_mapped { stored_len } else { 0 } + if aspect.is_some() { raw.len() } else { 0 };
        Self {
            raw,
            form,
            maps_hdr: options.maps_hdr,
            growth: raw.len().saturating_sub(stored_len) as u64,
            buffer_bytes: buffer_bytes as u64,
        }
    }

    /// The stream of which this layout was made from `frame`, as a device's decoder sees it. Fails unless that decoder's frames
    /// need no more than their conversion to RGB.
    pub fn stream_format(&self, track: &VideoTrack, frame: &frame::Video) -> Result<StreamFormat, Refusal> {
        let codec = match track.stream().parameters().id() {
            codec::Id::H264 => VideoCodec::H264,
            codec::Id::HEVC => VideoCodec::Hevc,
            codec::Id::VP9 => VideoCodec::Vp9,
            _ => return Err(refusals::CODEC),
        };
        let stored = FrameForm::of(frame);
        let size = stored.size;
        let depth = stored.depth_in_420().ok_or(refusals::PIXEL_FORMAT)?;
        if frame.is_interlaced() {
            Err(refusals::INTERLACED)
        } else if size.width % 2 == 1 || size.height % 2 == 1 {
            Err(refusals::SIZE)
        } else if !self.form.is_planar() {
            Err("HDR")
        } else if self.form != stored {
            Err("pixels not square")
        } else {
            Ok(StreamFormat { codec, size, depth })
        }
    }

    /// What bringing frames to this layout adds to a decoder's memory, where `copies` of the results are held.
    pub fn further_bytes(&self, copies: usize) -> u64 {
        self.buffer_bytes + copies as u64 * self.growth
    }

    /// Writes a frame of any form into `into`.
    pub fn copy(&self, frame: &frame::Video, scaler: &mut Scaler, into: &mut [u8]) -> Result<()> {
        let mut form = FrameForm::of(frame);
        let mut converted = None;
        if let Some(colours) = HdrColours::of(frame).filter(|_| self.maps_hdr) {
            converted = Some(map_to_sdr(frame, colours, scaler)?);
            form = FrameForm::rgb(form.size);
        }
        let has_other_colours =
            (form.space, form.is_full_range) != (self.form.space, self.form.is_full_range);
        let by_way_of_rgb = (has_other_colours && self.form.is_planar()).then(|| FrameForm::rgb(form.size));
        for next in by_way_of_rgb.into_iter().chain([self.form]) {
            if form != next {
                converted = Some(scaler.convert(converted.as_ref().unwrap_or(frame), form, next)?);
                form = next;
            }
        }
        // SAFETY: the frame now has the layout's form.
        unsafe { copy_planes(converted.as_ref().unwrap_or(frame), &self.raw, into) };
        Ok(())
    }
}

/// An HDR frame as RGB of its own size.
fn map_to_sdr(frame: &frame::Video, colours: HdrColours, scaler: &mut Scaler) -> Result<frame::Video> {
    let stored = FrameForm::of(frame);
    let planar = if stored.is_planar() { stored } else { FrameForm { format: Pixel::YUV444P16LE, ..stored } };
    let converted = (planar != stored).then(|| scaler.convert(frame, stored, planar)).transpose()?;
    let raw = planar.raw(Orientation::default());
    let mut planes = vec![0; raw.len()];
    // SAFETY: the frame has the form of which `raw` was made.
    unsafe { copy_planes(converted.as_ref().unwrap_or(frame), &raw, &mut planes) };
    let mut rgb = frame::Video::new(Pixel::RGB24, frame.width(), frame.height());
    let stride = rgb.stride(0);
    colours.map_to_sdr(&raw, &planes, rgb.data_mut(0), stride);
    Ok(rgb)
}

/// # Safety
///
/// `raw` is the layout of the frame's form, which is planar or RGB.
unsafe fn copy_planes(frame: &frame::Video, raw: &RawFrame, into: &mut [u8]) {
    // SAFETY: the frame is decoded, and nothing writes to it.
    let frame = unsafe { &*frame.as_ptr() };
    for ((plane, start), stride) in raw.planes().iter().zip(frame.data).zip(frame.linesize) {
        let samples = plane.under(Region::whole(raw.size));
        for line in samples.y.range() {
            let into = &mut into[plane.bytes(line, samples.x)];
            // SAFETY: the frame has this line, and that many bytes in it. A stride may be negative.
            into.copy_from_slice(unsafe {
                std::slice::from_raw_parts(start.offset(line as isize * stride as isize), into.len())
            });
        }
    }
}
