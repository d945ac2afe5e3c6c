//! Lays general pictures over one another.

use super::{BandPixel, pixel_of_colour};
use crate::base::geometry::{Region, Size};
use crate::base::pixel::Bands;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, Compose, InputSlots, Layer, StepInput, StepTarget};

/// A [`Compose`] of general pictures that all have the same bands.
pub struct BandCompose {
    compose: Compose,
    fill: BandPixel,
}

impl BandCompose {
    pub fn new(compose: Compose, bands: Bands) -> Self {
        Self { fill: pixel_of_colour(compose.fill, bands), compose }
    }
}

impl BuiltInStep for BandCompose {
    fn trim(&mut self, window: Region, inputs: &mut InputSlots) {
        self.compose.trim(window, inputs);
    }

    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        self.compose.needs(window, number, size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        compose(&self.compose.layers, &self.fill, inputs, target);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let layers = self.compose.encode_layers(windows, size_of_val(&self.fill[..]), encoder);
        StepArguments {
            count: self.compose.layers.len() as u32,
            first: encoder.put(&self.fill),
            ..StepArguments::for_bands(layers, self.fill.len())
        }
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.fill.len()
    }
}

vectorised! {
    fn compose(layers: &[Layer], fill: &[f32], inputs: &[StepInput<'_>], target: StepTarget<'_>) {
        let bands = fill.len();
        let window = target.window;
        let is_covered = layers.iter().any(|layer| layer.covers == window && layer.weight == Layer::OPAQUE);
        for (y, row) in target.band_rows(bands) {
            if !is_covered {
                for pixel in row.chunks_exact_mut(bands) {
                    pixel.copy_from_slice(fill);
                }
            }
            for (layer, input) in layers.iter().zip(inputs).filter(|(layer, _)| layer.covers.y.range().contains(&y)) {
                let from = input.band_row((y as i64 - layer.corner[1]) as usize, layer.input_region().x, bands);
                let into = &mut row[(layer.covers.x.start - window.x.start) * bands..][..from.len()];
                if layer.weight == Layer::OPAQUE {
                    into.copy_from_slice(from);
                    continue;
                }
                let share = layer.share() as f32;
                for (under, over) in into.iter_mut().zip(from) {
                    *under = *under * (1.0 - share) + over * share;
                }
            }
        }
    }
}
