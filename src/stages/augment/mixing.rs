//! Plans the phases after the first, in which rows are mixed.

use std::sync::Arc;

use crate::base::error::Result;
use crate::base::pixel::PixelType;
use crate::exec::PlannedSample;
use crate::ops::EarlierPhases;
use crate::stages::batch::BatchState;
use crate::stages::loader;

/// Rows that one thread plans at a time.
const GRAIN: usize = 64;

/// Plans a phase for the rows that have not failed. Each finds its partners among those rows.
pub async fn plan(state: &mut BatchState, phase: usize) -> Result<Vec<PlannedSample>> {
    let rows: Arc<[usize]> =
        (0..state.ticket.picks.len()).filter(|row| !state.failures.contains_key(row)).collect();
    let keys: Vec<_> = rows.iter().map(|&row| state.ticket.draw_keys(row)).collect();
    let metas = Arc::new(std::mem::take(&mut state.metas));
    let task = {
        let reader = state.shared.reader.clone();
        let compiled = state.compiled.clone();
        let layout = state.memory.layout.clone();
        let rows = rows.clone();
        let metas = metas.clone();
        let pixels = state.pixels.clone();
        let selections = state.selections.clone();
        move |index: usize| {
            let find = |row, view, frame| {
                let picture = selections.picture(&layout, row, view, frame);
                let index = layout.pictures_before(view) + picture;
                (picture, pixels.get(index).copied().unwrap_or(PixelType::Rgb8), metas[index].clone())
            };
            let earlier = EarlierPhases { rows: &rows, shapes: &layout.shapes, find: &find };
            let plan = compiled.graph.plan_later(
                phase,
                &earlier,
                rows[index],
                keys[index],
                selections.get(rows[index]),
                &layout.shapes,
            )?;
            let sample = PlannedSample { row: rows[index], images: Default::default(), plan, request: None };
            reader.check_scratch(&sample, &compiled, "mixing it")?;
            Ok(sample)
        }
    };
    let planned: Vec<Result<PlannedSample>> =
        state.executor.shared.workers.map(state.sequence, rows.len(), GRAIN, task).await;
    state.metas = Arc::unwrap_or_clone(metas);
    let mut samples = Vec::with_capacity(rows.len());
    for (&row, sample) in rows.iter().zip(planned) {
        match sample {
            Ok(sample) => samples.extend(loader::accept(state, sample)?),
            Err(error) => state.failures.fail(row, error)?,
        }
    }
    Ok(samples)
}
