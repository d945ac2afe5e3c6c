//! The buffers that a batch needs, given the shape of each view.

use crate::plan::{BatchLayout, Shape};
use crate::runtime::budget::whole_pages;
use crate::spec::{Memory, OutputConfig};

/// What decides the sizes of a batch's buffers.
#[derive(Clone)]
pub struct BatchFootprint {
    /// The rows of a full batch. Short batches take full buffers too, so that the pool has one size.
    pub rows: usize,
    /// For each view, its pictures in one row.
    pub frames: Vec<usize>,
    /// The most bytes that one sample's frames take, where the source decodes them.
    pub max_decoded_bytes: u64,
    /// Each output, with the most masks of one picture, if it has masks.
    pub outputs: Vec<(OutputConfig, Option<usize>)>,
    /// The shape of each view, where they are the same for all samples.
    pub fixed: Option<Vec<Shape>>,
}

/// The most bytes that a batch holds at once.
#[derive(Clone, Copy, Default)]
pub struct PeakMemory {
    pub host: u64,
    pub device: u64,
    /// The largest single buffer on the device.
    pub largest: u64,
}

impl PeakMemory {
    /// Counts a buffer of `bytes` on the host, on the device, or on both.
    fn add(&mut self, bytes: u64, is_on_host: bool, is_on_device: bool) {
        if is_on_host {
            self.host += bytes;
        }
        if is_on_device {
            self.device += bytes;
            self.largest = self.largest.max(bytes);
        }
    }

    /// Whether each figure is at most that of `room`.
    pub fn fits(self, room: Self) -> bool {
        self.host <= room.host && self.device <= room.device && self.largest <= room.largest
    }
}

impl BatchFootprint {
    /// The footprint of a batch with one row.
    pub fn one_row(&self) -> Self {
        Self { rows: 1, ..self.clone() }
    }

    /// The size of a buffer for `bytes` in each row. Sizes that vary are rounded up by at most an eighth, so
    /// that buffers can be reused.
    fn buffer(&self, bytes: usize) -> u64 {
        // The cap is beyond any limit, and keeps sums in range.
        let bytes = whole_pages((bytes as u64).saturating_mul(self.rows as u64).min(1 << 50));
        if self.fixed.is_some() {
            bytes
        } else {
            bytes.next_multiple_of(whole_pages(bytes.next_power_of_two() / 16))
        }
    }

    /// The size of the buffer of augmented pictures, which is arranged as the [`BatchLayout`] says.
    pub fn pictures(&self, shapes: &[Shape]) -> u64 {
        let views = shapes.iter().zip(&self.frames);
        self.buffer(views.map(|(shape, frames)| shape.stored_bytes() * frames).sum())
    }

    pub fn layout(&self, shapes: Vec<Shape>) -> BatchLayout {
        BatchLayout::new(self.rows, shapes, self.frames.clone())
    }

    /// The size of an output's buffer.
    pub fn tensor(&self, output: &OutputConfig, shapes: &[Shape]) -> u64 {
        self.buffer(output.row_bytes(shapes))
    }

    /// The size of the buffer for the masks of the output with this number. 0 if it has none.
    pub fn masks(&self, output: usize, shapes: &[Shape]) -> u64 {
        let (OutputConfig { views, labels, .. }, Some(planes)) = &self.outputs[output] else { return 0 };
        self.buffer(
            (shapes[views[0]].size().area() * labels.mask_dtype.size()).saturating_mul(views.len() * planes),
        )
    }

    /// What a batch's pictures, tensors and masks take together, on the CPU path or with a device.
    pub fn peak(&self, shapes: &[Shape], on_device: bool) -> PeakMemory {
        let pictures = self.pictures(shapes);
        let mut peak = PeakMemory::default();
        peak.add(pictures, !on_device, on_device);
        for (number, (output, _)) in self.outputs.iter().enumerate() {
            let is_on_host = !on_device || output.memory == Memory::Host;
            peak.add(self.tensor(output, shapes), is_on_host, on_device);
            peak.add(self.masks(number, shapes), is_on_host, on_device && output.may_stay_on_device());
        }
        peak
    }
}
