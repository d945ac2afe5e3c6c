//! Plans a sample that brings the boxes to be cut out of it.

use crate::base::error::{Result, error};
use crate::base::geometry::{Region, Size, Span};
use crate::ops::{Graph, ImageToPlan};
use crate::plan::{Plan, Shape};
use crate::source::Ticket;

/// Plans the sample whose first row is `row`. Each of its rows shows one of `boxes`.
pub fn plan(
    graph: &Graph,
    image: ImageToPlan,
    boxes: &[[f32; 4]],
    ticket: &Ticket,
    row: usize,
    batch_shapes: &[Shape],
) -> Result<Plan> {
    let upright = image.stored.transposed_if(image.orientation.transpose);
    let region =
        |row: usize| Ok((pixels_of(boxes[ticket.picks[row].region], upright)?, ticket.draw_keys(row)));
    graph.plan_regions(image, &ticket.rows_of(row).map(region).collect::<Result<Vec<_>>>()?, batch_shapes)
}

/// The pixels of an image that a box touches. A box without width or height gets one pixel.
fn pixels_of(area: [f32; 4], image: Size) -> Result<Region> {
    let span = |low: f32, high: f32, len: usize| {
        let start = (low.floor() as usize).min(len - 1);
        let is_usable = low <= high && high >= 0.0 && low <= len as f32;
        is_usable.then(|| Span::new(start, (high.ceil() as usize).clamp(start + 1, len)))
    };
    let [left, top, right, bottom] = area;
    let (Some(x), Some(y)) = (span(left, right, image.width), span(top, bottom, image.height)) else {
        return Err(error!(Sample, "the box {area:?} is no part of the image, which is {image}")
            .with_help("give [left, top, right, bottom], in the pixels of the upright image"));
    };
    Ok(Region { x, y })
}
