//! The step that scales, crops, flips and pads with black.

use super::Axis;
use crate::base::geometry::{Region, Size};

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
    pub(super) fn copy_of(size: Size, transpose: bool) -> Self {
        Self { x: Axis::identity(size.width), y: Axis::identity(size.height), transpose }
    }

    /// The size of the result, before any transposition.
    pub fn size(&self) -> Size {
        Size::new(self.y.len(), self.x.len())
    }

    pub fn output_size(&self) -> Size {
        self.size().transposed_if(self.transpose)
    }

    /// The axes that become the result's x and y.
    pub(super) fn upright(&mut self) -> [&mut Axis; 2] {
        if self.transpose { [&mut self.y, &mut self.x] } else { [&mut self.x, &mut self.y] }
    }

    /// The part of its input that it reads. Never empty.
    pub fn needs(&self) -> Region {
        Region { x: self.x.needs(), y: self.y.needs() }
    }

    /// Makes it give only `window` of its result.
    pub(super) fn trim(&mut self, window: Region) {
        for (axis, span) in self.upright().into_iter().zip([window.x, window.y]) {
            axis.crop(span.start as i64, span.len());
        }
    }

    /// Makes it read from a copy of `region` of its input.
    pub(super) fn rebase(&mut self, region: Region) {
        self.x.rebase(region.x.start);
        self.y.rebase(region.y.start);
    }
}
