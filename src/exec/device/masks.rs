//! Draws an output's masks in kernels. Only their runs and the operators' maps are uploaded.

use std::ops::Range;
use std::sync::Arc;

use super::DeviceExecutor;
use super::mask_records::{self, DRAWN_HEAD, HEAD_WORDS};
use super::outputs::OutputBuffers;
use crate::base::error::{Result, error};
use crate::device::job::{Arg, uint};
use crate::device::programs::{Kernel, ProgramSource};
use crate::device::{Device, DeviceAllocator, Job, PinnedAllocator, PinnedBuffer};
use crate::exec::{BatchMasks, Executor};
use crate::memory::BatchMemory;
use crate::runtime::budget::Lease;
use crate::spec::{Masks, OutputConfig};
use crate::tensor::TensorStorage;

/// What the launches are called in statistics.
pub const MASK_KERNEL: &str = "masks";

/// The work-items in a work-group.
const GROUP: usize = 128;

/// The second axis of a launch is not portable beyond this.
const MAX_PICTURES: usize = 65_535;

/// Pictures that one thread describes or copies at a time.
const GRAIN: usize = 8;

/// The program with the masks' kernels.
pub fn source() -> ProgramSource {
    let code = concat!(
        include_str!("../../../kernels/steps/common.cl"),
        include_str!("../../../kernels/steps/warp_map.cl"),
        include_str!("../../../kernels/masks.cl"),
    );
    ProgramSource::new("masks", code, "")
}

/// The kernel for masks of this `kind`.
pub fn kernel(device: &Device, kind: Masks) -> Result<Kernel> {
    let name = if kind == Masks::Instances { "instance_masks" } else { "class_masks" };
    Kernel::labelled(device, &source(), name, MASK_KERNEL)
}

/// A batch's masks, with the records of each picture that the host does not draw.
struct EncodedMasks {
    masks: Arc<BatchMasks>,
    records: Vec<Option<Vec<u32>>>,
}

/// Pictures that are uploaded together. The upload begins with their places, and all count words.
struct MaskSlice {
    pictures: Range<usize>,
    places: Vec<Range<usize>>,
}

impl EncodedMasks {
    /// The words that a picture takes of an upload. They are even, so that numbers of 64 bits stay aligned.
    fn words(&self, picture: usize) -> usize {
        self.records[picture]
            .as_ref()
            .map_or(HEAD_WORDS + self.masks.size.area(), Vec::len)
            .next_multiple_of(2)
    }

    /// As many pictures from `first` on as fit an upload of `max_bytes`.
    fn slice(&self, first: usize, max_bytes: u64) -> Result<MaskSlice> {
        let mut bytes = 0;
        let fits = |&picture: &usize| {
            bytes += 4 * (self.words(picture) as u64 + 2);
            bytes <= max_bytes
        };
        let count = (first..self.records.len()).take(MAX_PICTURES).take_while(fits).count();
        if count == 0 {
            return Err(error!(
                Overload,
                "the masks of one picture need more than `limits.memory` leaves for an upload"
            )
            .with_help("raise that limit, or set the output's `memory` to \"host\""));
        }
        let mut end = count.next_multiple_of(2);
        let place = |picture: usize| {
            let start = end;
            end += self.words(picture);
            start..end
        };
        Ok(MaskSlice { pictures: first..first + count, places: (first..first + count).map(place).collect() })
    }

    /// Writes one picture's part of an upload.
    fn write(&self, picture: usize, scratch: &mut [u8], into: &mut [u32]) -> Result<()> {
        let Some(records) = &self.records[picture] else {
            let (head, classes) = into.split_at_mut(HEAD_WORDS);
            head.copy_from_slice(&DRAWN_HEAD);
            return self.masks.draw_classes(
                picture,
                scratch,
                &mut classes[..self.masks.size.area()],
                |class| class,
            );
        };
        into[..records.len()].copy_from_slice(records);
        Ok(())
    }

    /// The kernel's arguments after its buffers, for a launch that begins with the picture `first`.
    fn arguments(&self, first: usize) -> Vec<Arg> {
        let BatchMasks { config, size, planes, .. } = *self.masks;
        let last = match config.masks {
            Some(Masks::Instances) => vec![uint(planes)],
            _ => vec![uint(config.mask_dtype.size()), Arg::Uint(config.fill() as u32)],
        };
        [first, size.area(), size.width].map(uint).into_iter().chain(last).collect()
    }
}

impl DeviceExecutor {
    /// Draws an output's masks into a buffer of `bytes` from the batch's `memory`.
    pub async fn draw_masks(
        &self,
        executor: &Executor,
        sequence: u64,
        (memory, bytes): (&mut BatchMemory, u64),
        output: &OutputConfig,
        masks: BatchMasks,
    ) -> Result<TensorStorage> {
        let Executor { shared, budgets, .. } = executor;
        let client = &self.client;
        let kernel = self.mask_kernel(masks.config.masks.expect("the output has masks"));
        let buffers = OutputBuffers::take(self, output, memory, bytes).await?;
        let masks = Arc::new(masks);
        let encode = {
            let masks = masks.clone();
            let counters = shared.counters.clone();
            move |picture: usize| {
                counters.process.measure(|| mask_records::encode(&masks.pictures[picture], masks.size.area()))
            }
        };
        let records = shared.workers.map(sequence, masks.pictures.len(), GRAIN, encode).await;
        let encoded = Arc::new(EncodedMasks { masks, records });
        let mut first = 0;
        while first < encoded.records.len() {
            let slice = Arc::new(encoded.slice(first, budgets.max_slice)?);
            let len = 4 * slice.places[slice.places.len() - 1].end;
            let pinned =
                client.unless_retired(budgets.staging.lease(&PinnedAllocator(client), len as u64)).await??;
            let pinned = Arc::new(pinned);
            // SAFETY: the pinned buffer was just leased, and nothing else has it.
            unsafe { fill(executor, sequence, &encoded, &slice, &pinned) }.await?;

            let bytes = budgets.device_staging.size_class(len as u64).min(budgets.max_slice);
            let mut reservation = client.unless_retired(budgets.device_staging.reserve(bytes)).await?;
            let work = Arc::new(reservation.take(&DeviceAllocator(client), bytes).await?);
            let mut job = Job::default();
            // SAFETY: the pool has finished filling the pinned buffer, and only this job has it.
            unsafe { job.upload(&pinned, 0..len, &work, 0) };
            let mut args = vec![job.buffer(&work), job.buffer(buffers.tensor())];
            args.extend(encoded.arguments(first));
            job.launch(kernel, args, [encoded.masks.size.area(), slice.pictures.len()], GROUP);
            shared.counters.count_job(&client.run(job).await?);
            first = slice.pictures.end;
        }
        Ok(buffers.into_storage(self))
    }
}

/// Writes a slice's upload on the CPU pool.
///
/// # Safety
/// Nothing else uses `pinned` until the pool has let go of it.
async unsafe fn fill(
    executor: &Executor,
    sequence: u64,
    encoded: &Arc<EncodedMasks>,
    slice: &Arc<MaskSlice>,
    pinned: &Arc<Lease<PinnedBuffer>>,
) -> Result<()> {
    // SAFETY: the caller has the pinned buffer to itself, and the pool has not begun.
    let head = unsafe { pinned.get_mut::<u32>(0..4 * slice.places.len()) };
    for (into, place) in head.iter_mut().zip(&slice.places) {
        *into = place.start as u32;
    }
    let first = slice.pictures.start;
    let needs = {
        let encoded = encoded.clone();
        move |member: usize| {
            encoded.records[first + member].is_none().then(|| encoded.masks.needs(first + member))
        }
    };
    let write = {
        let encoded = encoded.clone();
        let slice = slice.clone();
        let pinned = pinned.clone();
        move |member: usize, scratch: &mut [u8]| {
            let words = &slice.places[member];
            // SAFETY: each picture has one task and words of its own.
            encoded.write(first + member, scratch, unsafe { pinned.get_mut(4 * words.start..4 * words.end) })
        }
    };
    executor.map_with_scratch(sequence, slice.places.len(), GRAIN, needs, write).await.into_iter().collect()
}
