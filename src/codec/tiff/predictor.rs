//! Undoes TIFF's predictors, which store each sample as its difference from the one to its left.

use std::num::Wrapping;
use std::ops::AddAssign;

use bytemuck::Pod;

use super::{damaged, unsupported};
use crate::base::error::Result;
use crate::base::simd::vectorised;
use crate::codec::numbers::{NumberKind, NumberType};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predictor {
    None,
    Horizontal,
    /// A row has the highest bytes of all its samples, then the next, and so on. Each byte is a difference.
    FloatingPoint,
}

impl Predictor {
    pub fn of_field(value: usize, number: NumberType) -> Result<Self> {
        match value {
            0 | 1 => Ok(Self::None),
            2 if matches!(number.bits, 8 | 16 | 32 | 64) => Ok(Self::Horizontal),
            2 => Err(unsupported(format_args!("a predictor on samples of {} bits", number.bits))),
            3 if number.kind == NumberKind::Float => Ok(Self::FloatingPoint),
            3 => Err(damaged("it has the predictor for floats, and whole numbers")),
            _ => Err(unsupported(format_args!("the predictor number {value}"))),
        }
    }

    /// The type that samples stored as `number` have once the predictor is undone.
    pub fn result(self, number: NumberType) -> NumberType {
        if self == Self::None {
            number
        } else {
            NumberType { is_big_endian: cfg!(target_endian = "big"), ..number }
        }
    }

    /// Restores the first `len` samples of `row`, which is aligned for them. `spare` is as long as the row.
    pub fn undo(self, number: NumberType, bands: usize, row: &mut [u8], len: usize, spare: &mut [u8]) {
        let sample_len = number.bits / 8;
        match self {
            Self::None => {}
            Self::Horizontal => {
                let row = &mut row[..len * sample_len];
                if self.result(number) != number {
                    swap_bytes(row, sample_len);
                }
                accumulate(row, sample_len, bands);
            }
            Self::FloatingPoint => {
                spare.copy_from_slice(row);
                accumulate(spare, 1, bands);
                join_bytes(spare, sample_len, &mut row[..len * sample_len]);
            }
        }
    }
}

vectorised! {
    fn swap_bytes(row: &mut [u8], sample_len: usize) {
        match sample_len {
            2 => bytemuck::cast_slice_mut(row).iter_mut().for_each(|sample: &mut u16| *sample = sample.swap_bytes()),
            4 => bytemuck::cast_slice_mut(row).iter_mut().for_each(|sample: &mut u32| *sample = sample.swap_bytes()),
            8 => bytemuck::cast_slice_mut(row).iter_mut().for_each(|sample: &mut u64| *sample = sample.swap_bytes()),
            _ => {}
        }
    }
}

vectorised! {
    /// Adds to each sample the one of the same band in the pixel before.
    fn accumulate(row: &mut [u8], sample_len: usize, bands: usize) {
        match sample_len {
            1 => accumulate_as::<Wrapping<u8>>(row, bands),
            2 => accumulate_as::<Wrapping<u16>>(row, bands),
            4 => accumulate_as::<Wrapping<u32>>(row, bands),
            _ => accumulate_as::<Wrapping<u64>>(row, bands),
        }
    }
}

#[inline(always)]
fn accumulate_as<T: Pod + AddAssign>(row: &mut [u8], bands: usize) {
    let samples: &mut [T] = bytemuck::cast_slice_mut(row);
    let mut done = 0;
    while done < bands {
        done += match bands - done {
            16.. => accumulate_bands::<T, 16>(samples, bands, done),
            8.. => accumulate_bands::<T, 8>(samples, bands, done),
            4.. => accumulate_bands::<T, 4>(samples, bands, done),
            3 => accumulate_bands::<T, 3>(samples, bands, done),
            _ => accumulate_bands::<T, 1>(samples, bands, done),
        };
    }
}

/// Accumulates `N` bands from `first` on, with their sums in registers, and gives `N`.
#[inline(always)]
fn accumulate_bands<T: Pod + AddAssign, const N: usize>(
    samples: &mut [T],
    bands: usize,
    first: usize,
) -> usize {
    let mut sums = [T::zeroed(); N];
    for pixel in samples.chunks_exact_mut(bands) {
        let group = &mut pixel[first..first + N];
        for band in 0..N {
            sums[band] += group[band];
        }
        group.copy_from_slice(&sums);
    }
    N
}

vectorised! {
    /// Makes samples in the machine's byte order of `planes` of bytes, the highest first.
    fn join_bytes(planes: &[u8], sample_len: usize, into: &mut [u8]) {
        match sample_len {
            2 => join_bytes_of::<2>(planes, into),
            4 => join_bytes_of::<4>(planes, into),
            _ => join_bytes_of::<8>(planes, into),
        }
    }
}

#[inline(always)]
fn join_bytes_of<const N: usize>(planes: &[u8], into: &mut [u8]) {
    let samples = into.as_chunks_mut::<N>().0;
    let rows: [&[u8]; N] = std::array::from_fn(|byte| {
        let plane = if cfg!(target_endian = "big") { byte } else { N - 1 - byte };
        &planes[plane * (planes.len() / N)..][..samples.len()]
    });
    for (index, sample) in samples.iter_mut().enumerate() {
        *sample = std::array::from_fn(|byte| rows[byte][index]);
    }
}
