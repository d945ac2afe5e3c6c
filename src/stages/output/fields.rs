//! Gathers the samples' fields of numbers by the rows of the outputs. Where rows are mixed, they follow the mixture.

use std::borrow::Cow;

use crate::base::format::DType;
use crate::control::batch_schema::TensorSchema;
use crate::data::field::{FieldForm, Mixing, NumberField};
use crate::data::schema::FieldPlace;
use crate::ops::OperatorCall;
use crate::stages::batch::{Arrangement, BatchState};
use crate::tensor::Tensor;

/// The rows that the picture of `row` shows, each with its share.
fn mixture(state: &BatchState, row: usize) -> impl Iterator<Item = (usize, f64)> {
    let others = state.compiled.mixed_view.into_iter().flat_map(move |view| {
        let frames = state.layout().frames[view];
        let mixed = (0..frames).flat_map(move |frame| &state.meta(row, view, frame).mixed);
        mixed.map(move |&(row, share)| (row, share / frames as f64))
    });
    let own_share = (1.0 - others.clone().map(|(_, share)| share).sum::<f64>()).max(0.0);
    others.chain([(row, own_share)])
}

/// For each row, the share of each class in its picture.
pub fn soft_labels(Arrangement { state, rows }: &Arrangement, schema: &TensorSchema) -> Tensor {
    let shape = schema.shape(rows.len(), &[]);
    let mut values = vec![0f32; shape.iter().product()];
    let smoothing =
        state.compiled.graph.calls().map(OperatorCall::label_smoothing).fold(0.0, f64::max) as f32;
    for (values, row) in values.chunks_exact_mut(shape[1].max(1)).zip(rows) {
        for (row, share) in row.ticket_row.into_iter().flat_map(|row| mixture(state, row)) {
            let class = usize::try_from(state.fields[row].label()).ok();
            if let Some(value) = class.and_then(|class| values.get_mut(class)) {
                *value += share as f32;
            }
        }
        if smoothing > 0.0 {
            let spread = smoothing * values.iter().sum::<f32>() / values.len() as f32;
            for value in values {
                *value = *value * (1.0 - smoothing) + spread;
            }
        }
    }
    Tensor::small(shape, &values)
}

/// The tensor of a field, whose numbers lie at `place` among each sample's values.
pub fn gather(
    arrangement @ Arrangement { state, rows }: &Arrangement,
    schema: &TensorSchema,
    field: &NumberField,
    place: &FieldPlace,
) -> Tensor {
    let is_blended = state.compiled.mixed_view.is_some() && field.mix == Some(Mixing::Blend);
    let of_row = |row: usize| match field.form {
        FieldForm::MultiHot(_) => Cow::Owned(multi_hot(field, state.fields[row].get(place))),
        _ => Cow::Borrowed(state.fields[row].get(place)),
    };
    let longest = (field.form == FieldForm::Ragged)
        .then(|| lengths(arrangement, field, place).into_iter().max().unwrap_or(0) as usize);
    let steps = longest.unwrap_or(1);
    let mut words = field.words_of(field.fill).repeat(rows.len() * steps * field.width());
    for (into, row) in words.chunks_exact_mut((steps * field.words()).max(1)).zip(rows) {
        match row.ticket_row {
            None => {}
            Some(row) if is_blended => {
                let samples = Vec::from_iter(mixture(state, row).map(|(row, share)| (of_row(row), share)));
                blend(field.dtype(), &samples, into);
            }
            Some(row) => {
                let own = of_row(row);
                into[..own.len()].copy_from_slice(&own);
            }
        }
    }
    let axes = Vec::from_iter(longest.into_iter().chain(field.axes.iter().copied()));
    Tensor::copy_of(schema.dtype, schema.shape(rows.len(), &axes), bytemuck::cast_slice(&words))
}

/// The length of each row of a ragged field.
pub fn lengths(
    Arrangement { state, rows }: &Arrangement,
    field: &NumberField,
    place: &FieldPlace,
) -> Vec<i64> {
    let length = |row: usize| (state.fields[row].get(place).len() / field.words()) as i64;
    rows.iter().map(|row| row.ticket_row.map_or(0, length)).collect()
}

/// The words of a 1 for each of the `labels`, and a 0 for each other class.
fn multi_hot(field: &NumberField, labels: &[u32]) -> Vec<u32> {
    let one = field.words_of(1);
    let mut words = vec![0; field.words()];
    for &label in labels {
        words[label as usize * one.len()..][..one.len()].copy_from_slice(&one);
    }
    words
}

/// Sums the words of `f32` or `f64` numbers, each sample's times its share.
fn blend(dtype: DType, samples: &[(Cow<[u32]>, f64)], into: &mut [u32]) {
    let sum = |number: &dyn Fn(&[u32]) -> f64| -> f64 {
        samples.iter().filter(|(_, share)| *share > 0.0).map(|(words, share)| number(words) * share).sum()
    };
    if dtype == DType::F64 {
        for (index, into) in into.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            *into = bytemuck::cast(sum(&|words| bytemuck::cast([words[2 * index], words[2 * index + 1]])));
        }
    } else {
        for (index, into) in into.iter_mut().enumerate() {
            *into = (sum(&|words| f32::from_bits(words[index]).into()) as f32).to_bits();
        }
    }
}
