//! The step that changes a picture's pixel type.

use bytemuck::{Pod, Zeroable};

use crate::base::geometry::{Region, Size};
use crate::base::pixel::{PixelType, grey_of_floats, pixel};
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// Converts between two pixel types that have the same bands, or of which one is grey and the other RGB. White stays
/// white. Only 8-bit RGB is rounded and clipped.
#[derive(Clone, Copy, Debug)]
pub struct ConvertPixels {
    pub from: PixelType,
    pub to: PixelType,
}

/// One side of the conversion. Mirrors `PixelType` in `kernels/steps/bands/convert.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DevicePixelType {
    is_rgb8: u32,
    count: u32,
    colours: u32,
    white: f32,
}

impl From<PixelType> for DevicePixelType {
    fn from(pixel: PixelType) -> Self {
        let bands = pixel.bands();
        Self {
            is_rgb8: (pixel == PixelType::Rgb8).into(),
            count: bands.count as u32,
            colours: bands.colours() as u32,
            white: bands.depth.white(),
        }
    }
}

impl BuiltInStep for ConvertPixels {
    fn needs(&self, window: Region, _: usize, _: Size) -> Region {
        window
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        convert(self, inputs[0], target);
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let types: [DevicePixelType; 2] = [self.from.into(), self.to.into()];
        StepArguments::for_bands(encoder.put(&types), self.to.words())
    }
}

vectorised! {
    fn convert(step: &ConvertPixels, input: StepInput<'_>, target: StepTarget<'_>) {
        let (from, to) = (step.from.bands(), step.to.bands());
        let (from_white, to_white) = (from.depth.white(), to.depth.white());
        let scaled = |number: f32| if from_white == to_white { number } else { number * to_white / from_white };
        let columns = target.window.x;
        for (y, row) in target.band_rows(step.to.words()) {
            let pixels = input.band_row(y, columns, step.from.words()).chunks_exact(step.from.words());
            for (into, stored) in row.chunks_exact_mut(step.to.words()).zip(pixels) {
                let levels = stored[0].to_bits().to_le_bytes().map(f32::from);
                let numbers = if step.from == PixelType::Rgb8 { &levels[..3] } else { stored };
                let number = |band: usize| scaled(match (from.colours(), to.colours()) {
                    _ if band >= to.colours() => numbers[from.count - 1],
                    (1, _) => numbers[0],
                    (_, 1) => grey_of_floats([numbers[0], numbers[1], numbers[2]]),
                    _ => numbers[band],
                });
                if step.to == PixelType::Rgb8 {
                    let level = |band: usize| number(band).round_ties_even() as u8;
                    into[0] = f32::from_bits(pixel(level(0), level(1), level(2)));
                } else {
                    for (band, into) in into.iter_mut().enumerate() {
                        *into = number(band);
                    }
                }
            }
        }
    }
}
