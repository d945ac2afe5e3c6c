//! Frames of plain pixels, which go to the device as they are and are converted there.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::slice::{SourceRows, Writer};
use super::steps::StepRecord;
use crate::base::geometry::Region;
use crate::base::pixel::Rgb8;
use crate::codec::{Plane, RawFrame};
use crate::device::ImportedFrame;
use crate::runtime::host::BumpAllocator;

/// Mirrors its namesake in `kernels/steps/frame.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Channel {
    offset: u32,
    stride: u32,
    step: u32,
    halved: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Detail {
    channels: [Channel; 3],
    weights: [[i32; 4]; 3],
}

/// One region of one frame.
#[derive(Clone)]
pub struct Conversion {
    pub raw: RawFrame,
    pub region: Region,
    /// Where the device reads it in place. Otherwise the region's samples are uploaded.
    pub loan: Option<Arc<ImportedFrame>>,
}

impl Conversion {
    fn plane_bytes(&self, plane: &Plane) -> usize {
        plane.under(self.region).size().area() * plane.step
    }

    pub(super) fn upload_bytes(&self) -> usize {
        let planes = self.raw.planes().iter().filter(|_| self.loan.is_none());
        BumpAllocator::bytes::<Detail>(1)
            + planes.map(|plane| BumpAllocator::bytes::<u8>(self.plane_bytes(plane))).sum::<usize>()
    }

    pub(super) fn private_bytes(&self) -> usize {
        BumpAllocator::bytes::<Rgb8>(self.region.size().area())
    }

    /// `bytes` are the frame's, unless it is imported.
    pub fn write(&self, bytes: &[u8], writer: &mut Writer) -> SourceRows {
        let mut planes = self.raw.planes;
        for plane in planes[..self.raw.planes().len()].iter_mut().filter(|_| self.loan.is_none()) {
            let (under, (offset, into)) =
                (plane.under(self.region), writer.upload::<u8>(self.plane_bytes(plane)));
            let stride = under.x.len() * plane.step;
            for (row, into) in under.y.range().zip(into.chunks_exact_mut(stride)) {
                into.copy_from_slice(&bytes[plane.bytes(row, under.x)]);
            }
            // Where the whole plane would begin. The kernel's sums wrap round likewise.
            let offset = (offset as usize).wrapping_sub(under.y.start * stride + under.x.start * plane.step);
            *plane = Plane { offset, stride, ..*plane };
        }
        let channels = self.raw.channels.map(|(plane, byte)| {
            let Plane { offset, stride, step, halved } = planes[plane];
            Channel {
                offset: offset.wrapping_add(byte) as u32,
                stride: stride as u32,
                step: step as u32,
                halved,
            }
        });
        let detail = writer.put(&[Detail { channels, weights: self.raw.weights.0 }]);
        let source = SourceRows { offset: writer.private(self.private_bytes()), stride: self.region.x.len() };
        writer.convert(StepRecord::of_frame(source, self.region, detail, self.raw.is_wide));
        source
    }
}
