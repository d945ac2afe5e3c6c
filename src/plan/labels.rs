//! Boxes, keypoints and masks, as they follow a picture's geometry.

use std::sync::Arc;

use super::inverse::{InverseMap, Move};
use crate::base::geometry::{Region, Size, Span};
use crate::data::annotations::{Annotations, Object};

/// One annotated image that shows in a picture.
#[derive(Clone, Debug)]
pub struct TrackedAnnotations {
    pub annotations: Arc<Annotations>,
    pub inverse: InverseMap,
    /// Whether it gives its pixels their classes. Of two that are blended, the stronger does.
    pub gives_classes: bool,
    /// Those that are still in the picture.
    pub objects: Vec<TrackedObject>,
}

#[derive(Clone, Debug)]
pub struct TrackedObject {
    /// Its place in the annotations.
    pub index: usize,
    pub bounds: [f64; 4],
    /// The share of its box that no edge has cut off and no other picture hides.
    pub visibility: f64,
    pub keypoints: Vec<[f64; 3]>,
}

/// A share of a box, or of a pixel, that only rounding can account for.
const ROUNDING: f64 = 1e-9;

/// A keypoint on the line between two pixels belongs to the later one. A step of this much, in pixels, leads
/// into that pixel, whatever the rounding.
const INTO_PIXEL: f64 = 1e-6;

/// How far inside the right or the bottom edge a keypoint stays. An `f32` shows this on the longest side.
const EDGE_MARGIN: f64 = 1.0 / 256.0;

fn area([left, top, right, bottom]: [f64; 4]) -> f64 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

/// A box that only touches an edge must not live on as a sliver.
fn beyond_rounding(share: f64) -> f64 {
    if share > ROUNDING { share } else { 0.0 }
}

fn clip([left, top, right, bottom]: [f64; 4], Region { x, y }: Region) -> [f64; 4] {
    [left.max(x.start as f64), top.max(y.start as f64), right.min(x.end as f64), bottom.min(y.end as f64)]
}

fn holds(Region { x, y }: Region, point: [f64; 2]) -> bool {
    (x.start as f64..x.end as f64).contains(&point[0]) && (y.start as f64..y.end as f64).contains(&point[1])
}

/// The nearest keypoint within a region that is not empty.
fn moved_into(region: Region, [x, y, visibility]: [f64; 3]) -> [f64; 3] {
    let within = |at: f64, span: Span| at.clamp(span.start as f64, span.end as f64 - EDGE_MARGIN);
    [within(x, region.x), within(y, region.y), visibility]
}

impl TrackedObject {
    /// Whether at least this share of it shows, and its shorter side has at least this length.
    pub fn reaches(&self, visibility: f64, size: f64) -> bool {
        let [left, top, right, bottom] = self.bounds;
        self.visibility + ROUNDING >= visibility && (right - left).min(bottom - top) + ROUNDING >= size
    }

    /// The share of the union of its box and `region` that both cover.
    pub fn overlap(&self, region: Region) -> f64 {
        let both = area(clip(self.bounds, region));
        both / (area(self.bounds) + region.size().area() as f64 - both)
    }
}

/// What one operator does to the points of a picture.
pub(super) struct Motion<'a> {
    pub point: &'a dyn Fn([f64; 2]) -> [f64; 2],
    /// What keypoints move by on top of that.
    pub nudge: [f64; 2],
    pub bends_lines: bool,
    pub mirrors: bool,
    /// The part of the result that shows the input.
    pub shown: Region,
}

impl Motion<'_> {
    /// A keypoint stays visible as long as its pixel shows, even where its coordinates land just outside: at
    /// -0.5 after a flip of W - 0.5, or at W after a half turn of 0.
    fn keypoint(&self, [x, y, visibility]: [f64; 3]) -> [f64; 3] {
        if visibility == 0.0 || !holds(self.shown, (self.point)([x + INTO_PIXEL, y + INTO_PIXEL])) {
            return [0.0; 3];
        }
        let [x, y] = (self.point)([x, y]);
        moved_into(self.shown, [x + self.nudge[0], y + self.nudge[1], visibility])
    }
}

impl TrackedAnnotations {
    pub fn new(annotations: Annotations, size: Size) -> Self {
        let whole = Region::whole(size);
        // Labelling tools put a point that is dragged to the far edge at exactly the width or the height.
        let keypoint = |&[x, y, visibility]: &[f64; 3]| {
            let is_inside = (0.0..=size.width as f64).contains(&x) && (0.0..=size.height as f64).contains(&y);
            if visibility != 0.0 && is_inside { moved_into(whole, [x, y, visibility]) } else { [0.0; 3] }
        };
        let track = |(index, object): (usize, &Object)| {
            let bounds = clip(object.bounds, whole);
            (area(bounds) > 0.0).then(|| TrackedObject {
                index,
                bounds,
                visibility: 1.0,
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

    /// As in torchvision, a box becomes the smallest around its image, and is clipped after each move.
    pub(super) fn follow(&mut self, motion: &Motion, back: Move) {
        self.inverse.0.push(back);
        let parts = if motion.bends_lines { 16 } else { 1 };
        for object in &mut self.objects {
            let [left, top, right, bottom] = object.bounds;
            let outline = (0..=parts).flat_map(|part| {
                let share = f64::from(part) / f64::from(parts);
                let (x, y) = (left + (right - left) * share, top + (bottom - top) * share);
                [[x, top], [x, bottom], [left, y], [right, y]]
            });
            let around = |[left, top, right, bottom]: [f64; 4], [x, y]: [f64; 2]| {
                [left.min(x), top.min(y), right.max(x), bottom.max(y)]
            };
            let moved = outline.map(motion.point).fold([f64::MAX, f64::MAX, f64::MIN, f64::MIN], around);
            object.bounds = clip(moved, motion.shown);
            object.visibility *= beyond_rounding(area(object.bounds) / area(moved));
            for point in &mut object.keypoints {
                *point = motion.keypoint(*point);
            }
            if motion.mirrors {
                let partners = self.annotations.objects[object.index].mirrored.iter();
                object.keypoints = partners.map(|&partner| object.keypoints[partner]).collect();
            }
        }
        self.objects.retain(|object| object.visibility > 0.0);
    }

    /// An object that two branches of one sample show in the same place counts once.
    pub(super) fn leave_out_those_of(&mut self, other: &Self) {
        let is_same = |a: &TrackedObject, b: &TrackedObject| {
            a.index == b.index && a.bounds.iter().zip(b.bounds).all(|(a, b)| (a - b).abs() <= ROUNDING)
        };
        if Arc::ptr_eq(&self.annotations, &other.annotations) {
            self.objects.retain(|own| !other.objects.iter().any(|theirs| is_same(own, theirs)));
        }
    }

    /// Lays another picture over `region`.
    pub(super) fn hide(&mut self, region: Region) {
        self.inverse.0.push(Move::Hidden(region));
        for object in &mut self.objects {
            object.visibility *=
                beyond_rounding(1.0 - area(clip(object.bounds, region)) / area(object.bounds));
        }
        self.objects.retain(|object| object.visibility > 0.0);
        let points = self.objects.iter_mut().flat_map(|object| &mut object.keypoints);
        points.filter(|point| holds(region, [point[0], point[1]])).for_each(|point| *point = [0.0; 3]);
    }
}
