//! The step that puts a general picture's bands in another order.

use crate::base::geometry::{Region, Size};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// For each band of the result, the input's band that it shows.
pub struct ReorderBands(pub Vec<u8>);

impl BuiltInStep for ReorderBands {
    fn needs(&self, window: Region, _: usize, _: Size) -> Region {
        window
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        let bands = self.0.len();
        let columns = target.window.x;
        for (y, row) in target.band_rows(bands) {
            let pixels = inputs[0].band_row(y, columns, bands).chunks_exact(bands);
            for (into, pixel) in row.chunks_exact_mut(bands).zip(pixels) {
                for (into, &band) in into.iter_mut().zip(&self.0) {
                    *into = pixel[usize::from(band)];
                }
            }
        }
    }

    fn encode(&self, _: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        StepArguments::for_bands(encoder.put(&self.0), self.0.len())
    }

    fn work_items(&self, window: Size) -> usize {
        window.area() * self.0.len()
    }
}
