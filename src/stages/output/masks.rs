//! The masks of an output, which the CPU pool draws.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};

use super::boxes::{Objects, valid_metas};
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

/// The masks of the output with this `number`.
pub async fn write(
    arranged: &mut Arrangement,
    schema: &TensorSchema,
    number: usize,
    objects: Arc<Objects>,
) -> Result<Tensor> {
    let bytes = arranged.state.memory.footprint.masks(number, &arranged.state.layout().shapes);
    let shared = arranged.state.shared.clone();
    let output = &shared.config.outputs[number];
    let (config, size) = (output.labels, arranged.state.layout().shapes[output.views[0]].size());
    let objects = (config.masks == Some(Masks::Instances)).then_some(objects);
    let planes = objects.as_ref().map(|objects| objects.places);
    let buffer = arranged.state.memory.host.take(&HostAllocator, bytes).await?;
    let pictures: Vec<_> = valid_metas(arranged, output)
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
    let buffer =
        arranged.state.executor.fill_pieces(arranged.state.sequence, (buffer, len), needs, draw).await?;
    let last = Vec::from_iter(planes.into_iter().chain([size.height, size.width]));
    Ok(Tensor::new(schema.dtype, schema.shape(arranged.rows.len(), &last), TensorStorage::Host(buffer)))
}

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
        let own: Vec<_> = objects.iter().map(|&(_, at)| labels.objects[at].index).zip(&mut planes).collect();
        masks::objects(labels, size, scratch, own.into_iter());
    }
}
