//! Augments a batch on a device, in slices that fit the staging memory.

use std::sync::Arc;
use std::time::Instant;

use super::DeviceExecutor;
use super::launches::{HostTask, Launches};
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

/// Slices of several batches are under way at once, so each takes only this part of the staging memory.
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
    pub async fn new(
        executor: &Arc<Executor>,
        device: &Arc<DeviceExecutor>,
        sequence: u64,
        memory: &mut BatchMemory,
    ) -> Result<Self> {
        let bytes = memory.footprint.pictures(&memory.layout.shapes);
        let buffer = Arc::new(memory.device.take(&DeviceAllocator(&device.client), bytes).await?);
        let (executor, device) = (executor.clone(), device.clone());
        Ok(Self { executor, device, sequence, buffer, outputs: Vec::new(), written: None })
    }

    /// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
    pub async fn render(
        &mut self,
        samples: Vec<PlannedSample>,
        memory: &mut BatchMemory,
        failures: &mut RowFailures,
        expected: Option<&IndexMap>,
    ) -> Result<()> {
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
                let choice = match router.choose(sample, number, refusal) {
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
        let (executor, device, pictures) = (self.executor.clone(), self.device.clone(), self.buffer.clone());
        let (staged, budgets) = (Arc::new(staged), &executor.budgets);
        let slice = &staged.slice;
        self.written = None;
        let _upload = executor.shared.uploads.admit(&staged).await;
        let pinned =
            Arc::new(budgets.staging.lease(&PinnedAllocator(&device.client), slice.pinned_bytes()).await?);
        // SAFETY: here and below, the pool and the device take turns with the pinned buffer.
        unsafe { staged.fill(self.sequence, &pinned, &memory.layout, failures) }.await?;

        let bytes = budgets.device_staging.size_class(slice.bytes()).min(budgets.max_slice);
        let mut reservation = budgets.device_staging.reserve(bytes).await;
        let work = Arc::new(reservation.take(&DeviceAllocator(&device.client), bytes).await?);
        let plans =
            staged.samples().map(|sample| (!failures.contains_key(&sample.row)).then_some(&sample.plan));
        let launches = Launches {
            slice,
            plans: plans.collect(),
            kernels: &device.kernels,
            pinned: &pinned,
            work: &work,
            pictures: &pictures,
        };
        let (mut job, start) = (Job::default(), Instant::now());
        // SAFETY: as above.
        let mut agenda = unsafe { launches.begin(&mut job) };
        loop {
            // SAFETY: as above.
            let calls = unsafe { launches.round(&mut job, &mut agenda) }?;
            if calls.is_empty() {
                break;
            }
            self.run(std::mem::take(&mut job)).await?;
            // SAFETY: as above.
            let calls: Arc<[HostTask]> =
                unsafe { staged.call(self.sequence, &pinned, calls, failures) }.await?;
            for call in calls.iter() {
                // SAFETY: as above.
                unsafe { launches.resume(&mut job, call) };
            }
        }
        for (item, sample) in
            staged.samples().enumerate().filter(|(item, _)| slice.items[*item].route == Route::Finished)
        {
            let mut from = slice.upload_of(item).start;
            for view in &sample.plan.views {
                let target = memory.layout.of_row(sample.row, view);
                // SAFETY: as above.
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
        let is_coded = |&item: &usize| {
            !staged.slice.items[item].entries.is_empty() && !failures.contains_key(&staged.sample(item).row)
        };
        let coded: Vec<_> = (0..staged.len()).filter(is_coded).collect();
        if !coded.is_empty() {
            let bytes = staged.samples().map(PlannedSample::file_bytes).sum();
            self.executor.shared.balance.note_job(start.elapsed(), bytes);
        }
        // SAFETY: passed on to the caller.
        let attempt =
            |&item: &usize| Some((staged.index(item), Some(unsafe { staged.refusal(pinned, item) }?)));
        let given_up: Vec<_> = coded.iter().filter_map(attempt).collect();
        self.executor.shared.counters.tally.lock().decoded_on_device += (coded.len() - given_up.len()) as u64;
        given_up
    }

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
            self.outputs.push(OutputBuffers::take(&self.device, output, memory).await?);
        }
        for (buffers, output) in self.outputs.iter().zip(outputs.iter().zip(&self.device.writers)) {
            // SAFETY: the job has ended when this returns. After an error or a cancellation the batch is dropped.
            unsafe { buffers.write(&mut job, output, &self.buffer, memory, map) }?;
        }
        self.run(job).await?;
        self.written = Some(map.clone());
        Ok(())
    }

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
