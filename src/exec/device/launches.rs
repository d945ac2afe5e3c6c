//! The commands that run the plans of a slice.
//!
//! Steps of one wave and kind are one launch for all samples. A user's operator on the host ends the job,
//! and the next round begins another.

use std::ops::Range;
use std::sync::Arc;

use super::Kernels;
use super::frame::{FrameConversion, FramePlace};
use super::launcher::UserKernelLauncher;
use super::slice::{DecodeEntry, Route, SliceLayout, exchanged};
use super::steps::StepRecord;
use crate::base::error::Result;
use crate::device::job::{Arg, uint};
use crate::device::{DeviceBuffer, Job, PinnedBuffer};
use crate::plan::{Action, KernelCall, Plan, Slot, Step, ValuePlace};
use crate::runtime::budget::Lease;

/// The work-items in a work-group of a step that works on each pixel.
const GROUP: usize = 128;
/// The work-items of a step that one work-group runs alone.
const REDUCTION_GROUP: usize = 512;

/// The second axis of a launch is not portable beyond this.
const MAX_STEPS: usize = 65_535;

/// What steps must have in common to share a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LaunchKind {
    /// Conversions of frames come first. Those that are read in place share a launch only with their sample's frames in the
    /// same buffer, so they name their member and that buffer's handle.
    Frame {
        in_place: Option<(usize, usize)>,
        size_class: u32,
    },
    /// Every step of a launch gets as many work-items as its largest, so very different sizes stay apart.
    BuiltIn {
        kernel: usize,
        is_reduction: bool,
        size_class: u32,
    },
    Users {
        kernel: usize,
        global: [usize; 3],
        local: Option<[usize; 3]>,
    },
    Host,
}

/// One step of one sample. Tasks sort into the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StepTask {
    wave: u32,
    kind: LaunchKind,
    member: usize,
    step: usize,
    /// For a reduction, its work-groups.
    work_items: usize,
}

impl StepTask {
    fn new(member: usize, plan: &Plan, step: usize) -> Self {
        let Step { action, outputs, wave, .. } = &plan.steps[step];
        let window = plan.values[outputs.start].window.size();
        let work_items = match action {
            Action::BuiltIn(step) if step.is_reduction() => step.reduction_groups(),
            Action::BuiltIn(step) => step.work_items(window),
            Action::Kernel(_) | Action::Host(_) => 0,
        };
        let kind = match action {
            Action::BuiltIn(step) => LaunchKind::BuiltIn {
                kernel: step.kernel(),
                is_reduction: step.is_reduction(),
                size_class: work_items.ilog2() / 2,
            },
            &Action::Kernel(KernelCall { kernel, global, local, .. }) => {
                LaunchKind::Users { kernel, global, local }
            }
            Action::Host(_) => LaunchKind::Host,
        };
        Self { wave: *wave, kind, member, step, work_items }
    }

    fn of_frame(member: usize, frame: &FrameConversion, step: usize) -> Self {
        let pixels = frame.region.size().area();
        let kind = LaunchKind::Frame {
            in_place: match &frame.place {
                FramePlace::Upload => None,
                FramePlace::Imported(_) => Some((member, 0)),
                FramePlace::Decoded(frame) => Some((member, frame.buffer.handle().0.addr())),
            },
            size_class: pixels.ilog2() / 2,
        };
        Self { wave: 0, kind, member, step, work_items: pixels }
    }
}

/// A call of a user's operator that is due.
pub struct HostTask {
    pub member: usize,
    pub step: usize,
    /// Where its inputs and then its results lie in the pinned buffer.
    pub values: Vec<(Slot, Range<usize>)>,
}

/// Adds the commands of one slice to its jobs.
pub struct SliceCommands<'a> {
    pub slice: &'a SliceLayout,
    /// Each member's plan, unless the member has failed on the host.
    pub plans: Vec<Option<&'a Plan>>,
    pub kernels: &'a Kernels,
    pub pinned: &'a Arc<Lease<PinnedBuffer>>,
    pub work: &'a Arc<Lease<DeviceBuffer>>,
    pub pictures: &'a Arc<Lease<DeviceBuffer>>,
}

/// The steps that are still to run.
pub struct PendingSteps {
    tasks: Vec<StepTask>,
    done: usize,
}

impl SliceCommands<'_> {
    fn plan(&self, member: usize) -> &Plan {
        self.plans[member].expect("only items with a plan have tasks")
    }

    /// Adds the upload and the decoding.
    ///
    /// # Safety
    /// Nothing else uses the pinned buffer until the job is dropped.
    pub unsafe fn begin(&self, job: &mut Job) -> PendingSteps {
        let mut tasks = Vec::with_capacity(self.plans.len());
        for (member, plan) in self
            .plans
            .iter()
            .enumerate()
            .filter(|(member, _)| self.slice.members[*member].route != Route::Finished)
        {
            let Some(plan) = plan else { continue };
            tasks.extend((0..plan.steps.len()).map(|step| StepTask::new(member, plan, step)));
            let frames = self.slice.members[member].frames.iter().zip(plan.steps.len()..);
            tasks.extend(frames.map(|(frame, step)| StepTask::of_frame(member, frame, step)));
        }
        tasks.sort_unstable();
        // SAFETY: the caller has the pinned buffer to itself, and the job is not yet running.
        let offsets = unsafe { self.pinned.get_mut::<u32>(self.slice.step_offsets()) };
        for (offset, task) in offsets.iter_mut().zip(&tasks) {
            *offset = (self.slice.upload_of(task.member).start + task.step * size_of::<StepRecord>()) as u32;
        }
        // SAFETY: the caller leaves the pinned buffer to the job.
        unsafe { job.upload(self.pinned, 0..self.slice.upload_bytes(), self.work, 0) };
        if let Some(decoder) = self.kernels.jpeg.as_ref().filter(|_| !self.slice.entries().is_empty()) {
            decoder.enqueue(
                job,
                self.work,
                self.slice.entries().len() / size_of::<DecodeEntry>(),
                self.slice.groups,
            );
        }
        PendingSteps { tasks, done: 0 }
    }

    /// Adds the steps up to the next ones on the host, and gives those. The first round also brings the
    /// entries back.
    ///
    /// # Safety
    /// As for [`SliceCommands::begin`].
    pub unsafe fn add_round(&self, job: &mut Job, pending: &mut PendingSteps) -> Result<Vec<HostTask>> {
        let is_first = pending.done == 0;
        let mut calls = Vec::new();
        for tasks in pending.tasks[pending.done..].chunk_by(|a, b| (a.wave, a.kind) == (b.wave, b.kind)) {
            for (first, tasks) in (pending.done..).step_by(MAX_STEPS).zip(tasks.chunks(MAX_STEPS)) {
                let step_offsets = uint(self.slice.step_offsets().start + 4 * first);
                match tasks[0].kind {
                    LaunchKind::Frame { .. } => self.launch_conversion(job, tasks, step_offsets),
                    LaunchKind::BuiltIn { kernel, is_reduction, .. } => {
                        self.launch_built_in(job, kernel, is_reduction, tasks, step_offsets)
                    }
                    LaunchKind::Users { kernel, .. } => {
                        self.launch_users(job, &self.kernels.users[kernel], tasks, step_offsets)?
                    }
                    LaunchKind::Host => {
                        // SAFETY: the caller leaves the pinned buffer to the job.
                        calls.extend(tasks.iter().map(|task| unsafe { self.download_inputs(job, task) }))
                    }
                }
            }
            pending.done += tasks.len();
            if !calls.is_empty() {
                break;
            }
        }
        if is_first {
            // SAFETY: the caller leaves the pinned buffer to the job.
            unsafe { job.download(self.pinned, self.slice.entries(), self.work, 0) };
        }
        Ok(calls)
    }

    /// Launches a built-in step for `tasks`. `step_offsets` is where the offsets of their records are.
    fn launch_built_in(
        &self,
        job: &mut Job,
        kernel: usize,
        is_reduction: bool,
        tasks: &[StepTask],
        step_offsets: Arg,
    ) {
        let args = vec![job.buffer(self.work), job.buffer(self.pictures), step_offsets];
        let most_items = tasks.iter().map(|task| task.work_items).max().unwrap_or(0);
        let kernel = self.kernels.step(kernel);
        let group = if is_reduction { REDUCTION_GROUP.min(kernel.max_group) } else { GROUP };
        let work_items = if is_reduction { most_items * group } else { most_items };
        job.launch(kernel, args, [work_items, tasks.len()], group);
    }

    /// Launches the conversion of frames that lie in one buffer.
    fn launch_conversion(&self, job: &mut Job, tasks: &[StepTask], step_offsets: Arg) {
        let StepTask { member, step, .. } = tasks[0];
        let planes = match &self.slice.members[member].frames[step - self.plan(member).steps.len()].place {
            FramePlace::Upload => job.buffer(self.work),
            FramePlace::Imported(frame) => job.imported_frame(frame),
            FramePlace::Decoded(frame) => job.buffer(&frame.buffer),
        };
        let args = vec![job.buffer(self.work), job.buffer(self.pictures), step_offsets, planes];
        let most_items = tasks.iter().map(|task| task.work_items).max().unwrap_or(0);
        job.launch(&self.kernels.frame, args, [most_items, tasks.len()], GROUP);
    }

    /// Launches a user's kernel for `tasks`: once for all where that is possible, and otherwise once for each.
    fn launch_users(
        &self,
        job: &mut Job,
        launcher: &UserKernelLauncher,
        tasks: &[StepTask],
        step_offsets: Arg,
    ) -> Result<()> {
        let call = |task: &StepTask| match &self.plan(task.member).steps[task.step] {
            step @ Step { action: Action::Kernel(call), .. } => (step, call),
            _ => unreachable!("the task's kind is that of its step"),
        };
        if launcher.launch_batched(job, self.work, step_offsets, tasks.len(), call(&tasks[0]).1) {
            return Ok(());
        }
        for task in tasks {
            let (step, call) = call(task);
            let slots = step.inputs.iter().copied().chain(step.outputs.clone());
            launcher.launch(job, self.work, slots.map(|slot| self.bytes_of(task.member, slot)), call)?;
        }
        Ok(())
    }

    /// Where a value of a user's operator lies in the work buffer.
    fn bytes_of(&self, member: usize, slot: Slot) -> Range<usize> {
        let plan = self.plan(member);
        let value = &plan.values[slot];
        let ValuePlace::Arena(offset) = value.place else {
            unreachable!("a user's operator works in the arena")
        };
        let start = self.slice.arena_of(member, plan) + offset;
        start..start + value.shape.stored_bytes()
    }

    /// Downloads the inputs of a call on the host.
    ///
    /// # Safety
    /// As for [`SliceCommands::begin`].
    unsafe fn download_inputs(
        &self,
        job: &mut Job,
        &StepTask { member, step: number, .. }: &StepTask,
    ) -> HostTask {
        let plan = self.plan(member);
        let step = &plan.steps[number];
        let start = self.slice.exchange_of(member, plan, number);
        let placed = |(slot, range): (Slot, Range<usize>)| {
            (slot, start + range.start..start + range.start + self.bytes_of(member, slot).len())
        };
        let values: Vec<_> = exchanged(plan, step).map(placed).collect();
        for (slot, range) in &values[..step.inputs.len()] {
            // SAFETY: the caller leaves the pinned buffer to the job.
            unsafe {
                job.download(self.pinned, range.clone(), self.work, self.bytes_of(member, *slot).start)
            };
        }
        HostTask { member, step: number, values }
    }

    /// Sends the results of a call on the host to the device.
    ///
    /// # Safety
    /// As for [`SliceCommands::begin`].
    pub unsafe fn upload_results(&self, job: &mut Job, task: &HostTask) {
        for (slot, range) in &task.values[self.plan(task.member).steps[task.step].inputs.len()..] {
            // SAFETY: the caller leaves the pinned buffer to the job.
            unsafe {
                job.upload(self.pinned, range.clone(), self.work, self.bytes_of(task.member, *slot).start)
            };
        }
    }
}
