//! The masks of an output.

use super::boxes::{KeptObjects, valid_metas};
use crate::base::error::Result;
use crate::control::batch_schema::TensorSchema;
use crate::exec::{BatchMasks, PictureMasks};
use crate::plan::PictureMeta;
use crate::spec::Masks;
use crate::stages::batch::{Arrangement, BatchState};
use crate::tensor::Tensor;

/// Has the executor draw the masks of the output with this `number`.
pub async fn write(
    arrangement: &mut Arrangement,
    schema: &TensorSchema,
    number: usize,
    objects: &KeptObjects,
) -> Result<Tensor> {
    let output = &arrangement.state.shared.config.outputs[number];
    let size = arrangement.state.layout().shapes[output.views[0]].size();
    let objects = (output.labels.masks == Some(Masks::Instances)).then_some(objects);
    let slots = objects.map(|objects| objects.slots);
    let of_picture = |(picture, meta): (usize, Option<&PictureMeta>)| PictureMasks {
        images: meta.map_or(Vec::new(), |meta| meta.labels.clone()),
        objects: objects.map(|objects| objects.kept[picture].clone()),
    };
    let pictures = valid_metas(arrangement, output).into_iter().enumerate().map(of_picture).collect();
    let masks = BatchMasks { config: output.labels, size, planes: slots.unwrap_or(1), pictures };
    let BatchState { executor, sequence, memory, .. } = &mut *arrangement.state;
    let storage = executor.draw_masks(*sequence, memory, number, masks).await?;
    let last_axes = Vec::from_iter(slots.into_iter().chain([size.height, size.width]));
    Ok(Tensor::new(schema.dtype, schema.shape(arrangement.rows.len(), &last_axes), storage))
}
