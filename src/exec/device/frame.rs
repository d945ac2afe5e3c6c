//! Frames of plain pixels, which go to the device as they are and are converted there.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::slice::{DecodedRegion, SampleWriter};
use super::steps::StepRecord;
use crate::base::geometry::Region;
use crate::base::pixel::Rgb8;
use crate::codec::{Plane, RawFrame};
use crate::device::ImportedFrame;
use crate::device::video::DeviceFrame;
use crate::runtime::host::BumpAllocator;

/// Where the values of one channel lie in a frame. Mirrors `Channel` in `kernels/steps/frame.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Channel {
    offset: u32,
    stride: u32,
    step: u32,
    halved: [u32; 2],
}

/// The parameters of the `frame` kernel: where each channel lies, and the colour matrix.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FrameParameters {
    channels: [Channel; 3],
    weights: [[i32; 4]; 3],
    padding_bits: u32,
}

/// The conversion of one region of one frame to RGB.
#[derive(Clone)]
pub struct FrameConversion {
    pub raw: RawFrame,
    pub region: Region,
    pub place: FramePlace,
}

/// Where the kernel reads a frame's planes.
#[derive(Clone)]
pub enum FramePlace {
    /// The region's part of each plane is uploaded.
    Upload,
    Imported(Arc<ImportedFrame>),
    Decoded(DeviceFrame),
}

impl FrameConversion {
    pub(super) fn is_uploaded(&self) -> bool {
        matches!(self.place, FramePlace::Upload)
    }

    /// The size of the region's part of a plane.
    fn plane_bytes(&self, plane: &Plane) -> usize {
        plane.under(self.region).size().area() * plane.step
    }

    pub(super) fn upload_bytes(&self) -> usize {
        let planes = self.raw.planes().iter().filter(|_| self.is_uploaded());
        BumpAllocator::bytes::<FrameParameters>(1)
            + planes.map(|plane| BumpAllocator::bytes::<u8>(self.plane_bytes(plane))).sum::<usize>()
    }

    pub(super) fn device_only_bytes(&self) -> usize {
        BumpAllocator::bytes::<Rgb8>(self.region.size().area())
    }

    /// Writes the planes and the step, and gives where the kernel will leave the region. `bytes` are the frame's,
    /// if it is uploaded.
    pub fn write(&self, bytes: &[u8], writer: &mut SampleWriter) -> DecodedRegion {
        let mut planes = self.raw.planes;
        for plane in planes[..self.raw.planes().len()].iter_mut().filter(|_| self.is_uploaded()) {
            let under = plane.under(self.region);
            let (offset, into) = writer.upload::<u8>(self.plane_bytes(plane));
            let stride = under.x.len() * plane.step;
            for (line, into) in under.y.range().zip(into.chunks_exact_mut(stride)) {
                into.copy_from_slice(&bytes[plane.bytes(line, under.x)]);
            }
            // Where the whole plane would begin. The kernel's sums wrap round likewise.
            let offset = (offset as usize).wrapping_sub(under.y.start * stride + under.x.start * plane.step);
            *plane = Plane { offset, stride, ..*plane };
        }
        let start = if let FramePlace::Decoded(frame) = &self.place { frame.offset } else { 0 };
        let channels = self.raw.channels.map(|(plane, byte)| {
            let Plane { offset, stride, step, halved } = planes[plane];
            Channel {
                offset: offset.wrapping_add(start + byte) as u32,
                stride: stride as u32,
                step: step as u32,
                halved,
            }
        });
        let detail = writer.put(&[FrameParameters {
            channels,
            weights: self.raw.weights.0,
            padding_bits: self.raw.padding_bits,
        }]);
        let source = DecodedRegion {
            offset: writer.device_only(self.device_only_bytes()),
            stride: self.region.x.len(),
        };
        writer.convert(StepRecord::of_frame(source, self.region, detail, self.raw.is_wide));
        source
    }
}
