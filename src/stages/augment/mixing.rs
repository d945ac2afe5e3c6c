//! Plans the phases after the first, in which rows are mixed.

use std::sync::Arc;

use crate::base::error::Result;
use crate::ops::Meeting;
use crate::stages::engine::Engine;
use crate::stages::loader;
use crate::stages::work::{Portion, Sample, Work};

/// Rows that one thread plans at a time.
const GRAIN: usize = 64;

/// The plans of the rows that are still good, among which each finds its partners.
pub async fn plan(engine: &Arc<Engine>, work: &mut Work, phase: usize) -> Result<Portion> {
    let rows: Arc<[usize]> =
        (0..work.ticket.picks.len()).filter(|row| !work.failures.contains_key(row)).collect();
    let keys: Vec<_> = rows.iter().map(|&row| work.ticket.keys(row)).collect();
    let traces = Arc::new(std::mem::take(&mut work.traces));
    let task = {
        let (engine, version, gallery, rows, traces) =
            (engine.clone(), work.version.clone(), work.gallery.clone(), rows.clone(), traces.clone());
        let cuts = work.cuts.clone();
        move |at: usize| {
            let find = |row, view, frame| {
                let picture = cuts.picture(&gallery, row, view, frame);
                (picture, traces[gallery.before(view) + picture].clone())
            };
            let meeting = Meeting { rows: &rows, shapes: &gallery.shapes, find: &find };
            let plan = version.graph.plan_later(phase, &meeting, rows[at], keys[at], cuts.get(rows[at]))?;
            engine.reader.check_scratch(
                &plan,
                |_| unreachable!("a later phase decodes nothing"),
                "mixing it",
            )?;
            Ok(Sample { row: rows[at], label: None, images: Default::default(), plan, cut: None })
        }
    };
    let planned: Vec<Result<Sample>> = engine.workers.map(work.sequence, rows.len(), GRAIN, task).await;
    work.traces = Arc::unwrap_or_clone(traces);
    let mut samples = Vec::with_capacity(rows.len());
    for (&row, sample) in rows.iter().zip(planned) {
        match sample {
            Ok(sample) => samples.extend(loader::note(engine, work, sample)?),
            Err(error) => work.fail(row, error)?,
        }
    }
    Ok(Portion { files: None, samples })
}
