//! A slice of a batch on the device: where each sample lies in one work buffer, and the launches
//! that run all their plans.
//!
//! The buffer begins with an [`Entry`] for each sample. Then comes each sample's part of the upload,
//! and after that what only the device touches.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::job::uint;
use super::{DeviceBuffer, Job, Kernels, PinnedBuffer, jpeg, steps};
use crate::geometry::Pixel;
use crate::plan::Plan;
use crate::runtime::budget::Lease;
use crate::runtime::host::Carver;

/// Offsets within a work buffer have 32 bits.
pub const MAX_BYTES: u64 = 1 << 31;

/// The second axis of a launch is not portable beyond this.
const MAX_SAMPLES: usize = 65_535;

const GROUP: usize = 128;

/// Mirrors `Entry` in `kernels/slice.cl`. The kernels pass over one with no steps and no JPEG.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    steps: u32,
    step_count: u32,
    jpeg: u32,
    first_group: [u32; 3],
    unsynchronised: u32,
    damaged: u32,
}

impl Entry {
    /// After the job: why the device gave the sample up, if it did.
    pub fn refusal(&self) -> Option<&'static str> {
        [(self.unsynchronised, "did not converge"), (self.damaged, "damaged")]
            .into_iter()
            .find(|flag| flag.0 != 0)
            .map(|flag| flag.1)
    }
}

/// How a sample's pixels reach the device. The bytes are the same on all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// The device decodes the file and runs the steps.
    Coded,
    /// The CPU decodes the region, and the device runs the steps.
    Region,
    /// The region is too large for a slice, so the CPU runs the steps too.
    Finished,
}

/// What one sample takes of a slice.
#[derive(Clone, Copy)]
pub struct Extent {
    pub route: Route,
    upload: usize,
    private: usize,
    groups: [usize; 3],
}

impl Extent {
    pub fn coded(plan: &Plan, image: &jpeg::Image) -> Self {
        let (upload, private) = (
            image.upload_bytes() + steps::upload_bytes(plan),
            image.private_bytes() + steps::private_bytes(plan),
        );
        Self { route: Route::Coded, upload, private, groups: image.groups() }
    }

    pub fn region(plan: &Plan) -> Self {
        let upload = Carver::bytes::<Pixel>(plan.region.size().area()) + steps::upload_bytes(plan);
        Self { route: Route::Region, upload, private: steps::private_bytes(plan), groups: [0; 3] }
    }

    pub fn finished(plan: &Plan) -> Self {
        let upload = plan.views.iter().map(|view| Carver::bytes::<Pixel>(view.size().area())).sum();
        Self { route: Route::Finished, upload, private: 0, groups: [0; 3] }
    }

    /// The size of a slice that holds only this sample.
    pub fn alone(&self) -> u64 {
        (Carver::bytes::<Entry>(1) + self.upload + self.private) as u64
    }
}

/// One sample's place. Both offsets count from the start of their section.
pub struct Item {
    pub route: Route,
    upload: Range<usize>,
    private: usize,
    first_group: [usize; 3],
}

#[derive(Default)]
pub struct Slice {
    pub items: Vec<Item>,
    upload: usize,
    private: usize,
    groups: [usize; 3],
    /// For each number of step, the most pixels that one makes.
    largest: Vec<usize>,
}

impl Slice {
    /// Adds a sample, unless the slice would outgrow `limit`. The first is always taken.
    pub fn push(&mut self, plan: &Plan, extent: Extent, limit: u64) -> bool {
        let full = self.bytes() + extent.alone() > limit || self.items.len() == MAX_SAMPLES;
        if full && !self.items.is_empty() {
            return false;
        }
        let Extent { route, upload, private, groups } = extent;
        self.items.push(Item {
            route,
            upload: self.upload..self.upload + upload,
            private: self.private,
            first_group: self.groups,
        });
        self.upload += upload;
        self.private += private;
        self.groups.iter_mut().zip(groups).for_each(|(total, groups)| *total += groups);
        if route != Route::Finished {
            self.largest.resize(self.largest.len().max(steps::count(plan)), 0);
            steps::numbered(plan)
                .for_each(|(at, step)| self.largest[at] = step.size().area().max(self.largest[at]));
        }
        true
    }

    /// Where the entries are, in the work buffer and in the pinned one.
    pub fn entries(&self) -> Range<usize> {
        0..self.items.len() * size_of::<Entry>()
    }

    /// Where an item's upload is, in both.
    pub fn upload_of(&self, item: usize) -> Range<usize> {
        let (start, upload) = (Carver::bytes::<Entry>(self.items.len()), &self.items[item].upload);
        start + upload.start..start + upload.end
    }

    /// The size of the pinned buffer.
    pub fn upload_bytes(&self) -> usize {
        Carver::bytes::<Entry>(self.items.len()) + self.upload
    }

    /// The size of the work buffer.
    pub fn bytes(&self) -> u64 {
        (self.upload_bytes() + self.private) as u64
    }

    /// Begins an item's part of the pinned buffer. Until it is finished, the kernels pass it over.
    ///
    /// # Safety
    /// Nothing else uses this item's part of `pinned` while the result lives.
    pub unsafe fn writer<'a>(&self, item: usize, pinned: &'a PinnedBuffer) -> Writer<'a> {
        let (upload, Item { private, first_group, .. }) = (self.upload_of(item), &self.items[item]);
        let (next, place) = (upload.start, item * size_of::<Entry>());
        // SAFETY: passed on to the caller.
        let (entry, memory) =
            unsafe { (&mut pinned.get_mut(place..place + size_of::<Entry>())[0], pinned.get_mut(upload)) };
        *entry = Entry { first_group: first_group.map(|groups| groups as u32), ..Entry::default() };
        Writer { entry, memory: Carver(memory), next, private: self.upload_bytes() + private }
    }

    /// Adds the upload and the launches. Where the device decodes, the entries come back afterwards.
    ///
    /// # Safety
    /// Nothing else uses `pinned` until the job is dropped.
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
        let decoder = kernels.jpeg.as_ref().filter(|_| self.groups[0] > 0);
        decoder.inspect(|decoder| decoder.enqueue(job, work, self.items.len(), self.groups));
        for (number, &largest) in self.largest.iter().enumerate() {
            let args = vec![job.buffer(work), job.buffer(pictures), uint(number)];
            job.launch(&kernels.resample, args, [largest, self.items.len()], GROUP);
        }
        if decoder.is_some() {
            // SAFETY: passed on to the caller.
            unsafe { job.download(pinned, self.entries(), work, 0) };
        }
    }
}

/// Rows of pixels in the work buffer.
#[derive(Clone, Copy)]
pub struct Source {
    pub offset: u32,
    /// The distance between rows, in pixels.
    pub width: usize,
}

/// Hands out one sample's parts of the work buffer, each with its offset there.
pub struct Writer<'a> {
    entry: &'a mut Entry,
    memory: Carver<'a>,
    next: usize,
    private: usize,
}

impl<'a> Writer<'a> {
    pub fn upload<T: Pod>(&mut self, count: usize) -> (u32, &'a mut [T]) {
        let offset = self.next as u32;
        self.next += Carver::bytes::<T>(count);
        (offset, self.memory.take(count))
    }

    pub(super) fn private(&mut self, bytes: usize) -> u32 {
        self.private += bytes;
        (self.private - bytes) as u32
    }

    /// Adds the plan's steps, which read `region`. `jpeg` is the offset of its description, if the
    /// device is to decode it.
    pub fn finish(
        mut self,
        plan: &Plan,
        jpeg: Option<u32>,
        region: Source,
        targets: impl Iterator<Item = usize>,
    ) {
        let steps = steps::write(plan, region, targets, &mut self);
        *self.entry =
            Entry { steps, step_count: steps::count(plan) as u32, jpeg: jpeg.unwrap_or(0), ..*self.entry };
    }
}
