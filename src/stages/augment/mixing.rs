//! Plans the phases after the first, in which rows are mixed.

use std::sync::Arc;

use crate::base::error::Result;
use crate::ops::Meeting;
use crate::stages::loader;
use crate::stages::session::DeviceSession;
use crate::stages::work::{ReadRound, Sample, Work};

/// Rows that one thread plans at a time.
const GRAIN: usize = 64;

/// The plans of the rows that are still good, among which each finds its partners.
pub async fn plan(session: &Arc<DeviceSession>, work: &mut Work, phase: usize) -> Result<ReadRound> {
    let rows: Arc<[usize]> =
        (0..work.ticket.picks.len()).filter(|row| !work.failures.contains_key(row)).collect();
    let keys: Vec<_> = rows.iter().map(|&row| work.ticket.keys(row)).collect();
    let metas = Arc::new(std::mem::take(&mut work.metas));
    let task = {
        let (session, compiled, layout, rows, metas) =
            (session.clone(), work.compiled.clone(), work.layout.clone(), rows.clone(), metas.clone());
        let selections = work.selections.clone();
        move |at: usize| {
            let find = |row, view, frame| {
                let picture = selections.picture(&layout, row, view, frame);
                (picture, metas[layout.before(view) + picture].clone())
            };
            let meeting = Meeting { rows: &rows, shapes: &layout.shapes, find: &find };
            let plan =
                compiled.graph.plan_later(phase, &meeting, rows[at], keys[at], selections.get(rows[at]))?;
            session.reader.check_scratch(
                &plan,
                |_| unreachable!("a later phase decodes nothing"),
                "mixing it",
            )?;
            Ok(Sample { row: rows[at], label: None, images: Default::default(), plan, selection: None })
        }
    };
    let planned: Vec<Result<Sample>> = session.workers.map(work.sequence, rows.len(), GRAIN, task).await;
    work.metas = Arc::unwrap_or_clone(metas);
    let mut samples = Vec::with_capacity(rows.len());
    for (&row, sample) in rows.iter().zip(planned) {
        match sample {
            Ok(sample) => samples.extend(loader::note(session, work, sample)?),
            Err(error) => work.fail(row, error)?,
        }
    }
    Ok(ReadRound { files: None, samples })
}
