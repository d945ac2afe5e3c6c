//! The loader stage: reads and plans a batch's samples.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::reader::{FileArena, Outcome, Request};
use super::session::DeviceSession;
use super::work::{AdmittedBatch, LoadedBatch, ReadRound, Sample, Work};
use crate::base::error::{Result, error};
use crate::control::compiled::CompiledGraph;
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::runtime::stage::Stage;
use crate::source::Ticket;

/// Reads that one thread takes at a time.
const GRAIN: usize = 8;

pub struct Loader;

impl Stage for Loader {
    type Input = AdmittedBatch;
    type Output = LoadedBatch;
    const NAME: &'static str = "loader";

    async fn process(self: Rc<Self>, mut work: AdmittedBatch) -> Result<LoadedBatch> {
        let session = work.session.clone();
        let files = Arc::new(work.host.take(&HostAllocator, work.files).await?);
        let rows = std::mem::take(&mut work.unread);
        let round = load(&session, &mut work, rows, files.clone()).await?;

        let lengths = round.samples.iter().map(|sample| sample.bytes() as u64);
        let lengths = lengths.chain(work.large.iter().map(|large| large.1));
        if let Some(mean) = lengths.sum::<u64>().checked_div((round.samples.len() + work.large.len()) as u64)
        {
            let typical = &session.reader.typical_file;
            typical.store((3 * typical.load(Relaxed) + mean) / 4, Relaxed);
        }
        Ok(LoadedBatch { work, files, round })
    }
}

/// With `only_shapes`, frames whose size is known without it are not decoded.
pub async fn read(
    session: &DeviceSession,
    (ticket, compiled, order): (&Arc<Ticket>, &Arc<CompiledGraph>, u64),
    rows: &[usize],
    files: &Arc<Lease<HostBuffer>>,
    only_shapes: bool,
) -> Vec<Result<Outcome>> {
    let (reader, arena, compiled, room) =
        (session.reader.clone(), FileArena::new(files.clone()), compiled.clone(), session.budgets.room());
    let (shared, wanted, on_device) = (ticket.clone(), rows.to_vec(), session.gpu.is_some());
    let is_live = session.progress.feed.inbox().is_some();
    let device = session.gpu.as_ref().map(|gpu| gpu.client.device().downgrade());
    let task = move |at: usize| {
        let device = &|| device.as_ref().and_then(|device| device());
        reader.read(
            &Request {
                ticket: &shared,
                row: wanted[at],
                compiled: &compiled,
                room,
                on_device,
                is_live,
                device,
                only_shapes,
            },
            &arena,
        )
    };
    match session.config.source.clips().filter(|_| !only_shapes) {
        Some(_) => session.sequencer.read(&session.readers, order, ticket, rows, task).await,
        None => session.readers.map(order, rows.len(), GRAIN, task).await,
    }
}

/// Reads as many of `rows` as fit in `files`, and notes the others in `work`.
pub async fn load(
    session: &DeviceSession,
    work: &mut Work,
    rows: Vec<usize>,
    files: Arc<Lease<HostBuffer>>,
) -> Result<ReadRound> {
    let mut samples = Vec::with_capacity(rows.len());
    let outcomes = read(session, (&work.ticket, &work.compiled, work.sequence), &rows, &files, false).await;
    for (outcome, row) in outcomes.into_iter().zip(rows) {
        match outcome {
            Ok(Outcome::Ready(sample)) => samples.extend(note(session, work, sample)?),
            Ok(Outcome::Later) => work.unread.push(row),
            Ok(Outcome::Large(len)) => work.large.push((row, len)),
            Err(error) => work.fail(row, error)?,
        }
    }
    Ok(ReadRound { files: Some(files), samples })
}

/// Checks that a sample ends at the batch's shapes, and moves its pictures' metadata and its selection of frames into the batch.
pub fn note(session: &DeviceSession, work: &mut Work, mut sample: Sample) -> Result<Option<Sample>> {
    if let Some(view) = sample.plan.views.iter().find(|view| view.shape != work.layout.shapes[view.index]) {
        let mut frames = sample.plan.views.iter().filter(|frame| frame.index == view.index);
        if let Some(other) = frames.find(|frame| frame.shape != view.shape) {
            let failure =
                error!(Sample, "its frames end at different sizes: {} and {}", other.shape, view.shape);
            return work.fail(sample.row, failure.with_help("end the operators at one size")).map(|()| None);
        }
        // Admission has sorted a live batch by size, so this sample has changed since.
        if session.progress.feed.inbox().is_some() {
            let (own, others) = (&view.shape, &work.layout.shapes[view.index]);
            let failure = error!(Sample, "its result is {own}, but those of its batch are {others}");
            return work.fail(sample.row, failure.with_help("end the operators at one size")).map(|()| None);
        }
        let (first, other) = (work.ticket.key(work.sized_by), work.ticket.key(sample.row));
        let both = format!("{first} is {}, but {other} is {}", work.layout.shapes[view.index], view.shape);
        return Err(match session.config.outputs.iter().find(|output| output.views.contains(&view.index)) {
            Some(output) => error!(
                Spec,
                "cannot batch images of different sizes for output `{}`\n  {both}", output.name
            )
            .with_help(
                "add a `resize` to [height, width] or a crop before the output, or set batch_size = 1",
            ),
            None => error!(Spec, "cannot mix rows whose images differ in size\n  {both}").with_help(
                "add a `resize` to [height, width], a `letterbox` or a crop before the operator that mixes",
            ),
        });
    }
    if sample.label.is_some() {
        work.read_labels[sample.row] = sample.label;
    }
    if work.compiled.keeps_metas {
        let layout = &work.layout;
        work.metas.resize_with(layout.before(layout.shapes.len()), Default::default);
        for view in &mut sample.plan.views {
            let picture = layout.before(view.index) + layout.picture(sample.row, view.index, view.frame);
            work.metas[picture] = std::mem::take(&mut view.meta);
        }
    }
    sample.selection.take().into_iter().for_each(|selection| work.selections.set(sample.row, selection));
    Ok(Some(sample))
}
