//! Fills a polygon with the very pixels that pycocotools gives it.
//!
//! pycocotools draws each edge on a grid five times as fine as the image, and switches the mask on or off
//! wherever an edge steps over the middle of a column. Here those steps are solved for, column by
//! column, so an edge costs nothing for its length outside the image.

use std::ops::Range;

use crate::base::geometry::Size;

/// Grid points to a pixel.
pub const GRID_SCALE: i64 = 5;

/// The most times that the edges of one image's polygons may cross a column. It bounds the time and the memory
/// of drawing them, and is what a thousand objects take that are each 4,000 pixels wide.
pub const MAX_CROSSINGS: usize = 1 << 23;

/// Rounds towards zero after adding a half, which is not the nearest for negative values.
fn round(value: f64) -> i64 {
    i64::from((value + 0.5) as i32)
}

/// Takes a coordinate from pixels to the fine grid.
pub fn to_grid(coordinate: f64) -> i64 {
    round(GRID_SCALE as f64 * coordinate)
}

/// The first pixel whose middle lies past a grid point.
fn pixel_after(point: i64) -> i64 {
    (point + GRID_SCALE / 2).div_euclid(GRID_SCALE)
}

/// The two ends of each edge. Throughout this file, `corners` has x and y in turn, on the grid.
fn edges(corners: &[i64]) -> impl Iterator<Item = ([i64; 2], [i64; 2])> {
    let corners = corners.as_chunks::<2>().0.iter().copied();
    corners.clone().zip(corners.cycle().skip(1))
}

/// The columns of the image whose middles an edge crosses.
fn columns(from: [i64; 2], to: [i64; 2], size: Size) -> Range<i64> {
    pixel_after(from[0].min(to[0])).max(0)..pixel_after(from[0].max(to[0])).min(size.width as i64)
}

/// How often the edges cross a column, which is what drawing the polygon costs.
pub fn crossings(corners: &[i64], size: Size) -> usize {
    edges(corners).map(|(from, to)| columns(from, to, size).count()).fold(0, usize::saturating_add)
}

/// Whether the polygon encloses anything. It does not with fewer than three corners, or with all in a line.
pub fn has_area(corners: &[i64]) -> bool {
    let cross = |a: [i64; 2], b: [i64; 2]| i128::from(a[0] * b[1]) - i128::from(a[1] * b[0]);
    edges(corners).map(|(from, to)| cross(from, to)).sum::<i128>() != 0
}

/// The pixels, counted down the columns, at which the mask switches: on, off, on and so forth.
pub fn switches(corners: &[i64], size: Size) -> Vec<usize> {
    let height = size.height as i64;
    let mut switches = Vec::new();
    for (from, to) in edges(corners) {
        for column in columns(from, to, size) {
            let y = pixel_after(crossing_y(from, to, GRID_SCALE * column + GRID_SCALE / 2)).clamp(0, height);
            switches.push((column * height + y) as usize);
        }
    }
    // Two switches at one place undo each other.
    switches.sort_unstable();
    switches.chunk_by(|a, b| a == b).filter(|same| same.len() % 2 == 1).map(|same| same[0]).collect()
}

/// The lesser y of the two grid points between which an edge goes from `x` to `x + 1`.
fn crossing_y(from: [i64; 2], to: [i64; 2], x: i64) -> i64 {
    // An edge is drawn in single steps along its longer axis, from its lower end there.
    let steep = (to[0] - from[0]).abs() < (to[1] - from[1]).abs();
    let (along, across) = (usize::from(steep), usize::from(!steep));
    let (start, end) = if from[along] <= to[along] { (from, to) } else { (to, from) };
    let steps = end[along] - start[along];
    let slope = (end[across] - start[across]) as f64 / steps as f64;
    let across_at = |step: i64| round(start[across] as f64 + slope * step as f64);
    if !steep {
        return across_at(x - start[0]).min(across_at(x + 1 - start[0]));
    }
    let mut before = 0;
    let mut after = steps;
    while after - before > 1 {
        let middle = before.midpoint(after);
        if (across_at(middle) <= x) == (start[0] <= x) {
            before = middle;
        } else {
            after = middle;
        }
    }
    start[1] + before
}
