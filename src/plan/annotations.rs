//! What a source knows about the contents of one image. Coordinates are those of the upright image.

use std::sync::Arc;

use crate::geometry::Size;

#[derive(Debug, Default)]
pub struct Annotations {
    pub objects: Vec<Object>,
    /// The class of each pixel. Without it, the objects' masks are painted with their labels, in order.
    pub classes: Option<Mask>,
}

#[derive(Debug)]
pub struct Object {
    /// Left, top, right and bottom.
    pub bounds: [f64; 4],
    pub label: i64,
    /// Each has x, y and COCO's visibility, which is 0 for a point that is not marked.
    pub keypoints: Vec<[f64; 3]>,
    /// For each keypoint, the one whose place it takes in a mirror image.
    pub mirrored: Arc<[usize]>,
    pub mask: Option<Mask>,
}

/// A value for each pixel, as the runs that are not 0.
#[derive(Debug)]
pub struct Mask {
    pub size: Size,
    /// Whether pixels count down the columns, and not along the rows.
    pub by_columns: bool,
    /// They lie within the mask, and may overlap where their values agree.
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: usize,
    pub len: u32,
    pub value: u32,
}

/// What the annotations of a whole source hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Annotated {
    pub boxes: bool,
    /// The most objects in one image.
    pub most_objects: usize,
    /// The most keypoints of one object.
    pub keypoints: usize,
    pub object_masks: bool,
    pub class_masks: bool,
}
