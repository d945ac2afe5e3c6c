//! Gathers the rows of a region from samples as a file stores them: in pieces, in planes, and of any width.

use super::converter::RowConverter;
use super::numbers::NumberType;
use super::still::capped_product;
use crate::base::pixel::Depth;
use crate::base::simd::vectorised;
use crate::runtime::host::BumpAllocator;

/// Consecutive samples of one row.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The bytes that hold them, or `None` where the file leaves them out.
    pub bytes: Option<&'a [u8]>,
    /// The index of the first sample within `bytes`.
    pub first: usize,
    pub len: usize,
}

impl<'a> Run<'a> {
    pub fn new(bytes: &'a [u8], first: usize, len: usize) -> Self {
        Self { bytes: Some(bytes), first, len }
    }

    /// The same columns in the row that begins `offset` bytes further.
    pub fn below(self, offset: usize) -> Self {
        Self { bytes: self.bytes.map(|bytes| &bytes[offset..]), ..self }
    }
}

/// Gives a converter the rows of its region, and no others.
pub struct Unpacker<'a, 'c, 's> {
    converter: &'a mut RowConverter<'c, 's>,
    /// 1 if a pixel's samples lie together, and otherwise their number.
    planes: usize,
    /// Room for the samples of one row.
    spare: &'a mut [f32],
    /// The level of each stored number, where those have to be scaled to 8 bits.
    levels: Option<[u8; 256]>,
    /// What stands for samples that the file leaves out.
    pub fill: f32,
}

impl<'a, 'c, 's> Unpacker<'a, 'c, 's> {
    /// The scratch that [`Unpacker::new`] takes for a region of this width.
    pub fn bytes(width: usize, channels: usize) -> usize {
        BumpAllocator::bytes::<f32>(capped_product([width, channels]))
    }

    /// `largest` is the highest stored number. If it is below 255, samples are scaled to that.
    pub fn new<'m: 'a>(
        converter: &'a mut RowConverter<'c, 's>,
        planes: usize,
        largest: u64,
        scratch: &mut BumpAllocator<'m>,
    ) -> Self {
        let region = converter.region();
        converter.expect_window(region);
        let spare = scratch.take(region.x.len() * converter.layout().channels());
        let levels = (largest < 255).then(|| std::array::from_fn(|number| level(number as u64, largest)));
        Self { converter, planes, spare, levels, fill: 0.0 }
    }

    /// Takes the region's next row. `runs` go through each plane in turn, from left to right.
    pub fn push_row<'r>(&mut self, number: NumberType, runs: impl IntoIterator<Item = Run<'r>>) {
        let Self { planes, fill, .. } = *self;
        if self.converter.layout().depth == Depth::U8 {
            return self.push_levels(number, runs);
        }
        let read = |into: &mut [f32]| {
            concatenate(runs, fill, into, |bytes, first, into| number.read_floats(bytes, first, into));
        };
        if planes == 1 {
            return self.converter.push_floats(read);
        }
        read(self.spare);
        self.converter.push_floats(|into| interleave_floats(self.spare, planes, into));
    }

    fn push_levels<'r>(&mut self, number: NumberType, runs: impl IntoIterator<Item = Run<'r>>) {
        let len = self.spare.len();
        let (stored, interleaved) = bytemuck::cast_slice_mut(self.spare)[..2 * len].split_at_mut(len);
        concatenate(runs, self.fill as u8, stored, |bytes, first, into| match number.bits {
            8 => into.copy_from_slice(&bytes[first..][..into.len()]),
            bits => read_short_numbers(bytes, bits, first, into),
        });
        if let Some(levels) = &self.levels {
            stored.iter_mut().for_each(|sample| *sample = levels[usize::from(*sample)]);
        }
        if self.planes == 1 {
            return self.converter.push_row(stored);
        }
        interleave_levels(stored, self.planes, interleaved);
        self.converter.push_row(interleaved);
    }
}

/// The level from 0 to 255 of a `number` from 0 to `largest`, rounded as in Pillow.
pub fn level(number: u64, largest: u64) -> u8 {
    (number as f64 / largest as f64 * 255.0).round_ties_even() as u8
}

/// Writes `runs` one after another.
fn concatenate<'r, T: Copy>(
    runs: impl IntoIterator<Item = Run<'r>>,
    fill: T,
    mut into: &mut [T],
    read: impl Fn(&[u8], usize, &mut [T]),
) {
    for run in runs {
        let part;
        (part, into) = into.split_at_mut(run.len);
        match run.bytes {
            Some(bytes) => read(bytes, run.first, part),
            None => part.fill(fill),
        }
    }
}

/// Reads numbers of fewer than 8 bits.
fn read_short_numbers(bytes: &[u8], bits: usize, first: usize, into: &mut [u8]) {
    for (index, into) in (first..).zip(into) {
        let start = index * bits;
        let pair = u16::from_be_bytes([bytes[start / 8], bytes[(start + bits - 1) / 8]]);
        *into = (pair << (start % 8) >> (16 - bits)) as u8;
    }
}

vectorised! {
    fn interleave_floats(stored: &[f32], planes: usize, into: &mut [f32]) {
        interleave(stored, planes, into);
    }
}

vectorised! {
    fn interleave_levels(stored: &[u8], planes: usize, into: &mut [u8]) {
        interleave(stored, planes, into);
    }
}

/// Makes pixels of the rows of two or more `planes`.
#[inline(always)]
fn interleave<T: Copy>(stored: &[T], planes: usize, into: &mut [T]) {
    let width = stored.len() / planes;
    match planes {
        2 => interleave_group::<T, 2>(stored, width, into.as_chunks_mut().0.iter_mut()),
        3 => interleave_group::<T, 3>(stored, width, into.as_chunks_mut().0.iter_mut()),
        4 => interleave_group::<T, 4>(stored, width, into.as_chunks_mut().0.iter_mut()),
        _ => {
            // Four planes go at a time. The last group may overlap the one before.
            for first in (0..planes).step_by(4).map(|first| first.min(planes - 4)) {
                let groups = into[first..].chunks_mut(planes).map_while(<[T]>::first_chunk_mut);
                interleave_group::<T, 4>(&stored[first * width..], width, groups);
            }
        }
    }
}

#[inline(always)]
fn interleave_group<'a, T: Copy + 'a, const N: usize>(
    stored: &[T],
    width: usize,
    groups: impl Iterator<Item = &'a mut [T; N]>,
) {
    let rows: [&[T]; N] = std::array::from_fn(|plane| &stored[plane * width..][..width]);
    for (x, group) in (0..width).zip(groups) {
        *group = std::array::from_fn(|plane| rows[plane][x]);
    }
}
