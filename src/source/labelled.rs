//! An image's size and EXIF orientation, which reading its annotations needs.

use crate::base::format::keywords;
use crate::base::geometry::{Orientation, Size};

/// An image whose annotations are asked for.
#[derive(Clone, Copy)]
pub struct LabelledImage {
    /// The size as the file stores it, before EXIF is applied.
    pub stored: Size,
    /// What turns the image upright. It is the default where `source.exif` is off.
    pub orientation: Orientation,
    /// The key `source.labels_on`.
    pub labels_on: Option<LabelsOn>,
    /// The most memory that the image's mask of classes may keep until it is drawn.
    pub max_mask_bytes: usize,
}

impl LabelledImage {
    /// The size once EXIF is applied.
    pub fn upright(self) -> Size {
        self.stored.transposed_if(self.orientation.transpose)
    }
}

keywords! {
    /// The pixels on which boxes and masks were drawn, where EXIF turns the image.
    LabelsOn {
        /// As a viewer shows them.
        Upright = "upright",
        /// As the file stores them.
        Stored = "stored",
    }
}
