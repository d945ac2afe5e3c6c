//! The step that lays pictures over one another: copies, padding, blends and mosaics.

use bytemuck::{Pod, Zeroable};

use super::encode::{DeviceWindow, Encoder, StepArguments, StepWindows};
use super::pixels::{join, split};
use super::{BuiltInStep, InputSlots, StepInput, StepTarget};
use crate::base::geometry::{Region, Size, Span};
use crate::base::pixel::Rgb8;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// Lays its inputs over a plain colour, in order. It has one input for each layer.
#[derive(Clone, Debug)]
pub struct Compose {
    /// What lies beneath the first layer.
    pub fill: Rgb8,
    pub layers: Vec<Layer>,
}

/// Where one input of a [`Compose`] goes, and how opaque it is.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// The part of the result that the layer covers.
    pub covers: Region,
    /// Where the input's top left corner lies in the result, as x and y.
    pub corner: [i64; 2],
    /// A level becomes `under + ((over - under) * weight + half) / OPAQUE`, rounded down. An opaque
    /// layer is copied bit for bit, so that tensors pass too.
    pub weight: u32,
}

impl Layer {
    pub const OPAQUE: u32 = 1 << 16;

    /// An opaque picture of `size` with its top left at `corner`, as far as it lies `within`.
    pub fn at(corner: [i64; 2], size: Size, within: Region) -> Self {
        let span =
            |start: i64, len: usize| Span::new(start.max(0) as usize, (start + len as i64).max(0) as usize);
        let covers =
            Region { x: span(corner[0], size.width), y: span(corner[1], size.height) }.within(within);
        Self { covers, corner, weight: Self::OPAQUE }
    }

    /// An opaque picture that covers all of a result of `size`.
    pub fn whole(size: Size) -> Self {
        Self::at([0, 0], size, Region::whole(size))
    }

    /// This layer with an opacity of `share`, from 0 to 1.
    pub fn faded(self, share: f64) -> Self {
        Self { weight: (share * f64::from(Self::OPAQUE)).round() as u32, ..self }
    }

    /// The opacity, from 0 to 1.
    pub fn share(&self) -> f64 {
        f64::from(self.weight) / f64::from(Self::OPAQUE)
    }

    /// The part of the input that the layer shows.
    pub fn input_region(&self) -> Region {
        let span = |span: Span, by: i64| {
            Span::new((span.start as i64 - by) as usize, (span.end as i64 - by) as usize)
        };
        Region { x: span(self.covers.x, self.corner[0]), y: span(self.covers.y, self.corner[1]) }
    }
}

/// Mirrors `Layer` in `kernels/steps/common.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceLayer {
    /// The part of the input that shows, in the result's coordinates.
    pub window: DeviceWindow,
    pub weight: u32,
}

impl DeviceLayer {
    fn new(layer: &Layer, input: DeviceWindow, pixel_bytes: usize) -> Self {
        let from = layer.input_region();
        let to = layer.covers;
        let skipped = (from.y.start as u32 - input.top) * input.stride + (from.x.start as u32 - input.left);
        let offset = input.offset + skipped * pixel_bytes as u32;
        let [left, top, width, height] =
            [to.x.start, to.y.start, to.x.len(), to.y.len()].map(|side| side as u32);
        Self { window: DeviceWindow { offset, left, top, width, height, ..input }, weight: layer.weight }
    }
}

impl Compose {
    /// Puts the layers in the upload, and gives their offset.
    pub(super) fn encode_layers(
        &self,
        windows: &StepWindows,
        pixel_bytes: usize,
        encoder: &mut Encoder,
    ) -> u32 {
        encoder.put_with(self.layers.len(), |list| {
            for ((into, layer), &input) in list.iter_mut().zip(&self.layers).zip(&windows.inputs) {
                *into = DeviceLayer::new(layer, input, pixel_bytes);
            }
        })
    }
}

impl BuiltInStep for Compose {
    fn trim(&mut self, window: Region, inputs: &mut InputSlots) {
        let trimmed = self.layers.iter().map(|layer| Layer { covers: layer.covers.within(window), ..*layer });
        (self.layers, *inputs) =
            trimmed.zip(inputs.clone()).filter(|(layer, _)| !layer.covers.is_empty()).unzip();
    }

    fn needs(&self, _: Region, number: usize, _: Size) -> Region {
        self.layers[number].input_region()
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        compose(self, inputs, target);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let detail = self.encode_layers(windows, size_of::<Rgb8>(), encoder);
        StepArguments { detail, count: self.layers.len() as u32, first: self.fill, second: 0 }
    }
}

vectorised! {
    fn compose(step: &Compose, inputs: &[StepInput<'_>], target: StepTarget<'_>) {
        let window = target.window;
        let is_covered = step.layers.iter().any(|layer| layer.covers == window && layer.weight == Layer::OPAQUE);
        for (y, row) in target.rows() {
            if !is_covered {
                row.fill(step.fill);
            }
            for (layer, input) in step.layers.iter().zip(inputs).filter(|(layer, _)| layer.covers.y.range().contains(&y)) {
                let from = input.row((y as i64 - layer.corner[1]) as usize, layer.input_region().x);
                let into = &mut row[layer.covers.x.start - window.x.start..][..from.len()];
                if layer.weight == Layer::OPAQUE {
                    into.copy_from_slice(from);
                    continue;
                }
                for (into, &from) in into.iter_mut().zip(from) {
                    let (under, over) = (split(*into), split(from));
                    *into = join(|c| under[c] + (((over[c] - under[c]) * layer.weight as i32 + (1 << 15)) >> 16));
                }
            }
        }
    }
}
