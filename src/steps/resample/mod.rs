//! The step that scales, crops, flips and pads with black.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod axis;
mod filter;
mod float_taps;
mod plain;
mod resampler;
mod taps;

pub use axis::Axis;
use bytemuck::{Pod, Zeroable};
pub use filter::{Interpolation, ResizeFilter, fixed_ratio};
pub use float_taps::FloatTaps;
pub use resampler::Resampler;
use taps::Taps;

use super::encode::{Encoder, StepArguments, StepWindows};
use super::{BuiltInStep, InputSlots, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::DecodedRows;
use crate::runtime::host::BumpAllocator;

/// One separable resampling, with any crops, padding and flips before and after it.
///
/// Both axes are those of its input. Rows are filtered first and rounded to 8 bits, then columns.
#[derive(Clone, Copy, Debug)]
pub struct Resample {
    pub x: Axis,
    pub y: Axis,
    /// The result is written with rows as columns.
    pub transpose: bool,
}

impl Resample {
    /// A resampling that only copies a picture of `size`, and perhaps transposes it.
    pub fn copy_of(size: Size, transpose: bool) -> Self {
        Self { x: Axis::identity(size.width), y: Axis::identity(size.height), transpose }
    }

    /// The size of the result, before any transposition.
    pub fn size(&self) -> Size {
        Size::new(self.y.len(), self.x.len())
    }

    /// The size of the result, after any transposition.
    pub fn output_size(&self) -> Size {
        self.size().transposed_if(self.transpose)
    }

    /// The axes that become the result's x and y.
    pub fn upright(&mut self) -> [&mut Axis; 2] {
        if self.transpose { [&mut self.y, &mut self.x] } else { [&mut self.x, &mut self.y] }
    }

    /// The part of the input that the step reads. Never empty.
    pub(super) fn input_region(&self) -> Region {
        Region { x: self.x.needs(), y: self.y.needs() }
    }

    /// Makes the step read from a copy of `region` of its input.
    pub fn rebase(&mut self, region: Region) {
        self.x.rebase(region.x.start);
        self.y.rebase(region.y.start);
    }
}

/// The pixels of a column that one work-item makes. Mirrors its namesake in `kernels/steps/resample.cl`.
const BAND: usize = 4;

/// One axis's table in the upload. Mirrors `Filter` in `kernels/steps/common.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceFilter {
    taps: u32,
    weights: u32,
    stride: u32,
    shift: u32,
}

impl DeviceFilter {
    fn new(axis: &Axis, encoder: &mut Encoder) -> Self {
        let shape = axis.taps_shape();
        let taps = encoder.put_with(shape.bytes(), |table| _ = axis.taps(&mut BumpAllocator(table)));
        Self {
            taps,
            weights: taps + shape.weights_offset() as u32,
            stride: shape.stride as u32,
            shift: shape.shift,
        }
    }

    /// The same for a table of floats, which has no `shift`.
    pub fn of_floats(axis: &Axis, encoder: &mut Encoder) -> Self {
        let shape = axis.taps_shape();
        let taps =
            encoder.put_with(shape.float_bytes(), |table| _ = axis.float_taps(&mut BumpAllocator(table)));
        Self { taps, weights: taps + shape.weights_offset() as u32, stride: shape.stride as u32, shift: 0 }
    }
}

impl BuiltInStep for Resample {
    fn trim(&mut self, window: Region, _: &mut InputSlots) {
        for (axis, span) in self.upright().into_iter().zip([window.x, window.y]) {
            axis.crop(span.start as i64, span.len());
        }
    }

    fn needs(&self, _: Region, _: usize, _: Size) -> Region {
        self.input_region()
    }

    fn scratch_bytes(&self) -> usize {
        Resampler::bytes(self)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, scratch: &mut BumpAllocator) {
        let mut resampler = Resampler::new(self, scratch);
        resampler.push(DecodedRows { first: 0, size: inputs[0].window.size(), pixels: inputs[0].pixels });
        resampler.finish(target.pixels);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let filters = [DeviceFilter::new(&self.x, encoder), DeviceFilter::new(&self.y, encoder)];
        StepArguments {
            detail: encoder.put(&filters),
            first: self.transpose.into(),
            ..StepArguments::default()
        }
    }

    fn work_items(&self, _: Size) -> usize {
        self.x.len() * self.y.len().div_ceil(BAND)
    }
}
