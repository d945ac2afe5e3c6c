//! libjpeg's accurate integer inverse DCT, written as two products with one integer matrix.
//!
//! No valid file overflows it. So that damaged ones give the same bytes everywhere too, a
//! dequantised coefficient wraps to 16 bits, sums wrap to 32, and the first pass saturates to 16.

use super::frame::ZIGZAG;

/// The weight of each frequency in the first four samples. In the last four, mirrored, the odd
/// frequencies change sign.
pub const BASIS: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];
const FIRST_SHIFT: i32 = 11;
const SECOND_SHIFT: i32 = 18;

/// Frequencies in the pairs that one multiply-add takes.
#[cfg(target_arch = "x86_64")]
const PAIRED: [usize; 8] = [0, 4, 2, 6, 1, 3, 5, 7];

/// Where a block keeps the coefficient of a row and a column: already interleaved for vector code.
const fn slot(row: usize, column: usize) -> usize {
    const PLACE: [usize; 8] = [0, 4, 2, 5, 1, 6, 3, 7];
    PLACE[row] / 2 * 16 + PLACE[column] * 2 + PLACE[row] % 2
}

/// The slot of each index in the stream. Indices past the block lead to a slot that is never read.
pub const SLOTS: [u8; 256] = {
    let (mut slots, mut index) = ([64; 256], 0);
    while index < 64 {
        slots[index] = slot(ZIGZAG[index] as usize / 8, ZIGZAG[index] as usize % 8) as u8;
        index += 1;
    }
    slots
};

/// Coefficients or divisors, by [`SLOTS`].
#[derive(Clone)]
#[repr(C, align(32))]
pub struct Block(pub [i16; 128]);

impl Block {
    pub const ZERO: Self = Self([0; 128]);

    pub fn from_stream_order(values: [u16; 64]) -> Self {
        let mut block = Self::ZERO;
        for (&slot, value) in SLOTS.iter().zip(values) {
            block.0[usize::from(slot)] = value as i16;
        }
        block
    }
}

/// An inverse DCT, which takes a block, its divisors, a plane and the plane's stride. It writes the block's 8 x 8
/// samples at the start of the plane, and leaves the block zero.
pub type InverseDct = fn(&mut Block, &Block, &mut [u8], usize);

/// The fastest inverse DCT that this processor can run.
pub fn fastest() -> InverseDct {
    #[cfg(target_arch = "x86_64")]
    if crate::base::simd::avx2() {
        // SAFETY: `avx2()` has found AVX2 on this processor.
        return |block, divisors, plane, stride| unsafe { avx2::transform(block, divisors, plane, stride) };
    }
    plain
}

fn plain(block: &mut Block, divisors: &Block, plane: &mut [u8], stride: usize) {
    // Transforms each column of `rows`.
    fn pass(rows: [[i16; 8]; 8], shift: i32) -> [[i16; 8]; 8] {
        let mut result = [[0; 8]; 8];
        for (sample, weights) in BASIS.iter().enumerate() {
            for column in 0..8 {
                let term = |row: usize| i32::from(weights[row]) * i32::from(rows[row][column]);
                let even = [0, 2, 4, 6].map(term).into_iter().fold(1 << (shift - 1), i32::wrapping_add);
                let odd = [1, 3, 5, 7].map(term).into_iter().fold(0, i32::wrapping_add);
                let narrow = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
                result[sample][column] = narrow(even.wrapping_add(odd));
                result[7 - sample][column] = narrow(even.wrapping_sub(odd));
            }
        }
        result
    }
    use std::array::from_fn;
    let coefficient = |slot: usize| block.0[slot].wrapping_mul(divisors.0[slot]);
    let first = pass(from_fn(|row| from_fn(|column| coefficient(slot(row, column)))), FIRST_SHIFT);
    let second = pass(from_fn(|column| from_fn(|row| first[row][column])), SECOND_SHIFT);
    for row in 0..8 {
        let samples: [u8; 8] = from_fn(|column| (second[column][row].clamp(-128, 127) + 128) as u8);
        plane[row * stride..][..8].copy_from_slice(&samples);
    }
    block.0[..64].fill(0);
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice};

    use super::{BASIS, Block, FIRST_SHIFT, PAIRED, SECOND_SHIFT};

    /// Each input holds two frequencies of eight lanes. Each output is one sample of them.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn pass<const SHIFT: i32>(pairs: [__m256i; 4]) -> [__m256i; 8] {
        let term = |sample: usize, pair: usize| {
            let weights = [BASIS[sample][PAIRED[2 * pair]], BASIS[sample][PAIRED[2 * pair + 1]]];
            _mm256_madd_epi16(pairs[pair], _mm256_set1_epi32(cast(weights)))
        };
        let half = _mm256_set1_epi32(1 << (SHIFT - 1));
        let (outer, inner) = (_mm256_add_epi32(term(0, 0), half), _mm256_add_epi32(term(1, 0), half));
        let (wide, narrow) = (term(0, 1), term(1, 1));
        let both = |sample: usize, even: __m256i| {
            let odd = _mm256_add_epi32(term(sample, 2), term(sample, 3));
            (
                _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd)),
                _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd)),
            )
        };
        let (s0, s7) = both(0, _mm256_add_epi32(outer, wide));
        let (s1, s6) = both(1, _mm256_add_epi32(inner, narrow));
        let (s2, s5) = both(2, _mm256_sub_epi32(inner, narrow));
        let (s3, s4) = both(3, _mm256_sub_epi32(outer, wide));
        [s0, s1, s2, s3, s4, s5, s6, s7]
    }

    #[target_feature(enable = "avx2")]
    pub fn transform(block: &mut Block, divisors: &Block, plane: &mut [u8], stride: usize) {
        let (coefficients, divisors) =
            (cast_slice::<_, __m256i>(&block.0), cast_slice::<_, __m256i>(&divisors.0));
        let scaled = |pair: usize| _mm256_mullo_epi16(coefficients[pair], divisors[pair]);
        let rows = pass::<FIRST_SHIFT>([scaled(0), scaled(1), scaled(2), scaled(3)]);
        block.0[..64].fill(0);

        // Packing makes each 32-bit lane a pair of columns. They are then sorted by pair, not by row.
        let packed = |row: usize| _mm256_castsi256_ps(_mm256_packs_epi32(rows[row], rows[row + 1]));
        let even = |row: usize| _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(packed(row), packed(row + 2)));
        let odd = |row: usize| _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(packed(row), packed(row + 2)));
        let columns = pass::<SECOND_SHIFT>([
            _mm256_permute2x128_si256::<0x20>(even(0), even(4)),
            _mm256_permute2x128_si256::<0x20>(odd(0), odd(4)),
            _mm256_permute2x128_si256::<0x31>(even(0), even(4)),
            _mm256_permute2x128_si256::<0x31>(odd(0), odd(4)),
        ]);

        let transpose = cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2]);
        let bytes = |column: usize| {
            let words = |column: usize| _mm256_packs_epi32(columns[column], columns[column + 1]);
            let signed = _mm256_shuffle_epi8(_mm256_packs_epi16(words(column), words(column + 2)), transpose);
            _mm256_xor_si256(signed, _mm256_set1_epi8(i8::MIN))
        };
        let (left, right) = (bytes(0), bytes(4));
        let [r0, r1, r4, r5]: [[u8; 8]; 4] = cast(_mm256_unpacklo_epi32(left, right));
        let [r2, r3, r6, r7]: [[u8; 8]; 4] = cast(_mm256_unpackhi_epi32(left, right));
        assert!(stride <= plane.len() && 7 * stride + 8 <= plane.len());
        for (row, samples) in [r0, r1, r2, r3, r4, r5, r6, r7].into_iter().enumerate() {
            // SAFETY: the assertion covers all eight rows.
            unsafe { plane.as_mut_ptr().add(row * stride).cast::<[u8; 8]>().write(samples) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::DrawKey;

    #[test]
    fn vector_and_plain_code_agree_even_where_they_overflow() {
        let mut random = DrawKey::new(0).generator();
        for round in 0..2000 {
            let limit = 1 << (round % 16);
            let mut draw = |limit: i64| {
                Block::from_stream_order([(); 64].map(|()| random.integer(-limit, limit) as u16))
            };
            let block = draw(limit);
            let divisors = draw(3);
            let [expected, actual] = [plain, fastest()].map(|transform: InverseDct| {
                let mut samples = [0; 64];
                transform(&mut block.clone(), &divisors, &mut samples, 8);
                samples
            });
            assert_eq!(actual, expected, "round {round}");
        }
    }
}
