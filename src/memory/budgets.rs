//! Divides the memory limit into budgets.
//!
//! A batch holds budgets in this order: `batches`, `large_file`, `staging`, `scratch`. It never waits
//! for one while it holds a later one, and only `batches` outlives the augment stage. So whoever
//! holds memory can finish without anything that a waiter holds.

use bytesize::ByteSize;

use super::footprint::{BatchFootprint, PeakMemory};
use crate::base::error::{Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::PixelType;
use crate::data::limits::{Limits, limit_leaving, source_share};
use crate::device::DeviceInfo;
use crate::plan::Shape;
use crate::runtime::budget::{Budget, whole_pages};

const MIB: u64 = 1 << 20;

/// The least room for a batch's files. What does not fit is read in further rounds.
pub const MIN_FILES: u64 = MIB;

/// What a file is taken to weigh until some have been read.
pub const TYPICAL_FILE: u64 = 192 << 10;

/// Offsets within a slice on the device have 32 bits.
const MAX_SLICE: u64 = 1 << 31;

/// By default, the decoded frames of a batch get this much room at most.
const MAX_DECODED: u64 = 2048 * MIB;

/// With these minimums, the smallest limit still takes a twelve-megapixel photo.
const MIN_LARGE_FILE: u64 = 12 * MIB;
const MIN_SCRATCH: u64 = 44 * MIB;
const MIN_STAGING: u64 = 4 * MIB;

/// What a decoder and the steps after it may need for each pixel: a 16-bit RGBA image, twice.
const SCRATCH_PER_PIXEL: u64 = 16;

/// Where sizes vary, the smallest limit holds a batch with this many pixels in all.
const NOMINAL_BATCH_PIXELS: usize = 1 << 20;

/// The consumer may hold this many batches while the prefetch is full.
const HELD_BATCHES: u64 = 3;

/// A pipeline's budgets on the host and the device, and the size limits that follow from them.
#[derive(Clone)]
pub struct MemoryBudgets {
    /// Each admitted batch's files, pictures and tensors.
    pub batches: Budget,
    /// A file too large for its batch's own room.
    pub large_file: Budget,
    /// Pinned memory for slices on their way to the device.
    pub staging: Budget,
    /// What a thread uses while it decodes one image.
    pub scratch: Budget,
    /// Each admitted batch's pictures and tensors on the device.
    pub device_batches: Budget,
    /// The work buffers of slices on the device.
    pub device_staging: Budget,
    /// What the device's video decoders hold themselves, and the frames that they have made. Nothing waits for these two:
    /// what finds no room is decoded on the CPU.
    pub video_surfaces: Budget,
    pub video_frames: Budget,
    /// The largest buffer on the device.
    largest: u64,
    /// The most room that one batch takes for files.
    pub max_files: u64,
    /// The largest slice.
    pub max_slice: u64,
    /// The smallest `limits.memory` that would be accepted.
    pub minimum: u64,
}

impl MemoryBudgets {
    /// Divides `limits.memory`, or sizes the budgets for the prefetch where there is no limit. Fails if one batch does
    /// not fit.
    pub fn new(
        footprint: &BatchFootprint,
        limits: &Limits,
        prefetch: usize,
        device: Option<&DeviceInfo>,
    ) -> Result<Self> {
        // Where sizes vary, the limit must hold a batch of small pictures and by default holds a huge one.
        let small = Size::new(1, (NOMINAL_BATCH_PIXELS / footprint.rows / footprint.frames[0]).max(32 * 32));
        let shapes = footprint
            .fixed
            .clone()
            .unwrap_or(vec![Shape::Image(PixelType::Rgb8, small); footprint.frames.len()]);
        let huge = Size::new(
            1,
            if footprint.fixed.is_some() { 0 } else { limits.max_pixels as usize / footprint.frames[0] },
        );
        let batch = footprint.peak(&shapes, device.is_some());
        let huge = footprint
            .one_row()
            .peak(&vec![Shape::Image(PixelType::Rgb8, huge); footprint.frames.len()], device.is_some());
        let files = footprint.rows as u64 * TYPICAL_FILE * footprint.frames[0] as u64;
        let files =
            whole_pages(files.max((footprint.rows as u64 * footprint.max_decoded_bytes).min(MAX_DECODED)))
                .max(MIN_FILES);
        let min_staging = MIN_STAGING + footprint.one_row().pictures(&shapes);

        // These figures decide which samples are too large, so they depend on neither the device nor
        // the threads: they count a batch as it is on the CPU path, and staging as on a device.
        let whole_batch = footprint.peak(&shapes, false).host;
        let large_file = MIN_LARGE_FILE
            .min(whole_pages(limits.max_bytes))
            .max(footprint.max_decoded_bytes.min(MAX_DECODED).next_multiple_of(MIB));
        // A video that has not been counted yet may have larger clips than any that has.
        let largest_clip = if footprint.max_decoded_bytes > 0 { MAX_DECODED } else { 0 };
        let large_file = BudgetRange::new(large_file, limits.max_bytes.max(largest_clip));
        let scratch = SCRATCH_PER_PIXEL * limits.max_pixels + 2 * limits.max_bytes;
        let scratch = BudgetRange::new(MIN_SCRATCH, scratch.max(256 * MIB));
        let least =
            (whole_batch + MIN_FILES + large_file.least + min_staging + scratch.least).next_multiple_of(MIB);
        let minimum = if limits.source_reserves_memory { limit_leaving(least) } else { least };
        if let Some(limit) = limits.memory.filter(|&limit| limit < minimum) {
            return Err(error!(
                Spec,
                "`limits.memory` is {}, too small for one batch of {}",
                ByteSize(limit),
                footprint.rows
            )
            .with_help(format_args!("raise it to \"{}MiB\" or more, or lower `batch_size`", minimum / MIB)));
        }
        // Kernels count a buffer's bytes in 32 bits.
        let largest = device.map_or(0, |device| device.max_allocation.min(u32::MAX.into()));
        let capacity = device.map_or(0, |device| device.global_memory);
        if let Some(device) =
            device.filter(|_| batch.largest > largest || batch.device + min_staging > capacity)
        {
            return Err(error!(
                Spec,
                "a batch of {} needs {}, which {} cannot allocate",
                footprint.rows,
                ByteSize(batch.device),
                device.name
            )
            .with_help("lower `batch_size`, use a smaller `dtype`, or for instance masks set `max_boxes`"));
        }
        if minimum > 1 << 43 {
            return Err(error!(Spec, "a batch of {} needs {} of memory", footprint.rows, ByteSize(minimum))
                .with_help("lower `batch_size`, or the size of the outputs"));
        }

        let staging =
            if device.is_some() { BudgetRange::new(min_staging, MAX_SLICE) } else { BudgetRange::new(0, 0) };
        let held = prefetch as u64 + HELD_BATCHES;
        let host = match limits.memory {
            None => [
                held * (batch.host + files) + huge.host + 1024 * MIB,
                large_file.wanted,
                staging.wanted,
                scratch.wanted,
            ],
            Some(limit) => {
                let limit = limit - if limits.source_reserves_memory { source_share(limit) } else { 0 };
                // A second batch matters most, since consumers tend to hold one while they ask for the next.
                let spare = limit.saturating_sub(least + whole_batch + files);
                let large_file = large_file.size_with(spare / 5);
                let staging = staging.size_with(spare / 5);
                let scratch = scratch.size_with(spare / 3);
                [limit - large_file - staging - scratch, large_file, staging, scratch]
            }
        };
        let on_device = limits
            .memory
            .unwrap_or(held * batch.device + huge.device + 256 * MIB + staging.wanted)
            .min(capacity);
        let spare = on_device.saturating_sub(staging.least + 2 * batch.device);
        let device_staging = staging.size_with(if limits.memory.is_none() && on_device < capacity {
            spare
        } else {
            spare / 2
        });
        let mut device_batches = on_device - device_staging;
        let video = match limits.memory {
            _ if !limits.offers_video || device.is_none_or(|device| device.open_video.is_none()) => 0,
            None => (capacity - on_device).min(capacity / 2) / 2,
            Some(_) => {
                let each = device_batches.saturating_sub(2 * batch.device) / 3;
                device_batches -= 2 * each;
                each
            }
        };
        let [device_batches, device_staging, video_surfaces, video_frames] =
            [device_batches, device_staging, video, video].map(Budget::new);
        let [batches, large_file, staging, scratch] = host.map(Budget::new);
        // Files take only what leaves room for the other batches, and always for a second one.
        let side_by_side = (batches.limit() / (batch.host + files)).clamp(2, held);
        Ok(Self {
            largest,
            max_files: (batches.limit() / side_by_side).saturating_sub(batch.host).max(MIN_FILES) / MIB * MIB,
            max_slice: staging.limit().min(device_staging.limit()).min(largest).min(MAX_SLICE),
            minimum,
            batches,
            large_file,
            staging,
            scratch,
            device_batches,
            device_staging,
            video_surfaces,
            video_frames,
        })
    }

    /// The most that one batch's pictures and tensors may take.
    pub fn room(&self) -> PeakMemory {
        PeakMemory {
            host: self.batches.limit() - MIN_FILES,
            device: self.device_batches.limit(),
            largest: self.largest,
        }
    }

    /// Makes room for batches of other shapes. Only a limit that the pipeline did not set is raised.
    pub fn fit(
        &self,
        footprint: &BatchFootprint,
        limits: &Limits,
        prefetch: usize,
        device: Option<&DeviceInfo>,
    ) -> Result<()> {
        let wanted = Self::new(footprint, limits, prefetch, device)?;
        if limits.memory.is_none() {
            self.batches.raise(wanted.batches.limit());
            self.device_batches.raise(wanted.device_batches.limit());
        }
        let Some(shapes) = &footprint.fixed else { return Ok(()) };
        let peak = footprint.peak(shapes, device.is_some());
        if !peak.fits(self.room()) {
            return Err(error!(
                Spec,
                "a batch would need {}, more than `limits.memory` leaves for it",
                ByteSize(peak.host.max(peak.device))
            )
            .with_help("start the pipeline with a higher limit, or with its largest size"));
        }
        Ok(())
    }

    pub fn on_host(&self) -> [&Budget; 4] {
        [&self.batches, &self.large_file, &self.staging, &self.scratch]
    }

    pub fn on_device(&self) -> [&Budget; 4] {
        [&self.device_batches, &self.device_staging, &self.video_surfaces, &self.video_frames]
    }
}

/// The bytes that one budget must have, and those that it could use.
#[derive(Clone, Copy)]
struct BudgetRange {
    least: u64,
    wanted: u64,
}

impl BudgetRange {
    fn new(least: u64, wanted: u64) -> Self {
        Self { least, wanted: wanted.next_multiple_of(MIB).max(least) }
    }

    /// The budget's size, where it may have `spare` bytes beyond the least.
    fn size_with(self, spare: u64) -> u64 {
        self.wanted.min(self.least + spare / MIB * MIB)
    }
}
