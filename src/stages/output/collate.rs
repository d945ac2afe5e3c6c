//! Puts a batch together: it makes each tensor of the batch's schema, by the rows of the arrangement.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::boxes::KeptObjects;
use super::{fields, masks, message_size};
use crate::base::error::{Error, Result};
use crate::base::format::Channels;
use crate::base::source_map::Geometry;
use crate::control::batch_schema::{OutputPart, TensorRole, TensorSchema};
use crate::data::stamp::FrameStamp;
use crate::plan::{PictureMeta, Shape};
use crate::spec::{OutputConfig, OutputContent};
use crate::stages::batch::{Arrangement, BatchState};
use crate::tensor::{Batch, EncodedOutput, Failure, ImageLayout, SenderLink, Tensor, TensorStorage};

/// Makes the batch. `storages` has the elements of each output's main tensor.
pub async fn collate(arrangement: &mut Arrangement, storages: Vec<TensorStorage>) -> Result<Batch> {
    let config = arrangement.state.shared.config.clone();
    let schemas = arrangement.state.compiled.tensors.clone();
    let objects = Vec::from_iter(config.outputs.iter().map(|output| KeptObjects::new(arrangement, output)));
    let rows = arrangement.rows.len();
    let mut tensors = Vec::with_capacity(schemas.len());
    for schema in schemas.iter() {
        let tensor = match &schema.role {
            &TensorRole::Output(number, part) => {
                let output = &config.outputs[number];
                let objects = &objects[number];
                match part {
                    OutputPart::Main => main_tensor(arrangement, schema, output, storages[number].clone()),
                    OutputPart::Size => Tensor::small(schema.shape(rows, &[]), &sizes(arrangement, output)),
                    OutputPart::Transform => {
                        Tensor::small(schema.shape(rows, &[]), &transforms(arrangement, output))
                    }
                    OutputPart::Boxes => objects.boxes(arrangement, schema, output),
                    OutputPart::BoxLabels => objects.labels(arrangement, schema, output),
                    OutputPart::BoxCount => Tensor::small(schema.shape(rows, &[]), &objects.counts()),
                    OutputPart::Keypoints => objects.keypoints(arrangement, schema, output),
                    OutputPart::Mask => masks::write(arrangement, schema, number, objects).await?,
                }
            }
            TensorRole::Field(field, place) => fields::gather(arrangement, schema, field, place),
            TensorRole::FieldLength(field, place) => {
                Tensor::small(vec![rows], &fields::lengths(arrangement, field, place))
            }
            TensorRole::Valid => valid_tensor(arrangement),
            TensorRole::SoftLabel => fields::soft_labels(arrangement, schema),
            TensorRole::FrameNumbers(output) => {
                Tensor::small(schema.shape(rows, &[]), &stamps(arrangement, output, |stamp| stamp.number))
            }
            TensorRole::Timestamps(output) => {
                Tensor::small(schema.shape(rows, &[]), &stamps(arrangement, output, |stamp| stamp.time))
            }
        };
        tensors.push((schema.name.clone(), tensor));
    }
    let encoded = encoded_outputs(arrangement, &tensors).await?;
    if message_size::fail_oversized(arrangement, &encoded).await? {
        for (_, tensor) in tensors.iter_mut().filter(|(name, _)| name == "valid") {
            *tensor = valid_tensor(arrangement);
        }
    }
    Ok(Batch { encoded, ..finish_batch(arrangement, tensors) })
}

fn valid_tensor(Arrangement { rows, .. }: &Arrangement) -> Tensor {
    Tensor::small(vec![rows.len()], &Vec::from_iter(rows.iter().map(|row| row.valid)))
}

/// The files of each output that has `encode`. Those that were not made during the rendering are made from `tensors`.
async fn encoded_outputs(
    Arrangement { state, rows }: &Arrangement,
    tensors: &[(String, Tensor)],
) -> Result<Vec<EncodedOutput>> {
    let mut encoded = Vec::new();
    for (number, OutputConfig { name, encoding, .. }) in state.shared.config.outputs.iter().enumerate() {
        let Some(encoding) = *encoding else { continue };
        let files = match tensors.iter().find(|(other, _)| other == name) {
            Some((_, tensor)) => {
                let is_valid = rows.iter().map(|row| row.valid).collect();
                state.executor.encode_rows(state.sequence, tensor, encoding, is_valid).await?
            }
            None => {
                let mut by_row = vec![Bytes::new(); state.ticket.picks.len()];
                for picture in state.files.iter().filter(|picture| picture.output == number) {
                    by_row[picture.row] = picture.file.clone();
                }
                let valid_rows = rows.iter().map(|row| row.ticket_row.filter(|_| row.valid));
                valid_rows.map(|row| row.map(|row| by_row[row].clone()).unwrap_or_default()).collect()
            }
        };
        encoded.push(EncodedOutput { name: name.clone(), encoding, files });
    }
    Ok(encoded)
}

/// The geometry of each row, for each output of images. Where a row has several pictures, it is that of the first.
fn geometries(Arrangement { state, rows }: &Arrangement) -> Vec<(Arc<str>, Vec<Geometry>)> {
    let config = &state.shared.config;
    let has_geometry = |output: &&OutputConfig| {
        config.source.is_push() && matches!(output.content, OutputContent::Images(_))
    };
    let of_output = |output: &OutputConfig| {
        let of_row = |row: Option<usize>| match row {
            Some(row) => state.meta(row, output.views[0], 0).geometry.clone(),
            None => PictureMeta::default().geometry,
        };
        (output.name.as_str().into(), rows.iter().map(|row| of_row(row.ticket_row)).collect())
    };
    config.outputs.iter().filter(has_geometry).map(of_output).collect()
}

/// Adds the keys, fields of bytes, geometries and failures to the tensors.
fn finish_batch(arrangement: &Arrangement, tensors: Vec<(String, Tensor)>) -> Batch {
    let Arrangement { state, rows } = arrangement;
    let ticket = &state.ticket;
    let key =
        |row: Option<usize>| row.map_or(Cow::Borrowed(""), |row| ticket.samples.key(ticket.picks[row].index));
    let failure = |(&row, error): (&usize, &Error)| Failure {
        key: ticket.key(row),
        error: error.message().into(),
        cause: error.failure_cause(),
    };
    let valid_rows = || rows.iter().map(|row| row.ticket_row.filter(|_| row.valid));
    let has_bytes = state.fields.iter().any(|fields| !fields.bytes.is_empty());
    let bytes = |row: Option<usize>| row.map(|row| state.fields[row].bytes.clone()).unwrap_or_default();
    Batch {
        tensors,
        encoded: Vec::new(),
        geometries: geometries(arrangement),
        box_formats: state.compiled.box_formats.clone(),
        keys: rows.iter().map(|row| key(row.ticket_row)).collect(),
        fields: valid_rows().filter(|_| has_bytes).map(bytes).collect(),
        failures: state.bad_rows().map(failure).collect(),
        epoch: ticket.position.epoch,
        index: ticket.position.index,
        sender_links: sender_links(state, valid_rows()),
        failed_sender_links: sender_links(state, state.bad_rows().map(|(&row, _)| Some(row))),
        samples: valid_rows().flatten().count(),
    }
}

/// The link to the sender of each of `rows`. Empty if no sample of the batch has one.
fn sender_links(
    state: &BatchState,
    rows: impl Iterator<Item = Option<usize>>,
) -> Vec<Option<Arc<SenderLink>>> {
    let has_any = (0..state.ticket.picks.len()).any(|row| state.ticket.sender_link(row).is_some());
    rows.filter(|_| has_any).map(|row| state.ticket.sender_link(row?).cloned()).collect()
}

/// Gives an output's elements their shape and type.
fn main_tensor(
    arrangement: &Arrangement,
    schema: &TensorSchema,
    output: &OutputConfig,
    storage: TensorStorage,
) -> Tensor {
    let rows = arrangement.rows.len();
    let shape = &arrangement.state.layout().shapes[output.views[0]];
    if let Some(format) = output.format(&arrangement.state.layout().shapes) {
        let is_rgb8 = (format.channels == Channels::Gray || format.channel_count() == 3)
            && output.views.iter().all(|&view| arrangement.state.is_rgb8(view));
        let images = ImageLayout { format, size: shape.size(), frames: output.frames, is_rgb8 };
        return Tensor::of_images(output.leading_axes(rows), images, storage);
    }
    let Shape::Tensor(_, axes) = shape else { unreachable!("only a tensor is raw") };
    Tensor::new(schema.dtype, schema.shape(rows, axes), storage)
}

/// One `part` of the stamp of each picture of an output.
fn stamps<T>(arrangement: &Arrangement, output: &OutputConfig, part: impl Fn(FrameStamp) -> T) -> Vec<T> {
    let stamp = |(row, view, frame): (usize, usize, usize)| {
        Some(arrangement.state.selections.get(row)?.views[view][frame].stamp)
    };
    let pictures = arrangement.pictures_of(output).into_iter();
    pictures.map(|picture| part(picture.and_then(stamp).unwrap_or(FrameStamp::NONE))).collect()
}

/// The height and width of each picture of an output without its padding. A clip has those of its first frame.
/// A row without a sample is a blank picture of the whole size, since a model's attention fails on none at all.
fn sizes(arrangement: &Arrangement, output: &OutputConfig) -> Vec<i64> {
    let metas = arrangement.metas_of(output).into_iter().step_by(output.frames.unwrap_or(1));
    let whole = arrangement.state.layout().shapes[output.views[0]].size();
    let sizes = metas.map(|meta| meta.and_then(|meta| meta.unpadded).unwrap_or(whole));
    sizes.flat_map(|size| [size.height as i64, size.width as i64]).collect()
}

/// The 3 × 3 matrix of each picture of an output.
fn transforms(arrangement: &Arrangement, output: &OutputConfig) -> Vec<f32> {
    let metas = arrangement.metas_of(output).into_iter();
    let matrices = metas.map(|meta| meta.map_or_else(Default::default, |meta| meta.geometry.matrix()));
    matrices.flatten().flatten().map(|value| value as f32).collect()
}
