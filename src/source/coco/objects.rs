//! Checks the categories and annotations of a COCO file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::digest::AnnotationDigest;
use super::json::{self, Number, RecordId};
use super::mirror;
use super::segmentation::Segmentation;
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::data::annotations::{Mask, Object};
use crate::data::boxes::box_round;

/// Beyond this, ids are hashes or codes, and a list of names by id would be nearly all gaps.
const MAX_NAMED_ID: i64 = 1 << 17;

/// How far a box may lie from the bounding box of its segmentation, in pixels, where a tool has rounded it.
const BOX_ROUNDING: f64 = 2.0;

/// The categories of a COCO file, and the labels that their ids give.
pub struct Categories {
    by_id: BTreeMap<i64, Category>,
    label_offset: i64,
}

/// A category after its checks.
#[derive(PartialEq)]
struct Category {
    name: String,
    /// For each keypoint, the one whose place it takes in a mirror image. Empty where the file does not name the
    /// keypoints.
    mirrored: Arc<[usize]>,
}

/// A category's id, which must be a whole number.
fn integer_id(id: &RecordId) -> Result<i64> {
    match id {
        RecordId::Integer(id) => Ok(*id),
        RecordId::Text(id) => Err(error!(Source, "the category id `{id}` is not a whole number")
            .with_help("number the categories, since their ids become the labels")),
    }
}

impl Categories {
    pub fn new(label_offset: i64) -> Self {
        Self { by_id: BTreeMap::new(), label_offset }
    }

    pub fn add(&mut self, json::CategoryRecord { id, name, keypoints }: json::CategoryRecord) -> Result<()> {
        let keypoints: Vec<_> = keypoints.iter().flatten().map(RecordId::to_string).collect();
        let name = name.as_ref().unwrap_or(&id).to_string();
        let id = integer_id(&id)?;
        match self.by_id.insert(id, Category { name, mirrored: mirror::pairs(&keypoints).into() }) {
            Some(other) if other != self.by_id[&id] => {
                Err(error!(Source, "the category `{}` has the same id", other.name)
                    .with_help("give each category its own"))
            }
            _ => Ok(()),
        }
    }

    pub fn label(&self, id: i64) -> i64 {
        id.saturating_add(self.label_offset)
    }

    /// Whether a negative `label_offset` gives the category a label below 0.
    fn is_offset_below_zero(&self, id: i64) -> bool {
        self.label_offset < 0 && self.label(id) < 0
    }

    /// The names by label, with empty ones in the gaps.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        // No object has a category that the offset takes below 0. Such a category is often a name for the background.
        for (&id, category) in self.by_id.iter().filter(|(id, _)| !self.is_offset_below_zero(**id)) {
            if !(0..MAX_NAMED_ID).contains(&self.label(id)) {
                return Vec::new();
            }
            names.resize(self.label(id) as usize, String::new());
            names.push(category.name.clone());
        }
        names
    }

    /// For each keypoint that the category names, the one whose place it takes in a mirror image.
    fn mirrored(&self, id: i64) -> Option<&Arc<[usize]>> {
        self.by_id.get(&id).map(|category| &category.mirrored).filter(|mirrored| !mirrored.is_empty())
    }

    pub fn add_to(&self, digest: &mut AnnotationDigest) {
        digest.count(self.by_id.len());
        for (&id, Category { name, mirrored }) in &self.by_id {
            digest.integer(id);
            digest.bytes(name.as_bytes());
            digest.count(mirrored.len());
            for &partner in mirrored.iter() {
                digest.integer(partner as i64);
            }
        }
    }
}

/// An object as it is kept for the whole run.
pub struct StoredObject {
    /// The object's index in the file's `annotations`.
    record: usize,
    /// Left, top, right and bottom.
    bounds: [f64; 4],
    pub category_id: i64,
    /// The x, y and visibility of each keypoint.
    pub keypoints: Box<[[f32; 3]]>,
    pub segmentation: Option<Segmentation>,
}

impl StoredObject {
    /// Checks the annotation that has the index `record`.
    pub fn new(record: usize, annotation: json::AnnotationRecord, categories: &Categories) -> Result<Self> {
        let id = integer_id(&annotation.category_id)?;
        if !categories.by_id.contains_key(&id) && !categories.by_id.is_empty() {
            return Err(error!(Source, "no category has the id {id}")
                .with_help("correct `category_id`, or add it to `categories`"));
        }
        if categories.is_offset_below_zero(id) {
            return Err(error!(
                Source,
                "`label_offset` gives its category {id} the label {}",
                categories.label(id)
            )
            .with_help("raise `source.label_offset`, so that no label is below 0"));
        }
        let named = categories.mirrored(id).map_or(0, |mirrored| mirrored.len());
        let keypoints = keypoints(&annotation.keypoints.unwrap_or_default(), named)?;
        let segmentation = annotation.segmentation.map_or(Ok(None), Segmentation::read);
        let segmentation = segmentation.map_err(|cause| cause.context("`segmentation`"))?;

        let help = "give it as [x, y, width, height]";
        let bounds = match annotation.bbox.unwrap_or_default()[..] {
            [_, _, Number(width), Number(height)] if width < 0.0 || height < 0.0 => {
                return Err(error!(Source, "`bbox` has a negative size, {width} wide and {height} high")
                    .with_help(help));
            }
            // Tools that work out no box write zeros.
            [Number(0.0), Number(0.0), Number(0.0), Number(0.0)] => {
                bounding_box(segmentation.as_ref(), &keypoints).unwrap_or_default()
            }
            // The sums stay finite, and so do the transforms that follow.
            [x, y, width, height] => {
                [x.0, y.0, x.0 + width.0, y.0 + height.0].map(|side| side.clamp(-1e15, 1e15))
            }
            [] => bounding_box(segmentation.as_ref(), &keypoints).ok_or_else(|| {
                error!(Source, "it has no `bbox`, and no outline to take one from").with_help(help)
            })?,
            ref other => return Err(error!(Source, "`bbox` has {} numbers", other.len()).with_help(help)),
        };
        Ok(Self { record, bounds, category_id: id, keypoints, segmentation })
    }

    /// The object as a sample has it, without its mask.
    pub fn to_object(&self, categories: &Categories) -> Object {
        let mirrored = match categories.mirrored(self.category_id) {
            Some(named) if !self.keypoints.is_empty() => named.clone(),
            _ => (0..self.keypoints.len()).collect(),
        };
        Object {
            record: self.record,
            bounds: self.bounds,
            label: categories.label(self.category_id),
            keypoints: self.keypoints.iter().map(|point| point.map(f64::from)).collect(),
            mirrored,
            mask: None,
        }
    }

    /// Draws the object's mask. `None` if it has no segmentation, or one that covers no pixel although the object does.
    pub fn mask(&self, size: Size, crossings_left: &mut usize) -> Result<Option<Mask>> {
        let Some(segmentation) = &self.segmentation else { return Ok(None) };
        let mask = segmentation.mask(size, crossings_left)?;
        Ok((!mask.runs.is_empty() || self.is_sliver(segmentation)).then_some(mask))
    }

    /// Whether a segmentation that covers no pixel is right, for an object that lies between the pixels' centres.
    fn is_sliver(&self, segmentation: &Segmentation) -> bool {
        let [left, top, right, bottom] = self.bounds;
        let fits_box =
            |sides: [f64; 4]| sides.iter().zip(self.bounds).all(|(a, b)| (a - b).abs() <= BOX_ROUNDING);
        (right - left).min(bottom - top) < 1.0
            || (segmentation.has_area() && bounding_box(Some(segmentation), &[]).is_some_and(fits_box))
    }

    /// Whether the object's box has any area within an image of `size`, as far as that is known.
    pub fn has_area(&self, size: Option<Size>) -> bool {
        let [width, height] = size.map_or([f64::MAX; 2], |size| [size.width as f64, size.height as f64]);
        let [left, top, right, bottom] = self.bounds;
        left.max(0.0) < right.min(width) && top.max(0.0) < bottom.min(height)
    }

    /// Whether the object has several keypoints, of which none change places in a mirror image.
    pub fn has_unpaired_keypoints(&self, categories: &Categories) -> bool {
        let has_pair =
            |mirrored: &Arc<[usize]>| mirrored.iter().enumerate().any(|(index, &partner)| index != partner);
        self.keypoints.len() > 1 && !categories.mirrored(self.category_id).is_some_and(has_pair)
    }

    pub fn add_to(&self, digest: &mut AnnotationDigest) {
        digest.integer(self.category_id);
        for side in self.bounds {
            digest.float(side);
        }
        digest.count(self.keypoints.len());
        for &number in self.keypoints.iter().flatten() {
            digest.float(number.into());
        }
        match &self.segmentation {
            Some(segmentation) => segmentation.add_to(digest),
            None => digest.count(0),
        }
    }
}

/// Checks an annotation's `keypoints`. `named` is how many its category names, or 0.
fn keypoints(numbers: &[Option<Number>], named: usize) -> Result<Box<[[f32; 3]]>> {
    let help = "give x, y and the visibility for each keypoint, with zeros for one that is not marked";
    let keypoint = |point: &[Option<Number>; 3]| match *point {
        [Some(x), Some(y), Some(visibility)] => {
            Ok([x, y, visibility].map(|number| number.0.clamp(-1e15, 1e15) as f32))
        }
        [_, _, Some(Number(0.0))] | [None, None, None] => Ok([0.0; 3]),
        _ => {
            Err(error!(Source, "a marked keypoint has null, NaN or an infinity for a number").with_help(help))
        }
    };
    match numbers.as_chunks() {
        (_, [_, ..]) => Err(error!(Source, "`keypoints` has {} numbers", numbers.len()).with_help(help)),
        (points @ [_, ..], _) if named > 0 && points.len() != named => {
            Err(error!(Source, "it has {} keypoints, but its category names {named}", points.len())
                .with_help(help))
        }
        (points, _) => points.iter().map(keypoint).collect(),
    }
}

/// The box round the segmentation, or else round the marked keypoints.
fn bounding_box(segmentation: Option<&Segmentation>, keypoints: &[[f32; 3]]) -> Option<[f64; 4]> {
    let marked = keypoints.iter().filter(|point| point[2] > 0.0).map(|&[x, y, _]| [x.into(), y.into()]);
    box_round(segmentation.map_or_else(|| marked.collect(), Segmentation::extremes))
}
