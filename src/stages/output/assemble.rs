//! Puts a batch together from its outputs and the small tensors.

use std::borrow::Cow;
use std::sync::Arc;

use crate::batch::{Batch, Extras, Failure, Images, Storage, Tensor};
use crate::plan::Shape;
use crate::spec::{Content, OutputConfig};
use crate::stages::engine::Engine;
use crate::stages::work::{Row, Work};

/// `labels` has further tensors for each output, named by what follows its name.
pub fn batch(
    engine: &Engine,
    work: &Work,
    storages: Vec<Storage>,
    labels: Vec<Vec<(&str, Tensor)>>,
) -> Batch {
    let (dataset, sources) = (&work.ticket.samples, work.sources());
    let rows = sources.len();
    let samples: Vec<_> =
        sources.iter().map(|row| row.shows.map(|row| work.ticket.picks[row].index)).collect();
    let mut tensors = Vec::new();
    for ((output, storage), labels) in engine.config.outputs.iter().zip(storages).zip(labels) {
        let leading = output.leading_axes(rows);
        let tensor = match (&output.content, &work.shapes[output.views[0]]) {
            (Content::Images(format), shape) => {
                Tensor::of_images(leading, Images { format: format.clone(), size: shape.size() }, storage)
            }
            (Content::Raw(_), Shape::Tensor(dtype, axes)) => {
                Tensor::new(*dtype, [&leading, &axes[..]].concat(), storage)
            }
            (Content::Raw(_), Shape::Image(_)) => unreachable!("only a tensor is raw"),
        };
        tensors.push((output.name.clone(), tensor));
        let further =
            output.transform.then(|| ("transform", transforms(work, output, rows))).into_iter().chain(labels);
        tensors.extend(further.map(|(suffix, tensor)| (format!("{}.{suffix}", output.name), tensor)));
    }
    let labels: Vec<_> =
        samples.iter().map(|sample| sample.map_or(-1, |index| dataset.label(index))).collect();
    let valid: Vec<_> = sources.iter().map(|row| row.valid).collect();
    tensors.extend([
        ("label".into(), Tensor::small(vec![rows], &labels)),
        ("valid".into(), Tensor::small(vec![rows], &valid)),
    ]);
    tensors.extend(soft_labels(work, &sources).map(|tensor| ("label.soft".into(), tensor)));
    for columns in dataset.columns() {
        let value = |sample: Option<usize>, column| {
            sample.map_or(0.0, |index| columns.values[index * columns.width + column])
        };
        let values: Vec<_> = samples
            .iter()
            .flat_map(|&sample| (0..columns.width).map(move |column| value(sample, column)))
            .collect();
        tensors.push((columns.name.clone(), Tensor::small(columns.shape(rows), &values)));
    }
    let failure = |(&row, error): (&usize, &crate::Error)| Failure {
        key: work.ticket.key(row),
        error: error.message().into(),
    };
    Batch {
        tensors,
        keys: samples
            .iter()
            .map(|sample| sample.map_or(Cow::Borrowed(""), |index| dataset.key(index)))
            .collect(),
        failures: work.failures.iter().map(failure).collect(),
        epoch: work.ticket.position.epoch,
        index: work.ticket.position.index,
        extras: extras(work, sources.iter().map(|row| row.shows.filter(|_| row.valid))),
        failed_extras: extras(work, work.failures.keys().copied().map(Some)),
        samples: valid.iter().filter(|&&valid| valid).count(),
    }
}

/// Empty for a source whose samples have none.
fn extras(work: &Work, rows: impl Iterator<Item = Option<usize>>) -> Vec<Option<Arc<Extras>>> {
    let has_any = (0..work.ticket.picks.len()).any(|row| work.ticket.extras(row).is_some());
    rows.filter(|_| has_any).map(|row| work.ticket.extras(row?).cloned()).collect()
}

fn transforms(work: &Work, output: &OutputConfig, rows: usize) -> Tensor {
    let matrices = work
        .traces_of(output)
        .into_iter()
        .map(|trace| trace.map_or_else(Default::default, |trace| trace.transform));
    let values: Vec<_> = matrices.flatten().flatten().map(|value| value as f32).collect();
    Tensor::small([output.leading_axes(rows), vec![3, 3]].concat(), &values)
}

fn soft_labels(work: &Work, sources: &[Row]) -> Option<Tensor> {
    let (view, classes) = work.version.soft_labels?;
    let mut values = vec![0f32; sources.len() * classes];
    for (values, row) in values
        .chunks_exact_mut(classes.max(1))
        .zip(sources)
        .filter_map(|(values, row)| Some((values, row.shows?)))
    {
        let mixed = &work.trace(row, view).mixed;
        let own = (1.0 - mixed.iter().map(|(_, share)| share).sum::<f64>()).max(0.0);
        for &(row, share) in mixed.iter().chain(&[(row, own)]) {
            let label = usize::try_from(work.ticket.samples.label(work.ticket.picks[row].index));
            label
                .ok()
                .and_then(|label| values.get_mut(label))
                .into_iter()
                .for_each(|value| *value += share as f32);
        }
    }
    Some(Tensor::small(vec![sources.len(), classes], &values))
}
