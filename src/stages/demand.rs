//! The buffers that a batch needs, given the size of each view.

use crate::geometry::{Pixel, Size};
use crate::runtime::budget::footprint;
use crate::spec::{Memory, OutputConfig};

#[derive(Clone)]
pub struct Demand {
    /// Short batches take full buffers too, so that the pool has one size.
    pub rows: usize,
    pub outputs: Vec<OutputConfig>,
    pub on_device: bool,
    /// The size of each view, where they are the same for all samples.
    pub fixed: Option<Vec<Size>>,
}

/// Bytes.
#[derive(Clone, Copy, Default)]
pub struct Peak {
    pub host: u64,
    pub device: u64,
    /// The largest single buffer on the device.
    pub largest: u64,
}

impl Peak {
    pub fn fits(self, room: Self) -> bool {
        self.host <= room.host && self.device <= room.device && self.largest <= room.largest
    }
}

impl Demand {
    pub fn one_row(&self) -> Self {
        Self { rows: 1, ..self.clone() }
    }

    /// A buffer for `bytes` in each row. Sizes that vary are rounded up by at most an eighth, so
    /// that buffers can be reused.
    fn buffer(&self, bytes: usize) -> u64 {
        // The cap is beyond any limit, and keeps sums in range.
        let bytes = footprint((bytes as u64).saturating_mul(self.rows as u64).min(1 << 50));
        if self.fixed.is_some() {
            bytes
        } else {
            bytes.next_multiple_of(footprint(bytes.next_power_of_two() / 16))
        }
    }

    /// The buffer of augmented pictures: all rows of the first view, then all of the next.
    pub fn pictures(&self, sizes: &[Size]) -> u64 {
        self.buffer(sizes.iter().map(|size| size.area() * size_of::<Pixel>()).sum())
    }

    /// Where a picture begins in that buffer, in pixels.
    pub fn first_pixel(&self, sizes: &[Size], view: usize, row: usize) -> usize {
        sizes[..view].iter().map(|size| size.area() * self.rows).sum::<usize>() + row * sizes[view].area()
    }

    /// The bytes of a picture in that buffer.
    pub fn picture(&self, sizes: &[Size], view: usize, row: usize) -> std::ops::Range<usize> {
        let at = |row: usize| self.first_pixel(sizes, view, row) * size_of::<Pixel>();
        at(row)..at(row + 1)
    }

    pub fn tensor(&self, output: &OutputConfig, sizes: &[Size]) -> u64 {
        self.buffer(output.row_bytes(sizes))
    }

    pub fn peak(&self, sizes: &[Size]) -> Peak {
        let tensors = || self.outputs.iter().map(|output| self.tensor(output, sizes));
        let all = self.pictures(sizes) + tensors().sum::<u64>();
        if !self.on_device {
            return Peak { host: all, ..Peak::default() };
        }
        let downloaded =
            self.outputs.iter().zip(tensors()).filter(|(output, _)| output.memory == Memory::Host);
        let largest = tensors().fold(self.pictures(sizes), u64::max);
        Peak { host: downloaded.map(|(_, bytes)| bytes).sum(), device: all, largest }
    }
}
