//! Fills a polygon with the very pixels that pycocotools gives it.
//!
//! That draws each edge on a grid five times as fine as the image, and switches the mask on or off
//! wherever an edge steps over the middle of a column. Here those steps are solved for, column by
//! column, so an edge costs nothing for its length outside the image.

use crate::geometry::Size;

/// Grid points to a pixel.
pub const FINE: i64 = 5;

/// Rounds towards zero after adding a half, which is not the nearest for negative values.
fn round(value: f64) -> i64 {
    i64::from((value + 0.5) as i32)
}

pub fn to_grid(coordinate: f64) -> i64 {
    round(FINE as f64 * coordinate)
}

/// The pixels, counted down the columns, at which the mask switches: on, off, on and so forth.
/// `corners` has x and y in turn, on the grid.
pub fn switches(corners: &[i64], size: Size) -> Vec<usize> {
    let corners = corners.as_chunks::<2>().0;
    let (height, width) = (size.height as i64, size.width as i64);
    // The first pixel whose middle lies past a grid point.
    let pixel_after = |point: i64| (point + FINE / 2).div_euclid(FINE);
    let (mut switches, mut tidy_at) = (Vec::new(), 1 << 16);
    for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let (left, right) = (from[0].min(to[0]), from[0].max(to[0]));
        for column in pixel_after(left).max(0)..pixel_after(right).min(width) {
            let row = pixel_after(crossing(from, to, FINE * column + FINE / 2)).clamp(0, height);
            switches.push((column * height + row) as usize);
        }
        // However often a scribble crosses the image, what is left of it is bounded by the area.
        if switches.len() > tidy_at {
            tidy(&mut switches);
            tidy_at = tidy_at.max(2 * switches.len());
        }
    }
    tidy(&mut switches);
    switches
}

/// The lesser y of the two grid points between which an edge goes from `x` to `x + 1`.
fn crossing(from: [i64; 2], to: [i64; 2], x: i64) -> i64 {
    // An edge is drawn in single steps along its longer axis, from its lower end there.
    let steep = (to[0] - from[0]).abs() < (to[1] - from[1]).abs();
    let (along, across) = (usize::from(steep), usize::from(!steep));
    let (start, end) = if from[along] <= to[along] { (from, to) } else { (to, from) };
    let steps = end[along] - start[along];
    let slope = (end[across] - start[across]) as f64 / steps as f64;
    let at = |step: i64| round(start[across] as f64 + slope * step as f64);
    if !steep {
        return at(x - start[0]).min(at(x + 1 - start[0]));
    }
    let (mut before, mut after) = (0, steps);
    while after - before > 1 {
        let middle = before.midpoint(after);
        *(if (at(middle) <= x) == (start[0] <= x) { &mut before } else { &mut after }) = middle;
    }
    start[1] + before
}

/// Sorts the switches. Two at one place undo each other.
fn tidy(switches: &mut Vec<usize>) {
    switches.sort_unstable();
    let odd = switches.chunk_by(|a, b| a == b).filter(|same| same.len() % 2 == 1);
    *switches = odd.map(|same| same[0]).collect();
}
