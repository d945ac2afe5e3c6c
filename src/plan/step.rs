//! The few kinds of step that all operators lower to.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Compose, Convolve, Measure, Resample, Slot, Tone, Warp};
use crate::base::geometry::{Region, Size};
use crate::plan::custom::{CustomOperator, Scalars};

pub struct Step {
    pub action: Action,
    pub inputs: SmallVec<[Slot; 2]>,
    /// One, but for a user's operator.
    pub outputs: Range<Slot>,
    /// Steps of one wave read only what earlier waves wrote, so a device runs them side by side.
    pub wave: u32,
}

pub enum Action {
    Resample(Resample),
    Warp(Warp),
    /// Changes each pixel by itself, in one pass. A second input is the table of [`Tone::Measured`].
    Tones(Vec<Tone>),
    /// Makes a table of levels from its whole input.
    Measure(Measure),
    Convolve(Convolve),
    /// Has one input for each layer.
    Compose(Compose),
    /// Gives these words.
    Constant(Vec<u32>),
    Host(HostCall),
    Kernel(KernelCall),
}

/// A call of a user's Rust operator.
pub struct HostCall {
    pub name: Arc<str>,
    pub operator: Arc<dyn CustomOperator>,
    pub scalars: Scalars,
}

/// A launch of a user's kernel.
pub struct KernelCall {
    /// Its place among the graph's kernels.
    pub kernel: usize,
    /// The bits of each.
    pub scalars: Vec<u32>,
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
    /// The axes of those that the user gave.
    pub axes: usize,
}

impl KernelCall {
    /// The items of a work-group, or 1 where the driver chooses.
    pub fn group(&self) -> usize {
        self.local.into_iter().flatten().fold(1, usize::saturating_mul)
    }
}

impl Action {
    pub fn is_users(&self) -> bool {
        matches!(self, Self::Host(_) | Self::Kernel(_))
    }

    /// What making `window` of the result reads of input `number`, which has this `size`. Never empty.
    pub(super) fn needs(&self, window: Region, number: usize, size: Size) -> Region {
        match self {
            Self::Resample(resample) => resample.needs(),
            Self::Warp(warp) => warp.needs(window, size),
            Self::Tones(_) if number == 0 => window,
            Self::Convolve(convolve) => window.grown(convolve.reach(), size),
            Self::Compose(compose) => compose.layers[number].beneath(),
            _ => Region::whole(size),
        }
    }
}
