//! Augmenting on a device, in slices that fit the staging memory.

use std::sync::Arc;
use std::time::Instant;

use super::settle;
use super::staging::{Part, choose};
use crate::error::Result;
use crate::gpu::slice::{Entry, Route};
use crate::gpu::{DeviceBuffer, Job, OnDevice, Pinned};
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

/// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
pub async fn render(
    engine: &Arc<Engine>,
    gpu: &Gpu,
    work: &mut Work,
    portion: Arc<Portion>,
    pictures: &Arc<Lease<DeviceBuffer>>,
) -> Result<()> {
    let mut turns: Vec<Turn> = (0..portion.samples.len()).map(|index| (index, None)).collect();
    // What the device gives up has a second turn, in which the CPU decodes it and gives the verdict.
    while !turns.is_empty() {
        let mut part = Part::new(&portion);
        for (index, refusal) in std::mem::take(&mut turns) {
            let sample = &portion.samples[index];
            let number = work.sequence * engine.demand.rows as u64 + sample.row as u64;
            match choose(engine, gpu, &portion, sample, number, refusal) {
                Ok(choice) => {
                    while !part.push(index, choice, engine.shares.max_slice / SLICES_SIDE_BY_SIDE) {
                        let full = std::mem::replace(&mut part, Part::new(&portion));
                        turns.extend(run(engine, gpu, work, full, pictures, false).await?);
                    }
                }
                Err(failure) => _ = work.failures.insert(sample.row, failure),
            }
        }
        if part.len() > 0 {
            let is_last = turns.is_empty() && work.unread.is_empty() && work.large.is_empty();
            turns.extend(run(engine, gpu, work, part, pictures, is_last).await?);
        }
    }
    Ok(())
}

/// Runs one slice, and gives the samples that the device gave up.
async fn run(
    engine: &Arc<Engine>,
    gpu: &Gpu,
    work: &mut Work,
    part: Part,
    pictures: &Arc<Lease<DeviceBuffer>>,
    is_last: bool,
) -> Result<Vec<Turn>> {
    let (part, shares) = (Arc::new(part), &engine.shares);
    let (slice, route) = (&part.slice, |item: usize| part.slice.items[item].route);
    let pinned = Arc::new(shares.staging.lease(&Pinned(&gpu.client), slice.upload_bytes() as u64).await?);
    let task = {
        let (engine, part, pinned, sizes) =
            (engine.clone(), part.clone(), pinned.clone(), work.sizes.clone());
        // SAFETY: each item has one task, and the upload has not begun.
        move |item: usize| part.fill(&engine, item, unsafe { part.slice.writer(item, &pinned) }, &sizes)
    };
    let only_copies = (0..part.len()).all(|item| route(item) == Route::Coded);
    let outcomes =
        engine.workers.map(work.sequence, part.len(), if only_copies { COPY_GRAIN } else { 1 }, task).await;
    let mut coded = Vec::with_capacity(part.len());
    for (item, outcome) in outcomes.into_iter().enumerate() {
        match part.reason(item) {
            None if outcome.is_ok() => coded.push(item),
            reason => settle(engine, work, part.sample(item).row, outcome, reason)?,
        }
    }

    let bytes = shares.device_staging.size_class(slice.bytes()).min(shares.max_slice);
    let buffer =
        shares.device_staging.reserve(bytes).await.take(&OnDevice(gpu.client.device()), bytes).await?;
    let mut job = Job::default();
    // SAFETY: the pool is done with the pinned buffer, and it is next read once the job is gone.
    unsafe { slice.enqueue(&mut job, &gpu.kernels, &pinned, &Arc::new(buffer), pictures) };
    for item in (0..part.len()).filter(|&item| route(item) == Route::Finished) {
        let mut from = slice.upload_of(item).start;
        for view in 0..work.sizes.len() {
            let target = engine.demand.picture(&work.sizes, view, part.sample(item).row);
            // SAFETY: as above.
            unsafe { job.upload(&pinned, from..from + target.len(), pictures, target.start) };
            from += Carver::bytes::<u8>(target.len());
        }
    }
    // Each submission takes time from a model that trains on the same card. So where nothing needs
    // rearranging, the outputs are written by this job too, and again only if it gives a sample up.
    if is_last && work.is_whole() {
        output::write_on_device(engine, gpu, work, pictures, &mut job).await?;
    }
    let start = Instant::now();
    engine.run(gpu, job).await?;
    if !coded.is_empty() {
        engine
            .balance
            .note_job(start.elapsed(), (0..part.len()).map(|item| part.sample(item).file.len()).sum());
    }

    // SAFETY: the job is gone.
    let entries = unsafe { pinned.get::<Entry>(slice.entries()) };
    let given_up: Vec<_> =
        coded.iter().filter_map(|&item| Some((part.index(item), Some(entries[item].refusal()?)))).collect();
    engine.counters.tally.lock().decoded_on_device += (coded.len() - given_up.len()) as u64;
    Ok(given_up)
}
