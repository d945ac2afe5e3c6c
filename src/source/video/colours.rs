//! What a decoded frame says of its colours.

use ffmpeg_next::color::{Range, Space, TransferCharacteristic};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::{codec, ffi, frame};

/// What a stream says of its colours.
#[derive(Clone, Copy)]
pub struct ColourTags(
    pub ffi::AVColorRange,
    pub ffi::AVColorSpace,
    pub ffi::AVColorPrimaries,
    pub ffi::AVColorTransferCharacteristic,
);

impl ColourTags {
    pub fn of(frame: &frame::Video) -> Self {
        // SAFETY: the frame is alive.
        let frame = unsafe { &*frame.as_ptr() };
        Self(frame.color_range, frame.colorspace, frame.color_primaries, frame.color_trc)
    }
}

/// Notes in a new frame's `opaque` which of its colours its stream does not state. From version 7, FFmpeg fills those in when the
/// frame comes out, by which time another stream's headers may have come.
pub fn note_unstated_colours(frame: &mut ffi::AVFrame) {
    let bits = usize::from(frame.color_range == Range::Unspecified.into())
        | usize::from(frame.colorspace == Space::Unspecified.into()) << 1
        | usize::from(frame.color_trc == TransferCharacteristic::Unspecified.into()) << 2;
    frame.opaque = std::ptr::without_provenance_mut(bits);
}

/// Undoes that filling in.
fn clear_unstated_colours(frame: &mut frame::Video) {
    // SAFETY: the frame is alive.
    let bits = unsafe { (*frame.as_ptr()).opaque.addr() };
    if bits & 1 != 0 {
        frame.set_color_range(Range::Unspecified);
    }
    if bits & 2 != 0 {
        frame.set_color_space(Space::Unspecified);
    }
    if bits & 4 != 0 {
        frame.set_color_transfer_characteristic(TransferCharacteristic::Unspecified);
    }
}

/// Mends what FFmpeg gets wrong, or leaves out, of a frame's colours. `stated_hdr` are the container's, where they are HDR.
pub fn correct_colours(frame: &mut frame::Video, id: codec::Id, stated_hdr: Option<ColourTags>) {
    if matches!(id, codec::Id::H264 | codec::Id::HEVC) {
        clear_unstated_colours(frame);
    }
    if let Some(ColourTags(_, space, primaries, transfer)) = stated_hdr
        && frame.color_transfer_characteristic() == TransferCharacteristic::Unspecified
    {
        if frame.color_space() == Space::Unspecified {
            frame.set_color_space(space.into());
        }
        frame.set_color_primaries(primaries.into());
        frame.set_color_transfer_characteristic(transfer.into());
    }
    // The H.264 decoder keeps a format that implies the full range after the stream has left that range.
    if id == codec::Id::H264 && frame.color_range() != Range::JPEG {
        frame.set_format(match frame.format() {
            Pixel::YUVJ420P => Pixel::YUV420P,
            Pixel::YUVJ422P => Pixel::YUV422P,
            Pixel::YUVJ444P => Pixel::YUV444P,
            other => other,
        });
    }
}
