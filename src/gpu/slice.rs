//! A slice of a batch on the device: where each sample lies in one work buffer, and the launches
//! that run all their plans.
//!
//! The buffer begins with an [`Entry`] for each sample. Then comes each sample's part of the upload:
//! its [`Step`]s, their tables and its pixels. After that comes what only the device touches.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::job::uint;
use super::{DeviceBuffer, Job, Kernels, PinnedBuffer};
use crate::geometry::Pixel;
use crate::plan::{Axis, Plan, Resample};
use crate::runtime::budget::Lease;
use crate::runtime::host::Carver;

/// Offsets within a work buffer have 32 bits.
pub const MAX_BYTES: u64 = 1 << 31;

/// The second axis of a launch is not portable beyond this.
const MAX_SAMPLES: usize = 65_535;

const GROUP: usize = 128;

/// Mirrors `Entry` in `kernels/resample.cl`, as the next two mirror their namesakes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    steps: u32,
    step_count: u32,
}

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

/// How a sample's pixels reach the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// The CPU decodes the region, and the device runs the steps.
    Region,
    /// The region is too large for a slice, so the CPU runs the steps too. The bytes are the same.
    Finished,
}

/// The bytes that one sample takes.
#[derive(Clone, Copy)]
pub struct Extent {
    upload: usize,
    private: usize,
}

fn pixel_bytes(area: usize) -> usize {
    Carver::bytes::<Pixel>(area)
}

/// Steps are numbered by depth and then by view, so that one launch can run a number for all samples.
fn step_count(plan: &Plan) -> usize {
    plan.views.len() * plan.views.iter().map(|view| view.steps.len()).max().unwrap_or(0)
}

impl Extent {
    pub fn new(plan: &Plan, route: Route) -> Self {
        if route == Route::Finished {
            return Self {
                upload: plan.views.iter().map(|view| pixel_bytes(view.size().area())).sum(),
                private: 0,
            };
        }
        let steps = plan.views.iter().flat_map(|view| &view.steps);
        let tables: usize = steps.map(|step| step.x.taps_shape().bytes() + step.y.taps_shape().bytes()).sum();
        let between = plan.views.iter().flat_map(|view| view.steps.iter().rev().skip(1));
        Self {
            upload: Carver::bytes::<Step>(step_count(plan)) + tables + pixel_bytes(plan.region.size().area()),
            private: between.map(|step| pixel_bytes(step.size().area())).sum(),
        }
    }

    /// The size of a slice that holds only this sample.
    pub fn alone(self) -> u64 {
        (Carver::bytes::<Entry>(1) + self.upload + self.private) as u64
    }
}

/// One sample's place. Both offsets count from the start of their section.
pub struct Item {
    pub route: Route,
    upload: Range<usize>,
    private: usize,
}

#[derive(Default)]
pub struct Slice {
    pub items: Vec<Item>,
    upload: usize,
    private: usize,
    /// For each number of step, the most pixels that one makes.
    largest: Vec<usize>,
}

impl Slice {
    /// Adds a sample, unless the slice would outgrow `limit`. The first is always taken.
    pub fn push(&mut self, plan: &Plan, route: Route, extent: Extent, limit: u64) -> bool {
        let full = self.bytes() + extent.alone() > limit || self.items.len() == MAX_SAMPLES;
        if full && !self.items.is_empty() {
            return false;
        }
        self.items.push(Item {
            route,
            upload: self.upload..self.upload + extent.upload,
            private: self.private,
        });
        self.upload += extent.upload;
        self.private += extent.private;
        if route != Route::Finished {
            self.largest.resize(self.largest.len().max(step_count(plan)), 0);
            for (index, view) in plan.views.iter().enumerate() {
                for (largest, step) in
                    self.largest[index..].iter_mut().step_by(plan.views.len()).zip(&view.steps)
                {
                    *largest = step.size().area().max(*largest);
                }
            }
        }
        true
    }

    fn entries_bytes(&self) -> usize {
        Carver::bytes::<Entry>(self.items.len())
    }

    /// The size of the pinned buffer.
    pub fn upload_bytes(&self) -> usize {
        self.entries_bytes() + self.upload
    }

    /// The size of the work buffer.
    pub fn bytes(&self) -> u64 {
        (self.upload_bytes() + self.private) as u64
    }

    /// The parts of the pinned buffer that are one item's: its entry, and its upload.
    pub fn parts(&self, index: usize) -> [Range<usize>; 2] {
        let (entry, upload) = (size_of::<Entry>(), &self.items[index].upload);
        [
            index * entry..(index + 1) * entry,
            self.entries_bytes() + upload.start..self.entries_bytes() + upload.end,
        ]
    }

    /// Writes an item's steps at the start of its upload, and leaves the rest for its pixels.
    /// `targets` has the first pixel of each view within the batch's pictures.
    pub fn describe(
        &self,
        index: usize,
        plan: &Plan,
        targets: impl Iterator<Item = usize>,
        upload: &mut Carver,
    ) -> Entry {
        let [_, Range { start, end }] = self.parts(index);
        let steps = upload.take::<Step>(step_count(plan));
        steps.fill(Step::default());
        let mut filter = |axis: &Axis| {
            let (at, shape) = (end - upload.0.len(), axis.taps_shape());
            axis.taps(upload);
            Filter {
                taps: at as u32,
                weights: (at + shape.weights_offset()) as u32,
                stride: shape.stride as u32,
                shift: shape.shift,
            }
        };
        let mut private = self.upload_bytes() + self.items[index].private;
        let region = (end - pixel_bytes(plan.region.size().area()), plan.region.x.len());
        for ((view_index, view), last_target) in plan.views.iter().enumerate().zip(targets) {
            let mut source = region;
            for (depth, step @ Resample { x, y, transpose }) in view.steps.iter().enumerate() {
                let is_last = depth + 1 == view.steps.len();
                steps[depth * plan.views.len() + view_index] = Step {
                    x: filter(x),
                    y: filter(y),
                    source: source.0 as u32,
                    source_width: source.1 as u32,
                    width: x.len() as u32,
                    height: y.len() as u32,
                    transpose: (*transpose).into(),
                    target: if is_last { last_target } else { private / 4 } as u32,
                    is_last: is_last.into(),
                    unused: 0,
                };
                source = (private, step.output_size().width);
                private += if is_last { 0 } else { pixel_bytes(step.size().area()) };
            }
        }
        Entry { steps: start as u32, step_count: steps.len() as u32 }
    }

    /// Adds the upload and the launches.
    ///
    /// # Safety
    /// Nothing writes to `pinned` until the job is dropped.
    pub unsafe fn enqueue(
        &self,
        job: &mut Job,
        kernels: &Kernels,
        pinned: &Arc<Lease<PinnedBuffer>>,
        work: &Arc<Lease<DeviceBuffer>>,
        pictures: &Arc<Lease<DeviceBuffer>>,
    ) {
        // SAFETY: passed on to the caller.
        unsafe { job.upload(pinned, 0..self.upload_bytes(), work, 0) };
        for (number, &largest) in self.largest.iter().enumerate() {
            let args = vec![job.buffer(work), job.buffer(pictures), uint(number)];
            job.launch(&kernels.resample, args, [largest, self.items.len()], GROUP);
        }
    }
}
