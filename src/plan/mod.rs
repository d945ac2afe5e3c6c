//! Plans: what happens to one sample, as plain numbers that are fixed before a pixel is decoded.

mod chain;
pub mod custom;
mod depth;
mod draft;
mod foreground;
mod holes;
mod inverse;
mod labels;
mod layout;
mod picture;
mod step;
mod value;

use smallvec::SmallVec;

pub use chain::Chain;
pub use draft::PlanDraft;
pub use inverse::InverseMap;
pub use labels::{TrackedAnnotations, TrackedObject};
pub use layout::BatchLayout;
pub use picture::{PendingPicture, PictureMeta};
pub use step::{Action, HostCall, KernelCall, Step};
pub use value::{Shape, Slot, Value, ValuePlace};

use crate::base::geometry::Region;

/// One of the results that a plan leaves in the batch's pictures.
#[derive(Clone)]
pub struct View {
    pub place: ViewPlace,
    pub shape: Shape,
    pub meta: PictureMeta,
}

/// Which of the batch's pictures a [`View`] is, given its sample's first row.
#[derive(Clone, Copy)]
pub struct ViewPlace {
    /// The index among the graph's views.
    pub index: usize,
    /// The frame's index within its clip.
    pub frame: usize,
    /// The index among the sample's regions, each of which has a row. It is 0 in a sample without regions.
    pub region: usize,
}

/// Everything that happens to one sample in one phase. A phase ends where an operator mixes rows.
pub struct Plan {
    pub values: SmallVec<[Value; 2]>,
    /// The steps, in the order of their waves.
    pub steps: SmallVec<[Step; 1]>,
    pub views: SmallVec<[View; 1]>,
    /// The bytes of memory for the values between steps.
    pub arena: usize,
    /// What the arena's start must be a multiple of, in bytes.
    pub alignment: usize,
}

impl Plan {
    /// The source images that are needed, each with the region to decode, in its stored orientation. An image's
    /// number is also its slot.
    pub fn regions(&self) -> impl Iterator<Item = (Slot, Region)> {
        let sources = self.values.iter().enumerate().filter(|(_, value)| value.place == ValuePlace::Source);
        sources.map(|(slot, value)| (slot, value.window))
    }

    /// Whether the plan has a user's kernel, so that only a device can run it.
    pub fn has_kernel(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Kernel(_)))
    }
}
