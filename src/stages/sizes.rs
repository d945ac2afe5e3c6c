//! Finds a batch's shapes where the graph leaves them to the samples. Admission needs them to reserve memory.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::loader::RowReader;
use super::reader::ReadOutcome;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::geometry::Size;
use crate::memory::budgets::MIN_FILES;
use crate::plan::Shape;
use crate::runtime::arena::Arena;
use crate::runtime::host::HostAllocator;
use crate::source::LastBatch;

/// The side of the pictures in a batch that has no sample to take its size from, and is still given to a model.
const EMPTY_SIDE: usize = 256;

/// The shapes of the views of each of `rows`, or the sample's failure. No file is kept, so that a later wait holds
/// nothing.
async fn row_shapes(reader: RowReader<'_>, rows: Vec<usize>) -> Result<BTreeMap<usize, Result<Vec<Shape>>>> {
    let budget = &reader.executor.budgets.large_file;
    let typical = reader.shared.reader.typical_file_bytes.load(Relaxed);
    let for_all = if rows.len() > 1 { (typical * rows.len() as u64).next_power_of_two() } else { 0 };
    let mut len = for_all.min(budget.limit() / 2).max(MIN_FILES);
    let mut found = BTreeMap::new();
    let mut unread = rows;
    while !unread.is_empty() {
        let files = Arena::new(budget.lease(&HostAllocator, len).await?);
        let rows = std::mem::take(&mut unread);
        for (outcome, row) in reader.read(&rows, &files, None).await.into_iter().zip(rows) {
            match outcome {
                Ok(ReadOutcome::Ready(read)) => {
                    let graph = &reader.compiled.graph;
                    let shapes = graph.shapes(
                        &read.planned.plan,
                        reader.ticket.draw_keys(row),
                        read.selection.as_deref(),
                    )?;
                    let rounded = graph.shapes_for_both(&shapes, &shapes).expect("they do not differ");
                    found.insert(row, Ok(rounded));
                }
                Ok(ReadOutcome::Large(actual)) => {
                    len = len.max(actual);
                    unread.push(row);
                }
                Ok(ReadOutcome::ArenaFull) => unread.push(row),
                Err(outage) if !matches!(outage.kind(), ErrorKind::Sample | ErrorKind::Expired) => {
                    return Err(outage);
                }
                Err(failure) => _ = found.insert(row, Err(failure)),
            }
        }
    }
    Ok(found)
}

/// The batch's shapes, and the failures of the rows that were tried. Those are all rows where a view is padded, and
/// otherwise the rows up to the first that can be planned. The failed rows are not read again, since one that then
/// succeeded would not have been measured.
pub async fn batch_shapes(reader: RowReader<'_>) -> Result<(Vec<Shape>, BTreeMap<usize, Error>)> {
    let RowReader { ticket, compiled, .. } = reader;
    let graph = &compiled.graph;
    let rows = Vec::from_iter((0..ticket.picks.len()).filter(|&row| ticket.first_row(row) == row));
    let mut failures = BTreeMap::new();
    let mut found = None::<Vec<Shape>>;
    for rows in rows.chunks(if graph.has_padding() { usize::MAX } else { 1 }) {
        for (row, shapes) in row_shapes(reader, rows.to_vec()).await? {
            match (shapes, &found) {
                (Err(failure), _) => _ = failures.insert(row, failure),
                (Ok(shapes), None) => found = Some(shapes),
                // The loader reports a row that does not fit the others.
                (Ok(shapes), Some(so_far)) => found = graph.shapes_for_both(so_far, &shapes).or(found),
            }
        }
        if let Some(shapes) = found {
            return Ok((shapes, failures));
        }
    }
    let empty = |(view, shape): (usize, Shape)| match (graph.view(view).padding, ticket.bucket) {
        (Some(multiple), _) => shape.resized(Size::new(EMPTY_SIDE, EMPTY_SIDE).rounded_up(multiple)),
        (None, Some(bucket)) if shape.element().is_pixel() => {
            graph.view(view).fixed_shape().unwrap_or(shape.resized(bucket))
        }
        (None, _) => graph.view(view).fixed_shape().unwrap_or(shape),
    };
    Ok((graph.empty_shapes().into_iter().enumerate().map(empty).collect(), failures))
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
        let shapes = row_shapes(RowReader { compiled: &one_row, ..reader }, vec![row])
            .await?
            .remove(&row)
            .and_then(Result::ok);
        let joined = match (&run_shapes, &shapes) {
            (Some(run), Some(row)) => compiled.graph.shapes_for_both(run, row).ok_or(()).map(Some),
            (run, row) => Ok(run.clone().or(row.clone())),
        };
        run_shapes = match joined {
            Ok(joined) if len == 0 || joined.as_ref().is_none_or(|shapes| fits(len + rows, shapes)) => joined,
            _ => {
                lengths.push(std::mem::take(&mut len));
                shapes
            }
        };
        len += rows;
    }
    lengths.push(len);
    Ok(lengths)
}
