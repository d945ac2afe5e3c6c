//! Gives each caller of a batch of requests a copy of its own row, or its own error.

use crate::base::error::Result;
use crate::stages::batch::BatchState;
use crate::tensor::{Batch, EncodedOutput};

/// Rows that one thread copies at a time.
const GRAIN: usize = 4;

/// Gives the callers of the requests that failed their errors.
pub fn answer_failures(state: &BatchState) {
    for &row in state.failures.keys() {
        if let Some(link) = state.ticket.sender_link(row) {
            link.answer(|| Err(state.named_failure(row)));
        }
    }
}

/// Gives the other callers their rows. Tensors on a device are first copied to the host.
pub async fn answer_rows(state: &BatchState, batch: &Batch) -> Result<()> {
    let workers = &state.executor.shared.workers;
    let whole = batch.clone();
    let batch = if batch.tensors().any(|(_, tensor)| tensor.device().is_some()) {
        workers.map(state.sequence, 1, 1, move |_| to_host(&whole)).await.remove(0)?
    } else {
        whole
    };
    let answer = move |row: usize| {
        if let Some(link) = &batch.sender_links[row] {
            link.answer(|| Ok(Box::new(one_row(&batch, row)?)));
        }
    };
    workers.map(state.sequence, state.ticket.picks.len(), GRAIN, answer).await;
    Ok(())
}

fn to_host(batch: &Batch) -> Result<Batch> {
    let tensors = batch.tensors().map(|(name, tensor)| Ok((name.into(), tensor.to_host()?)));
    Ok(Batch { tensors: tensors.collect::<Result<_>>()?, ..batch.clone() })
}

/// A copy of one row, as a batch of its own.
fn one_row(batch: &Batch, row: usize) -> Result<Batch> {
    Ok(Batch {
        tensors: batch
            .tensors()
            .map(|(name, tensor)| Ok((name.into(), tensor.row(row)?)))
            .collect::<Result<_>>()?,
        encoded: Vec::from_iter(batch.encoded.iter().map(|output| EncodedOutput {
            name: output.name.clone(),
            encoding: output.encoding,
            files: vec![output.files[row].clone()],
        })),
        box_formats: batch.box_formats.clone(),
        geometries: batch
            .geometries
            .iter()
            .map(|(name, rows)| (name.clone(), vec![rows[row].clone()]))
            .collect(),
        keys: [batch.keys.get(row)].into_iter().collect(),
        fields: batch.fields.get(row).cloned().into_iter().collect(),
        failures: Vec::new(),
        sender_links: vec![batch.sender_links[row].clone()],
        failed_sender_links: Vec::new(),
        samples: 1,
        ..*batch
    })
}
