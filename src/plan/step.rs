//! A step of a plan: a built-in one or a user's, with the values that it reads and writes.

use std::ops::Range;
use std::sync::Arc;

use super::Slot;
use super::custom::{CustomOperator, Scalars};
use crate::steps::{BuiltIn, InputSlots};

/// One operation of a plan.
pub struct Step {
    pub action: Action,
    pub inputs: InputSlots,
    /// The slots of the results. Only a user's operator may have more than one.
    pub outputs: Range<Slot>,
    /// Steps of one wave read only what earlier waves wrote, so a device runs them side by side.
    pub wave: u32,
}

impl Step {
    pub fn as_built_in(&self) -> Option<&BuiltIn> {
        if let Action::BuiltIn(step) = &self.action { Some(step) } else { None }
    }
}

/// What a step runs.
pub enum Action {
    BuiltIn(BuiltIn),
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
    /// The index among the graph's kernels.
    pub kernel: usize,
    /// Each scalar argument, as its 32 bits.
    pub scalars: Vec<u32>,
    /// The global work size, rounded up to whole work-groups.
    pub global: [usize; 3],
    /// The work-group size, or `None` where the driver chooses.
    pub local: Option<[usize; 3]>,
    /// How many axes of `global` and `local` the user gave.
    pub axes: usize,
}

impl KernelCall {
    /// The items of a work-group, or 1 where the driver chooses.
    pub fn group(&self) -> usize {
        self.local.into_iter().flatten().fold(1, usize::saturating_mul)
    }
}

impl Action {
    /// Whether the action is a user's kernel or Rust operator.
    pub fn is_users(&self) -> bool {
        !matches!(self, Self::BuiltIn(_))
    }
}

impl<T: Into<BuiltIn>> From<T> for Action {
    fn from(step: T) -> Self {
        Self::BuiltIn(step.into())
    }
}
