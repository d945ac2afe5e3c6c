//! The CPU's work on a slice: filling its upload, and running users' Rust operators between its jobs.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::launches::HostTask;
use super::route::{IDLE_CORES, RouteChoice, Router};
use super::slice::{Entry, Route, Slice, SourceRows, Writer};
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::base::pixel::Rgb8;
use crate::codec::{Coding, ScratchNeeds};
use crate::device::PinnedBuffer;
use crate::exec::host::{self, Encoded, Targets};
use crate::exec::{ExecutorShared, PlannedSample, RowFailures, SampleImage};
use crate::plan::{Action, BatchLayout};
use crate::runtime::budget::Lease;
use crate::runtime::host::BumpAllocator;

/// Files that one thread copies at a time, where it has none to decode.
const COPY_GRAIN: usize = 16;

/// Bounds the samples that the CPU has decoded or is decoding for the device.
///
/// Their pixels need large pinned buffers, and the driver is slow to allocate one. Without a bound, the batches that
/// are admitted meanwhile would each allocate another, although the cores can fill only one at a time.
pub struct UploadLimit {
    permits: Semaphore,
    samples: usize,
}

impl UploadLimit {
    pub fn new(rows: usize, threads: usize) -> Self {
        let samples = (3 * rows).max(4 * threads);
        Self { permits: Semaphore::new(samples), samples }
    }

    /// Call it before taking the slice's staging memory. A slice that the device decodes whole does not wait.
    pub(super) async fn admit(&self, staged: &StagedSlice) -> Option<SemaphorePermit<'_>> {
        let decoded = staged.items.iter().filter(|(_, reason)| reason.is_some()).count().min(self.samples);
        self.permits.acquire_many(NonZeroUsize::new(decoded)?.get() as u32).await.ok()
    }
}

/// A slice with the samples that it is for.
pub(super) struct StagedSlice {
    pub slice: Slice,
    router: Router,
    /// All that are rendered together, of which the slice has some.
    samples: Arc<Vec<PlannedSample>>,
    /// For each item of the slice, its index in `samples` and its [`RouteChoice::reason`].
    items: Vec<(usize, Option<&'static str>)>,
}

impl StagedSlice {
    pub fn new(router: &Router, samples: &Arc<Vec<PlannedSample>>) -> Self {
        Self { slice: Slice::default(), router: router.clone(), samples: samples.clone(), items: Vec::new() }
    }

    /// Adds a sample, unless the slice would outgrow `limit`.
    pub fn push(&mut self, index: usize, choice: &RouteChoice, limit: u64) -> bool {
        let is_taken = self.slice.push(&choice.extent, limit);
        if is_taken {
            self.items.push((index, choice.reason));
        }
        is_taken
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn index(&self, item: usize) -> usize {
        self.items[item].0
    }

    pub fn sample(&self, item: usize) -> &PlannedSample {
        &self.samples[self.index(item)]
    }

    pub fn samples(&self) -> impl Iterator<Item = &PlannedSample> {
        (0..self.len()).map(|item| self.sample(item))
    }

    fn shared(&self) -> &ExecutorShared {
        &self.router.executor.shared
    }

    /// Why the CPU decodes an item's images, if it does.
    fn reason(&self, item: usize) -> Option<&'static str> {
        self.items[item].1.filter(|_| !self.sample(item).images.is_empty())
    }

    /// Writes the upload on the CPU pool, where `sequence` is the batch's rank.
    ///
    /// # Safety
    /// Nothing else uses `pinned` until the pool has let go of it.
    pub async unsafe fn fill(
        self: &Arc<Self>,
        sequence: u64,
        pinned: &Arc<Lease<PinnedBuffer>>,
        layout: &Arc<BatchLayout>,
        failures: &mut RowFailures,
    ) -> Result<()> {
        let task = {
            let (staged, pinned, layout) = (self.clone(), pinned.clone(), layout.clone());
            move |item: usize, scratch: &mut [u8]| {
                // SAFETY: each item has one task, and the caller keeps all else away.
                let writer = unsafe { staged.slice.writer(item, &staged.sample(item).plan, &pinned) };
                let start = (staged.reason(item) == Some(IDLE_CORES)).then(Instant::now);
                let outcome = staged.fill_item(item, writer, &layout, scratch);
                if let Some(start) = start {
                    staged.shared().balance.note_decode(start.elapsed(), staged.sample(item).file_bytes());
                }
                outcome
            }
        };
        let only_copies = (0..self.len()).all(|item| self.reason(item).is_none());
        let grain = if only_copies { COPY_GRAIN } else { 1 };
        let staged = self.clone();
        let needs = move |item: usize| staged.needs(item);
        let outcomes = self.router.executor.map_with_scratch(sequence, self.len(), grain, needs, task).await;
        for (item, outcome) in outcomes.into_iter().enumerate() {
            match (outcome, self.reason(item)) {
                (Ok(()), None) => {}
                (Ok(()), Some(reason)) => self.shared().counters.count_cpu_decode(reason),
                (Err(error), _) => failures.fail(self.sample(item).row, error)?,
            }
        }
        Ok(())
    }

    /// The scratch memory that filling an item takes, if the CPU decodes it.
    fn needs(&self, item: usize) -> Option<ScratchNeeds> {
        let (sample, route) = (self.sample(item), self.slice.items[item].route);
        let is_file = |image: &SampleImage| !matches!(image.header.coding, Coding::Raw(_));
        let is_decoded =
            route == Route::Finished || (route != Route::Coded && sample.images.iter().any(is_file));
        is_decoded.then(|| host::needs(sample))
    }

    fn fill_item(
        &self,
        item: usize,
        mut writer: Writer,
        layout: &BatchLayout,
        scratch: &mut [u8],
    ) -> Result<()> {
        let (sample, route) = (self.sample(item), self.slice.items[item].route);
        let counters = &self.shared().counters;
        if route == Route::Finished {
            let views =
                sample.plan.views.iter().map(|view| writer.upload(view.shape.stored_bytes()).1).collect();
            return host::render_sample(counters, sample, Targets { views, carried: &|_, _| &[] }, scratch);
        }
        let mut sources = SmallVec::<[_; 2]>::new();
        let mut frames = self.slice.items[item].frames.iter();
        for (slot, region) in sample.plan.regions() {
            let image = sample.images[slot].encoded();
            let source = counters.decode.measure(|| match &image.header.coding {
                _ if route == Route::Coded => {
                    let coded = self.router.jpeg(image, region).expect("the router accepted it before");
                    coded.write(&mut writer).map_err(|cause| cause.of_image(image.name))
                }
                Coding::Raw(_) => {
                    Ok(frames.next().expect("each frame was counted").write(image.file, &mut writer))
                }
                _ => decode(image, region, &mut writer, scratch),
            });
            sources.push((slot, source?));
        }
        counters.process.measure(|| writer.finish(sample.row, &sources, layout));
        Ok(())
    }

    /// Runs users' operators on the CPU pool, for the samples whose pixels are sound. Gives those calls.
    ///
    /// # Safety
    /// As for [`StagedSlice::fill`].
    pub async unsafe fn call(
        self: &Arc<Self>,
        sequence: u64,
        pinned: &Arc<Lease<PinnedBuffer>>,
        calls: Vec<HostTask>,
        failures: &mut RowFailures,
    ) -> Result<Arc<[HostTask]>> {
        let is_sound = |call: &HostTask| {
            // SAFETY: passed on to the caller.
            !failures.contains_key(&self.sample(call.item).row)
                && unsafe { self.refusal(pinned, call.item) }.is_none()
        };
        let calls: Arc<[_]> = calls.into_iter().filter(is_sound).collect();
        let task = {
            let (staged, pinned, calls) = (self.clone(), pinned.clone(), calls.clone());
            move |at: usize| {
                let plan = &staged.sample(calls[at].item).plan;
                let step = &plan.steps[calls[at].step];
                let Action::Host(call) = &step.action else { unreachable!("only such steps are calls") };
                let (inputs, results) = calls[at].values.split_at(step.inputs.len());
                let shape = |slot: &usize| &plan.values[*slot].shape;
                // SAFETY: each value has a place of its own, and the caller keeps all else away.
                let inputs =
                    inputs.iter().map(|(slot, place)| (shape(slot), unsafe { pinned.get(place.clone()) }));
                // SAFETY: as for the inputs.
                let results = results
                    .iter()
                    .map(|(slot, place)| (shape(slot), unsafe { pinned.get_mut(place.clone()) }));
                staged.shared().counters.process.measure(|| host::call(call, inputs, results))
            }
        };
        let outcomes = self.shared().workers.map(sequence, calls.len(), 1, task).await;
        for (call, outcome) in calls.iter().zip(outcomes) {
            outcome.or_else(|error| failures.fail(self.sample(call.item).row, error))?;
        }
        Ok(calls)
    }

    /// Once the slice's first job has run: why the device gave an item up, if it did.
    ///
    /// # Safety
    /// Nothing writes to `pinned`.
    pub unsafe fn refusal(&self, pinned: &PinnedBuffer, item: usize) -> Option<&'static str> {
        // SAFETY: passed on to the caller.
        let entries = unsafe { pinned.get::<Entry>(self.slice.entries()) };
        entries[self.slice.items[item].entries.clone()].iter().find_map(Entry::refusal)
    }
}

/// Decodes a region into the upload.
fn decode(image: Encoded, region: Region, writer: &mut Writer, scratch: &mut [u8]) -> Result<SourceRows> {
    let (offset, pixels) = writer.upload::<Rgb8>(region.size().area());
    image.decode(region, &mut BumpAllocator(scratch), &mut |rows| {
        let len = rows.size.area();
        pixels[rows.first * rows.size.width..][..len].copy_from_slice(&rows.pixels[..len]);
    })?;
    Ok(SourceRows { offset, stride: region.x.len() })
}
