//! Puts a batch together: it makes each tensor of the batch's schema, by the rows of the arrangement.

use std::borrow::Cow;
use std::sync::Arc;

use super::boxes::Objects;
use super::{fields, masks};
use crate::base::error::{Error, Result};
use crate::control::batch_schema::{OutputPart, TensorRole, TensorSchema};
use crate::data::stamp::FrameStamp;
use crate::plan::Shape;
use crate::spec::{OutputConfig, OutputContent};
use crate::stages::batch::{Arrangement, BatchState};
use crate::tensor::{Batch, Failure, ImageLayout, SenderLink, Tensor, TensorStorage};

/// `storages` has the elements of each output.
pub async fn collate(arranged: &mut Arrangement, storages: Vec<TensorStorage>) -> Result<Batch> {
    let (config, schema) = (arranged.state.shared.config.clone(), arranged.state.compiled.tensors.clone());
    let objects =
        Vec::from_iter(config.outputs.iter().map(|output| Arc::new(Objects::new(arranged, output))));
    let rows = arranged.rows.len();
    let mut tensors = Vec::with_capacity(schema.len());
    for schema in schema.iter() {
        let tensor = match &schema.role {
            &TensorRole::Output(number, part) => {
                let (output, objects) = (&config.outputs[number], &objects[number]);
                match part {
                    OutputPart::Main => main_tensor(arranged, schema, output, storages[number].clone()),
                    OutputPart::Transform => {
                        Tensor::small(schema.shape(rows, &[]), &transforms(arranged, output))
                    }
                    OutputPart::Boxes => objects.boxes(arranged, schema, output),
                    OutputPart::BoxLabels => objects.labels(arranged, schema, output),
                    OutputPart::BoxCount => Tensor::small(schema.shape(rows, &[]), &objects.counts()),
                    OutputPart::Keypoints => objects.keypoints(arranged, schema, output),
                    OutputPart::Mask => masks::write(arranged, schema, number, objects.clone()).await?,
                }
            }
            TensorRole::Field(field, place) => fields::gather(arranged, schema, field, place),
            TensorRole::Valid => {
                Tensor::small(vec![rows], &Vec::from_iter(arranged.rows.iter().map(|row| row.valid)))
            }
            TensorRole::SoftLabel => fields::soft_labels(arranged, schema),
            TensorRole::FrameNumbers(output) => {
                Tensor::small(schema.shape(rows, &[]), &stamps(arranged, output, |stamp| stamp.number))
            }
            TensorRole::Timestamps(output) => {
                Tensor::small(schema.shape(rows, &[]), &stamps(arranged, output, |stamp| stamp.time))
            }
        };
        tensors.push((schema.name.clone(), tensor));
    }
    Ok(batch(arranged, tensors))
}

fn batch(Arrangement { state, rows }: &Arrangement, tensors: Vec<(String, Tensor)>) -> Batch {
    let ticket = &state.ticket;
    let key =
        |row: Option<usize>| row.map_or(Cow::Borrowed(""), |row| ticket.samples.key(ticket.picks[row].index));
    let failure =
        |(&row, error): (&usize, &Error)| Failure { key: ticket.key(row), error: error.message().into() };
    let valid_rows = || rows.iter().map(|row| row.shows.filter(|_| row.valid));
    let has_bytes = state.fields.iter().any(|fields| !fields.bytes.is_empty());
    let bytes = |row: Option<usize>| row.map(|row| state.fields[row].bytes.clone()).unwrap_or_default();
    Batch {
        tensors,
        keys: rows.iter().map(|row| key(row.shows)).collect(),
        fields: valid_rows().filter(|_| has_bytes).map(bytes).collect(),
        failures: state.bad_rows().map(failure).collect(),
        epoch: ticket.position.epoch,
        index: ticket.position.index,
        extras: extras(state, valid_rows()),
        failed_extras: extras(state, state.bad_rows().map(|(&row, _)| Some(row))),
        samples: valid_rows().flatten().count(),
    }
}

/// Empty for a source whose samples have none.
fn extras(state: &BatchState, rows: impl Iterator<Item = Option<usize>>) -> Vec<Option<Arc<SenderLink>>> {
    let has_any = (0..state.ticket.picks.len()).any(|row| state.ticket.extras(row).is_some());
    rows.filter(|_| has_any).map(|row| state.ticket.extras(row?).cloned()).collect()
}

fn main_tensor(
    arranged: &Arrangement,
    schema: &TensorSchema,
    output: &OutputConfig,
    storage: TensorStorage,
) -> Tensor {
    let rows = arranged.rows.len();
    let shape = &arranged.state.layout().shapes[output.views[0]];
    if let OutputContent::Images(format) = &output.content {
        let images = ImageLayout { format: format.clone(), size: shape.size(), frames: output.frames };
        return Tensor::of_images(output.leading_axes(rows), images, storage);
    }
    let Shape::Tensor(_, axes) = shape else { unreachable!("only a tensor is raw") };
    Tensor::new(schema.dtype, schema.shape(rows, axes), storage)
}

/// One `part` of the stamp of each picture of an output.
fn stamps<T>(arranged: &Arrangement, output: &OutputConfig, part: impl Fn(FrameStamp) -> T) -> Vec<T> {
    let stamp = |(row, view, frame): (usize, usize, usize)| {
        Some(arranged.state.selections.get(row)?.views[view][frame].stamp)
    };
    let pictures = arranged.pictures_of(output).into_iter();
    pictures.map(|picture| part(picture.and_then(stamp).unwrap_or(FrameStamp::NONE))).collect()
}

/// The 3 × 3 matrix of each picture of an output.
fn transforms(arranged: &Arrangement, output: &OutputConfig) -> Vec<f32> {
    let metas = arranged.metas_of(output).into_iter();
    let matrices = metas.map(|meta| meta.map_or_else(Default::default, |meta| meta.transform));
    matrices.flatten().flatten().map(|value| value as f32).collect()
}
