//! Writes a step's parameters into the upload, for its kernel.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use crate::runtime::host::BumpAllocator;

/// The stored part of a picture on the device. Mirrors `Window` in `kernels/steps/common.cl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceWindow {
    /// The offset of the first pixel, in bytes.
    pub offset: u32,
    /// 1 if the window lies in the batch's pictures, and 0 if in the work buffer.
    pub in_pictures: u32,
    pub left: u32,
    pub top: u32,
    pub width: u32,
    pub height: u32,
    /// The distance between lines, in pixels.
    pub stride: u32,
}

/// Where a step's result and inputs are on the device.
pub struct StepWindows {
    pub target: DeviceWindow,
    pub inputs: SmallVec<[DeviceWindow; 2]>,
}

/// A step's arguments to its kernel, beside the windows. Each kernel's comment says what they mean to it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct StepArguments {
    /// The offset of whatever the step has put in the upload.
    pub detail: u32,
    /// The number of elements at `detail`, if that is a list.
    pub count: u32,
    pub first: u32,
    pub second: u32,
}

/// Appends values to an upload, or only counts their bytes.
pub struct Encoder<'a> {
    /// `None` for an encoder that only counts.
    memory: Option<BumpAllocator<'a>>,
    offset: usize,
}

impl<'a> Encoder<'a> {
    /// An encoder that writes to `memory`, which will begin at `offset` in the device's work buffer.
    pub fn writing(memory: BumpAllocator<'a>, offset: usize) -> Self {
        Self { memory: Some(memory), offset }
    }

    /// An encoder that only counts bytes.
    pub fn counting() -> Self {
        Self { memory: None, offset: 0 }
    }

    /// Where the next value will go. For an encoder that counts, that is the bytes so far.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Appends `values`, and gives their offset.
    pub fn put<T: Pod>(&mut self, values: &[T]) -> u32 {
        self.put_with(values.len(), |into| into.copy_from_slice(values))
    }

    /// Appends the `count` values that `fill` writes, and gives their offset. `fill` is not called when counting.
    pub fn put_with<T: Pod>(&mut self, count: usize, fill: impl FnOnce(&mut [T])) -> u32 {
        let start = self.offset;
        self.offset += BumpAllocator::bytes::<T>(count);
        if let Some(memory) = &mut self.memory {
            fill(memory.take(count));
        }
        start as u32
    }
}
