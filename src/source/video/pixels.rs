//! Decoded frames as plain pixels.

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling;
use ffmpeg_next::{ffi, frame};

use crate::base::error::{Result, error};
use crate::base::geometry::{Orientation, Region, Size};
use crate::codec::{ColourMatrix, Plane, RawFrame, YuvMatrix};

/// The orientation that a display matrix gives, to the nearest quarter turn.
pub fn orientation(matrix: &[u8]) -> Option<Orientation> {
    // A pixel at (x, y) is shown at (a x + c y, b x + d y).
    let [a, b, _, c, d, ..]: [i32; 9] = bytemuck::try_pod_read_unaligned(matrix).ok()?;
    let transpose = b.unsigned_abs() > a.unsigned_abs();
    let (x, y) = if transpose { (c, b) } else { (a, d) };
    Some(Orientation { transpose, flip_x: x < 0, flip_y: y < 0 })
}

/// For a frame whose luma and two chromas each have a plane, as in nearly all video: the bits of a sample, and
/// whether two pixels share their chroma, across and down. `None` for any other frame.
fn planar(frame: &frame::Video) -> Option<(u32, [u32; 2])> {
    // SAFETY: descriptors are static.
    let format = unsafe { &*frame.format().descriptor()?.as_ptr() };
    let depth = format.comp[0].depth;
    let halved = [format.log2_chroma_w, format.log2_chroma_h].map(u32::from);
    let is_plain = |(plane, component): (i32, &ffi::AVComponentDescriptor)| {
        (component.plane, component.step, component.shift, component.depth)
            == (plane, (depth + 7) / 8, 0, depth)
    };
    let is_planar = format.flags & !(ffi::AV_PIX_FMT_FLAG_ALPHA as u64) == ffi::AV_PIX_FMT_FLAG_PLANAR as u64
        && (0..3).zip(&format.comp).all(is_plain);
    (is_planar && (8..=16).contains(&depth) && halved.iter().all(|&halved| halved <= 1))
        .then_some((depth as u32, halved))
}

fn is_full_range(frame: &frame::Video) -> bool {
    frame.color_range() == Range::JPEG
        || frame.format().descriptor().is_some_and(|format| format.name().starts_with("yuvj"))
}

/// The layout in which [`copy`] writes a frame: its planes without padding, or else RGB.
pub fn describe(frame: &frame::Video, orientation: Orientation) -> RawFrame {
    let size = Size::new(frame.height() as usize, frame.width() as usize);
    let packed = |offset: usize, step: usize, halved: [u32; 2]| Plane {
        offset,
        stride: size.width.div_ceil(1 << halved[0]) * step,
        step,
        halved,
    };
    let Some((depth, halved)) = planar(frame) else {
        let planes = [packed(0, 3, [0; 2]); 3];
        let channels = [(0, 0), (0, 1), (0, 2)];
        return RawFrame { size, orientation, planes, channels, is_wide: false, weights: ColourMatrix::RGB };
    };
    let step = depth.div_ceil(8) as usize;
    let cb = packed(size.area() * step, step, halved);
    let cr = packed(cb.offset + cb.stride * size.height.div_ceil(1 << halved[1]), step, halved);
    // As in FFmpeg, a stream that names no matrix has BT.601's.
    let shares = match frame.color_space() {
        Space::BT709 => YuvMatrix::Bt709.shares(),
        Space::BT2020NCL | Space::BT2020CL => YuvMatrix::Bt2020.shares(),
        Space::SMPTE240M => [0.212, 0.087],
        Space::FCC => [0.3, 0.11],
        _ => YuvMatrix::Bt601.shares(),
    };
    RawFrame {
        size,
        orientation,
        planes: [packed(0, step, [0; 2]), cb, cr],
        channels: [(0, 0), (1, 0), (2, 0)],
        is_wide: step == 2,
        weights: ColourMatrix::yuv(shares, depth, is_full_range(frame)),
    }
}

/// Copies a frame's pixels into `into`, in the layout `raw`, which [`describe`] gave for the frame.
pub fn copy(frame: &frame::Video, raw: &RawFrame, into: &mut [u8]) -> Result<()> {
    let converted = planar(frame).is_none().then(|| to_rgb(frame)).transpose()?;
    // SAFETY: the frame is decoded, and nothing writes to it.
    let frame = unsafe { &*converted.as_ref().unwrap_or(frame).as_ptr() };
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
    Ok(())
}

fn to_rgb(frame: &frame::Video) -> Result<frame::Video> {
    let (format, width, height) = (frame.format(), frame.width(), frame.height());
    let flags = scaling::Flags::POINT | scaling::Flags::ACCURATE_RND | scaling::Flags::FULL_CHR_H_INT;
    let failed = |fault| error!(Sample, "cannot convert its pixels from {format:?}: {fault}");
    let mut scaler =
        scaling::Context::get(format, width, height, Pixel::RGB24, width, height, flags).map_err(failed)?;
    let is_grey = format.descriptor().is_some_and(|format| format.nb_components() < 3);
    // SAFETY: the context is ours, and any number gives one of the static tables.
    unsafe {
        let table = ffi::sws_getCoefficients(ffi::AVColorSpace::from(frame.color_space()) as i32);
        let is_full = i32::from(is_full_range(frame) || (is_grey && frame.color_range() != Range::MPEG));
        ffi::sws_setColorspaceDetails(scaler.as_mut_ptr(), table, is_full, table, 1, 0, 1 << 16, 1 << 16);
    }
    let mut converted = frame::Video::empty();
    scaler.run(frame, &mut converted).map_err(failed)?;
    Ok(converted)
}
