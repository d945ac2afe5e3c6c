//! Plans: what happens to one sample, as plain numbers that are settled before a pixel is decoded.

mod axis;
mod chain;
mod compose;
mod convolve;
pub mod custom;
mod draft;
mod filter;
mod inverse;
mod labels;
mod layout;
pub mod matrix;
mod picture;
mod resample;
mod step;
mod taps;
pub mod tone;
mod value;
mod warp;

use smallvec::SmallVec;

pub use axis::Axis;
pub use chain::Chain;
pub use compose::{Compose, Layer};
pub use convolve::{Convolve, Neighbour, reflect};
pub use draft::Draft;
pub use filter::Interpolation;
pub use inverse::InverseMap;
pub use labels::{Labels, Tracked};
pub use layout::BatchLayout;
pub use matrix::Matrix;
pub use picture::{Picture, PictureMeta};
pub use resample::Resample;
pub use step::{Action, HostCall, KernelCall, Step};
pub use taps::Taps;
pub use tone::{Measure, Tone};
pub use value::{Place, Shape, Slot, Value};
pub use warp::{Border, Map, Warp};

use crate::base::geometry::Region;

/// One of the results that a plan leaves in the batch's pictures.
#[derive(Clone)]
pub struct View {
    /// Its place among the graph's views.
    pub index: usize,
    /// Its place in a clip.
    pub frame: usize,
    pub shape: Shape,
    pub meta: PictureMeta,
}

/// Everything that happens to one sample between two points at which rows meet.
pub struct Plan {
    pub values: SmallVec<[Value; 2]>,
    /// In the order of their waves.
    pub steps: SmallVec<[Step; 1]>,
    pub views: SmallVec<[View; 1]>,
    /// The words of memory for the values between steps.
    pub arena: usize,
    /// What the arena's start must be a multiple of, in bytes.
    pub alignment: usize,
}

impl Plan {
    /// The sample's images that are needed, each with the part of it that is, as it is stored. An
    /// image's number is also its slot.
    pub fn regions(&self) -> impl Iterator<Item = (Slot, Region)> {
        let sources = self.values.iter().enumerate().filter(|(_, value)| value.place == Place::Source);
        sources.map(|(slot, value)| (slot, value.window))
    }

    /// Whether only a device can run it.
    pub fn has_kernel(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Kernel(_)))
    }
}
