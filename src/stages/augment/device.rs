//! Augmenting on a device, in slices that fit the staging memory.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use super::staging::{IDLE_CORES, StagedSlice, choose};
use crate::base::error::Result;
use crate::device::{DeviceAllocator, DeviceBuffer, Job, PinnedAllocator, PinnedBuffer};
use crate::exec::cpu;
use crate::exec::device::launches::{HostTask, Launches};
use crate::exec::device::slice::{Entry, Route};
use crate::plan::Action;
use crate::runtime::budget::Lease;
use crate::runtime::host::Carver;
use crate::stages::output;
use crate::stages::session::{DeviceSession, Gpu};
use crate::stages::work::{ReadRound, Work};

/// Slices of several batches are under way at once, so each takes only a part of the staging memory.
const SLICES_SIDE_BY_SIDE: u64 = 8;

/// Files that one thread copies at a time, where it has none to decode.
const COPY_GRAIN: usize = 16;

/// A sample's index in its round of reads, and why the device has given it up if it has.
type Turn = (usize, Option<&'static str>);

/// One batch on one device.
pub struct Renderer<'a> {
    pub session: &'a Arc<DeviceSession>,
    pub gpu: &'a Gpu,
    pub work: &'a mut Work,
    pub pictures: &'a Arc<Lease<DeviceBuffer>>,
}

impl Renderer<'_> {
    /// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
    pub async fn render(&mut self, round: Arc<ReadRound>, is_last_phase: bool) -> Result<()> {
        let mut turns: Vec<Turn> = (0..round.samples.len()).map(|index| (index, None)).collect();
        // What the device gives up has a second turn, in which the CPU decodes it and gives the verdict.
        while !turns.is_empty() {
            let mut staged = StagedSlice::new(&round);
            for (index, refusal) in std::mem::take(&mut turns) {
                let sample = &round.samples[index];
                let number =
                    self.work.sequence * self.work.compiled.footprint.rows as u64 + sample.row as u64;
                match choose(self.session, self.gpu, &round, sample, number, refusal) {
                    Ok(choice) => {
                        while !staged.push(
                            index,
                            &choice,
                            self.session.budgets.max_slice / SLICES_SIDE_BY_SIDE,
                        ) {
                            turns.extend(
                                self.run(std::mem::replace(&mut staged, StagedSlice::new(&round)), false)
                                    .await?,
                            );
                        }
                    }
                    Err(failure) => self.work.fail(sample.row, failure)?,
                }
            }
            if staged.len() > 0 {
                let is_last = is_last_phase
                    && turns.is_empty()
                    && self.work.unread.is_empty()
                    && self.work.large.is_empty();
                turns.extend(self.run(staged, is_last).await?);
            }
        }
        Ok(())
    }

    /// Runs one slice, and gives the samples that the device gave up.
    async fn run(&mut self, staged: StagedSlice, is_last: bool) -> Result<Vec<Turn>> {
        let (session, gpu, staged) = (self.session, self.gpu, Arc::new(staged));
        let (slice, budgets) = (&staged.slice, &session.budgets);
        let _upload = session.uploads.admit(&staged).await;
        let pinned =
            Arc::new(budgets.staging.lease(&PinnedAllocator(&gpu.client), slice.pinned_bytes()).await?);
        self.fill(&staged, &pinned).await?;

        let bytes = budgets.device_staging.size_class(slice.bytes()).min(budgets.max_slice);
        let buffer = Arc::new(
            budgets.device_staging.reserve(bytes).await.take(&DeviceAllocator(&gpu.client), bytes).await?,
        );
        let plans = (0..staged.len())
            .map(|item| self.is_good(&staged, item).then(|| &staged.sample(item).plan))
            .collect();
        let launches = Launches {
            slice,
            plans,
            kernels: &gpu.kernels,
            pinned: &pinned,
            work: &buffer,
            pictures: self.pictures,
        };
        let (mut job, start) = (Job::default(), Instant::now());
        // SAFETY: here and below, the pool and the device take turns with the pinned buffer.
        let mut agenda = unsafe { launches.begin(&mut job) };
        loop {
            // SAFETY: as above.
            let calls = unsafe { launches.round(&mut job, &mut agenda) }?;
            if calls.is_empty() {
                break;
            }
            session.run(gpu, std::mem::take(&mut job)).await?;
            for call in self.call(&staged, &pinned, calls).await?.iter() {
                // SAFETY: as above.
                unsafe { launches.resume(&mut job, call) };
            }
        }
        for item in (0..staged.len()).filter(|&item| slice.items[item].route == Route::Finished) {
            let (sample, mut from) = (staged.sample(item), slice.upload_of(item).start);
            for view in &sample.plan.views {
                let target = self.work.layout.of_row(sample.row, view);
                // SAFETY: as above.
                unsafe { job.upload(&pinned, from..from + target.len(), self.pictures, target.start) };
                from += Carver::bytes::<u8>(target.len());
            }
        }
        // Each submission takes time from a model that trains on the same card. So where nothing needs
        // rearranging, the outputs are written by this job too, and again only if it gives a sample up.
        if is_last && self.work.is_whole() {
            output::write_on_device(session, gpu, self.work, self.pictures, &mut job).await?;
        }
        session.run(gpu, job).await?;

        let coded: Vec<_> = (0..staged.len())
            .filter(|&item| !slice.items[item].entries.is_empty() && self.is_good(&staged, item))
            .collect();
        if !coded.is_empty() {
            session
                .balance
                .note_job(start.elapsed(), (0..staged.len()).map(|item| staged.sample(item).bytes()).sum());
        }
        let given_up: Vec<_> = coded
            .iter()
            .filter_map(|&item| Some((staged.index(item), Some(refusal(&staged, &pinned, item)?))))
            .collect();
        session.counters.tally.lock().decoded_on_device += (coded.len() - given_up.len()) as u64;
        Ok(given_up)
    }

    fn is_good(&self, staged: &StagedSlice, item: usize) -> bool {
        !self.work.failures.contains_key(&staged.sample(item).row)
    }

    /// Writes the upload on the CPU pool.
    async fn fill(&mut self, staged: &Arc<StagedSlice>, pinned: &Arc<Lease<PinnedBuffer>>) -> Result<()> {
        let task = {
            let (session, staged, pinned) = (self.session.clone(), staged.clone(), pinned.clone());
            let layout = self.work.layout.clone();
            move |item: usize, scratch: &mut [u8]| {
                // SAFETY: each item has one task, and the upload has not begun.
                let writer = unsafe { staged.slice.writer(item, &staged.sample(item).plan, &pinned) };
                let start = (staged.reason(item) == Some(IDLE_CORES)).then(Instant::now);
                let outcome = staged.fill(&session, item, writer, &layout, scratch);
                start.inspect(|start| {
                    session.balance.note_decode(start.elapsed(), staged.sample(item).bytes())
                });
                outcome
            }
        };
        let only_copies = (0..staged.len())
            .all(|item| staged.reason(item).is_none() || staged.sample(item).images.is_empty());
        let (grain, items) = (if only_copies { COPY_GRAIN } else { 1 }, staged.clone());
        let needs = move |item: usize| items.needs(item);
        let outcomes =
            self.session.map_with_scratch(self.work.sequence, staged.len(), grain, needs, task).await;
        let mut outcomes = outcomes.into_iter().enumerate();
        outcomes.try_for_each(|(item, outcome)| {
            settle(self.session, self.work, staged.sample(item), outcome, staged.reason(item))
        })
    }

    /// Runs users' operators on the CPU pool, for the samples whose pixels are sound. Gives those calls.
    async fn call(
        &mut self,
        staged: &Arc<StagedSlice>,
        pinned: &Arc<Lease<PinnedBuffer>>,
        calls: Vec<HostTask>,
    ) -> Result<Arc<[HostTask]>> {
        let is_sound =
            |call: &HostTask| self.is_good(staged, call.item) && refusal(staged, pinned, call.item).is_none();
        let calls: Arc<[_]> = calls.into_iter().filter(is_sound).collect();
        let task = {
            let (session, staged, pinned, calls) =
                (self.session.clone(), staged.clone(), pinned.clone(), calls.clone());
            move |at: usize| {
                let plan = &staged.sample(calls[at].item).plan;
                let step = &plan.steps[calls[at].step];
                let Action::Host(call) = &step.action else { unreachable!("only such steps are calls") };
                let (inputs, results) = calls[at].values.split_at(step.inputs.len());
                // SAFETY: no job has the buffer now, and each value has a place of its own.
                let (inputs, results) = unsafe {
                    (
                        inputs
                            .iter()
                            .map(|(slot, place)| (&plan.values[*slot].shape, pinned.get(place.clone()))),
                        results
                            .iter()
                            .map(|(slot, place)| (&plan.values[*slot].shape, pinned.get_mut(place.clone()))),
                    )
                };
                session.counters.process.measure(|| cpu::call(call, inputs, results))
            }
        };
        for (call, outcome) in
            calls.iter().zip(self.session.workers.map(self.work.sequence, calls.len(), 1, task).await)
        {
            settle(self.session, self.work, staged.sample(call.item), outcome, None)?;
        }
        Ok(calls)
    }
}

/// Between jobs, once the first has run: why the device gave an item up, if it did.
fn refusal(staged: &StagedSlice, pinned: &PinnedBuffer, item: usize) -> Option<&'static str> {
    // SAFETY: only jobs write to the entries after they are filled.
    let entries = unsafe { pinned.get::<Entry>(staged.slice.entries()) };
    entries[staged.slice.items[item].entries.clone()].iter().find_map(Entry::refusal)
}
