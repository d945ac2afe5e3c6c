//! Sources that the embedding program implements.

mod annotations;
mod indexed;
mod iterable;
mod sample;

use std::sync::Arc;

pub use annotations::SampleObject;
pub use indexed::{IndexedAdapter, IndexedSource};
pub use iterable::{IterableConfig, IterableSource, SampleIterator};
pub use sample::IndexedSample;

use super::parse::tensor;
use super::side_fields::SideFields;
use crate::base::error::Result;
use crate::data::annotations::{AnnotationSummary, is_mirroring};
use crate::tree::TreeNode;

/// The keys of a program's source.
pub const KEYS: &[&str] = &["tensors", "fields", "annotations"];

/// What a program has said that its samples have, beside an image and a label.
pub struct Declared {
    side: SideFields,
    annotated: AnnotationSummary,
    /// For each keypoint, the one whose place it takes in a mirror image.
    mirrored: Arc<[usize]>,
}

impl Declared {
    pub fn read(source: &TreeNode) -> Result<Self> {
        let side = tensor::side_fields(source, tensor::plain_name)?;
        let Some(node) = source.get("annotations") else {
            return Ok(Self { side, annotated: AnnotationSummary::default(), mirrored: Arc::default() });
        };
        node.allow(&["boxes", "keypoints", "flip_idx", "object_masks", "class_mask"])?;
        let flag = |key: &str| node.read(key, TreeNode::flag).map(Option::unwrap_or_default);
        let keypoints = node.read("keypoints", |count| count.count(1 << 16))?.unwrap_or(0);
        let mirrored = |list: &TreeNode| {
            let partners = list
                .items()
                .iter()
                .map(|item| item.value.as_u64().map(|index| index as usize))
                .collect::<Option<Vec<_>>>();
            partners.filter(|partners| is_mirroring(partners, keypoints)).ok_or_else(|| {
                list.expected(format_args!(
                    "each of the {keypoints} keypoints' partner in a mirror image, such as [0, 2, 1]"
                ))
            })
        };
        let annotated = AnnotationSummary {
            boxes: flag("boxes")? || flag("object_masks")? || keypoints > 0,
            keypoints,
            object_masks: flag("object_masks")?,
            class_masks: flag("class_mask")?,
            ..AnnotationSummary::default()
        };
        let mirrored = node.read("flip_idx", mirrored)?.unwrap_or_else(|| (0..keypoints).collect());
        Ok(Self { side, annotated, mirrored: mirrored.into() })
    }
}
