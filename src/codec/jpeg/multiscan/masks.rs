//! The work of a refinement scan on masks of coefficients: in plain code, and with AVX2 and BMI2.

use super::store::Coefficients;
use crate::codec::jpeg::idct::SLOTS;

/// Operations on masks that have a bit for each coefficient, by its zigzag index.
pub trait MaskOps: Copy {
    /// The set bit of `mask` that has `n` others below it, or 0 if there is none.
    fn nth_set_bit(self, mask: u64, n: u32) -> u64;

    /// Moves the low bits of `bits` to the places of the set bits of `mask`, in order.
    fn deposit(self, bits: u64, mask: u64) -> u64;

    /// Moves each coefficient in `mask` away from zero by `step`.
    fn grow(self, block: &mut Coefficients, mask: u64, step: i16);
}

/// Runs on any processor.
#[derive(Clone, Copy)]
pub struct Portable;

impl MaskOps for Portable {
    #[inline(always)]
    fn nth_set_bit(self, mut mask: u64, n: u32) -> u64 {
        for _ in 0..n {
            mask &= mask.wrapping_sub(1);
        }
        mask & mask.wrapping_neg()
    }

    #[inline(always)]
    fn deposit(self, mut bits: u64, mut mask: u64) -> u64 {
        let mut deposited = 0;
        while mask != 0 {
            deposited |= (bits & 1) << mask.trailing_zeros();
            bits >>= 1;
            mask &= mask - 1;
        }
        deposited
    }

    #[inline(always)]
    fn grow(self, block: &mut Coefficients, mut mask: u64, step: i16) {
        while mask != 0 {
            let coefficient = &mut block[usize::from(SLOTS[mask.trailing_zeros() as usize] & 63)];
            *coefficient = coefficient.wrapping_add(coefficient.signum() * step);
            mask &= mask - 1;
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Coefficients, MaskOps, SLOTS};

    /// For each slot of a block: the byte of a mask that has its bit, as a shuffle's index, and that bit.
    const PLACES: [[u16; 64]; 2] = {
        let mut places = [[0; 64]; 2];
        let mut index = 0;
        while index < 64 {
            places[0][SLOTS[index] as usize] = index as u16 / 8;
            places[1][SLOTS[index] as usize] = 1 << (index % 8);
            index += 1;
        }
        places
    };

    /// Exists only where the processor has AVX2 and BMI2.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        #[target_feature(enable = "avx2,bmi2")]
        pub fn new() -> Self {
            Self(())
        }
    }

    impl MaskOps for Avx2 {
        #[inline(always)]
        fn nth_set_bit(self, mask: u64, n: u32) -> u64 {
            self.deposit(1u64.wrapping_shl(n), mask)
        }

        #[inline(always)]
        fn deposit(self, bits: u64, mask: u64) -> u64 {
            // SAFETY: `self` shows that the processor has BMI2.
            unsafe { _pdep_u64(bits, mask) }
        }

        #[inline(always)]
        fn grow(self, block: &mut Coefficients, mask: u64, step: i16) {
            let [bytes, bits]: [[__m256i; 4]; 2] = cast(PLACES);
            for (part, coefficients) in block.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let old: __m256i = cast(*coefficients);
                // SAFETY: `self` shows that the processor has AVX2.
                *coefficients = cast(unsafe {
                    let spread = _mm256_shuffle_epi8(_mm256_set1_epi64x(mask as i64), bytes[part]);
                    let is_set = _mm256_cmpeq_epi16(_mm256_and_si256(spread, bits[part]), bits[part]);
                    _mm256_add_epi16(
                        old,
                        _mm256_and_si256(is_set, _mm256_sign_epi16(_mm256_set1_epi16(step), old)),
                    )
                });
            }
        }
    }
}
