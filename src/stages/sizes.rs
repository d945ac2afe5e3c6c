//! Finds a batch's shapes where the graph leaves them to the samples. Admission needs them to reserve memory.

use std::collections::BTreeMap;

use super::loader::RowReader;
use super::reader::ReadOutcome;
use crate::base::error::{Error, ErrorKind, Result};
use crate::memory::budgets::MIN_FILES;
use crate::plan::Shape;
use crate::runtime::arena::Arena;
use crate::runtime::host::HostAllocator;
use crate::source::LastBatch;

/// The shapes of a row's views, or the sample's failure. The file is not kept, so that a later wait holds nothing.
async fn row_shapes(reader: RowReader<'_>, row: usize) -> Result<Result<Vec<Shape>>> {
    let mut len = MIN_FILES;
    loop {
        let files = Arena::new(reader.executor.budgets.large_file.lease(&HostAllocator, len).await?);
        match reader.read(&[row], &files, true).await.remove(0) {
            Ok(ReadOutcome::Ready(read)) => {
                let graph = &reader.compiled.graph;
                let keys = reader.ticket.draw_keys(row);
                return graph.shapes(&read.planned.plan, keys, read.selection.as_deref()).map(Ok);
            }
            Ok(ReadOutcome::Large(actual)) => len = actual,
            Err(outage) if !matches!(outage.kind(), ErrorKind::Sample | ErrorKind::Expired) => {
                return Err(outage);
            }
            Err(failure) => return Ok(Err(failure)),
            Ok(ReadOutcome::ArenaFull) => unreachable!("a file that fits the buffer has it to itself"),
        }
    }
}

/// The shapes of the first row that can be planned, and the failures of the rows before it. The failed rows are not
/// read again, since one that then succeeded would not have been measured.
pub async fn batch_shapes(reader: RowReader<'_>) -> Result<(Vec<Shape>, BTreeMap<usize, Error>)> {
    let mut failures = BTreeMap::new();
    for row in 0..reader.ticket.picks.len() {
        match row_shapes(reader, row).await? {
            Ok(shapes) => return Ok((shapes, failures)),
            Err(failure) => failures.insert(row, failure),
        };
    }
    Ok((reader.compiled.graph.empty_shapes(), failures))
}

/// Cuts a live source's ticket into runs of rows that end at one size and fit the memory together, and gives
/// their lengths. A bad sample goes with its neighbours.
pub async fn run_lengths(reader: RowReader<'_>) -> Result<Vec<usize>> {
    let RowReader { shared, executor, ticket, compiled, .. } = reader;
    let is_padded = shared.config.order.last_batch == LastBatch::Pad;
    let with_samples = |samples: usize| compiled.with_rows(if is_padded { ticket.rows } else { samples });
    let fits = |samples: usize, shapes: &[Shape]| {
        with_samples(samples)
            .footprint
            .peak(shapes, executor.device().is_some())
            .fits(executor.budgets.room())
    };
    let one_row = with_samples(1);
    let mut lengths = Vec::new();
    let mut len = 0;
    let mut run_shapes = None::<Vec<Shape>>;
    // A sample's regions stay together, since one batch answers their caller.
    for row in (0..ticket.picks.len()).filter(|&row| ticket.first_row(row) == row) {
        let rows = ticket.rows_of(row).len();
        let shapes = row_shapes(RowReader { compiled: &one_row, ..reader }, row).await?.ok();
        let differs = run_shapes.as_ref().zip(shapes.as_ref()).is_some_and(|(run, row)| run != row);
        let is_full = shapes.as_ref().or(run_shapes.as_ref()).is_some_and(|shapes| !fits(len + rows, shapes));
        if len > 0 && (differs || is_full) {
            lengths.push(len);
            len = 0;
            run_shapes = None;
        }
        len += rows;
        run_shapes = shapes.or(run_shapes);
    }
    lengths.push(len);
    Ok(lengths)
}
