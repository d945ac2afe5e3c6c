//! The masks of one output of a batch, and where they are drawn.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};

use super::Executor;
use super::host::masks;
use crate::base::error::Result;
use crate::base::format::DType;
use crate::base::geometry::Size;
use crate::codec::ScratchNeeds;
use crate::memory::BatchMemory;
use crate::plan::TrackedAnnotations;
use crate::runtime::host::HostAllocator;
use crate::spec::LabelConfig;
use crate::tensor::TensorStorage;

/// What an output's masks show.
pub struct BatchMasks {
    pub config: LabelConfig,
    pub size: Size,
    /// The planes of each picture: one for classes, or the slots for objects.
    pub planes: usize,
    pub pictures: Vec<PictureMasks>,
}

/// What the masks of one picture show.
pub struct PictureMasks {
    pub images: Vec<TrackedAnnotations>,
    /// For instance masks, each plane's object: an index into `images`, and one into that image's `objects`.
    pub objects: Option<Vec<(usize, usize)>>,
}

impl Executor {
    /// Draws the masks of the output with this `number`, on the device if its images stay there.
    pub async fn draw_masks(
        self: &Arc<Self>,
        sequence: u64,
        memory: &mut BatchMemory,
        number: usize,
        masks: BatchMasks,
    ) -> Result<TensorStorage> {
        let bytes = memory.footprint.masks(number, &memory.layout.shapes);
        let output = &self.shared.config.outputs[number];
        if let Some(device) = self.device_executor().filter(|device| device.keeps(output)) {
            return device.draw_masks(self, sequence, (memory, bytes), output, masks).await;
        }
        let buffer = memory.host.take(&HostAllocator, bytes).await?;
        let needs = Vec::from_iter((0..masks.pictures.len()).map(|picture| masks.needs(picture)));
        let len = masks.planes * masks.size.area() * masks.config.mask_dtype.size();
        let counters = self.shared.counters.clone();
        let draw = move |picture: usize, into: &mut [u8], scratch: &mut [u8]| {
            counters.process.measure(|| masks.draw(picture, scratch, into))
        };
        self.fill_pieces(sequence, (buffer, len), needs, draw).await.map(TensorStorage::Host)
    }
}

impl BatchMasks {
    /// The memory that drawing one picture's masks takes on the host.
    pub(super) fn needs(&self, picture: usize) -> ScratchNeeds {
        ScratchNeeds { scratch: masks::needs(&self.pictures[picture].images, self.size), library: 0 }
    }

    fn draw(&self, picture: usize, scratch: &mut [u8], into: &mut [u8]) -> Result<()> {
        match (&self.pictures[picture].objects, self.config.mask_dtype) {
            (Some(objects), _) => {
                self.draw_instances(&self.pictures[picture].images, objects, scratch, into);
                Ok(())
            }
            (None, DType::U8) => self.draw_classes(picture, scratch, into, |class| class as u8),
            (None, DType::I32) => {
                self.draw_classes(picture, scratch, cast_slice_mut(into), |class| class as i32)
            }
            (None, _) => {
                self.draw_classes(picture, scratch, cast_slice_mut(into), |class| i64::from(class as i32))
            }
        }
    }

    /// Draws one picture's mask of classes. `narrow` converts a class to the mask's element type.
    pub(super) fn draw_classes<T: Pod>(
        &self,
        picture: usize,
        scratch: &mut [u8],
        into: &mut [T],
        narrow: impl Fn(u32) -> T,
    ) -> Result<()> {
        into.fill(narrow(self.config.fill() as u32));
        masks::classes(&self.pictures[picture].images, self.size, scratch, into, narrow)
    }

    /// Draws one picture's instance masks: a plane for each of the `kept` objects, and zeros after them.
    fn draw_instances(
        &self,
        images: &[TrackedAnnotations],
        kept: &[(usize, usize)],
        scratch: &mut [u8],
        into: &mut [u8],
    ) {
        into.fill(0);
        let mut planes = into.chunks_exact_mut(self.size.area().max(1));
        for objects in kept.chunk_by(|a, b| a.0 == b.0) {
            let labels = &images[objects[0].0];
            let targets: Vec<_> =
                objects.iter().map(|&(_, index)| labels.objects[index].index).zip(&mut planes).collect();
            masks::objects(labels, self.size, scratch, targets.into_iter());
        }
    }
}
