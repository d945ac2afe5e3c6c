//! What becomes of labels where rectangles are painted over.

use super::TrackedAnnotations;
use super::inverse::GeometryChange;
use super::labels::{area, clip, contains};
use crate::base::geometry::Region;

impl TrackedAnnotations {
    /// Gives masks their fill in the `holes`.
    pub fn hide_in_masks(&mut self, holes: &[Region]) {
        self.inverse.0.extend(holes.iter().map(|&hole| GeometryChange::Hidden(hole)));
    }

    /// Shrinks each box to the smallest around what the `holes` leave of it, and hides the keypoints in them.
    pub fn shrink_objects_around(&mut self, holes: &[Region]) {
        self.objects.retain_mut(|object| {
            let Some((bounds, shown)) = uncovered(object.bounds, holes) else { return false };
            object.visibility *= shown / area(object.bounds);
            object.bounds = bounds;
            for point in &mut object.keypoints {
                if holes.iter().any(|&hole| contains(hole, [point[0], point[1]])) {
                    *point = [0.0; 3];
                }
            }
            true
        });
    }
}

/// The box around the part of `bounds` that no hole covers, and that part's area. `None` if nothing is left.
fn uncovered(bounds @ [left, top, right, bottom]: [f64; 4], holes: &[Region]) -> Option<([f64; 4], f64)> {
    let mut holes: Vec<_> =
        holes.iter().map(|&hole| clip(bounds, hole)).filter(|&hole| area(hole) > 0.0).collect();
    holes.sort_by(|a, b| a[1].total_cmp(&b[1]));
    // A hole without height at the bottom ends each column's last gap.
    holes.push([left, bottom, right, bottom]);
    let mut edges: Vec<_> = holes.iter().flat_map(|hole| [hole[0], hole[2]]).collect();
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    let mut hull = [right, bottom, left, top];
    let mut shown = 0.0;
    for column in edges.windows(2) {
        let mut covered_to = top;
        for hole in holes.iter().filter(|hole| hole[0] <= column[0] && column[1] <= hole[2]) {
            if hole[1] > covered_to {
                shown += (column[1] - column[0]) * (hole[1] - covered_to);
                hull = [hull[0].min(column[0]), hull[1].min(covered_to), column[1], hull[3].max(hole[1])];
            }
            covered_to = covered_to.max(hole[3]);
        }
    }
    (shown > 0.0).then_some((hull, shown))
}
