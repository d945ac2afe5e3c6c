//! Augmenting on a device, in slices that fit the staging memory.

use std::sync::Arc;

use super::host::{render_sample, with_scratch};
use super::settle;
use crate::error::Result;
use crate::geometry::{Pixel, Size};
use crate::gpu::slice::{Entry, Extent, Route, Slice};
use crate::gpu::{DeviceBuffer, Job, OnDevice, Pinned, PinnedBuffer};
use crate::runtime::budget::Lease;
use crate::runtime::host::Carver;
use crate::stages::engine::{Engine, Gpu};
use crate::stages::output;
use crate::stages::reader::too_large;
use crate::stages::work::{Portion, Sample, Work};

/// Slices of several batches are under way at once, so each takes only a part of the staging memory.
const SLICES_SIDE_BY_SIDE: u64 = 4;

/// A slice with the samples that it is for.
struct Part {
    slice: Slice,
    portion: Arc<Portion>,
    /// For each item, its index in the portion.
    samples: Vec<usize>,
}

impl Part {
    fn sample(&self, item: usize) -> &Sample {
        &self.portion.samples[self.samples[item]]
    }
}

/// One batch's slices run one after another: OpenCL lets only one queue at a time write to a buffer.
pub async fn render(
    engine: &Arc<Engine>,
    gpu: &Gpu,
    work: &mut Work,
    portion: Arc<Portion>,
    pictures: &Arc<Lease<DeviceBuffer>>,
) -> Result<()> {
    let limit = engine.shares.max_slice;
    let empty = || Part { slice: Slice::default(), portion: portion.clone(), samples: Vec::new() };
    let mut part = empty();
    for (index, Sample { row, plan, .. }) in portion.samples.iter().enumerate() {
        let mut routes =
            [Route::Region, Route::Finished].into_iter().map(|route| (route, Extent::new(plan, route)));
        let Some((route, extent)) = routes.find(|(_, extent)| extent.alone() <= limit) else {
            work.failures.insert(*row, too_large("its upload", Extent::new(plan, Route::Finished).alone()));
            continue;
        };
        while !part.slice.push(plan, route, extent, limit / SLICES_SIDE_BY_SIDE) {
            run(engine, gpu, work, std::mem::replace(&mut part, empty()), pictures, false).await?;
        }
        part.samples.push(index);
    }
    if part.samples.is_empty() {
        return Ok(());
    }
    let is_last = work.unread.is_empty() && work.large.is_empty();
    run(engine, gpu, work, part, pictures, is_last).await
}

async fn run(
    engine: &Arc<Engine>,
    gpu: &Gpu,
    work: &mut Work,
    part: Part,
    pictures: &Arc<Lease<DeviceBuffer>>,
    is_last: bool,
) -> Result<()> {
    let (part, shares) = (Arc::new(part), &engine.shares);
    let pinned =
        Arc::new(shares.staging.lease(&Pinned(&gpu.client), part.slice.upload_bytes() as u64).await?);
    let task = {
        let (engine, part, pinned, sizes) =
            (engine.clone(), part.clone(), pinned.clone(), work.sizes.clone());
        move |item: usize| prepare(&engine, &part, item, &pinned, &sizes)
    };
    for (item, outcome) in
        engine.workers.map(work.sequence, part.samples.len(), 1, task).await.into_iter().enumerate()
    {
        settle(engine, work, part.sample(item).row, outcome)?;
    }

    let bytes = shares.device_staging.size_class(part.slice.bytes()).min(shares.max_slice);
    let buffer =
        shares.device_staging.reserve(bytes).await.take(&OnDevice(gpu.client.device()), bytes).await?;
    let mut job = Job::default();
    // SAFETY: the pool is done with the pinned buffer, and its lease ends only with the job.
    unsafe { part.slice.enqueue(&mut job, &gpu.kernels, &pinned, &Arc::new(buffer), pictures) };
    for item in (0..part.samples.len()).filter(|&item| part.slice.items[item].route == Route::Finished) {
        let [_, mut from] = part.slice.parts(item);
        for view in 0..work.sizes.len() {
            let target = engine.demand.picture(&work.sizes, view, part.sample(item).row);
            // SAFETY: as above.
            unsafe { job.upload(&pinned, from.start..from.start + target.len(), pictures, target.start) };
            from.start += Carver::bytes::<u8>(target.len());
        }
    }
    // Each submission takes time from a model that trains on the same card. So where nothing needs
    // rearranging, the outputs are written by this job too.
    if is_last && work.is_whole() {
        output::write_on_device(engine, gpu, work, pictures, &mut job).await?;
    }
    engine.run(gpu, job).await
}

/// Fills one sample's part of the pinned buffer.
fn prepare(engine: &Engine, part: &Part, item: usize, pinned: &PinnedBuffer, sizes: &[Size]) -> Result<()> {
    let sample @ Sample { row, header, plan, .. } = part.sample(item);
    let (file, [entry, upload]) = (part.portion.file(sample), part.slice.parts(item));
    // SAFETY: the parts of different items do not overlap, and the upload has not begun.
    let (entry, mut upload) =
        unsafe { (&mut pinned.get_mut::<Entry>(entry)[0], Carver(pinned.get_mut(upload))) };
    // The kernels pass over a sample with no steps.
    *entry = Entry::default();
    if part.slice.items[item].route == Route::Finished {
        return render_sample(engine, file, sample, sizes.iter().map(|size| upload.take(size.area())));
    }
    let targets = (0..sizes.len()).map(|view| engine.demand.first_pixel(sizes, view, *row));
    let described = engine.counters.process.measure(|| part.slice.describe(item, plan, targets, &mut upload));
    let region = upload.take::<Pixel>(plan.region.size().area());
    with_scratch(engine, header.needs(file.len(), plan.region), |scratch| {
        engine.counters.decode.measure(|| {
            header.decode(file, plan.region, scratch, &mut |rows| {
                let len = rows.size.area();
                region[rows.first * rows.size.width..][..len].copy_from_slice(&rows.pixels[..len]);
            })
        })
    })?;
    *entry = described;
    Ok(())
}
