//! Augmenting on a device, in slices that fit the staging memory.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use super::staging::{IDLE_CORES, Part, choose};
use crate::base::error::Result;
use crate::device::{DeviceBuffer, Job, OnDevice, Pinned, PinnedBuffer};
use crate::exec::cpu;
use crate::exec::device::launches::{HostTask, Launches};
use crate::exec::device::slice::{Entry, Route};
use crate::plan::Action;
use crate::runtime::budget::Lease;
use crate::runtime::host::Carver;
use crate::stages::engine::{Engine, Gpu};
use crate::stages::output;
use crate::stages::work::{Portion, Work};

/// Slices of several batches are under way at once, so each takes only a part of the staging memory.
const SLICES_SIDE_BY_SIDE: u64 = 8;

/// Files that one thread copies at a time, where it has none to decode.
const COPY_GRAIN: usize = 16;

/// A sample's index in its portion, and why the device has given it up if it has.
type Turn = (usize, Option<&'static str>);

/// One batch on one device.
pub struct Renderer<'a> {
    pub engine: &'a Arc<Engine>,
    pub gpu: &'a Gpu,
    pub work: &'a mut Work,
    pub pictures: &'a Arc<Lease<DeviceBuffer>>,
}

impl Renderer<'_> {
    /// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
    pub async fn render(&mut self, portion: Arc<Portion>, is_last_phase: bool) -> Result<()> {
        let mut turns: Vec<Turn> = (0..portion.samples.len()).map(|index| (index, None)).collect();
        // What the device gives up has a second turn, in which the CPU decodes it and gives the verdict.
        while !turns.is_empty() {
            let mut part = Part::new(&portion);
            for (index, refusal) in std::mem::take(&mut turns) {
                let sample = &portion.samples[index];
                let number = self.work.sequence * self.work.version.demand.rows as u64 + sample.row as u64;
                match choose(self.engine, self.gpu, &portion, sample, number, refusal) {
                    Ok(choice) => {
                        while !part.push(index, &choice, self.engine.shares.max_slice / SLICES_SIDE_BY_SIDE) {
                            turns.extend(
                                self.run(std::mem::replace(&mut part, Part::new(&portion)), false).await?,
                            );
                        }
                    }
                    Err(failure) => self.work.fail(sample.row, failure)?,
                }
            }
            if part.len() > 0 {
                let is_last = is_last_phase
                    && turns.is_empty()
                    && self.work.unread.is_empty()
                    && self.work.large.is_empty();
                turns.extend(self.run(part, is_last).await?);
            }
        }
        Ok(())
    }

    /// Runs one slice, and gives the samples that the device gave up.
    async fn run(&mut self, part: Part, is_last: bool) -> Result<Vec<Turn>> {
        let (engine, gpu, part) = (self.engine, self.gpu, Arc::new(part));
        let (slice, shares) = (&part.slice, &engine.shares);
        let _upload = engine.uploads.admit(&part).await;
        let pinned = Arc::new(shares.staging.lease(&Pinned(&gpu.client), slice.pinned_bytes()).await?);
        self.fill(&part, &pinned).await?;

        let bytes = shares.device_staging.size_class(slice.bytes()).min(shares.max_slice);
        let buffer = Arc::new(
            shares.device_staging.reserve(bytes).await.take(&OnDevice(gpu.client.device()), bytes).await?,
        );
        let plans =
            (0..part.len()).map(|item| self.is_good(&part, item).then(|| &part.sample(item).plan)).collect();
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
            engine.run(gpu, std::mem::take(&mut job)).await?;
            for call in self.call(&part, &pinned, calls).await?.iter() {
                // SAFETY: as above.
                unsafe { launches.resume(&mut job, call) };
            }
        }
        for item in (0..part.len()).filter(|&item| slice.items[item].route == Route::Finished) {
            let (sample, mut from) = (part.sample(item), slice.upload_of(item).start);
            for view in &sample.plan.views {
                let target = self.work.gallery.of_row(sample.row, view);
                // SAFETY: as above.
                unsafe { job.upload(&pinned, from..from + target.len(), self.pictures, target.start) };
                from += Carver::bytes::<u8>(target.len());
            }
        }
        // Each submission takes time from a model that trains on the same card. So where nothing needs
        // rearranging, the outputs are written by this job too, and again only if it gives a sample up.
        if is_last && self.work.is_whole() {
            output::write_on_device(engine, gpu, self.work, self.pictures, &mut job).await?;
        }
        engine.run(gpu, job).await?;

        let coded: Vec<_> = (0..part.len())
            .filter(|&item| !slice.items[item].entries.is_empty() && self.is_good(&part, item))
            .collect();
        if !coded.is_empty() {
            engine
                .balance
                .note_job(start.elapsed(), (0..part.len()).map(|item| part.sample(item).bytes()).sum());
        }
        let given_up: Vec<_> = coded
            .iter()
            .filter_map(|&item| Some((part.index(item), Some(refusal(&part, &pinned, item)?))))
            .collect();
        engine.counters.tally.lock().decoded_on_device += (coded.len() - given_up.len()) as u64;
        Ok(given_up)
    }

    fn is_good(&self, part: &Part, item: usize) -> bool {
        !self.work.failures.contains_key(&part.sample(item).row)
    }

    /// Writes the upload on the CPU pool.
    async fn fill(&mut self, part: &Arc<Part>, pinned: &Arc<Lease<PinnedBuffer>>) -> Result<()> {
        let task = {
            let (engine, part, pinned) = (self.engine.clone(), part.clone(), pinned.clone());
            let gallery = self.work.gallery.clone();
            move |item: usize, scratch: &mut [u8]| {
                // SAFETY: each item has one task, and the upload has not begun.
                let writer = unsafe { part.slice.writer(item, &part.sample(item).plan, &pinned) };
                let start = (part.reason(item) == Some(IDLE_CORES)).then(Instant::now);
                let outcome = part.fill(&engine, item, writer, &gallery, scratch);
                start.inspect(|start| engine.balance.note_decode(start.elapsed(), part.sample(item).bytes()));
                outcome
            }
        };
        let only_copies =
            (0..part.len()).all(|item| part.reason(item).is_none() || part.sample(item).images.is_empty());
        let (grain, items) = (if only_copies { COPY_GRAIN } else { 1 }, part.clone());
        let needs = move |item: usize| items.needs(item);
        let outcomes = self.engine.map_with_scratch(self.work.sequence, part.len(), grain, needs, task).await;
        let mut outcomes = outcomes.into_iter().enumerate();
        outcomes.try_for_each(|(item, outcome)| {
            settle(self.engine, self.work, part.sample(item), outcome, part.reason(item))
        })
    }

    /// Runs users' operators on the CPU pool, for the samples whose pixels are sound. Gives those calls.
    async fn call(
        &mut self,
        part: &Arc<Part>,
        pinned: &Arc<Lease<PinnedBuffer>>,
        calls: Vec<HostTask>,
    ) -> Result<Arc<[HostTask]>> {
        let is_sound =
            |call: &HostTask| self.is_good(part, call.item) && refusal(part, pinned, call.item).is_none();
        let calls: Arc<[_]> = calls.into_iter().filter(is_sound).collect();
        let task = {
            let (engine, part, pinned, calls) =
                (self.engine.clone(), part.clone(), pinned.clone(), calls.clone());
            move |at: usize| {
                let plan = &part.sample(calls[at].item).plan;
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
                engine.counters.process.measure(|| cpu::call(call, inputs, results))
            }
        };
        for (call, outcome) in
            calls.iter().zip(self.engine.workers.map(self.work.sequence, calls.len(), 1, task).await)
        {
            settle(self.engine, self.work, part.sample(call.item), outcome, None)?;
        }
        Ok(calls)
    }
}

/// Between jobs, once the first has run: why the device gave an item up, if it did.
fn refusal(part: &Part, pinned: &PinnedBuffer, item: usize) -> Option<&'static str> {
    // SAFETY: only jobs write to the entries after they are filled.
    let entries = unsafe { pinned.get::<Entry>(part.slice.entries()) };
    entries[part.slice.items[item].entries.clone()].iter().find_map(Entry::refusal)
}
