//! The step that distorts 8-bit RGB. It is a warp with a kernel of its own, so that the usual warps' stays small.

use super::Warp;
use crate::base::geometry::{Region, Size};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::{Encoder, StepArguments, StepWindows};
use crate::steps::{BuiltInStep, StepInput, StepTarget};

/// A [`Warp`] whose map is [`WarpMap::Distorted`](super::WarpMap::Distorted).
pub struct Distort(pub Warp);

impl BuiltInStep for Distort {
    fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        self.0.needs(window, number, size)
    }

    fn run(&self, inputs: &[StepInput], target: StepTarget, scratch: &mut BumpAllocator) {
        self.0.run(inputs, target, scratch);
    }

    fn encode(&self, windows: &StepWindows, encoder: &mut Encoder) -> StepArguments {
        self.0.encode(windows, encoder)
    }
}
