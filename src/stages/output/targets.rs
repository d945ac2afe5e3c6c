//! The tensors that follow the mixing of rows: `label.soft`, and those of the source.

use crate::base::format::DType;
use crate::source::{Columns, Mixing};
use crate::stages::batch::{Arrangement, OutputRow};
use crate::tensor::Tensor;

/// The rows that the picture of `row` shows in a mixed `view`, each with its share.
fn mixture(arranged: &Arrangement, view: usize, row: usize) -> impl Iterator<Item = (usize, f64)> {
    let frames = arranged.state.layout().frames[view];
    let others = (0..frames).flat_map(move |frame| &arranged.state.meta(row, view, frame).mixed);
    let others = others.map(move |&(row, share)| (row, share / frames as f64));
    let own = (1.0 - others.clone().map(|(_, share)| share).sum::<f64>()).max(0.0);
    others.chain([(row, own)])
}

pub fn soft_labels(arranged: &Arrangement, rows: &[OutputRow]) -> Option<Tensor> {
    let (view, classes) = arranged.state.compiled.soft_labels?;
    let mut values = vec![0f32; rows.len() * classes];
    for (values, row) in values.chunks_exact_mut(classes.max(1)).zip(rows) {
        for (row, share) in row.shows.into_iter().flat_map(|row| mixture(arranged, view, row)) {
            if let Some(value) =
                usize::try_from(arranged.state.label(row)).ok().and_then(|label| values.get_mut(label))
            {
                *value += share as f32;
            }
        }
    }
    Some(Tensor::small(vec![rows.len(), classes], &values))
}

/// One of `source.tensors`. A row that shows no sample has zeros.
pub fn source_tensor(arranged: &Arrangement, rows: &[OutputRow], columns: &Columns) -> Tensor {
    let tensor = &columns.tensor;
    let blended = arranged.state.compiled.soft_labels.filter(|_| tensor.mix == Some(Mixing::Blend));
    let of_row = |row: usize| columns.of_sample(arranged.state.ticket.picks[row].index);
    let mut words = vec![0u32; rows.len() * tensor.words()];
    for (into, row) in words.chunks_exact_mut(tensor.words()).zip(rows) {
        match (row.shows, blended) {
            (None, _) => {}
            (Some(row), None) => into.copy_from_slice(of_row(row)),
            (Some(row), Some((view, _))) => {
                let parts =
                    Vec::from_iter(mixture(arranged, view, row).map(|(row, share)| (of_row(row), share)));
                blend(tensor.dtype(), &parts, into);
            }
        }
    }
    let shape = tensor.shape(rows.len());
    match tensor.dtype() {
        DType::I64 => Tensor::small::<i64>(shape, &bytemuck::pod_collect_to_vec(&words)),
        DType::F64 => Tensor::small::<f64>(shape, &bytemuck::pod_collect_to_vec(&words)),
        _ => Tensor::small::<f32>(shape, bytemuck::cast_slice(&words)),
    }
}

/// Sums the words of `f32` or `f64` numbers, each sample's times its share.
fn blend(dtype: DType, parts: &[(&[u32], f64)], into: &mut [u32]) {
    let sum = |number: &dyn Fn(&[u32]) -> f64| -> f64 {
        parts.iter().filter(|(_, share)| *share > 0.0).map(|(words, share)| number(words) * share).sum()
    };
    if dtype == DType::F64 {
        for (at, into) in into.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            *into = bytemuck::cast(sum(&|words| bytemuck::cast([words[2 * at], words[2 * at + 1]])));
        }
    } else {
        for (at, into) in into.iter_mut().enumerate() {
            *into = (sum(&|words| f32::from_bits(words[at]).into()) as f32).to_bits();
        }
    }
}
