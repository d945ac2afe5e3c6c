//! Plans: what happens to one sample, as plain numbers that are settled before a pixel is decoded.

pub mod annotations;
mod axis;
mod chain;
mod filter;
mod taps;

use smallvec::SmallVec;

pub use axis::Axis;
pub use chain::{Chain, Matrix};
pub use filter::Interpolation;
pub use taps::Taps;

use crate::geometry::{Region, Size};

/// One separable resampling, with any crops, padding and flips before and after it.
///
/// Both axes are those of its input. Rows are filtered first and rounded to 8 bits, then columns.
#[derive(Clone, Copy, Debug)]
pub struct Resample {
    pub x: Axis,
    pub y: Axis,
    /// The result is written with rows as columns.
    pub transpose: bool,
}

impl Resample {
    /// The size of the result, before any transposition.
    pub fn size(&self) -> Size {
        Size::new(self.y.len(), self.x.len())
    }

    pub fn output_size(&self) -> Size {
        self.size().transposed_if(self.transpose)
    }

    /// The part of its input that it reads. Never empty.
    pub fn needs(&self) -> Region {
        Region { x: self.x.needs(), y: self.y.needs() }
    }

    /// Makes it read from a copy of `region` of its input.
    fn rebase(&mut self, region: Region) {
        self.x.rebase(region.x.start);
        self.y.rebase(region.y.start);
    }
}

/// The way from the decoded region to one picture of the output.
#[derive(Clone, Debug)]
pub struct View {
    /// Never empty. Each step reads the result of the one before it.
    pub steps: SmallVec<[Resample; 1]>,
    /// Maps the upright source to the result.
    pub transform: Matrix,
}

impl View {
    pub fn size(&self) -> Size {
        self.steps[self.steps.len() - 1].output_size()
    }
}

/// Everything that happens to one sample.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the views need of the image as it is stored.
    pub region: Region,
    pub views: SmallVec<[View; 1]>,
}

impl Plan {
    /// Joins at least one view on a single decode.
    pub fn new(mut views: SmallVec<[View; 1]>) -> Self {
        let needs = views.iter().map(|view| view.steps[0].needs());
        let region = needs.reduce(Region::hull).expect("a pipeline has an output");
        views.iter_mut().for_each(|view| view.steps[0].rebase(region));
        Self { region, views }
    }
}
