//! A slice of a batch on the device: where each sample lies in one work buffer.
//!
//! The buffer begins with an [`Entry`] for each image that the device decodes, and with the offset of each
//! step, in the order of their launches. Then comes each sample's part of the upload. After that the device
//! has what only it touches, and the pinned buffer has what users' operators on the host take and give.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::frame::Conversion;
use super::jpeg;
use super::steps::{self, Placement, StepRecord};
use crate::base::geometry::Region;
use crate::base::pixel::Rgb8;
use crate::device::PinnedBuffer;
use crate::plan::{Action, BatchLayout, Plan, Slot, Step};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::Encoder;

/// Mirrors `Entry` in `kernels/slice.cl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    jpeg: u32,
    first_group: [u32; 3],
    unsynchronised: u32,
    damaged: u32,
}

impl Entry {
    /// After the job: why the device gave the image up, if it did.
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
    /// The device decodes the files and runs the steps.
    Coded,
    /// The CPU decodes the regions, or uploads those of plain frames, and the device does the rest.
    Region,
    /// The regions are too large for a slice, so the CPU runs the steps too.
    Finished,
}

/// The bytes that one sample takes of a slice.
#[derive(Clone)]
pub struct Extent {
    pub route: Route,
    upload: usize,
    private: usize,
    exchange: usize,
    steps: usize,
    /// For each image that the device decodes.
    groups: SmallVec<[[usize; 3]; 1]>,
    frames: Vec<Conversion>,
}

/// The values that a step on the host takes and then those that it gives, each with its place in the step's
/// part of the pinned buffer.
pub fn exchanged<'a>(plan: &'a Plan, step: &'a Step) -> impl Iterator<Item = (Slot, Range<usize>)> + 'a {
    let slots = step
        .inputs
        .iter()
        .copied()
        .chain(step.outputs.clone())
        .filter(|_| matches!(step.action, Action::Host(_)));
    slots.scan(0, |start, slot| {
        let len = BumpAllocator::bytes::<u8>(plan.values[slot].shape.stored_bytes());
        *start += len;
        Some((slot, *start - len..*start))
    })
}

fn exchange_bytes(plan: &Plan, steps: &[Step]) -> usize {
    steps.iter().flat_map(|step| exchanged(plan, step)).map(|(_, place)| place.len()).sum()
}

impl Extent {
    fn of_steps(plan: &Plan, route: Route, frames: Vec<Conversion>) -> Self {
        let steps = plan.steps.len() + frames.len();
        let of_frames = |bytes: fn(&Conversion) -> usize| frames.iter().map(bytes).sum::<usize>();
        let upload = BumpAllocator::bytes::<StepRecord>(steps)
            + steps::parameter_bytes(plan)
            + of_frames(Conversion::upload_bytes);
        let private =
            plan.alignment + BumpAllocator::bytes::<u8>(plan.arena) + of_frames(Conversion::private_bytes);
        Self {
            route,
            upload,
            private,
            exchange: exchange_bytes(plan, &plan.steps),
            steps,
            groups: SmallVec::new(),
            frames,
        }
    }

    pub fn coded<'a, E>(
        plan: &Plan,
        mut images: impl Iterator<Item = Result<jpeg::Image<'a>, E>>,
    ) -> Result<Self, E> {
        images.try_fold(Self::of_steps(plan, Route::Coded, Vec::new()), |mut extent, image| {
            let image = image?;
            extent.upload += image.upload_bytes();
            extent.private += image.private_bytes();
            extent.groups.push(image.groups());
            Ok(extent)
        })
    }

    /// The sample's images that are not `frames` are `decoded` by the CPU.
    pub fn region(plan: &Plan, frames: Vec<Conversion>, decoded: impl Iterator<Item = Region>) -> Self {
        let mut extent = Self::of_steps(plan, Route::Region, frames);
        extent.upload +=
            decoded.map(|region| BumpAllocator::bytes::<Rgb8>(region.size().area())).sum::<usize>();
        extent
    }

    pub fn finished(plan: &Plan) -> Self {
        let upload =
            plan.views.iter().map(|view| BumpAllocator::bytes::<u8>(view.shape.stored_bytes())).sum();
        Self {
            route: Route::Finished,
            upload,
            private: 0,
            exchange: 0,
            steps: 0,
            groups: SmallVec::new(),
            frames: Vec::new(),
        }
    }

    /// The size of a slice that holds only this sample.
    pub fn alone(&self) -> u64 {
        (head_bytes(self.groups.len(), self.steps) + self.upload + self.private + self.exchange) as u64
    }
}

fn head_bytes(entries: usize, steps: usize) -> usize {
    BumpAllocator::bytes::<Entry>(entries) + BumpAllocator::bytes::<u32>(steps)
}

/// One sample's place. The offsets count from the start of their section.
pub struct Item {
    pub route: Route,
    pub entries: Range<usize>,
    /// Their steps follow the plan's.
    pub frames: Vec<Conversion>,
    upload: Range<usize>,
    private: usize,
    exchange: usize,
}

#[derive(Default)]
pub struct Slice {
    pub items: Vec<Item>,
    /// For each entry.
    first_groups: Vec<[u32; 3]>,
    pub(super) groups: [usize; 3],
    steps: usize,
    upload: usize,
    private: usize,
    exchange: usize,
}

impl Slice {
    /// Adds a sample, unless the slice would outgrow `limit`. The first is always taken.
    pub fn push(&mut self, extent: &Extent, limit: u64) -> bool {
        if self.bytes() + self.exchange as u64 + extent.alone() > limit && !self.items.is_empty() {
            return false;
        }
        self.items.push(Item {
            route: extent.route,
            frames: extent.frames.clone(),
            entries: self.first_groups.len()..self.first_groups.len() + extent.groups.len(),
            upload: self.upload..self.upload + extent.upload,
            private: self.private,
            exchange: self.exchange,
        });
        for groups in &extent.groups {
            self.first_groups.push(self.groups.map(|groups| groups as u32));
            self.groups.iter_mut().zip(groups).for_each(|(total, groups)| *total += groups);
        }
        self.steps += extent.steps;
        self.upload += extent.upload;
        self.private += extent.private;
        self.exchange += extent.exchange;
        true
    }

    /// Where the entries are, in the work buffer and in the pinned one.
    pub fn entries(&self) -> Range<usize> {
        0..self.first_groups.len() * size_of::<Entry>()
    }

    /// Where the steps' offsets are, in both.
    pub(super) fn list(&self) -> Range<usize> {
        BumpAllocator::bytes::<Entry>(self.first_groups.len())
            ..head_bytes(self.first_groups.len(), self.steps)
    }

    /// Where an item's upload is, in both. It begins with the item's steps.
    pub fn upload_of(&self, item: usize) -> Range<usize> {
        let (start, upload) = (self.list().end, &self.items[item].upload);
        start + upload.start..start + upload.end
    }

    pub(super) fn upload_bytes(&self) -> usize {
        self.list().end + self.upload
    }

    /// Where an item's arena begins in the work buffer.
    pub(super) fn arena_of(&self, item: usize, plan: &Plan) -> usize {
        (self.upload_bytes() + self.items[item].private).next_multiple_of(plan.alignment)
    }

    /// Where the values of an item's step on the host begin in the pinned buffer.
    pub(super) fn exchange_of(&self, item: usize, plan: &Plan, step: usize) -> usize {
        self.upload_bytes() + self.items[item].exchange + exchange_bytes(plan, &plan.steps[..step])
    }

    /// The size of the pinned buffer.
    pub fn pinned_bytes(&self) -> u64 {
        (self.upload_bytes() + self.exchange) as u64
    }

    /// The size of the work buffer.
    pub fn bytes(&self) -> u64 {
        (self.upload_bytes() + self.private) as u64
    }

    /// Begins an item's part of the pinned buffer.
    ///
    /// # Safety
    /// Nothing else uses this item's part of `pinned` while the result lives.
    pub unsafe fn writer<'a>(&self, item: usize, plan: &'a Plan, pinned: &'a PinnedBuffer) -> Writer<'a> {
        let (upload, Item { route, entries: own, frames, .. }) = (self.upload_of(item), &self.items[item]);
        let (next, place) = (upload.start, own.start * size_of::<Entry>()..own.end * size_of::<Entry>());
        // SAFETY: passed on to the caller.
        let (entries, memory) = unsafe { (pinned.get_mut::<Entry>(place), pinned.get_mut(upload)) };
        for (entry, &first_group) in entries.iter_mut().zip(&self.first_groups[own.clone()]) {
            *entry = Entry { first_group, ..Entry::default() };
        }
        let arena = self.arena_of(item, plan);
        let private = arena + BumpAllocator::bytes::<u8>(plan.arena);
        let mut writer = Writer {
            plan,
            entries,
            steps: &mut [],
            conversions: &mut [],
            memory: BumpAllocator(memory),
            next,
            arena,
            private,
        };
        if *route != Route::Finished {
            (writer.steps, writer.conversions) =
                writer.upload(plan.steps.len() + frames.len()).1.split_at_mut(plan.steps.len());
        }
        writer
    }
}

/// Where the decoded region of one of a sample's images lies in the work buffer.
#[derive(Clone, Copy)]
pub struct SourceRows {
    pub offset: u32,
    /// The distance between rows, in pixels.
    pub stride: usize,
}

/// Hands out one sample's parts of the work buffer, each with its offset there.
pub struct Writer<'a> {
    plan: &'a Plan,
    entries: &'a mut [Entry],
    steps: &'a mut [StepRecord],
    conversions: &'a mut [StepRecord],
    memory: BumpAllocator<'a>,
    next: usize,
    arena: usize,
    private: usize,
}

impl<'a> Writer<'a> {
    pub fn upload<T: Pod>(&mut self, count: usize) -> (u32, &'a mut [T]) {
        let offset = self.next as u32;
        self.next += BumpAllocator::bytes::<T>(count);
        (offset, self.memory.take(count))
    }

    pub(super) fn put<T: Pod>(&mut self, values: &[T]) -> u32 {
        let (offset, into) = self.upload(values.len());
        into.copy_from_slice(values);
        offset
    }

    pub(super) fn private(&mut self, bytes: usize) -> u32 {
        self.private += bytes;
        (self.private - bytes) as u32
    }

    /// Has the device decode the sample's next image, whose description is at `offset`.
    pub(super) fn decode(&mut self, offset: u32) {
        self.entries.split_off_first_mut().expect("each image has an entry").jpeg = offset;
    }

    /// Has the device convert the sample's next frame.
    pub(super) fn convert(&mut self, step: StepRecord) {
        *self.conversions.split_off_first_mut().expect("each frame has a step") = step;
    }

    /// Adds the plan's steps, which read `sources`.
    pub fn finish(self, row: usize, sources: &[(Slot, SourceRows)], pictures: &BatchLayout) {
        let placement = Placement { plan: self.plan, row, arena: self.arena, sources, pictures };
        let mut encoder = Encoder::writing(self.memory, self.next);
        for (record, step) in self.steps.iter_mut().zip(&self.plan.steps) {
            *record = StepRecord::of_step(self.plan, step, |slot| placement.locate(slot), &mut encoder);
        }
    }
}
