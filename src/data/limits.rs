//! A pipeline's limits, and what a process holds beside its batches where `limits.memory` is set.

use std::time::Duration;

/// The table `[limits]`.
#[derive(Clone, Copy)]
pub struct Limits {
    pub memory: Option<u64>,
    /// Whether the source reserves a part of `memory` for buffers of its own.
    pub source_reserves_memory: bool,
    /// What the decoders of one source of videos or cameras may hold.
    #[cfg_attr(not(feature = "video"), expect(dead_code))]
    pub decoders: Option<u64>,
    /// Whether a device that has video decoders is to use them, and so needs memory for them.
    pub offers_video: bool,
    pub max_pixels: u64,
    pub max_bytes: u64,
    /// The share of recent samples that may fail before the run ends.
    pub max_failures: Option<f64>,
    /// How long a consumer that blocks its own pipeline waits before it gets an error.
    pub stall_timeout: Duration,
    /// How long a stage may work without finishing a batch before it counts as stalled.
    pub watchdog: Duration,
    /// How many fresh contexts are tried in a row after a device fault.
    pub device_retries: u32,
}

const MIB: u64 = 1 << 20;

/// The most that the command holds beyond the limit, apart from its list of samples and the driver.
pub const ALLOWANCE: u64 = 128 * MIB;
/// The part of [`ALLOWANCE`] that is for a source's own buffers. The rest is for code, stacks and the heap.
const SOURCE_ALLOWANCE: u64 = 64 * MIB;
/// The part of [`ALLOWANCE`] that holds masks from their reading until they are drawn.
pub const MASKS: usize = 32 << 20;

/// The part of `limit` that a source with buffers of its own takes from the batches.
pub fn source_share(limit: u64) -> u64 {
    limit.saturating_sub(ALLOWANCE) / 4 / MIB * MIB
}

/// All that a source's own buffers may hold under `limit`.
pub fn for_source(limit: u64) -> u64 {
    SOURCE_ALLOWANCE + source_share(limit)
}

/// The smallest limit that leaves `bytes` beside the [`source_share`].
pub fn limit_leaving(bytes: u64) -> u64 {
    let estimate = (bytes + bytes.saturating_sub(ALLOWANCE) / 3) / MIB * MIB;
    let mut candidates = (0..).map(|step| estimate.saturating_sub(2 * MIB) + step * MIB);
    candidates.find(|&limit| limit - source_share(limit) >= bytes).expect("the candidates have no end")
}

/// The most bytes that a NATS message has in its headers.
pub const MAX_HEADER_BYTES: usize = 65_535;
