//! How a decoded frame stores its pixels, and the plain layout that stands for that.

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::{ffi, frame};

use crate::base::geometry::{Orientation, Size};
use crate::codec::{ColourMatrix, Plane, RawFrame, YuvMatrix};

/// A frame's pixel format, size, matrix and range.
#[derive(Clone, Copy, PartialEq)]
pub struct FrameForm {
    pub format: Pixel,
    pub size: Size,
    /// One name for each matrix.
    pub space: Space,
    pub is_full_range: bool,
}

impl FrameForm {
    pub fn of(frame: &frame::Video) -> Self {
        let format = frame.format();
        let size = Size::new(frame.height() as usize, frame.width() as usize);
        if format == Pixel::RGB24 {
            return Self::rgb(size);
        }
        let space = match frame.color_space() {
            space @ (Space::BT709 | Space::SMPTE240M | Space::FCC) => space,
            Space::BT2020NCL | Space::BT2020CL => Space::BT2020NCL,
            // As in FFmpeg, a stream that names no matrix has BT.601's.
            _ => Space::BT470BG,
        };
        let is_full_range = frame.color_range() == Range::JPEG
            || format.descriptor().is_some_and(|format| {
                format.name().starts_with("yuvj")
                    || format.nb_components() < 3 && frame.color_range() != Range::MPEG
            });
        Self { format, size, space, is_full_range }
    }

    pub fn rgb(size: Size) -> Self {
        Self { format: Pixel::RGB24, size, space: Space::BT470BG, is_full_range: true }
    }

    /// Whether luma and two chromas each have a plane, as in nearly all video.
    pub fn is_planar(&self) -> bool {
        self.planes().is_some()
    }

    /// The bits of a sample, if the form is planar 4:2:0.
    pub fn depth_in_420(&self) -> Option<u32> {
        self.planes().filter(|(_, halved)| *halved == [1, 1]).map(|(depth, _)| depth)
    }

    /// For a planar form: the bits of a sample, and whether two pixels share their chroma, across and down.
    fn planes(&self) -> Option<(u32, [u32; 2])> {
        // SAFETY: descriptors are static.
        let format = unsafe { &*self.format.descriptor()?.as_ptr() };
        let depth = format.comp[0].depth;
        let halved = [format.log2_chroma_w, format.log2_chroma_h].map(u32::from);
        let is_plain = |(plane, component): (i32, &ffi::AVComponentDescriptor)| {
            (component.plane, component.step, component.shift, component.depth)
                == (plane, (depth + 7) / 8, 0, depth)
        };
        let is_planar = format.flags & !(ffi::AV_PIX_FMT_FLAG_ALPHA as u64)
            == ffi::AV_PIX_FMT_FLAG_PLANAR as u64
            && (0..3).zip(&format.comp).all(is_plain);
        (is_planar && (8..=16).contains(&depth) && halved.iter().all(|&halved| halved <= 1))
            .then_some((depth as u32, halved))
    }

    /// The layout of a planar form without padding. Any other form stands for RGB.
    pub fn raw(&self, orientation: Orientation) -> RawFrame {
        let size = self.size;
        let packed = |offset: usize, step: usize, halved: [u32; 2]| Plane {
            offset,
            stride: size.width.div_ceil(1 << halved[0]) * step,
            step,
            halved,
        };
        let Some((depth, halved)) = self.planes() else {
            let planes = [packed(0, 3, [0; 2]); 3];
            let channels = [(0, 0), (0, 1), (0, 2)];
            return RawFrame {
                size,
                orientation,
                planes,
                channels,
                is_wide: false,
                padding_bits: 0,
                weights: ColourMatrix::RGB,
            };
        };
        let step = depth.div_ceil(8) as usize;
        let cb = packed(size.area() * step, step, halved);
        let cr = packed(cb.offset + cb.stride * size.height.div_ceil(1 << halved[1]), step, halved);
        let shares = match self.space {
            Space::BT709 => YuvMatrix::Bt709.shares(),
            Space::BT2020NCL => YuvMatrix::Bt2020.shares(),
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
            padding_bits: 0,
            weights: ColourMatrix::yuv(shares, depth, self.is_full_range),
        }
    }
}
