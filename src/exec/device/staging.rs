//! The CPU's work on a slice: filling its upload, and running users' Rust operators between its jobs.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::frame::FrameConversion;
use super::jpeg;
use super::launches::HostTask;
use super::route::{RouteChoice, Router};
use super::slice::{DecodeEntry, DecodedRegion, Route, SampleWriter, SliceLayout};
use crate::base::error::Result;
use crate::codec::ScratchNeeds;
use crate::device::PinnedBuffer;
use crate::device::video::refusals::IDLE_CORES;
use crate::exec::host::{self, EncodedImage, RenderTargets};
use crate::exec::{ExecutorShared, PlannedSample, RowFailures, SampleImage};
use crate::plan::{Action, BatchLayout, Value};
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

    /// Waits for a permit for each sample that the CPU decodes. Call it before taking the slice's staging memory.
    /// A slice that the device decodes whole does not wait.
    pub(super) async fn admit(&self, staged: &StagedSlice) -> Option<SemaphorePermit<'_>> {
        let is_decoded = |&member: &usize| staged.members[member].1.is_some() || staged.reads_scans(member);
        let decoded = (0..staged.len()).filter(is_decoded).count().min(self.samples);
        self.permits.acquire_many(NonZeroUsize::new(decoded)?.get() as u32).await.ok()
    }
}

/// A slice with the samples that it is for.
pub(super) struct StagedSlice {
    pub slice: SliceLayout,
    router: Router,
    /// All the samples that are rendered together, of which the slice has some.
    samples: Arc<Vec<PlannedSample>>,
    /// For each member of the slice, its index in `samples` and its [`RouteChoice::reason`].
    members: Vec<(usize, Option<&'static str>)>,
}

impl StagedSlice {
    pub fn new(router: &Router, samples: &Arc<Vec<PlannedSample>>) -> Self {
        Self {
            slice: SliceLayout::default(),
            router: router.clone(),
            samples: samples.clone(),
            members: Vec::new(),
        }
    }

    /// Adds a sample, unless the slice would outgrow `limit`.
    pub fn push(&mut self, index: usize, choice: &RouteChoice, limit: u64) -> bool {
        let is_taken = self.slice.push(&choice.footprint, limit);
        if is_taken {
            self.members.push((index, choice.reason));
        }
        is_taken
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// A member's index among all the samples that are rendered together.
    pub fn index(&self, member: usize) -> usize {
        self.members[member].0
    }

    pub fn sample(&self, member: usize) -> &PlannedSample {
        &self.samples[self.index(member)]
    }

    pub fn samples(&self) -> impl Iterator<Item = &PlannedSample> {
        (0..self.len()).map(|member| self.sample(member))
    }

    fn shared(&self) -> &ExecutorShared {
        &self.router.executor.shared
    }

    /// Why the CPU decodes a member's images, if it does.
    fn reason(&self, member: usize) -> Option<&'static str> {
        self.members[member].1.filter(|_| !self.sample(member).images.is_empty())
    }

    /// Whether a member has a JPEG whose scans the CPU reads on any route.
    fn reads_scans(&self, member: usize) -> bool {
        self.sample(member).images.iter().any(|image| jpeg::is_read_on_host(&image.header))
    }

    /// Writes the upload on the CPU pool, which serves the batch with the lowest `sequence` first.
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
            let staged = self.clone();
            let pinned = pinned.clone();
            let layout = layout.clone();
            move |member: usize, scratch: &mut [u8]| {
                // SAFETY: each member has one task, and the caller keeps all else away.
                let writer = unsafe { staged.slice.writer(member, &staged.sample(member).plan, &pinned) };
                let is_file = |image: &SampleImage| image.as_frame().is_none();
                let is_jpeg_for_cores = staged.reason(member) == Some(IDLE_CORES)
                    && staged.sample(member).images.iter().all(is_file);
                let start = is_jpeg_for_cores.then(Instant::now);
                let outcome = staged.fill_member(member, writer, &layout, scratch);
                if let Some(start) = start {
                    staged
                        .shared()
                        .balance
                        .record_decode(start.elapsed(), staged.sample(member).file_bytes());
                }
                outcome
            }
        };
        let only_copies =
            (0..self.len()).all(|member| self.reason(member).is_none() && !self.reads_scans(member));
        let grain = if only_copies { COPY_GRAIN } else { 1 };
        let staged = self.clone();
        let needs = move |member: usize| staged.needs(member);
        let outcomes = self.router.executor.map_with_scratch(sequence, self.len(), grain, needs, task).await;
        for (member, outcome) in outcomes.into_iter().enumerate() {
            match (outcome, self.reason(member)) {
                (Ok(()), None) if self.sample(member).is_decoded_on_device() => {
                    self.shared().counters.tally.lock().decoded_on_device += 1
                }
                (Ok(()), None) => {}
                (Ok(()), Some(reason)) => self.shared().counters.count_cpu_decode(reason),
                (Err(error), _) => failures.fail(self.sample(member).row, error)?,
            }
        }
        Ok(())
    }

    /// The scratch memory that filling a member takes, if the CPU decodes it.
    fn needs(&self, member: usize) -> Option<ScratchNeeds> {
        let sample = self.sample(member);
        let route = self.slice.members[member].route;
        let is_file = |image: &SampleImage| image.as_frame().is_none();
        let is_decoded =
            route == Route::Finished || (route != Route::Coded && sample.images.iter().any(is_file));
        (is_decoded || self.reads_scans(member)).then(|| host::needs(sample))
    }

    /// Writes one member's part of the upload, as its route asks.
    fn fill_member(
        &self,
        member: usize,
        mut writer: SampleWriter,
        layout: &BatchLayout,
        scratch: &mut [u8],
    ) -> Result<()> {
        let sample = self.sample(member);
        let route = self.slice.members[member].route;
        let counters = &self.shared().counters;
        if route == Route::Finished {
            let views =
                sample.plan.views.iter().map(|view| writer.upload(view.shape.stored_bytes()).1).collect();
            return host::render_sample(
                counters,
                sample,
                RenderTargets { views, earlier_phase: &|_, _| &[] },
                scratch,
            );
        }
        let mut sources = SmallVec::<[_; 2]>::new();
        let mut frames = self.slice.members[member].frames.iter();
        for (slot, region) in sample.plan.regions() {
            let frame = sample.images[slot].as_frame().and_then(|_| frames.next());
            if frame.is_none_or(FrameConversion::is_uploaded) {
                sample.images[slot].bring_to_host()?;
            }
            let image = sample.images[slot].encoded();
            let source = counters.decode.measure(|| match frame {
                _ if route == Route::Coded => {
                    let coded = self.router.jpeg(image, region).expect("the router accepted it before");
                    coded.write(&mut writer, scratch).map_err(|cause| cause.of_image(image.name))
                }
                Some(frame) => Ok(frame.write(image.file, &mut writer)),
                None => decode(image, &sample.plan.values[slot], &mut writer, scratch),
            });
            sources.push((slot, source?));
        }
        counters.process.measure(|| writer.finish(sample.row, &sources, layout));
        Ok(())
    }

    /// Runs users' operators on the CPU pool, for the samples whose pixels are sound. Gives the calls that were made.
    ///
    /// # Safety
    /// As for [`StagedSlice::fill`].
    pub async unsafe fn run_host_tasks(
        self: &Arc<Self>,
        sequence: u64,
        pinned: &Arc<Lease<PinnedBuffer>>,
        calls: Vec<HostTask>,
        failures: &mut RowFailures,
    ) -> Result<Arc<[HostTask]>> {
        let is_sound = |call: &HostTask| {
            // SAFETY: the caller keeps all else away from `pinned`.
            !failures.contains_key(&self.sample(call.member).row)
                && unsafe { self.refusal(pinned, call.member) }.is_none()
        };
        let calls: Arc<[_]> = calls.into_iter().filter(is_sound).collect();
        let task = {
            let staged = self.clone();
            let pinned = pinned.clone();
            let calls = calls.clone();
            move |index: usize| {
                let plan = &staged.sample(calls[index].member).plan;
                let step = &plan.steps[calls[index].step];
                let Action::Host(call) = &step.action else { unreachable!("only such steps are calls") };
                let (inputs, results) = calls[index].values.split_at(step.inputs.len());
                let shape = |slot: &usize| &plan.values[*slot].shape;
                // SAFETY: each value has a range of its own, and the caller keeps all else away.
                let inputs =
                    inputs.iter().map(|(slot, range)| (shape(slot), unsafe { pinned.get(range.clone()) }));
                // SAFETY: each result has a range of its own, which only this call uses.
                let results = results
                    .iter()
                    .map(|(slot, range)| (shape(slot), unsafe { pinned.get_mut(range.clone()) }));
                staged.shared().counters.process.measure(|| host::call(call, inputs, results))
            }
        };
        let outcomes = self.shared().workers.map(sequence, calls.len(), 1, task).await;
        for (call, outcome) in calls.iter().zip(outcomes) {
            if let Err(error) = outcome {
                failures.fail(self.sample(call.member).row, error)?;
            }
        }
        Ok(calls)
    }

    /// Once the slice's first job has run: why the device gave a member up, if it did.
    ///
    /// # Safety
    /// Nothing writes to `pinned`.
    pub unsafe fn refusal(&self, pinned: &PinnedBuffer, member: usize) -> Option<&'static str> {
        // SAFETY: the caller rules out writers.
        let entries = unsafe { pinned.get::<DecodeEntry>(self.slice.entries()) };
        entries[self.slice.members[member].entries.clone()].iter().find_map(DecodeEntry::refusal)
    }
}

/// Decodes the window of a `source` into the upload.
fn decode(
    image: EncodedImage,
    source: &Value,
    writer: &mut SampleWriter,
    scratch: &mut [u8],
) -> Result<DecodedRegion> {
    let stride = source.window.x.len();
    let line_len = stride * image.header.pixel.words();
    let (offset, words) = writer.upload::<u32>(source.window.y.len() * line_len);
    image.decode(source, &mut BumpAllocator(scratch), &mut |lines| {
        let len = lines.size.height * line_len;
        words[lines.first * line_len..][..len].copy_from_slice(&lines.pixels[..len]);
    })?;
    Ok(DecodedRegion { offset, stride })
}
