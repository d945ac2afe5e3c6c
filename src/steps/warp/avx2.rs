//! The usual warp, an affine one with the bilinear filter, in AVX2. The compiler gives it only four lanes.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::base::pixel::Rgb8;
use crate::steps::{StepInput, StepTarget};

/// Eight positions on one axis, each as its whole part and its 32 fractional bits.
struct FixedPositions {
    whole: __m256i,
    fraction: __m256i,
}

impl FixedPositions {
    #[target_feature(enable = "avx2")]
    fn new(position: impl Fn(i64) -> i64) -> Self {
        let all = [0, 1, 2, 3, 4, 5, 6, 7].map(position);
        Self {
            whole: cast(all.map(|fixed| (fixed >> 32) as i32)),
            fraction: cast(all.map(|fixed| fixed as i32)),
        }
    }

    #[target_feature(enable = "avx2")]
    #[inline]
    fn plus(&self, other: &Self) -> Self {
        let fraction = _mm256_add_epi32(self.fraction, other.fraction);
        let no_carry = _mm256_cmpeq_epi32(_mm256_max_epu32(fraction, other.fraction), fraction);
        let whole = _mm256_add_epi32(_mm256_add_epi32(self.whole, other.whole), _mm256_set1_epi32(1));
        Self { whole: _mm256_add_epi32(whole, no_carry), fraction }
    }

    /// For each position: whether it lies within `len` pixels, the pixels before and after it, clamped to `window`
    /// and counted from its start, and the share of the second in parts of 2048.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn neighbours(
        &self,
        len: usize,
        window: crate::base::geometry::Span,
    ) -> (__m256i, [__m256i; 2], __m256i) {
        let splat = |number: usize| _mm256_set1_epi32(number as i32);
        let is_inside = _mm256_cmpeq_epi32(_mm256_min_epu32(self.whole, splat(len - 1)), self.whole);
        let from_centre = _mm256_sub_epi32(_mm256_srli_epi32(self.fraction, 16), splat(1 << 15));
        let before = _mm256_sub_epi32(
            _mm256_add_epi32(self.whole, _mm256_srai_epi32(from_centre, 16)),
            splat(window.start),
        );
        let clamp = |pixel| _mm256_max_epi32(_mm256_min_epi32(pixel, splat(window.len() - 1)), splat(0));
        let share =
            _mm256_srli_epi32(_mm256_add_epi32(_mm256_and_si256(from_centre, splat(0xffff)), splat(16)), 5);
        (is_inside, [clamp(before), clamp(_mm256_add_epi32(before, splat(1)))], share)
    }
}

/// Runs the warp. The input's window must have fewer than 2³¹ pixels.
#[target_feature(enable = "avx2")]
pub(super) fn affine_bilinear(matrix: &[[i64; 3]; 2], fill: Rgb8, input: StepInput, target: StepTarget) {
    let window = input.window;
    let left = target.window.x.start as i64;
    assert!(window.size().area() <= input.pixels.len().min(i32::MAX as usize) && !window.is_empty());
    let lanes =
        matrix.map(|coefficients| FixedPositions::new(|lane| coefficients[0].wrapping_mul(left + lane)));
    let strides = matrix.map(|coefficients| FixedPositions::new(|_| coefficients[0].wrapping_mul(8)));
    for (y, line) in target.rows() {
        let start = |axis: usize| {
            let first = matrix[axis][1].wrapping_mul(y as i64).wrapping_add(matrix[axis][2]);
            lanes[axis].plus(&FixedPositions {
                whole: _mm256_set1_epi32((first >> 32) as i32),
                fraction: _mm256_set1_epi32(first as i32),
            })
        };
        let (mut x, mut y) = (start(0), start(1));
        let mut next = || {
            let (is_x_inside, columns, across) = x.neighbours(input.size.width, window.x);
            let (is_y_inside, lines, down) = y.neighbours(input.size.height, window.y);
            (x, y) = (x.plus(&strides[0]), y.plus(&strides[1]));
            let fetch = |line: usize, column: usize| {
                let first = _mm256_mullo_epi32(lines[line], _mm256_set1_epi32(window.x.len() as i32));
                // SAFETY: line and column are clamped to the window, which the pixels were checked to hold.
                unsafe {
                    _mm256_i32gather_epi32(
                        input.pixels.as_ptr().cast(),
                        _mm256_add_epi32(first, columns[column]),
                        4,
                    )
                }
            };
            let pixels = blend([[fetch(0, 0), fetch(0, 1)], [fetch(1, 0), fetch(1, 1)]], across, down);
            cast::<_, [Rgb8; 8]>(_mm256_blendv_epi8(
                _mm256_set1_epi32(fill as i32),
                pixels,
                _mm256_and_si256(is_x_inside, is_y_inside),
            ))
        };
        let (eights, rest) = line.as_chunks_mut::<8>();
        for into in eights {
            *into = next();
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&next()[..rest.len()]);
        }
    }
}

/// Interpolates eight pixels between their four `corners`. `across` and `down` are in parts of 2048.
#[target_feature(enable = "avx2")]
#[inline]
fn blend(corners: [[__m256i; 2]; 2], across: __m256i, down: __m256i) -> __m256i {
    let weights =
        _mm256_or_si256(_mm256_sub_epi32(_mm256_set1_epi32(2048), across), _mm256_slli_epi32(across, 16));
    let channel = |shift: i32| {
        let (shift, byte) = (_mm256_set1_epi32(shift), _mm256_set1_epi32(255));
        let level = |pixels| _mm256_and_si256(_mm256_srlv_epi32(pixels, shift), byte);
        let along = |[left, right]: [__m256i; 2]| {
            _mm256_madd_epi16(_mm256_or_si256(level(left), _mm256_slli_epi32(level(right), 16)), weights)
        };
        let (upper, lower) = (along(corners[0]), along(corners[1]));
        let sum = _mm256_add_epi32(
            _mm256_slli_epi32(upper, 11),
            _mm256_mullo_epi32(_mm256_sub_epi32(lower, upper), down),
        );
        _mm256_sllv_epi32(_mm256_srli_epi32(sum, 22), shift)
    };
    _mm256_or_si256(_mm256_or_si256(channel(0), channel(8)), channel(16))
}
