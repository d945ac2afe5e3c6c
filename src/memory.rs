//! What a process holds beside the buffers of its batches, where `limits.memory` is set.

const MIB: u64 = 1 << 20;

/// The most that the command holds beyond the limit, apart from its list of samples and the driver.
pub const ALLOWANCE: u64 = 128 * MIB;
/// The part of that which is for a source's own buffers. The rest is for code, stacks and the heap.
const SOURCE_ALLOWANCE: u64 = 64 * MIB;
/// The part of that which holds masks from their reading until they are drawn.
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
