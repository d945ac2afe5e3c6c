//! Frames of plain pixels.

use std::ops::Range;

use super::RowBuffer;
use super::yuv::{self, ColourMatrix};
use crate::base::geometry::{Orientation, Region, Size, Span};
use crate::base::pixel::pixel;

/// Where one plane of a [`RawFrame`] lies in the frame's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plane {
    pub offset: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    /// The bytes from one sample to the next.
    pub step: usize,
    /// The subsampling across and down: 1 where two pixels share a sample, and otherwise 0.
    pub halved: [u32; 2],
}

impl Plane {
    /// The plane's samples under a region of pixels.
    pub fn under(&self, region: Region) -> Region {
        let shrunk = |span: Span, by: u32| Span::new(span.start >> by, span.end.div_ceil(1 << by));
        Region { x: shrunk(region.x, self.halved[0]), y: shrunk(region.y, self.halved[1]) }
    }

    /// The bytes of some samples in one row of the plane.
    pub fn bytes(&self, row: usize, columns: Span) -> Range<usize> {
        let start = self.offset + row * self.stride;
        start + columns.start * self.step..start + columns.end * self.step
    }
}

/// The memory layout and the colours of a frame of uncompressed pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub size: Size,
    pub orientation: Orientation,
    /// Planes that no channel names are unused.
    pub planes: [Plane; 3],
    /// For red, green and blue, or luma and chroma: the plane, and the byte within its samples.
    pub channels: [(usize, usize); 3],
    /// Whether samples have two bytes.
    pub is_wide: bool,
    /// The low bits of a wide sample that are not part of its value.
    pub padding_bits: u32,
    pub weights: ColourMatrix,
}

/// How many pixels are converted at a time.
const RUN_LEN: usize = 512;

impl RawFrame {
    /// The planes that are in use.
    pub fn planes(&self) -> &[Plane] {
        &self.planes[..=self.channels[2].0]
    }

    /// The layout of this frame in 4:2:0 as video decoders write it: with both chromas in one plane, and with its `depth` in
    /// the high bits of wide samples.
    pub fn interleaved(&self, depth: u32) -> Self {
        let luma = self.planes[0];
        let chroma =
            Plane { offset: luma.stride * self.size.height, step: 2 * luma.step, halved: [1, 1], ..luma };
        Self {
            planes: [luma, chroma, Plane::default()],
            channels: [(0, 0), (1, 0), (1, luma.step)],
            padding_bits: 8 * luma.step as u32 - depth,
            ..*self
        }
    }

    /// Whether red, green and blue are the same sample.
    pub(super) fn is_grey(&self) -> bool {
        self.channels.iter().all(|&channel| channel == self.channels[0])
    }

    /// Whether each pixel's colours are followed by a byte of alpha.
    pub(super) fn has_alpha(&self) -> bool {
        self.weights == ColourMatrix::RGB && self.planes[0].step == 4
    }

    /// Writes the red, green, blue and alpha of a frame that [has alpha](Self::has_alpha), as floats.
    pub(super) fn decode_with_alpha(&self, bytes: &[u8], region: Region, output: &mut RowBuffer) {
        let [red, green, blue] = self.channels.map(|(_, byte)| byte);
        for y in region.y.range() {
            let pixels = bytes[self.planes[0].bytes(y, region.x)].as_chunks::<4>().0;
            for (into, from) in output.next_row().as_chunks_mut().0.iter_mut().zip(pixels) {
                *into = [red, green, blue, 3].map(|byte| f32::from(from[byte]).to_bits());
            }
        }
    }

    /// The offset just past the frame's last byte.
    pub fn len(&self) -> usize {
        let end = |plane: &Plane| {
            let all = plane.under(Region::whole(self.size));
            plane.bytes(all.y.end - 1, all.x).end
        };
        self.planes().iter().map(end).max().unwrap_or(0)
    }

    pub(super) fn decode(&self, bytes: &[u8], region: Region, output: &mut RowBuffer) {
        if self.weights != ColourMatrix::RGB {
            return self.convert(bytes, region, output);
        }
        let plane = self.planes[0];
        let [red, green, blue] = self.channels.map(|(_, byte)| byte);
        for y in region.y.range() {
            for (into, from) in
                output.next_row().iter_mut().zip(bytes[plane.bytes(y, region.x)].chunks_exact(plane.step))
            {
                *into = pixel(from[red], from[green], from[blue]);
            }
        }
    }

    /// Converts from luma and chroma. Each pixel takes the chroma sample that it lies in.
    fn convert(&self, bytes: &[u8], region: Region, output: &mut RowBuffer) {
        let mut samples = [[0; RUN_LEN]; 3];
        let mut pixels = [0; RUN_LEN];
        let is_halved = self.planes[self.channels[1].0].halved[0] == 1;
        for y in region.y.range() {
            let into = output.next_row();
            // Runs begin at even columns, so that pairs are whole.
            for left in (region.x.start & !1..region.x.end).step_by(RUN_LEN) {
                let run =
                    Region { x: Span::new(left, region.x.end.min(left + RUN_LEN)), y: Span::new(y, y + 1) };
                for (into, (plane, byte)) in samples.iter_mut().zip(self.channels) {
                    let plane = self.planes[plane];
                    let under = plane.under(run);
                    let from = &bytes[plane.bytes(under.y.start, under.x)][byte..];
                    yuv::gather(
                        from,
                        plane.step,
                        self.is_wide,
                        self.padding_bits,
                        &mut into[..under.x.len()],
                    );
                }
                let channels = samples.each_ref().map(|channel| &channel[..]);
                yuv::convert(
                    self.weights,
                    channels,
                    is_halved,
                    &mut pixels[..run.x.len().next_multiple_of(2)],
                );
                let wanted = run.x.within(region.x);
                into[wanted.start - region.x.start..][..wanted.len()]
                    .copy_from_slice(&pixels[wanted.start - left..][..wanted.len()]);
            }
        }
    }
}
