//! Finds a batch's shapes where the graph leaves them to the samples. Admission needs them to reserve memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::engine::Engine;
use super::loader::read;
use super::reader::Outcome;
use crate::base::error::{Error, ErrorKind, Result};
use crate::control::version::Version;
use crate::memory::shares::MIN_FILES;
use crate::plan::Shape;
use crate::runtime::host::HostAllocator;
use crate::source::{LastBatch, Ticket};

/// The shapes of a row's views, or the sample's failure. The file is not kept, so that a later wait holds nothing.
async fn of_row(
    engine: &Engine,
    batch @ (ticket, version, _): (&Arc<Ticket>, &Arc<Version>, u64),
    row: usize,
) -> Result<Result<Vec<Shape>>> {
    let mut len = MIN_FILES;
    loop {
        let files = Arc::new(engine.shares.large_file.lease(&HostAllocator, len).await?);
        match read(engine, batch, &[row], &files, true).await.remove(0) {
            Ok(Outcome::Ready(sample)) => {
                return version.graph.shapes(&sample.plan, ticket.keys(row), sample.cut.as_deref()).map(Ok);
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
    engine: &Engine,
    ticket: &Arc<Ticket>,
    version: &Arc<Version>,
    order: u64,
) -> Result<(Vec<Shape>, BTreeMap<usize, Error>)> {
    let mut failures = BTreeMap::new();
    for row in 0..ticket.picks.len() {
        match of_row(engine, (ticket, version, order), row).await? {
            Ok(shapes) => return Ok((shapes, failures)),
            Err(failure) => failures.insert(row, failure),
        };
    }
    let graph = &version.graph;
    Ok(((0..graph.views.len()).map(|view| graph.view(view).form.empty()).collect(), failures))
}

/// Cuts a live source's ticket into runs of rows that end at one size and fit the memory together, and gives
/// their lengths. A bad sample goes with its neighbours.
pub async fn runs(
    engine: &Engine,
    ticket: &Arc<Ticket>,
    version: &Version,
    order: u64,
) -> Result<Vec<usize>> {
    let is_padded = engine.config.order.last_batch == LastBatch::Pad;
    let with_samples = |samples: usize| version.with_rows(if is_padded { ticket.rows } else { samples });
    let fits = |samples: usize, shapes: &[Shape]| {
        with_samples(samples).demand.peak(shapes, engine.gpu.is_some()).fits(engine.shares.room())
    };
    let alone = with_samples(1);
    let (mut lengths, mut len, mut current) = (Vec::new(), 0, None::<Vec<Shape>>);
    for row in 0..ticket.picks.len() {
        let own = of_row(engine, (ticket, &alone, order), row).await?.ok();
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
