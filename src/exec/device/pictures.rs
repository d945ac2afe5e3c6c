//! Augments a batch on a device, in slices that fit the staging memory.

use std::sync::Arc;
use std::time::Instant;

use super::DeviceExecutor;
use super::launches::{HostTask, SliceCommands};
use super::outputs::OutputBuffers;
use super::route::Router;
use super::slice::Route;
use super::staging::StagedSlice;
use crate::base::error::Result;
use crate::device::{DeviceAllocator, DeviceBuffer, Job, PinnedAllocator, PinnedBuffer};
use crate::exec::{Executor, IndexMap, PlannedSample, RowFailures};
use crate::memory::BatchMemory;
use crate::runtime::budget::Lease;
use crate::runtime::host::BumpAllocator;
use crate::tensor::TensorStorage;

/// Slices of several batches are under way at once, so each takes only `max_slice` divided by this.
const SLICES_SIDE_BY_SIDE: u64 = 8;

/// A sample that is still to run: its index, and why the device gave it up if it has been tried.
type Attempt = (usize, Option<&'static str>);

/// One batch's pictures on a device, and the buffers of its outputs.
pub struct DevicePictures {
    executor: Arc<Executor>,
    device: Arc<DeviceExecutor>,
    sequence: u64,
    buffer: Arc<Lease<DeviceBuffer>>,
    /// Empty until the outputs are first written.
    outputs: Vec<OutputBuffers>,
    /// The index map with which the last job wrote the outputs, if it did.
    written: Option<IndexMap>,
}

impl DevicePictures {
    /// Takes the buffer for the pictures from the batch's `memory`.
    pub async fn new(
        executor: &Arc<Executor>,
        device: &Arc<DeviceExecutor>,
        sequence: u64,
        memory: &mut BatchMemory,
    ) -> Result<Self> {
        let bytes = memory.footprint.pictures(&memory.layout.shapes);
        let buffer = Arc::new(memory.device.take(&DeviceAllocator(&device.client), bytes).await?);
        let executor = executor.clone();
        let device = device.clone();
        Ok(Self { executor, device, sequence, buffer, outputs: Vec::new(), written: None })
    }

    /// Decodes the samples and runs their plans.
    ///
    /// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
    pub async fn render(
        &mut self,
        samples: Vec<PlannedSample>,
        memory: &mut BatchMemory,
        failures: &mut RowFailures,
        expected: Option<&IndexMap>,
    ) -> Result<()> {
        self.device.compile_for(&samples).await?;
        let samples = Arc::new(samples);
        let router = Router { executor: self.executor.clone(), device: self.device.clone() };
        let limit = self.executor.budgets.max_slice / SLICES_SIDE_BY_SIDE;
        let mut attempts: Vec<Attempt> = (0..samples.len()).map(|index| (index, None)).collect();
        // What the device gives up has a second attempt, in which the CPU decodes it and gives the verdict.
        while !attempts.is_empty() {
            let mut staged = StagedSlice::new(&router, &samples);
            for (index, refusal) in std::mem::take(&mut attempts) {
                let sample = &samples[index];
                let number = self.sequence * memory.footprint.rows as u64 + sample.row as u64;
                let choice = match sample.check_wanted().and_then(|()| router.choose(sample, number, refusal))
                {
                    Ok(choice) => choice,
                    Err(failure) => {
                        failures.fail(sample.row, failure)?;
                        continue;
                    }
                };
                while !staged.push(index, &choice, limit) {
                    let full = std::mem::replace(&mut staged, StagedSlice::new(&router, &samples));
                    attempts.extend(self.run_slice(full, memory, failures, None).await?);
                }
            }
            if staged.len() > 0 {
                let expected = expected.filter(|_| attempts.is_empty());
                attempts.extend(self.run_slice(staged, memory, failures, expected).await?);
            }
        }
        Ok(())
    }

    /// Runs one slice, and gives the samples that the device gave up. With an `expected` map, its last job writes the
    /// outputs too, unless a row has failed.
    async fn run_slice(
        &mut self,
        staged: StagedSlice,
        memory: &mut BatchMemory,
        failures: &mut RowFailures,
        expected: Option<&IndexMap>,
    ) -> Result<Vec<Attempt>> {
        let executor = self.executor.clone();
        let device = self.device.clone();
        let pictures = self.buffer.clone();
        let staged = Arc::new(staged);
        let budgets = &executor.budgets;
        let slice = &staged.slice;
        self.written = None;
        let _upload = executor.shared.uploads.admit(&staged).await;
        let client = &device.client;
        let pinned = client
            .unless_retired(budgets.staging.lease(&PinnedAllocator(client), slice.pinned_bytes()))
            .await??;
        let pinned = Arc::new(pinned);
        // SAFETY: the pinned buffer was just leased, and nothing else has it.
        unsafe { staged.fill(self.sequence, &pinned, &memory.layout, failures) }.await?;

        let bytes = budgets.device_staging.size_class(slice.bytes()).min(budgets.max_slice);
        let mut reservation = client.unless_retired(budgets.device_staging.reserve(bytes)).await?;
        let work = Arc::new(reservation.take(&DeviceAllocator(client), bytes).await?);
        let plans =
            staged.samples().map(|sample| (!failures.contains_key(&sample.row)).then_some(&sample.plan));
        let commands = SliceCommands {
            slice,
            plans: plans.collect(),
            kernels: &device.kernels,
            pinned: &pinned,
            work: &work,
            pictures: &pictures,
        };
        let mut job = Job::default();
        let start = Instant::now();
        // SAFETY: the pool has finished filling the pinned buffer, and only this job has it until the job has run.
        let mut pending = unsafe { commands.begin(&mut job) };
        loop {
            // SAFETY: only this job has the pinned buffer until the job has run.
            let calls = unsafe { commands.add_round(&mut job, &mut pending) }?;
            if calls.is_empty() {
                break;
            }
            self.run(std::mem::take(&mut job)).await?;
            // SAFETY: the job has ended, and the next begins only after these calls.
            let calls: Arc<[HostTask]> =
                unsafe { staged.run_host_tasks(self.sequence, &pinned, calls, failures) }.await?;
            for call in calls.iter() {
                // SAFETY: the pool has finished the calls, so only the new job has the pinned buffer.
                unsafe { commands.upload_results(&mut job, call) };
            }
        }
        for (member, sample) in
            staged.samples().enumerate().filter(|(member, _)| slice.members[*member].route == Route::Finished)
        {
            let mut from = slice.upload_of(member).start;
            for view in &sample.plan.views {
                let target = memory.layout.of_row(sample.row, view);
                // SAFETY: the pool has finished writing these pictures, and no command downloads over them.
                unsafe { job.upload(&pinned, from..from + target.len(), &pictures, target.start) };
                from += BumpAllocator::bytes::<u8>(target.len());
            }
        }
        if let Some(map) = expected.filter(|_| failures.is_empty()) {
            self.run_with_outputs(job, memory, map).await?;
        } else {
            self.run(job).await?;
        }
        // SAFETY: the slice's jobs have ended.
        Ok(unsafe { self.count_decodes(&staged, &pinned, failures, start) })
    }

    /// Counts the samples that the device has decoded since `start`, and gives those that it gave up.
    ///
    /// # Safety
    /// Nothing writes to `pinned`.
    unsafe fn count_decodes(
        &self,
        staged: &StagedSlice,
        pinned: &PinnedBuffer,
        failures: &RowFailures,
        start: Instant,
    ) -> Vec<Attempt> {
        let is_coded = |&member: &usize| {
            !staged.slice.members[member].entries.is_empty()
                && !failures.contains_key(&staged.sample(member).row)
        };
        let coded: Vec<_> = (0..staged.len()).filter(is_coded).collect();
        if !coded.is_empty() {
            let bytes = staged.samples().map(PlannedSample::file_bytes).sum();
            self.executor.shared.balance.record_job(start.elapsed(), bytes);
        }
        // SAFETY: the caller rules out writers.
        let attempt =
            |&member: &usize| Some((staged.index(member), Some(unsafe { staged.refusal(pinned, member) }?)));
        let given_up: Vec<_> = coded.iter().filter_map(attempt).collect();
        self.executor.shared.counters.tally.lock().decoded_on_device += (coded.len() - given_up.len()) as u64;
        given_up
    }

    /// Runs a job, and counts its times.
    async fn run(&self, job: Job) -> Result<()> {
        self.executor.shared.counters.count_job(&self.device.client.run(job).await?);
        Ok(())
    }

    /// Adds the writing of the outputs to a job, and runs it.
    async fn run_with_outputs(
        &mut self,
        mut job: Job,
        memory: &mut BatchMemory,
        map: &IndexMap,
    ) -> Result<()> {
        let outputs = &self.executor.shared.config.outputs;
        for output in &outputs[self.outputs.len()..] {
            let bytes = memory.footprint.tensor(output, &memory.layout.shapes);
            self.outputs.push(OutputBuffers::take(&self.device, output, memory, bytes).await?);
        }
        let has_room_for_bands = memory.layout.shapes.iter().any(|shape| shape.bands().is_some());
        let band_packer = match has_room_for_bands || map.pixels.iter().any(Option::is_some) {
            true => Some(self.device.band_packer().await?),
            false => None,
        };
        for (buffers, output) in self.outputs.iter().zip(outputs.iter().zip(&self.device.writers)) {
            // SAFETY: the job has ended when this returns. After an error or a cancellation the batch is dropped.
            unsafe { buffers.write(&mut job, output, band_packer, &self.buffer, memory, map) }?;
        }
        self.run(job).await?;
        self.written = Some(map.clone());
        Ok(())
    }

    /// Gives the elements of each output. They are written now, unless the last job wrote them with this `map`.
    pub async fn write_outputs(
        mut self,
        memory: &mut BatchMemory,
        map: IndexMap,
    ) -> Result<Vec<TensorStorage>> {
        if self.written.as_ref() != Some(&map) {
            self.run_with_outputs(Job::default(), memory, &map).await?;
        }
        Ok(self.outputs.into_iter().map(|buffers| buffers.into_storage(&self.device)).collect())
    }
}
