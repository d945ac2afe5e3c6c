//! Boxes, keypoints and masks, as they follow a picture's geometry.

use std::sync::Arc;

use super::inverse::{GeometryChange, InverseMap};
use crate::base::geometry::{Region, Size, Span};
use crate::data::annotations::{Annotations, Object};

/// One annotated image that shows in a picture.
#[derive(Clone, Debug)]
pub struct TrackedAnnotations {
    pub annotations: Arc<Annotations>,
    /// The map from the picture back to this image, for its masks.
    pub inverse: InverseMap,
    /// Whether this image's mask gives the pixels their classes. Of two blended images, the stronger one does.
    pub gives_classes: bool,
    /// The objects that are still in the picture.
    pub objects: Vec<TrackedObject>,
}

/// An annotated object, in the coordinates of the picture.
#[derive(Clone, Debug)]
pub struct TrackedObject {
    /// The index among the annotations' objects.
    pub index: usize,
    /// The box, as left, top, right and bottom.
    pub bounds: [f64; 4],
    /// The share of its box that no edge has cut off and no other picture hides.
    pub visibility: f64,
    /// `visibility` as it was at the last `filter_boxes`.
    pub filtered_visibility: f64,
    /// Each keypoint's x, y and visibility flag. One that does not show is all zeros.
    pub keypoints: Vec<[f64; 3]>,
}

/// A share of a box, or of a pixel, that only rounding can account for.
const ROUNDING: f64 = 1e-9;

/// A keypoint on the line between two pixels belongs to the later one. A step of this much, in pixels, leads
/// into that pixel, whatever the rounding.
const INTO_PIXEL: f64 = 1e-6;

/// How far inside the right or the bottom edge a keypoint stays. An `f32` shows this on the longest side.
const EDGE_MARGIN: f64 = 1.0 / 256.0;

pub(super) fn area([left, top, right, bottom]: [f64; 4]) -> f64 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

/// `share`, or 0 if it is only a rounding error: a box that only touches an edge must not survive as a sliver.
fn beyond_rounding(share: f64) -> f64 {
    if share > ROUNDING { share } else { 0.0 }
}

pub(super) fn clip([left, top, right, bottom]: [f64; 4], Region { x, y }: Region) -> [f64; 4] {
    [left.max(x.start as f64), top.max(y.start as f64), right.min(x.end as f64), bottom.min(y.end as f64)]
}

pub(super) fn contains(Region { x, y }: Region, point: [f64; 2]) -> bool {
    (x.start as f64..x.end as f64).contains(&point[0]) && (y.start as f64..y.end as f64).contains(&point[1])
}

/// The nearest keypoint within a region that is not empty.
fn clamp_into(region: Region, [x, y, visibility]: [f64; 3]) -> [f64; 3] {
    let within = |position: f64, span: Span| position.clamp(span.start as f64, span.end as f64 - EDGE_MARGIN);
    [within(x, region.x), within(y, region.y), visibility]
}

impl TrackedObject {
    /// Whether at least the share `visibility` of the box shows, and its shorter side is at least `size`.
    pub fn meets_minimums(&self, visibility: f64, size: f64) -> bool {
        let [left, top, right, bottom] = self.bounds;
        self.visibility + ROUNDING >= visibility && (right - left).min(bottom - top) + ROUNDING >= size
    }

    /// The intersection over union of the box and `region`.
    pub fn iou(&self, region: Region) -> f64 {
        let intersection = area(clip(self.bounds, region));
        intersection / (area(self.bounds) + region.size().area() as f64 - intersection)
    }
}

/// What one operator does to the points of a picture.
pub(super) struct PointMap<'a> {
    pub point: &'a dyn Fn([f64; 2]) -> [f64; 2],
    /// A further shift for keypoints only, which is added after `point`.
    pub keypoint_shift: [f64; 2],
    /// Whether straight lines become curves, so that a box's corners do not bound it.
    pub bends_lines: bool,
    /// Whether left and right are swapped, so that paired keypoints swap too.
    pub mirrors: bool,
    /// The part of the result that shows the input.
    pub visible: Region,
}

impl PointMap<'_> {
    /// Moves a keypoint. It stays visible as long as its pixel shows, even where its coordinates land just outside:
    /// at -0.5 after a flip of W - 0.5, or at W after a half turn of 0.
    fn keypoint(&self, [x, y, visibility]: [f64; 3]) -> [f64; 3] {
        if visibility == 0.0 || !contains(self.visible, (self.point)([x + INTO_PIXEL, y + INTO_PIXEL])) {
            return [0.0; 3];
        }
        let [x, y] = (self.point)([x, y]);
        clamp_into(self.visible, [x + self.keypoint_shift[0], y + self.keypoint_shift[1], visibility])
    }
}

impl TrackedAnnotations {
    /// Starts to track the annotations of an upright image of `size`. Boxes that lie outside it are dropped.
    pub fn new(annotations: Annotations, size: Size) -> Self {
        let whole = Region::whole(size);
        // Labelling tools put a point that is dragged to the far edge at exactly the width or the height.
        let keypoint = |&[x, y, visibility]: &[f64; 3]| {
            let is_inside = (0.0..=size.width as f64).contains(&x) && (0.0..=size.height as f64).contains(&y);
            if visibility != 0.0 && is_inside { clamp_into(whole, [x, y, visibility]) } else { [0.0; 3] }
        };
        let track = |(index, object): (usize, &Object)| {
            let bounds = clip(object.bounds, whole);
            (area(bounds) > 0.0).then(|| TrackedObject {
                index,
                bounds,
                visibility: 1.0,
                filtered_visibility: 1.0,
                keypoints: object.keypoints.iter().map(keypoint).collect(),
            })
        };
        let objects = annotations.objects.iter().enumerate().filter_map(track).collect();
        Self {
            annotations: Arc::new(annotations),
            inverse: InverseMap::default(),
            gives_classes: true,
            objects,
        }
    }

    /// Moves the labels through one operator. As in torchvision, a box becomes the smallest one around its mapped
    /// outline, and is clipped after each move.
    pub(super) fn follow(&mut self, point_map: &PointMap, change: GeometryChange) {
        self.inverse.0.push(change);
        let segments = if point_map.bends_lines { 16 } else { 1 };
        for object in &mut self.objects {
            let [left, top, right, bottom] = object.bounds;
            let outline = (0..=segments).flat_map(|segment| {
                let share = f64::from(segment) / f64::from(segments);
                let (x, y) = (left + (right - left) * share, top + (bottom - top) * share);
                [[x, top], [x, bottom], [left, y], [right, y]]
            });
            let enclose = |[left, top, right, bottom]: [f64; 4], [x, y]: [f64; 2]| {
                [left.min(x), top.min(y), right.max(x), bottom.max(y)]
            };
            let moved = outline.map(point_map.point).fold([f64::MAX, f64::MAX, f64::MIN, f64::MIN], enclose);
            object.bounds = clip(moved, point_map.visible);
            object.visibility *= beyond_rounding(area(object.bounds) / area(moved));
            for point in &mut object.keypoints {
                *point = point_map.keypoint(*point);
            }
            if point_map.mirrors {
                let partners = self.annotations.objects[object.index].mirrored.iter();
                object.keypoints = partners.map(|&partner| object.keypoints[partner]).collect();
            }
        }
        self.objects.retain(|object| object.visibility > 0.0);
    }

    /// Drops the objects that `other` has too: one that two branches of a sample show in the same place counts once.
    pub(super) fn remove_duplicates_of(&mut self, other: &Self) {
        let is_same = |a: &TrackedObject, b: &TrackedObject| {
            a.index == b.index && a.bounds.iter().zip(b.bounds).all(|(a, b)| (a - b).abs() <= ROUNDING)
        };
        if Arc::ptr_eq(&self.annotations, &other.annotations) {
            self.objects.retain(|object| !other.objects.iter().any(|other| is_same(object, other)));
        }
    }

    /// Records that another picture was laid over `region`, and hides the labels there.
    pub(super) fn hide(&mut self, region: Region) {
        self.inverse.0.push(GeometryChange::Hidden(region));
        for object in &mut self.objects {
            object.visibility *=
                beyond_rounding(1.0 - area(clip(object.bounds, region)) / area(object.bounds));
        }
        self.objects.retain(|object| object.visibility > 0.0);
        for point in self.objects.iter_mut().flat_map(|object| &mut object.keypoints) {
            if contains(region, [point[0], point[1]]) {
                *point = [0.0; 3];
            }
        }
    }
}
