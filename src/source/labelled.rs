//! Which way an image lies, for those who read its annotations.

use crate::base::format::keywords;
use crate::base::geometry::{Orientation, Size};

/// An image whose annotations are asked for.
#[derive(Clone, Copy)]
pub struct LabelledImage {
    pub stored: Size,
    /// What turns it upright. It is the default where `source.exif` is off.
    pub orientation: Orientation,
    pub labels_on: Option<LabelsOn>,
    /// The most memory that its mask of classes may keep until it is drawn.
    pub max_mask_bytes: usize,
}

impl LabelledImage {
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
