//! Checks the categories and annotations of a COCO file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::json::{self, Id, Number};
use super::mirror;
use super::shape::Shape;
use crate::error::{Result, error};
use crate::geometry::Size;
use crate::plan::annotations::Object;

/// Beyond this, ids are hashes or codes, and a list of names by id would be nearly all gaps.
const MAX_NAMED_ID: i64 = 1 << 17;

#[derive(Default)]
pub struct Categories(BTreeMap<i64, Category>);

#[derive(PartialEq)]
struct Category {
    name: String,
    /// Empty where the file does not name the keypoints.
    mirrored: Arc<[usize]>,
}

fn label(id: &Id) -> Result<i64> {
    match id {
        Id::Whole(label) => Ok(*label),
        Id::Text(id) => Err(error!(Source, "the category id `{id}` is not a whole number")
            .with_help("number the categories, since their ids become the labels")),
    }
}

impl Categories {
    pub fn add(&mut self, json::Category { id, name, keypoints }: json::Category) -> Result<()> {
        let keypoints: Vec<_> = keypoints.iter().flatten().map(Id::to_string).collect();
        let name = name.as_ref().unwrap_or(&id).to_string();
        let label = label(&id)?;
        match self.0.insert(label, Category { name, mirrored: mirror::pairs(&keypoints).into() }) {
            Some(other) if other != self.0[&label] => {
                Err(error!(Source, "the category `{}` has the same id", other.name)
                    .with_help("give each category its own"))
            }
            _ => Ok(()),
        }
    }

    /// The names by id, with empty ones in the gaps.
    pub fn names(&self) -> Vec<String> {
        let nameable = self.0.keys().all(|id| (0..MAX_NAMED_ID).contains(id));
        let len = self.0.keys().last().filter(|_| nameable).map_or(0, |last| last + 1);
        (0..len).map(|id| self.0.get(&id).map(|category| category.name.clone()).unwrap_or_default()).collect()
    }
}

/// An object as it is kept for the whole run.
pub struct Stored {
    bounds: [f64; 4],
    label: i64,
    pub keypoints: Box<[[f32; 3]]>,
    pub shape: Option<Shape>,
}

impl Stored {
    pub fn new(annotation: json::Annotation, categories: &Categories) -> Result<Self> {
        let label = label(&annotation.category_id)?;
        let category = categories.0.get(&label);
        if category.is_none() && !categories.0.is_empty() {
            return Err(error!(Source, "no category has the id {label}")
                .with_help("correct `category_id`, or add it to `categories`"));
        }
        let named = category.map_or(0, |category| category.mirrored.len());
        let keypoints = keypoints(&annotation.keypoints.unwrap_or_default(), named)?;
        let shape = annotation.segmentation.map_or(Ok(None), Shape::read);
        let shape = shape.map_err(|cause| cause.context("`segmentation`"))?;

        let help = "give it as [x, y, width, height]";
        let bounds = match annotation.bbox.unwrap_or_default()[..] {
            [_, _, Number(width), Number(height)] if width < 0.0 || height < 0.0 => {
                return Err(error!(Source, "`bbox` has a negative size, {width} wide and {height} high")
                    .with_help(help));
            }
            // The sums stay finite, and so do the transforms that follow.
            [x, y, width, height] => {
                [x.0, y.0, x.0 + width.0, y.0 + height.0].map(|side| side.clamp(-1e15, 1e15))
            }
            [] => hull(shape.as_ref(), &keypoints).ok_or_else(|| {
                error!(Source, "it has no `bbox`, and no outline to take one from").with_help(help)
            })?,
            ref other => return Err(error!(Source, "`bbox` has {} numbers", other.len()).with_help(help)),
        };
        Ok(Self { bounds, label, keypoints, shape })
    }

    pub fn object(&self, categories: &Categories, upright: Size, masks: bool) -> Result<Object> {
        let named = categories.0.get(&self.label).map(|category| &category.mirrored);
        let mirrored = match named.filter(|named| named.len() == self.keypoints.len()) {
            Some(named) => named.clone(),
            None => (0..self.keypoints.len()).collect(),
        };
        Ok(Object {
            bounds: self.bounds,
            label: self.label,
            keypoints: self.keypoints.iter().map(|point| point.map(f64::from)).collect(),
            mirrored,
            mask: self.shape.as_ref().filter(|_| masks).map(|shape| shape.mask(upright)).transpose()?,
        })
    }
}

fn keypoints(numbers: &[Number], named: usize) -> Result<Box<[[f32; 3]]>> {
    let help = "give x, y and the visibility for each keypoint, with zeros for one that is not marked";
    match numbers.as_chunks() {
        (_, [_, ..]) => Err(error!(Source, "`keypoints` has {} numbers", numbers.len()).with_help(help)),
        (points @ [_, ..], _) if named > 0 && points.len() != named => {
            Err(error!(Source, "it has {} keypoints, but its category names {named}", points.len())
                .with_help(help))
        }
        (points, _) => {
            Ok(points.iter().map(|point| point.map(|number| number.0.clamp(-1e15, 1e15) as f32)).collect())
        }
    }
}

/// The box round the shape, or else round the marked keypoints.
fn hull(shape: Option<&Shape>, keypoints: &[[f32; 3]]) -> Option<[f64; 4]> {
    let marked = keypoints.iter().filter(|point| point[2] > 0.0).map(|&[x, y, _]| [x.into(), y.into()]);
    let points = shape.map_or_else(|| marked.collect(), Shape::extremes);
    let boxes = points.into_iter().map(|[x, y]| [x, y, x, y]);
    boxes.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}
