//! Divides the source's part of `limits.memory` among its buffers.
//!
//! Open files may take up to three quarters, mostly for zstd's windows. Samples get what those leave, and wait on
//! disk beyond that. So nothing ever waits for memory, and the limit has no effect on the order.

use bytesize::ByteSize;

use crate::base::error::{Result, error};
use crate::source::remote::MIN_DOWNLOAD_BYTES;

const MIB: u64 = 1 << 20;

/// An open file's buffers and its thread, without a download or a zstd window.
const FILE_BYTES: u64 = MIB / 2;
/// More files are opened ahead only where each has this many bytes, which hold the window of `zstd -19`.
const AMPLE_FILE_BYTES: u64 = 10 * MIB;
/// The most files that are opened ahead.
const EARLY_LOCAL_FILES: usize = 2;
const EARLY_REMOTE_FILES: usize = 8;
/// The window of `zstd --long=31`, the largest that it writes.
pub const LARGEST_WINDOW: u64 = 2048 * MIB;
/// The room that a batch has for one large file is smaller than the source's part by at least this much.
const BEYOND_LARGEST_FILE: u64 = 32 * MIB;

/// How the source's memory is divided.
#[derive(Clone, Copy)]
pub struct MemoryPlan {
    /// The source's part of `limits.memory`, if that is set.
    pub total: Option<u64>,
    /// The most files that may be read at once, including those that are opened ahead.
    pub max_open_files: usize,
    /// The bytes that each open file holds beside a zstd window.
    pub file_bytes: u64,
    /// The part of `file_bytes` that a download gets.
    pub download: Option<u64>,
    /// The most that a file's zstd window may take.
    pub window: u64,
}

impl MemoryPlan {
    /// Divides `total`, given that `interleaved` files must be open at once.
    pub fn new(total: Option<u64>, interleaved: usize, is_remote: bool) -> Result<Self> {
        let Some(for_files) = total.map(|total| total / 4 * 3) else {
            return Ok(Self {
                total,
                max_open_files: usize::MAX,
                file_bytes: FILE_BYTES,
                download: None,
                window: LARGEST_WINDOW,
            });
        };
        let early = if is_remote { EARLY_REMOTE_FILES } else { EARLY_LOCAL_FILES };
        let open_files =
            ((for_files / AMPLE_FILE_BYTES) as usize).clamp(interleaved + 1, interleaved + early);
        let per_file = for_files / open_files as u64;
        let download = is_remote.then(|| (per_file / 16).clamp(MIN_DOWNLOAD_BYTES, 3 * MIN_DOWNLOAD_BYTES));
        let file_bytes = FILE_BYTES + download.unwrap_or(0);
        if per_file < file_bytes {
            return Err(error!(
                Spec,
                "{open_files} open shards need {}, more than the {} that `limits.memory` leaves for them",
                ByteSize(file_bytes * open_files as u64),
                ByteSize(for_files)
            )
            .with_help("lower `source.interleave`, or raise that limit"));
        }
        // The decoder rounds its window up to a power of two.
        let window = (per_file - file_bytes).checked_ilog2().map_or(0, |bits| 1 << bits).min(LARGEST_WINDOW);
        Ok(Self { total, max_open_files: open_files, file_bytes, download, window })
    }

    /// The bytes of samples that stay in memory, where the largest zstd window so far is `window`.
    pub fn for_samples(&self, window: u64) -> Option<u64> {
        let total = self.total?;
        Some((total / 4 * 3).saturating_sub((self.file_bytes + window) * self.max_open_files as u64))
    }

    /// The size of the largest sample that a batch has room for. A larger one is not even put on disk.
    pub fn largest_sample(&self) -> u64 {
        self.total.map_or(u64::MAX, |total| total.saturating_sub(BEYOND_LARGEST_FILE).max(total / 2))
    }

    /// The most that the keys, tensors and short fields of one shuffle window may take, or the fields of one batch.
    /// These cannot wait on disk.
    pub fn for_side_data(&self) -> u64 {
        self.total.map_or(u64::MAX, |total| total / 3)
    }
}
