//! A pushed frame's layout, as its sender gives it.

use serde_json::{Map, Value, json};

use crate::base::error::{Result, error};
use crate::base::geometry::{Orientation, Region, Size};
use crate::codec::{ColourMatrix, Plane, RawFrame, YuvMatrix};

/// The bytes of a frame's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Red, green and blue.
    Rgb,
    /// Blue, green and red, as OpenCV has them.
    Bgr,
    /// Red, green, blue and alpha, which is left out unless the output has `channels` for it.
    Rgba,
    /// Blue, green, red and alpha, which is left out unless the output has `channels` for it.
    Bgra,
    /// One byte of grey.
    Gray,
    /// A plane of luma, and one with a pair of Cb and Cr for each 2 × 2 pixels.
    Nv12,
}

/// How a sender says that a frame's pixels lie in their buffer. [`FrameLayout::raw`] checks it.
#[derive(Clone, Copy)]
pub struct FrameLayout {
    pub size: Size,
    pub format: PixelFormat,
    /// The byte at which each plane begins, if the sender gave it.
    pub offsets: [Option<usize>; 2],
    /// The bytes from one line of each plane to the next, if the sender gave them.
    pub strides: [Option<usize>; 2],
    /// The highest plane that was described.
    pub last_plane: usize,
    pub matrix: YuvMatrix,
    pub is_full_range: bool,
}

/// The bound on a height, a width or a stride. No buffer is larger, and sums of such numbers stay in range.
const MAX_LENGTH: usize = 1 << 30;

impl FrameLayout {
    pub fn new([height, width]: [usize; 2], format: PixelFormat) -> Self {
        Self {
            size: Size::new(height, width),
            format,
            offsets: [None; 2],
            strides: [None; 2],
            last_plane: 0,
            matrix: YuvMatrix::Bt601,
            is_full_range: false,
        }
    }

    /// What a dead letter needs for the frame to be sent again.
    pub fn to_origin(self) -> Map<String, Value> {
        let frame = json!({
            "size": [self.size.height, self.size.width],
            "format": format!("{:?}", self.format),
            "offsets": self.offsets,
            "strides": self.strides,
            "matrix": format!("{:?}", self.matrix),
            "full_range": self.is_full_range,
        });
        Map::from_iter([("frame".into(), frame)])
    }

    /// Checks the layout against a buffer of `len` bytes. With `is_whole_buffer` the buffer holds nothing but the
    /// frame, so it must not be longer than the frame either.
    pub fn raw(&self, len: usize, is_whole_buffer: bool) -> Result<RawFrame> {
        let Self { size, format, offsets, strides, .. } = *self;
        let (step, channels) = match format {
            PixelFormat::Rgb => (3, [(0, 0), (0, 1), (0, 2)]),
            PixelFormat::Bgr => (3, [(0, 2), (0, 1), (0, 0)]),
            PixelFormat::Rgba => (4, [(0, 0), (0, 1), (0, 2)]),
            PixelFormat::Bgra => (4, [(0, 2), (0, 1), (0, 0)]),
            PixelFormat::Gray => (1, [(0, 0); 3]),
            PixelFormat::Nv12 => (1, [(0, 0), (1, 0), (1, 1)]),
        };
        if self.last_plane > channels[2].0 {
            return Err(error!(Sample, "a frame in {format:?} has no plane {}", self.last_plane)
                .with_help("they count from 0"));
        }
        let stride = strides[0].unwrap_or(size.width.saturating_mul(step));
        let mismatch = || {
            error!(
                Sample,
                "{len} bytes are no {format:?} frame of {size} with {stride} bytes from row to row"
            )
            .with_help("the size is [height, width]; give padded rows a `stride`, or each `plane` its place")
        };
        let mut lengths = [size.height, size.width, stride].into_iter().chain(strides[1]);
        if lengths.any(|length| !(1..=MAX_LENGTH).contains(&length))
            || offsets.iter().flatten().any(|&offset| offset > len)
        {
            return Err(mismatch());
        }
        let first = Plane { offset: offsets[0].unwrap_or(0), stride, step, halved: [0; 2] };
        let second = Plane {
            offset: offsets[1].unwrap_or(first.offset + stride * size.height),
            stride: strides[1].unwrap_or(stride.max(size.width.next_multiple_of(2))),
            step: 2,
            halved: [1; 2],
        };
        let weights = match format {
            PixelFormat::Nv12 => ColourMatrix::yuv(self.matrix.shares(), 8, self.is_full_range),
            _ => ColourMatrix::RGB,
        };
        let planes = [first, second, Plane::default()];
        let orientation = Orientation::default();
        let raw = RawFrame { size, orientation, planes, channels, is_wide: false, padding_bits: 0, weights };
        let samples = |plane: &Plane| plane.under(Region::whole(size)).size();
        let padded_len =
            raw.planes().iter().map(|plane| plane.offset + plane.stride * samples(plane).height).max();
        // The last line may come without its padding.
        let is_short = raw.planes().iter().any(|plane| plane.stride < samples(plane).width * plane.step)
            || len < raw.len();
        if is_short || (is_whole_buffer && offsets == [None; 2] && Some(len) > padded_len) {
            Err(mismatch())
        } else {
            Ok(raw)
        }
    }
}
