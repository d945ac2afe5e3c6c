//! Chooses each sample's route to the device, and fills its part of the upload.

use std::num::NonZeroUsize;
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::host::{self, render_sample};
use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::base::pixel::Rgb8;
use crate::codec::{Coding, Needs};
use crate::device::Loan;
use crate::exec::cpu::{self, Encoded};
use crate::exec::device::frame::Conversion;
use crate::exec::device::jpeg;
use crate::exec::device::slice::{Extent, Route, Slice, SourceRows, Writer};
use crate::plan::BatchLayout;
use crate::runtime::host::Carver;
use crate::spec::Decode;
use crate::stages::reader::too_large;
use crate::stages::session::{DeviceSession, Gpu};
use crate::stages::work::{Image, ReadRound, Sample};

/// The reason of a sample that the device could have decoded.
pub const IDLE_CORES: &str = "idle cores";

/// Bounds the samples that the CPU has decoded or is decoding for the device.
///
/// Their pixels need large pinned buffers, and the driver is slow to allocate one. Without a bound, the batches that
/// are admitted meanwhile would each allocate another, although the cores can fill only one at a time.
pub struct Uploads(Semaphore, usize);

impl Uploads {
    pub fn new(rows: usize, threads: usize) -> Self {
        let samples = (3 * rows).max(4 * threads);
        Self(Semaphore::new(samples), samples)
    }

    /// Comes before the part's staging memory. One that the device decodes whole does not wait.
    pub async fn admit(&self, staged: &StagedSlice) -> Option<SemaphorePermit<'_>> {
        let decoded = staged.samples.iter().filter(|(_, reason)| reason.is_some()).count().min(self.1);
        self.0.acquire_many(NonZeroUsize::new(decoded)?.get() as u32).await.ok()
    }
}

pub struct Choice {
    extent: Extent,
    /// Why the CPU decodes the sample, if it does.
    reason: Option<&'static str>,
}

fn for_device<'a>(
    session: &DeviceSession,
    gpu: &Gpu,
    image: Encoded<'a>,
    region: Region,
) -> Result<jpeg::Image<'a>, &'static str> {
    let absent = if session.config.decode == Decode::Cpu { "decode = cpu" } else { "device not suited" };
    let shape = gpu.kernels.jpeg.as_ref().ok_or(absent)?.shape;
    jpeg::Image::new(jpeg::accept(image.header)?, image.file, region, shape).ok_or("too large")
}

/// `number` counts the pipeline's samples. `refusal` is the device's, from an earlier turn.
pub fn choose(
    session: &DeviceSession,
    gpu: &Gpu,
    round: &ReadRound,
    sample: &Sample,
    number: u64,
    refusal: Option<&'static str>,
) -> Result<Choice> {
    let (plan, fits) = (&sample.plan, |extent: &Extent| extent.alone() <= session.budgets.max_slice);
    let images =
        plan.regions().map(|(slot, region)| for_device(session, gpu, round.image(sample, slot), region));
    let coded = refusal.map_or_else(|| Extent::coded(plan, images), Err).and_then(|extent| {
        session.balance.is_for_device(number, sample.bytes()).then_some(()).ok_or(IDLE_CORES)?;
        Some(extent).filter(fits).ok_or("too large")
    });
    let reason = coded.as_ref().err().copied();
    // The CPU has neither the users' kernels, nor the pictures of an earlier phase, nor imported memory.
    let needs_device = || {
        plan.has_kernel()
            || sample.images.is_empty()
            || sample.images.iter().any(|image| image.imported().is_some())
    };
    let extent = match coded {
        Ok(extent) => Some(extent),
        Err(_) => Some(regions(gpu, sample)?).filter(|extent| fits(extent) || needs_device()),
    };
    let extent = extent.unwrap_or_else(|| Extent::finished(plan));
    if fits(&extent) { Ok(Choice { extent, reason }) } else { Err(too_large("its upload", extent.alone())) }
}

fn regions(gpu: &Gpu, sample: &Sample) -> Result<Extent> {
    let (mut frames, mut decoded) = (Vec::new(), SmallVec::<[_; 2]>::new());
    for (slot, region) in sample.plan.regions() {
        let image = &sample.images[slot];
        let Coding::Raw(raw) = image.header.coding else {
            decoded.push(region);
            continue;
        };
        let loan =
            image.imported().map(|(memory, sample)| Loan::new(memory, gpu.client.device(), sample.clone()));
        frames.push(Conversion { raw, region, loan: loan.transpose()? });
    }
    Ok(Extent::region(&sample.plan, frames, decoded.into_iter()))
}

/// A slice with the samples that it is for.
pub struct StagedSlice {
    pub slice: Slice,
    round: Arc<ReadRound>,
    /// For each item, its index in the round and its [`Choice::reason`].
    samples: Vec<(usize, Option<&'static str>)>,
}

impl StagedSlice {
    pub fn new(round: &Arc<ReadRound>) -> Self {
        Self { slice: Slice::default(), round: round.clone(), samples: Vec::new() }
    }

    /// Adds a sample, unless the slice would outgrow `limit`.
    pub fn push(&mut self, index: usize, choice: &Choice, limit: u64) -> bool {
        let taken = self.slice.push(&choice.extent, limit);
        self.samples.extend(taken.then_some((index, choice.reason)));
        taken
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn index(&self, item: usize) -> usize {
        self.samples[item].0
    }

    pub fn reason(&self, item: usize) -> Option<&'static str> {
        self.samples[item].1
    }

    pub fn sample(&self, item: usize) -> &Sample {
        &self.round.samples[self.index(item)]
    }

    /// The scratch memory that filling an item takes, if the CPU decodes it.
    pub fn needs(&self, item: usize) -> Option<Needs> {
        let (sample, route) = (self.sample(item), self.slice.items[item].route);
        let is_file = |image: &Image| !matches!(image.header.coding, Coding::Raw(_));
        let is_decoded =
            route == Route::Finished || (route != Route::Coded && sample.images.iter().any(is_file));
        is_decoded.then(|| host::needs(&self.round, sample))
    }

    /// Fills one item's part of the pinned buffer.
    pub fn fill(
        &self,
        session: &DeviceSession,
        item: usize,
        mut writer: Writer,
        layout: &BatchLayout,
        scratch: &mut [u8],
    ) -> Result<()> {
        let (sample @ Sample { row, plan, .. }, route) = (self.sample(item), self.slice.items[item].route);
        if route == Route::Finished {
            let views = plan.views.iter().map(|view| writer.upload(view.shape.stored_bytes()).1).collect();
            return render_sample(
                session,
                &self.round,
                sample,
                cpu::Pictures { views, carried: &|_, _| &[] },
                scratch,
            );
        }
        let mut sources = SmallVec::<[_; 2]>::new();
        let mut frames = self.slice.items[item].frames.iter();
        for (slot, region) in plan.regions() {
            let image = self.round.image(sample, slot);
            let source = match session.gpu.as_ref().filter(|_| route == Route::Coded) {
                Some(gpu) => {
                    let coded = for_device(session, gpu, image, region).expect("it was accepted before");
                    session
                        .counters
                        .decode
                        .measure(|| coded.write(&mut writer))
                        .map_err(|cause| cause.of_image(image.name))
                }
                None if matches!(image.header.coding, Coding::Raw(_)) => {
                    let frame = frames.next().expect("each was counted");
                    Ok(session.counters.decode.measure(|| frame.write(image.file, &mut writer)))
                }
                None => decode(session, image, region, &mut writer, scratch),
            };
            sources.push((slot, source?));
        }
        session.counters.process.measure(|| writer.finish(*row, &sources, layout));
        Ok(())
    }
}

fn decode(
    session: &DeviceSession,
    image: Encoded,
    region: Region,
    writer: &mut Writer,
    scratch: &mut [u8],
) -> Result<SourceRows> {
    let (offset, pixels) = writer.upload::<Rgb8>(region.size().area());
    session.counters.decode.measure(|| {
        image.decode(region, &mut Carver(scratch), &mut |rows| {
            let len = rows.size.area();
            pixels[rows.first * rows.size.width..][..len].copy_from_slice(&rows.pixels[..len]);
        })
    })?;
    Ok(SourceRows { offset, stride: region.x.len() })
}
