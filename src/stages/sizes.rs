//! Finds a batch's shapes where the graph leaves them to the samples. Admission needs them to reserve memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::loader::read;
use super::reader::Outcome;
use super::session::DeviceSession;
use crate::base::error::{Error, ErrorKind, Result};
use crate::control::compiled::CompiledGraph;
use crate::memory::budgets::MIN_FILES;
use crate::plan::Shape;
use crate::runtime::host::HostAllocator;
use crate::source::{LastBatch, Ticket};

/// The shapes of a row's views, or the sample's failure. The file is not kept, so that a later wait holds nothing.
async fn of_row(
    session: &DeviceSession,
    batch @ (ticket, compiled, _): (&Arc<Ticket>, &Arc<CompiledGraph>, u64),
    row: usize,
) -> Result<Result<Vec<Shape>>> {
    let mut len = MIN_FILES;
    loop {
        let files = Arc::new(session.budgets.large_file.lease(&HostAllocator, len).await?);
        match read(session, batch, &[row], &files, true).await.remove(0) {
            Ok(Outcome::Ready(sample)) => {
                return compiled
                    .graph
                    .shapes(&sample.plan, ticket.keys(row), sample.selection.as_deref())
                    .map(Ok);
            }
            Ok(Outcome::Large(actual)) => len = actual,
            Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
            Err(failure) => return Ok(Err(failure)),
            Ok(Outcome::Later) => unreachable!("a file that fits the buffer has it to itself"),
        }
    }
}

/// The shapes of the first row that can be planned, and the failures of the rows before it. Those are not read again,
/// since one that then succeeded would not have been measured.
pub async fn of_first(
    session: &DeviceSession,
    ticket: &Arc<Ticket>,
    compiled: &Arc<CompiledGraph>,
    order: u64,
) -> Result<(Vec<Shape>, BTreeMap<usize, Error>)> {
    let mut failures = BTreeMap::new();
    for row in 0..ticket.picks.len() {
        match of_row(session, (ticket, compiled, order), row).await? {
            Ok(shapes) => return Ok((shapes, failures)),
            Err(failure) => failures.insert(row, failure),
        };
    }
    let graph = &compiled.graph;
    Ok(((0..graph.views.len()).map(|view| graph.view(view).form.empty()).collect(), failures))
}

/// Cuts a live source's ticket into runs of rows that end at one size and fit the memory together, and gives
/// their lengths. A bad sample goes with its neighbours.
pub async fn runs(
    session: &DeviceSession,
    ticket: &Arc<Ticket>,
    compiled: &CompiledGraph,
    order: u64,
) -> Result<Vec<usize>> {
    let is_padded = session.config.order.last_batch == LastBatch::Pad;
    let with_samples = |samples: usize| compiled.with_rows(if is_padded { ticket.rows } else { samples });
    let fits = |samples: usize, shapes: &[Shape]| {
        with_samples(samples).footprint.peak(shapes, session.gpu.is_some()).fits(session.budgets.room())
    };
    let alone = with_samples(1);
    let (mut lengths, mut len, mut current) = (Vec::new(), 0, None::<Vec<Shape>>);
    for row in 0..ticket.picks.len() {
        let own = of_row(session, (ticket, &alone, order), row).await?.ok();
        let differs = current.as_ref().zip(own.as_ref()).is_some_and(|(current, own)| current != own);
        let is_full = own.as_ref().or(current.as_ref()).is_some_and(|shapes| !fits(len + 1, shapes));
        if len > 0 && (differs || is_full) {
            lengths.push(len);
            (len, current) = (0, None);
        }
        len += 1;
        current = own.or(current);
    }
    lengths.push(len);
    Ok(lengths)
}
