//! The step that brings one of the source's tensors into a plan. On a device it is a composition of one layer.

use super::compose::DeviceLayer;
use super::encode::{DeviceWindow, Encoder, StepArguments, StepWindows};
use super::{BuiltInStep, Layer, StepInput, StepTarget};
use crate::base::geometry::{Region, Size};
use crate::runtime::host::BumpAllocator;

/// A step with no input, whose result is these bytes.
pub struct Constant(pub Vec<u8>);

impl BuiltInStep for Constant {
    fn needs(&self, _: Region, _: usize, size: Size) -> Region {
        Region::whole(size)
    }

    fn run(&self, _: &[StepInput], target: StepTarget, _: &mut BumpAllocator) {
        bytemuck::cast_slice_mut(target.pixels)[..self.0.len()].copy_from_slice(&self.0);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        let window = DeviceWindow { offset: encoder.put(&self.0), in_pictures: 0, ..windows.target };
        let detail = encoder.put(&[DeviceLayer { window, weight: Layer::OPAQUE }]);
        StepArguments { detail, count: 1, ..StepArguments::default() }
    }
}
