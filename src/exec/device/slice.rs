//! A slice of a batch on the device: where each sample lies in one work buffer.
//!
//! The buffer begins with a [`DecodeEntry`] for each image that the device decodes, and with the offset of each
//! step, in the order of their launches. Then comes each sample's part of the upload. After that the device
//! has what only it touches, and the pinned buffer has what users' operators on the host take and give.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::frame::FrameConversion;
use super::jpeg;
use super::steps::{self, Placement, StepRecord};
use crate::device::PinnedBuffer;
use crate::plan::{Action, BatchLayout, Plan, Slot, Step, Value};
use crate::runtime::host::BumpAllocator;
use crate::steps::encode::Encoder;

/// The work and the status of one image that the device decodes. Mirrors `DecodeEntry` in `kernels/slice.cl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DecodeEntry {
    jpeg: u32,
    first_group: [u32; 3],
    unsynchronised: u32,
    damaged: u32,
}

impl DecodeEntry {
    /// After the job: why the device gave the image up, if it did.
    pub fn refusal(&self) -> Option<&'static str> {
        if self.unsynchronised != 0 {
            Some("did not converge")
        } else if self.damaged != 0 {
            Some("damaged")
        } else {
            None
        }
    }
}

/// How a sample's pixels reach the device. The bytes are the same on all routes.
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
pub struct SampleFootprint {
    pub route: Route,
    /// The bytes that the host writes and uploads.
    upload: usize,
    /// The bytes of the work buffer that only the device touches.
    device_only: usize,
    /// The bytes of the pinned buffer that users' operators on the host take and give.
    exchange: usize,
    /// The plan's steps, and one for each of the `frames`.
    steps: usize,
    /// For each image that the device decodes, its work-groups in each kind of launch.
    groups: SmallVec<[[usize; 3]; 1]>,
    frames: Vec<FrameConversion>,
}

/// The values that a step on the host takes and then those that it gives, each with its range in the step's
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
    steps.iter().flat_map(|step| exchanged(plan, step)).map(|(_, range)| range.len()).sum()
}

impl SampleFootprint {
    /// The footprint of a plan's steps and of the conversions of `frames`, without any other image.
    fn of_steps(plan: &Plan, route: Route, frames: Vec<FrameConversion>) -> Self {
        let steps = plan.steps.len() + frames.len();
        let of_frames = |bytes: fn(&FrameConversion) -> usize| frames.iter().map(bytes).sum::<usize>();
        let upload = BumpAllocator::bytes::<StepRecord>(steps)
            + steps::parameter_bytes(plan)
            + of_frames(FrameConversion::upload_bytes);
        let device_only = plan.alignment
            + BumpAllocator::bytes::<u8>(plan.arena)
            + of_frames(FrameConversion::device_only_bytes);
        Self {
            route,
            upload,
            device_only,
            exchange: exchange_bytes(plan, &plan.steps),
            steps,
            groups: SmallVec::new(),
            frames,
        }
    }

    /// The footprint on [`Route::Coded`], or the first error among the `images`.
    pub fn coded<'a, E>(
        plan: &Plan,
        mut images: impl Iterator<Item = Result<jpeg::CodedRegion<'a>, E>>,
    ) -> Result<Self, E> {
        images.try_fold(Self::of_steps(plan, Route::Coded, Vec::new()), |mut footprint, image| {
            let image = image?;
            footprint.upload += image.upload_bytes();
            footprint.device_only += image.device_only_bytes();
            footprint.groups.push(image.groups());
            Ok(footprint)
        })
    }

    /// The footprint on [`Route::Region`]. The sample's images that are not `frames` are `decoded` by the CPU.
    pub fn region<'a>(
        plan: &Plan,
        frames: Vec<FrameConversion>,
        decoded: impl Iterator<Item = &'a Value>,
    ) -> Self {
        let mut footprint = Self::of_steps(plan, Route::Region, frames);
        footprint.upload +=
            decoded.map(|source| BumpAllocator::bytes::<u8>(source.stored_bytes())).sum::<usize>();
        footprint
    }

    /// The footprint on [`Route::Finished`].
    pub fn finished(plan: &Plan) -> Self {
        let upload =
            plan.views.iter().map(|view| BumpAllocator::bytes::<u8>(view.shape.stored_bytes())).sum();
        Self {
            route: Route::Finished,
            upload,
            device_only: 0,
            exchange: 0,
            steps: 0,
            groups: SmallVec::new(),
            frames: Vec::new(),
        }
    }

    /// The size of a slice that holds only this sample.
    pub fn bytes_alone(&self) -> u64 {
        (head_bytes(self.groups.len(), self.steps) + self.upload + self.device_only + self.exchange) as u64
    }
}

/// The size of a slice's entries and step offsets.
fn head_bytes(entries: usize, steps: usize) -> usize {
    BumpAllocator::bytes::<DecodeEntry>(entries) + BumpAllocator::bytes::<u32>(steps)
}

/// One sample of a slice, and where its parts lie. The offsets count from the start of their section.
pub struct SliceMember {
    pub route: Route,
    /// The indices of its images' entries.
    pub entries: Range<usize>,
    /// Its frames of plain pixels, whose steps follow the plan's.
    pub frames: Vec<FrameConversion>,
    upload: Range<usize>,
    device_only: usize,
    exchange: usize,
}

/// Where the samples of a slice lie in its work buffer and its pinned buffer.
#[derive(Default)]
pub struct SliceLayout {
    pub members: Vec<SliceMember>,
    /// Each entry's `first_group`.
    first_groups: Vec<[u32; 3]>,
    /// The total of the members' [`SampleFootprint::groups`]. The fields below are such totals too.
    pub(super) groups: [usize; 3],
    steps: usize,
    upload: usize,
    device_only: usize,
    exchange: usize,
}

impl SliceLayout {
    /// Adds a sample, unless the slice would outgrow `limit`. The first is always taken.
    pub fn push(&mut self, footprint: &SampleFootprint, limit: u64) -> bool {
        if self.bytes() + self.exchange as u64 + footprint.bytes_alone() > limit && !self.members.is_empty() {
            return false;
        }
        self.members.push(SliceMember {
            route: footprint.route,
            frames: footprint.frames.clone(),
            entries: self.first_groups.len()..self.first_groups.len() + footprint.groups.len(),
            upload: self.upload..self.upload + footprint.upload,
            device_only: self.device_only,
            exchange: self.exchange,
        });
        for groups in &footprint.groups {
            self.first_groups.push(self.groups.map(|groups| groups as u32));
            for (total, groups) in self.groups.iter_mut().zip(groups) {
                *total += groups;
            }
        }
        self.steps += footprint.steps;
        self.upload += footprint.upload;
        self.device_only += footprint.device_only;
        self.exchange += footprint.exchange;
        true
    }

    /// Where the entries are, in the work buffer and in the pinned one.
    pub fn entries(&self) -> Range<usize> {
        0..self.first_groups.len() * size_of::<DecodeEntry>()
    }

    /// Where the steps' offsets are, in the work buffer and in the pinned one.
    pub(super) fn step_offsets(&self) -> Range<usize> {
        BumpAllocator::bytes::<DecodeEntry>(self.first_groups.len())
            ..head_bytes(self.first_groups.len(), self.steps)
    }

    /// Where a member's upload is, in the work buffer and in the pinned one. It begins with the member's steps.
    pub fn upload_of(&self, member: usize) -> Range<usize> {
        let start = self.step_offsets().end;
        let upload = &self.members[member].upload;
        start + upload.start..start + upload.end
    }

    pub(super) fn upload_bytes(&self) -> usize {
        self.step_offsets().end + self.upload
    }

    /// Where a member's arena begins in the work buffer.
    pub(super) fn arena_of(&self, member: usize, plan: &Plan) -> usize {
        (self.upload_bytes() + self.members[member].device_only).next_multiple_of(plan.alignment)
    }

    /// Where the values of a member's step on the host begin in the pinned buffer.
    pub(super) fn exchange_of(&self, member: usize, plan: &Plan, step: usize) -> usize {
        self.upload_bytes() + self.members[member].exchange + exchange_bytes(plan, &plan.steps[..step])
    }

    /// The size of the pinned buffer.
    pub fn pinned_bytes(&self) -> u64 {
        (self.upload_bytes() + self.exchange) as u64
    }

    /// The size of the work buffer.
    pub fn bytes(&self) -> u64 {
        (self.upload_bytes() + self.device_only) as u64
    }

    /// Resets a member's entries, and gives the writer of its part of the pinned buffer.
    ///
    /// # Safety
    /// Nothing else uses this member's part of `pinned` while the result lives.
    pub unsafe fn writer<'a>(
        &self,
        member: usize,
        plan: &'a Plan,
        pinned: &'a PinnedBuffer,
    ) -> SampleWriter<'a> {
        let upload = self.upload_of(member);
        let SliceMember { route, entries: indices, frames, .. } = &self.members[member];
        let next = upload.start;
        let entry_bytes = indices.start * size_of::<DecodeEntry>()..indices.end * size_of::<DecodeEntry>();
        // SAFETY: the two ranges are disjoint and this member's, which the caller has to itself.
        let (entries, memory) =
            unsafe { (pinned.get_mut::<DecodeEntry>(entry_bytes), pinned.get_mut(upload)) };
        for (entry, &first_group) in entries.iter_mut().zip(&self.first_groups[indices.clone()]) {
            *entry = DecodeEntry { first_group, ..DecodeEntry::default() };
        }
        let arena = self.arena_of(member, plan);
        let device_only = arena + BumpAllocator::bytes::<u8>(plan.arena);
        let mut writer = SampleWriter {
            plan,
            entries,
            steps: &mut [],
            conversions: &mut [],
            memory: BumpAllocator(memory),
            next,
            arena,
            device_only,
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
pub struct DecodedRegion {
    pub offset: u32,
    /// The distance between scanlines, in pixels.
    pub stride: usize,
}

/// Hands out one sample's parts of the work buffer, each with its offset there.
pub struct SampleWriter<'a> {
    plan: &'a Plan,
    entries: &'a mut [DecodeEntry],
    steps: &'a mut [StepRecord],
    conversions: &'a mut [StepRecord],
    /// What is left of the sample's upload.
    memory: BumpAllocator<'a>,
    /// The offset of `memory`.
    next: usize,
    /// The offset of the plan's arena.
    arena: usize,
    /// The offset of the next free byte that only the device touches.
    device_only: usize,
}

impl<'a> SampleWriter<'a> {
    /// Takes room for `count` values in the upload. Gives its offset, and the memory to fill.
    pub fn upload<T: Pod>(&mut self, count: usize) -> (u32, &'a mut [T]) {
        let offset = self.next as u32;
        self.next += BumpAllocator::bytes::<T>(count);
        (offset, self.memory.take(count))
    }

    /// Copies `values` into the upload, and gives their offset.
    pub(super) fn put<T: Pod>(&mut self, values: &[T]) -> u32 {
        let (offset, into) = self.upload(values.len());
        into.copy_from_slice(values);
        offset
    }

    /// Takes `bytes` that only the device touches, and gives their offset.
    pub(super) fn device_only(&mut self, bytes: usize) -> u32 {
        self.device_only += bytes;
        (self.device_only - bytes) as u32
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
    pub fn finish(self, row: usize, sources: &[(Slot, DecodedRegion)], pictures: &BatchLayout) {
        let placement = Placement { plan: self.plan, row, arena: self.arena, sources, pictures };
        let mut encoder = Encoder::writing(self.memory, self.next);
        for (record, step) in self.steps.iter_mut().zip(&self.plan.steps) {
            *record = StepRecord::of_step(self.plan, step, |slot| placement.locate(slot), &mut encoder);
        }
    }
}
