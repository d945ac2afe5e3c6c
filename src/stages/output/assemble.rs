//! Puts a batch together from its outputs and the small tensors.

use std::borrow::Cow;
use std::sync::Arc;

use super::targets;
use crate::data::stamp::Stamp;
use crate::plan::Shape;
use crate::spec::{Content, OutputConfig};
use crate::stages::batch::Arrangement;
use crate::tensor::{Batch, Extras, Failure, Images, Storage, Tensor};

/// `labels` has further tensors for each output, named by what follows its name.
pub fn batch(arranged: &Arrangement, storages: Vec<Storage>, labels: Vec<Vec<(&str, Tensor)>>) -> Batch {
    let (dataset, sources) = (&arranged.state.ticket.samples, &arranged.rows);
    let rows = sources.len();
    let samples: Vec<_> =
        sources.iter().map(|row| row.shows.map(|row| arranged.state.ticket.picks[row].index)).collect();
    let mut tensors = Vec::new();
    for ((output, storage), labels) in arranged.state.shared.config.outputs.iter().zip(storages).zip(labels) {
        let tensor = match (&output.content, &arranged.state.layout().shapes[output.views[0]]) {
            (Content::Images(format), shape) => {
                let images = Images { format: format.clone(), size: shape.size(), frames: output.frames };
                Tensor::of_images(output.leading_axes(rows), images, storage)
            }
            (Content::Raw(_), Shape::Tensor(dtype, axes)) => {
                Tensor::new(*dtype, [&output.picture_axes(rows), &axes[..]].concat(), storage)
            }
            (Content::Raw(_), Shape::Image(..)) => unreachable!("only a tensor is raw"),
        };
        tensors.push((output.name.clone(), tensor));
        let further = output
            .transform
            .then(|| ("transform", transforms(arranged, output, rows)))
            .into_iter()
            .chain(labels);
        let own_stamps = arranged.state.compiled.stamps_outputs.then(|| stamps(arranged, output, rows));
        let further = further.chain(own_stamps.into_iter().flatten());
        tensors.extend(further.map(|(suffix, tensor)| (format!("{}.{suffix}", output.name), tensor)));
    }
    let labels: Vec<_> =
        sources.iter().map(|row| row.shows.map_or(-1, |row| arranged.state.label(row))).collect();
    let valid: Vec<_> = sources.iter().map(|row| row.valid).collect();
    tensors.extend([
        ("label".into(), Tensor::small(vec![rows], &labels)),
        ("valid".into(), Tensor::small(vec![rows], &valid)),
    ]);
    let clips = arranged.state.shared.config.stamped().map(|output| stamps(arranged, &output, rows));
    tensors.extend(clips.into_iter().flatten().map(|(name, tensor)| (name.into(), tensor)));
    tensors.extend(targets::soft_labels(arranged, sources).map(|tensor| ("label.soft".into(), tensor)));
    for columns in dataset.columns() {
        tensors.push((columns.tensor.name.clone(), targets::source_tensor(arranged, sources, columns)));
    }
    let failure = |(&row, error): (&usize, &crate::base::error::Error)| Failure {
        key: arranged.state.ticket.key(row),
        error: error.message().into(),
    };
    Batch {
        tensors,
        keys: samples
            .iter()
            .map(|sample| sample.map_or(Cow::Borrowed(""), |index| dataset.key(index)))
            .collect(),
        failures: arranged.state.bad_rows().map(failure).collect(),
        epoch: arranged.state.ticket.position.epoch,
        index: arranged.state.ticket.position.index,
        extras: extras(arranged, sources.iter().map(|row| row.shows.filter(|_| row.valid))),
        failed_extras: extras(arranged, arranged.state.bad_rows().map(|(&row, _)| Some(row))),
        samples: valid.iter().filter(|&&valid| valid).count(),
    }
}

/// Empty for a source whose samples have none.
fn extras(arranged: &Arrangement, rows: impl Iterator<Item = Option<usize>>) -> Vec<Option<Arc<Extras>>> {
    let has_any =
        (0..arranged.state.ticket.picks.len()).any(|row| arranged.state.ticket.extras(row).is_some());
    rows.filter(|_| has_any).map(|row| arranged.state.ticket.extras(row?).cloned()).collect()
}

fn stamps(arranged: &Arrangement, output: &OutputConfig, rows: usize) -> [(&'static str, Tensor); 2] {
    let stamp = |(row, view, frame): (usize, usize, usize)| {
        Some(arranged.state.selections.get(row)?.views[view][frame].stamp)
    };
    let stamps = arranged
        .pictures_of(output)
        .into_iter()
        .map(|picture| picture.and_then(stamp).unwrap_or(Stamp::NONE));
    let (numbers, times): (Vec<_>, Vec<_>) = stamps.map(|stamp| (stamp.number, stamp.time)).unzip();
    [
        ("frame", Tensor::small(output.picture_axes(rows), &numbers)),
        ("timestamp", Tensor::small(output.picture_axes(rows), &times)),
    ]
}

fn transforms(arranged: &Arrangement, output: &OutputConfig, rows: usize) -> Tensor {
    let matrices = arranged
        .metas_of(output)
        .into_iter()
        .map(|meta| meta.map_or_else(Default::default, |meta| meta.transform));
    let values: Vec<_> = matrices.flatten().flatten().map(|value| value as f32).collect();
    Tensor::small([output.picture_axes(rows), vec![3, 3]].concat(), &values)
}
