//! Takes the markers and stuffed bytes out of a scan, so that decoders read a plain run of bits.

/// Copies the coded data at the start of `scan` to `data`, and gives the length of the copy.
///
/// `intervals` gets the start and the end of each restart interval. Those that are missing, or out
/// of sequence, are empty. Each is padded with zeros to one or more whole `unit`s, for which `data` has room.
pub fn unstuff(mut scan: &[u8], data: &mut [u8], intervals: &mut [[u32; 2]], unit: usize) -> usize {
    let mut start = 0;
    for (number, interval) in intervals.iter_mut().enumerate() {
        let (read, written) = copy_to_marker(scan, &mut data[start..]);
        let (end, next) = (start + written, start + written.max(1).next_multiple_of(unit));
        data[end..next].fill(0);
        *interval = [start as u32, end as u32];
        scan = scan[read..].strip_prefix(&[0xff, 0xd0 + (number % 8) as u8]).unwrap_or_default();
        start = next;
    }
    start
}

/// Copies and unstuffs up to the next marker. Gives the counts of bytes read and written.
pub fn copy_to_marker(scan: &[u8], data: &mut [u8]) -> (usize, usize) {
    let (mut read, mut written) = (0, 0);
    #[cfg(target_arch = "x86_64")]
    if crate::base::simd::avx2() {
        // SAFETY: `avx2()` has found AVX2 on this processor.
        (read, written) = unsafe { copy_vectors(scan, data) };
    }
    loop {
        let run = memchr::memchr(0xff, &scan[read..]).unwrap_or(scan.len() - read);
        data[written..written + run].copy_from_slice(&scan[read..read + run]);
        (read, written) = (read + run, written + run);
        match scan.get(read + 1) {
            Some(0) => {
                data[written] = 0xff;
                (read, written) = (read + 2, written + 1);
            }
            // Any number of fill bytes may stand before a marker.
            Some(0xff) => read += 1,
            _ => return (read, written),
        }
    }
}

/// Copies up to the first marker or the last whole vector, and may write past what it counts.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn copy_vectors(scan: &[u8], data: &mut [u8]) -> (usize, usize) {
    use std::arch::x86_64::*;
    // Both buffers are out of cache, and each stuffed byte upsets the hardware prefetcher.
    const PREFETCH_DISTANCE: usize = 2048;
    let (mut read, mut written) = (0, 0);
    while let (Some(from), Some(into)) =
        (scan[read..].first_chunk::<32>(), data[written..].first_chunk_mut::<32>())
    {
        *into = *from;
        _mm_prefetch::<_MM_HINT_T1>(from.as_ptr().wrapping_add(PREFETCH_DISTANCE).cast());
        _mm_prefetch::<_MM_HINT_T1>(into.as_ptr().wrapping_add(PREFETCH_DISTANCE).cast());
        let ff_mask = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytemuck::cast(*from), _mm256_set1_epi8(-1)));
        if ff_mask == 0 {
            (read, written) = (read + 32, written + 32);
            continue;
        }
        let run = ff_mask.trailing_zeros() as usize;
        if scan.get(read + run + 1) != Some(&0) {
            break;
        }
        (read, written) = (read + run + 2, written + run + 1);
    }
    (read, written)
}
