//! The commands that run the plans of a slice.
//!
//! Steps of one wave and kind are one launch for all samples. A user's operator on the host ends the job,
//! and the next round begins another.

use std::ops::Range;
use std::sync::Arc;

use super::Kernels;
use super::frame::Conversion;
use super::launcher::UserKernelLauncher;
use super::slice::{Entry, Route, Slice, exchanged};
use super::steps::StepRecord;
use crate::base::error::Result;
use crate::device::job::{Arg, uint};
use crate::device::{DeviceBuffer, Job, PinnedBuffer};
use crate::plan::{Action, KernelCall, Plan, Slot, Step, ValuePlace};
use crate::runtime::budget::Lease;

const GROUP: usize = 128;
const REDUCTION_GROUP: usize = 512;

/// The second axis of a launch is not portable beyond this.
const MAX_STEPS: usize = 65_535;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// These come first. One in imported memory has a launch of its own, so it names its item.
    Frame {
        imported: Option<usize>,
        size_class: u32,
    },
    /// Every step of a launch gets as many items as its largest, so very different sizes stay apart.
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

/// One step of one sample. They sort into the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    wave: u32,
    kind: Kind,
    item: usize,
    step: usize,
    pixels: usize,
}

impl Task {
    fn new(item: usize, plan: &Plan, step: usize) -> Self {
        let Step { action, outputs, wave, .. } = &plan.steps[step];
        let pixels = plan.values[outputs.start].window.size().area();
        let kind = match action {
            Action::BuiltIn(step) => Kind::BuiltIn {
                kernel: step.kernel(),
                is_reduction: step.is_reduction(),
                size_class: pixels.ilog2() / 2,
            },
            &Action::Kernel(KernelCall { kernel, global, local, .. }) => {
                Kind::Users { kernel, global, local }
            }
            Action::Host(_) => Kind::Host,
        };
        Self { wave: *wave, kind, item, step, pixels }
    }

    fn of_frame(item: usize, frame: &Conversion, step: usize) -> Self {
        let pixels = frame.region.size().area();
        let kind =
            Kind::Frame { imported: frame.loan.as_ref().map(|_| item), size_class: pixels.ilog2() / 2 };
        Self { wave: 0, kind, item, step, pixels }
    }
}

/// A call of a user's operator that is due.
pub struct HostTask {
    pub item: usize,
    pub step: usize,
    /// Where its inputs and then its results lie in the pinned buffer.
    pub values: Vec<(Slot, Range<usize>)>,
}

pub struct Launches<'a> {
    pub slice: &'a Slice,
    /// For each item, unless the host has failed it.
    pub plans: Vec<Option<&'a Plan>>,
    pub kernels: &'a Kernels,
    pub pinned: &'a Arc<Lease<PinnedBuffer>>,
    pub work: &'a Arc<Lease<DeviceBuffer>>,
    pub pictures: &'a Arc<Lease<DeviceBuffer>>,
}

/// The steps that are still to run.
pub struct Agenda {
    tasks: Vec<Task>,
    done: usize,
}

impl Launches<'_> {
    fn plan(&self, item: usize) -> &Plan {
        self.plans[item].expect("only items with a plan have tasks")
    }

    /// Adds the upload and the decoding.
    ///
    /// # Safety
    /// Nothing else uses the pinned buffer until the job is dropped.
    pub unsafe fn begin(&self, job: &mut Job) -> Agenda {
        let mut tasks = Vec::with_capacity(self.plans.len());
        for (item, plan) in
            self.plans.iter().enumerate().filter(|(item, _)| self.slice.items[*item].route != Route::Finished)
        {
            let Some(plan) = plan else { continue };
            tasks.extend((0..plan.steps.len()).map(|step| Task::new(item, plan, step)));
            let frames = self.slice.items[item].frames.iter().zip(plan.steps.len()..);
            tasks.extend(frames.map(|(frame, step)| Task::of_frame(item, frame, step)));
        }
        tasks.sort_unstable();
        // SAFETY: passed on to the caller.
        for (offset, task) in unsafe { self.pinned.get_mut::<u32>(self.slice.list()) }.iter_mut().zip(&tasks)
        {
            *offset = (self.slice.upload_of(task.item).start + task.step * size_of::<StepRecord>()) as u32;
        }
        // SAFETY: passed on to the caller.
        unsafe { job.upload(self.pinned, 0..self.slice.upload_bytes(), self.work, 0) };
        if let Some(decoder) = self.kernels.jpeg.as_ref().filter(|_| !self.slice.entries().is_empty()) {
            decoder.enqueue(
                job,
                self.work,
                self.slice.entries().len() / size_of::<Entry>(),
                self.slice.groups,
            );
        }
        Agenda { tasks, done: 0 }
    }

    /// Adds the steps up to the next ones on the host, and gives those. The first round also brings the
    /// entries back.
    ///
    /// # Safety
    /// As for [`Launches::begin`].
    pub unsafe fn round(&self, job: &mut Job, agenda: &mut Agenda) -> Result<Vec<HostTask>> {
        let (is_first, mut calls) = (agenda.done == 0, Vec::new());
        for tasks in agenda.tasks[agenda.done..].chunk_by(|a, b| (a.wave, a.kind) == (b.wave, b.kind)) {
            for (first, tasks) in (agenda.done..).step_by(MAX_STEPS).zip(tasks.chunks(MAX_STEPS)) {
                let list = uint(self.slice.list().start + 4 * first);
                match tasks[0].kind {
                    Kind::Frame { imported, .. } => self.convert(job, imported, tasks, list),
                    Kind::BuiltIn { kernel, is_reduction, .. } => {
                        self.launch(job, kernel, is_reduction, tasks, list)
                    }
                    Kind::Users { kernel, .. } => {
                        self.launch_users(job, &self.kernels.users[kernel], tasks, list)?
                    }
                    // SAFETY: passed on to the caller.
                    Kind::Host => calls.extend(tasks.iter().map(|task| unsafe { self.fetch(job, task) })),
                }
            }
            agenda.done += tasks.len();
            if !calls.is_empty() {
                break;
            }
        }
        if is_first {
            // SAFETY: passed on to the caller.
            unsafe { job.download(self.pinned, self.slice.entries(), self.work, 0) };
        }
        Ok(calls)
    }

    /// `list` is where the offsets of the tasks' steps are.
    fn launch(&self, job: &mut Job, kernel: usize, is_reduction: bool, tasks: &[Task], list: Arg) {
        let args = vec![job.buffer(self.work), job.buffer(self.pictures), list];
        let most = tasks.iter().map(|task| task.pixels).max().unwrap_or(0);
        let (items, group) = if is_reduction { (1, REDUCTION_GROUP) } else { (most, GROUP) };
        job.launch(&self.kernels.steps[kernel], args, [items, tasks.len()], group);
    }

    fn convert(&self, job: &mut Job, imported: Option<usize>, tasks: &[Task], list: Arg) {
        let loan = imported.and_then(|item| self.slice.items[item].frames[0].loan.as_ref());
        let planes = match loan {
            Some(loan) => job.borrowed(loan),
            None => job.buffer(self.work),
        };
        let args = vec![job.buffer(self.work), job.buffer(self.pictures), list, planes];
        let most = tasks.iter().map(|task| task.pixels).max().unwrap_or(0);
        job.launch(&self.kernels.frame, args, [most, tasks.len()], GROUP);
    }

    fn launch_users(
        &self,
        job: &mut Job,
        launcher: &UserKernelLauncher,
        tasks: &[Task],
        list: Arg,
    ) -> Result<()> {
        let call = |task: &Task| match &self.plan(task.item).steps[task.step] {
            step @ Step { action: Action::Kernel(call), .. } => (step, call),
            _ => unreachable!("the task's kind is that of its step"),
        };
        if launcher.launch_run(job, self.work, list, tasks.len(), call(&tasks[0]).1) {
            return Ok(());
        }
        tasks.iter().try_for_each(|task| {
            let (step, call) = call(task);
            let slots = step.inputs.iter().copied().chain(step.outputs.clone());
            launcher.launch(job, self.work, slots.map(|slot| self.bytes_of(task.item, slot)), call)
        })
    }

    /// Where a value of a user's operator lies in the work buffer.
    fn bytes_of(&self, item: usize, slot: Slot) -> Range<usize> {
        let (plan, value) = (self.plan(item), &self.plan(item).values[slot]);
        let ValuePlace::Arena(offset) = value.place else {
            unreachable!("a user's operator works in the arena")
        };
        let start = self.slice.arena_of(item, plan) + offset;
        start..start + value.shape.stored_bytes()
    }

    /// Downloads the inputs of a call on the host.
    ///
    /// # Safety
    /// As for [`Launches::begin`].
    unsafe fn fetch(&self, job: &mut Job, &Task { item, step: number, .. }: &Task) -> HostTask {
        let (plan, step) = (self.plan(item), &self.plan(item).steps[number]);
        let start = self.slice.exchange_of(item, plan, number);
        let placed = |(slot, place): (Slot, Range<usize>)| {
            (slot, start + place.start..start + place.start + self.bytes_of(item, slot).len())
        };
        let values: Vec<_> = exchanged(plan, step).map(placed).collect();
        for (slot, place) in &values[..step.inputs.len()] {
            // SAFETY: passed on to the caller.
            unsafe { job.download(self.pinned, place.clone(), self.work, self.bytes_of(item, *slot).start) };
        }
        HostTask { item, step: number, values }
    }

    /// Sends the results of a call on the host to the device.
    ///
    /// # Safety
    /// As for [`Launches::begin`].
    pub unsafe fn resume(&self, job: &mut Job, task: &HostTask) {
        for (slot, place) in &task.values[self.plan(task.item).steps[task.step].inputs.len()..] {
            // SAFETY: passed on to the caller.
            unsafe {
                job.upload(self.pinned, place.clone(), self.work, self.bytes_of(task.item, *slot).start)
            };
        }
    }
}
