//! The loader stage: reads and plans a batch's samples.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::engine::Engine;
use super::reader::{Outcome, Shelf};
use super::shares::MIN_FILES;
use super::work::{Handle, Portion, Sample, Work};
use crate::error::{ErrorKind, Result, error};
use crate::geometry::Size;
use crate::plan::View;
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::runtime::stage::Stage;
use crate::source::Ticket;

/// Reads that one thread takes at a time.
const GRAIN: usize = 8;

pub struct Loader(pub Arc<Engine>);

impl Stage for Loader {
    type Input = Handle;
    type Output = Handle;
    const NAME: &'static str = "loader";

    async fn process(self: Rc<Self>, mut work: Handle) -> Result<Handle> {
        let files = Arc::new(work.host.take(&HostAllocator, work.files).await?);
        let rows = std::mem::take(&mut work.unread);
        let portion = load(&self.0, &mut work, rows, files).await?;

        let lengths = portion.samples.iter().map(|sample| sample.file.len() as u64);
        let lengths = lengths.chain(work.large.iter().map(|large| large.1));
        if let Some(mean) =
            lengths.sum::<u64>().checked_div((portion.samples.len() + work.large.len()) as u64)
        {
            let typical = &self.0.reader.typical_file;
            typical.store((3 * typical.load(Relaxed) + mean) / 4, Relaxed);
        }
        work.portion = Some(portion);
        Ok(work)
    }
}

async fn read(
    engine: &Engine,
    ticket: &Ticket,
    order: u64,
    rows: &[usize],
    files: &Arc<Lease<HostBuffer>>,
) -> Vec<Result<Outcome>> {
    let (reader, shelf) = (engine.reader.clone(), Shelf::new(files.clone()));
    let picks: Vec<_> = rows.iter().map(|&row| (row, ticket.picks[row])).collect();
    engine
        .readers
        .map(order, picks.len(), GRAIN, move |at| reader.read(picks[at].0, picks[at].1, &shelf))
        .await
}

/// Reads as many of `rows` as fit in `files`, and notes the others in `work`.
pub async fn load(
    engine: &Engine,
    work: &mut Work,
    rows: Vec<usize>,
    files: Arc<Lease<HostBuffer>>,
) -> Result<Portion> {
    let mut samples = Vec::with_capacity(rows.len());
    for (outcome, row) in read(engine, &work.ticket, work.sequence, &rows, &files).await.into_iter().zip(rows)
    {
        match outcome {
            Ok(Outcome::Ready(sample)) => {
                note(engine, work, &sample)?;
                samples.push(sample);
            }
            Ok(Outcome::Later) => work.unread.push(row),
            Ok(Outcome::Large(len)) => work.large.push((row, len)),
            Err(failure) if failure.kind() == ErrorKind::Sample => _ = work.failures.insert(row, failure),
            Err(outage) => return Err(outage),
        }
    }
    Ok(Portion { files, samples })
}

/// Checks that a sample ends at the batch's size, and keeps its transforms.
fn note(engine: &Engine, work: &mut Work, sample: &Sample) -> Result<()> {
    let (views, outputs) = (&sample.plan.views, &engine.config.outputs);
    if let Some(view) = (0..views.len()).find(|&view| views[view].size() != work.sizes[view]) {
        let output =
            outputs.iter().find(|output| output.views.contains(&view)).map_or("", |output| &output.name);
        let (first, other) = (work.key(engine, work.sized_by), work.key(engine, sample.row));
        let (expected, found) = (work.sizes[view], views[view].size());
        return Err(error!(Spec, "cannot batch images of different sizes for output `{output}`\n  {first} is {expected}, but {other} is {found}")
            .with_help("add a `resize` to [height, width] or a crop before the output, or set batch_size = 1"));
    }
    if outputs.iter().any(|output| output.transform) {
        work.transforms.resize(work.ticket.rows * views.len(), Default::default());
        work.transforms[sample.row * views.len()..]
            .iter_mut()
            .zip(views)
            .for_each(|(slot, view)| *slot = view.transform);
    }
    Ok(())
}

/// The first row that can be planned, and the sizes of its views. Where the graph does not fix them,
/// admission needs these to reserve memory. The file is not kept, so that the wait holds nothing.
pub async fn first_sizes(engine: &Engine, ticket: &Ticket, order: u64) -> Result<(usize, Arc<[Size]>)> {
    for row in 0..ticket.picks.len() {
        let mut len = MIN_FILES;
        loop {
            let files = Arc::new(engine.shares.large_file.lease(&HostAllocator, len).await?);
            match read(engine, ticket, order, &[row], &files).await.remove(0) {
                Ok(Outcome::Ready(sample)) => {
                    return Ok((row, sample.plan.views.iter().map(View::size).collect()));
                }
                Ok(Outcome::Large(actual)) => len = actual,
                Err(outage) if outage.kind() != ErrorKind::Sample => return Err(outage),
                Ok(Outcome::Later) | Err(_) => break,
            }
        }
    }
    Ok((0, vec![Size::default(); engine.config.graph.views.len()].into()))
}
