//! A plan's steps, as `kernels/resample.cl` reads them.
//!
//! They are numbered by depth and then by view, so that one launch runs one number for all samples.

use bytemuck::{Pod, Zeroable};

use super::slice::{Source, Writer};
use crate::geometry::Pixel;
use crate::plan::{Axis, Plan, Resample};
use crate::runtime::host::Carver;

/// Mirrors `Filter` in the kernel, as the next one mirrors its namesake.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Filter {
    taps: u32,
    weights: u32,
    stride: u32,
    shift: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Step {
    x: Filter,
    y: Filter,
    source: u32,
    source_width: u32,
    width: u32,
    height: u32,
    transpose: u32,
    target: u32,
    is_last: u32,
    unused: u32,
}

pub fn count(plan: &Plan) -> usize {
    plan.views.len() * plan.views.iter().map(|view| view.steps.len()).max().unwrap_or(0)
}

/// Each step with its number.
pub fn numbered(plan: &Plan) -> impl Iterator<Item = (usize, &Resample)> {
    plan.views
        .iter()
        .enumerate()
        .flat_map(|(index, view)| (index..).step_by(plan.views.len()).zip(&view.steps))
}

pub fn upload_bytes(plan: &Plan) -> usize {
    let tables = numbered(plan).map(|(_, step)| step.x.taps_shape().bytes() + step.y.taps_shape().bytes());
    Carver::bytes::<Step>(count(plan)) + tables.sum::<usize>()
}

/// For the results that further steps read.
pub fn private_bytes(plan: &Plan) -> usize {
    let between = plan.views.iter().flat_map(|view| view.steps.iter().rev().skip(1));
    between.map(|step| Carver::bytes::<Pixel>(step.size().area())).sum()
}

/// Writes the steps and their tables, and gives the steps' offset. `targets` has the first pixel of
/// each view within the batch's pictures.
pub fn write(plan: &Plan, region: Source, targets: impl Iterator<Item = usize>, writer: &mut Writer) -> u32 {
    let (offset, steps) = writer.upload::<Step>(count(plan));
    steps.fill(Step::default());
    for ((index, view), last_target) in plan.views.iter().enumerate().zip(targets) {
        let mut source = region;
        for (depth, step) in view.steps.iter().enumerate() {
            let is_last = depth + 1 == view.steps.len();
            let between =
                writer.private(if is_last { 0 } else { Carver::bytes::<Pixel>(step.size().area()) });
            steps[depth * plan.views.len() + index] = Step {
                x: filter(&step.x, writer),
                y: filter(&step.y, writer),
                source: source.offset,
                source_width: source.width as u32,
                width: step.x.len() as u32,
                height: step.y.len() as u32,
                transpose: step.transpose.into(),
                target: if is_last { last_target as u32 } else { between / 4 },
                is_last: is_last.into(),
                unused: 0,
            };
            source = Source { offset: between, width: step.output_size().width };
        }
    }
    offset
}

fn filter(axis: &Axis, writer: &mut Writer) -> Filter {
    let shape = axis.taps_shape();
    let (taps, table) = writer.upload(shape.bytes());
    axis.taps(&mut Carver(table));
    Filter {
        taps,
        weights: taps + shape.weights_offset() as u32,
        stride: shape.stride as u32,
        shift: shape.shift,
    }
}
