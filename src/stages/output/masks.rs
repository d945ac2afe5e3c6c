//! The masks of an output, which the CPU pool draws.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};

use super::boxes::{KeptObjects, valid_metas};
use crate::base::error::Result;
use crate::base::format::DType;
use crate::base::geometry::Size;
use crate::codec::ScratchNeeds;
use crate::control::batch_schema::TensorSchema;
use crate::exec::host::masks;
use crate::plan::TrackedAnnotations;
use crate::runtime::host::HostAllocator;
use crate::spec::{LabelConfig, Masks};
use crate::stages::batch::Arrangement;
use crate::tensor::{Tensor, TensorStorage};

/// Draws the masks of the output with this `number`.
pub async fn write(
    arrangement: &mut Arrangement,
    schema: &TensorSchema,
    number: usize,
    objects: Arc<KeptObjects>,
) -> Result<Tensor> {
    let bytes = arrangement.state.memory.footprint.masks(number, &arrangement.state.layout().shapes);
    let shared = arrangement.state.shared.clone();
    let output = &shared.config.outputs[number];
    let config = output.labels;
    let size = arrangement.state.layout().shapes[output.views[0]].size();
    let objects = (config.masks == Some(Masks::Instances)).then_some(objects);
    let planes = objects.as_ref().map(|objects| objects.slots);
    let buffer = arrangement.state.memory.host.take(&HostAllocator, bytes).await?;
    let pictures: Vec<_> = valid_metas(arrangement, output)
        .iter()
        .map(|meta| meta.map_or(Vec::new(), |meta| meta.labels.clone()))
        .collect();

    let counters = shared.counters.clone();
    let needs = Vec::from_iter(
        pictures.iter().map(|images| ScratchNeeds { scratch: masks::needs(images, size), library: 0 }),
    );
    let draw = move |picture: usize, into: &mut [u8], scratch: &mut [u8]| {
        let images = &pictures[picture];
        counters.process.measure(|| match (&objects, config.mask_dtype) {
            (Some(objects), _) => {
                instances(images, &objects.kept[picture], size, scratch, into);
                Ok(())
            }
            (None, DType::U8) => classes(images, &config, size, scratch, into, |class| class as u8),
            (None, DType::I32) => classes(images, &config, size, scratch, into, |class| class as i32),
            (None, _) => classes(images, &config, size, scratch, into, |class| i64::from(class as i32)),
        })
    };
    let len = planes.unwrap_or(1) * size.area() * config.mask_dtype.size();
    let buffer = arrangement
        .state
        .executor
        .fill_pieces(arrangement.state.sequence, (buffer, len), needs, draw)
        .await?;
    let last_axes = Vec::from_iter(planes.into_iter().chain([size.height, size.width]));
    Ok(Tensor::new(
        schema.dtype,
        schema.shape(arrangement.rows.len(), &last_axes),
        TensorStorage::Host(buffer),
    ))
}

/// Draws one picture's mask of classes. `narrow` converts a class to the mask's element type.
fn classes<T: Pod>(
    images: &[TrackedAnnotations],
    config: &LabelConfig,
    size: Size,
    scratch: &mut [u8],
    into: &mut [u8],
    narrow: impl Fn(u32) -> T,
) -> Result<()> {
    cast_slice_mut(into).fill(narrow(config.fill() as u32));
    masks::classes(images, size, scratch, cast_slice_mut(into), narrow)
}

/// Draws one picture's instance masks: a plane for each of the `kept` objects, and zeros after them.
fn instances(
    images: &[TrackedAnnotations],
    kept: &[(usize, usize)],
    size: Size,
    scratch: &mut [u8],
    into: &mut [u8],
) {
    into.fill(0);
    let mut planes = into.chunks_exact_mut(size.area().max(1));
    for objects in kept.chunk_by(|a, b| a.0 == b.0) {
        let labels = &images[objects[0].0];
        let targets: Vec<_> =
            objects.iter().map(|&(_, index)| labels.objects[index].index).zip(&mut planes).collect();
        masks::objects(labels, size, scratch, targets.into_iter());
    }
}
