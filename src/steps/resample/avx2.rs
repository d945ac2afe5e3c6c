//! The horizontal and vertical passes of a resampling in AVX2. One multiply-add takes a channel of two pixels and
//! their two weights.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Taps;
use crate::base::pixel::{DecodedRows, Rgb8};

/// The horizontal pass. It works on eight rows at a time, so that they share the loading of weights.
#[target_feature(enable = "avx2")]
pub fn filter_rows(taps: &Taps, from: &[Rgb8], width: usize, into: &mut [Rgb8]) {
    let len = taps.taps.len();
    let rows = into.len() / len;
    assert!(from.len() >= rows * width + DecodedRows::slack(width));
    // These spread the first two, and the last two, of four pixels as pairs of 16-bit levels.
    const Z: u8 = 0x80;
    let first_pair = cast([[0, Z, 4, Z, 1, Z, 5, Z, 2, Z, 6, Z, 3, Z, 7, Z]; 2]);
    let last_pair = cast([[8, Z, 12, Z, 9, Z, 13, Z, 10, Z, 14, Z, 11, Z, 15, Z]; 2]);
    let half = _mm256_set1_epi32(1 << (taps.shift - 1));
    let shift = _mm256_set1_epi32(taps.shift as i32);

    // One borrow for all eight rows: each further one would make the earlier pointers invalid.
    let into = into.as_mut_ptr();
    for top in (0..rows).step_by(8) {
        // Past the last row, that row is done again.
        let row: [usize; 8] = std::array::from_fn(|lane| (top + lane).min(rows - 1));
        let sources = row.map(|row| from[row * width..].as_ptr());
        let targets = row.map(|row| into.wrapping_add(row * len));
        for (x, (tap, weights)) in taps.taps.iter().zip(taps.weights.chunks_exact(taps.stride)).enumerate() {
            let (start, quads) = (tap.start as usize, (tap.count as usize).div_ceil(4));
            assert!(start + 4 * quads <= width + 3);
            let mut sums = [half; 4];
            for (quad, weights) in weights.as_chunks::<4>().0[..quads].iter().enumerate() {
                let [first, last]: [i32; 2] = cast(*weights);
                let (first, last) = (_mm256_set1_epi32(first), _mm256_set1_epi32(last));
                let column = start + 4 * quad;
                for (pair, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the loads end at most three pixels past a row, which the slack covers.
                    let pixels = unsafe {
                        _mm256_loadu2_m128i(
                            sources[pair + 4].add(column).cast(),
                            sources[pair].add(column).cast(),
                        )
                    };
                    let first = _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, first_pair), first);
                    let last = _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, last_pair), last);
                    *sum = _mm256_add_epi32(*sum, _mm256_add_epi32(first, last));
                }
            }
            for (target, pixel) in targets.iter().zip(narrow(sums, shift)) {
                // SAFETY: each target is a row of `into`, and `x` is below its length.
                unsafe { target.add(x).write(pixel) };
            }
        }
    }
}

/// The vertical pass for one row, `into`, which has at least eight pixels.
#[target_feature(enable = "avx2")]
pub fn filter_columns(weights: &[i16], shift: u32, from: &[Rgb8], into: &mut [Rgb8]) {
    let width = into.len();
    let half = _mm256_set1_epi32(1 << (shift - 1));
    let zero = _mm256_setzero_si256();
    // The last group overlaps the one before it.
    for x in (0..width).step_by(8).map(|x| x.min(width - 8)) {
        let load =
            |row: usize| cast::<[Rgb8; 8], __m256i>(from[row * width + x..][..8].try_into().expect("eight"));
        let mut sums = [half; 4];
        let mut add = |upper: __m256i, lower: __m256i, weights: [i16; 2]| {
            let weights = _mm256_set1_epi32(cast(weights));
            let (left, right) = (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
            let pairs = [
                _mm256_unpacklo_epi8(left, zero),
                _mm256_unpackhi_epi8(left, zero),
                _mm256_unpacklo_epi8(right, zero),
                _mm256_unpackhi_epi8(right, zero),
            ];
            for (sum, pair) in sums.iter_mut().zip(pairs) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pair, weights));
            }
        };
        let (pairs, odd) = weights.as_chunks::<2>();
        for (pair, &weights) in pairs.iter().enumerate() {
            add(load(2 * pair), load(2 * pair + 1), weights);
        }
        if let &[weight] = odd {
            add(load(weights.len() - 1), zero, [weight, 0]);
        }
        into[x..x + 8].copy_from_slice(&narrow(sums, _mm256_set1_epi32(shift as i32)));
    }
}

/// Shifts and clamps the sums to pixels. The lower halves become the first four, and the upper halves the last four.
#[target_feature(enable = "avx2")]
#[inline]
fn narrow(sums: [__m256i; 4], shift: __m256i) -> [Rgb8; 8] {
    let words = |first: usize| {
        _mm256_packs_epi32(_mm256_srav_epi32(sums[first], shift), _mm256_srav_epi32(sums[first + 1], shift))
    };
    cast(_mm256_packus_epi16(words(0), words(2)))
}
