//! The loader stage: reads and plans a batch's samples.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::batch::{AdmittedBatch, BatchState, LoadedBatch, UnreadRows};
use super::reader::{ReadOutcome, ReadRequest};
use super::{StageShared, depth};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::pixel::{KeptBands, PixelType};
use crate::control::compiled::CompiledGraph;
use crate::device::Device;
use crate::exec::{Executor, PlannedSample};
use crate::plan::{BatchLayout, Shape, View};
use crate::runtime::arena::Arena;
use crate::runtime::host::HostAllocator;
use crate::runtime::stage::Stage;
use crate::source::Ticket;

/// Reads that one thread takes at a time.
const GRAIN: usize = 8;

/// The first stage. It reads the samples that fit the batch's buffer of files, and leaves the rest to the augment
/// stage.
pub struct LoaderStage;

impl Stage for LoaderStage {
    type Input = AdmittedBatch;
    type Output = LoadedBatch;
    const NAME: &'static str = "loader";

    fn is_unordered(batch: &AdmittedBatch) -> bool {
        batch.state.ticket.is_requests()
    }

    async fn process(self: Rc<Self>, batch: AdmittedBatch) -> Result<LoadedBatch> {
        let AdmittedBatch { mut state, file_bytes } = batch;
        let files = Arena::new(state.memory.host.take(&HostAllocator, file_bytes).await?);
        let is_unread = |&row: &usize| state.ticket.first_row(row) == row && !state.has_failed(row);
        let rows = (0..state.ticket.picks.len()).filter(is_unread).collect();
        let mut unread = UnreadRows::default();
        let samples = load(&mut state, rows, &files, &mut unread).await?;

        let lengths = samples.iter().map(|sample| sample.file_bytes() as u64);
        let total: u64 = lengths.chain(unread.large.iter().map(|large| large.1)).sum();
        if let Some(mean) = total.checked_div((samples.len() + unread.large.len()) as u64) {
            let typical = &state.shared.reader.typical_file_bytes;
            typical.store((3 * typical.load(Relaxed) + mean) / 4, Relaxed);
        }
        Ok(LoadedBatch { state, files, samples, unread })
    }
}

/// Reads rows of one ticket on the pipeline's reading threads.
#[derive(Clone, Copy)]
pub struct RowReader<'a> {
    pub shared: &'a StageShared,
    pub executor: &'a Executor,
    pub ticket: &'a Arc<Ticket>,
    pub compiled: &'a Arc<CompiledGraph>,
    /// The batch's number in its generation. The thread pool serves lower numbers first.
    pub sequence: u64,
}

impl RowReader<'_> {
    /// Reads `rows` into `files`, and plans them. Without the batch's `layout` only their shapes are wanted, and a frame of
    /// video is not decoded if its size is known anyway.
    pub async fn read(
        self,
        rows: &[usize],
        files: &Arc<Arena>,
        layout: Option<Arc<BatchLayout>>,
    ) -> Vec<Result<ReadOutcome>> {
        let only_shapes = layout.is_none();
        let Self { shared, executor, sequence, .. } = self;
        let reader = shared.reader.clone();
        let ticket = self.ticket.clone();
        let compiled = self.compiled.clone();
        let wanted = rows.to_vec();
        let files = files.clone();
        let room = executor.budgets.room();
        let is_live = shared.is_live();
        let device = executor.device().map(Device::downgrade);
        let video_decoders = executor.video_decoders();
        let task = move |index: usize| {
            let request = ReadRequest {
                ticket: &ticket,
                row: wanted[index],
                compiled: &compiled,
                batch_shapes: layout.as_ref().map_or(&[], |layout| &layout.shapes),
                room,
                on_device: device.is_some(),
                is_live,
                device: &|| device.as_ref().and_then(|device| device()),
                video_decoders: &video_decoders,
                only_shapes,
            };
            reader.read(&request, &files)
        };
        if shared.config.source.clips().is_some() && !only_shapes {
            shared.sequencer.read(&shared.read_pool, sequence, self.ticket, rows, task).await
        } else {
            shared.read_pool.map(sequence, rows.len(), GRAIN, task).await
        }
    }
}

/// Reads as many of `rows` as fit in `files`, and adds the others to `unread`.
pub async fn load(
    state: &mut BatchState,
    rows: Vec<usize>,
    files: &Arc<Arena>,
    unread: &mut UnreadRows,
) -> Result<Vec<PlannedSample>> {
    let BatchState { shared, executor, ticket, compiled, sequence, memory, .. } = &*state;
    let outcomes = RowReader { shared, executor, ticket, compiled, sequence: *sequence }
        .read(&rows, files, Some(memory.layout.clone()))
        .await;
    let mut samples = Vec::with_capacity(rows.len());
    for (outcome, row) in outcomes.into_iter().zip(rows) {
        match outcome {
            Ok(ReadOutcome::Ready(read)) => {
                let Some(sample) = accept(state, read.planned)? else { continue };
                samples.push(sample);
                state.fields[state.ticket.rows_of(row)].fill(read.fields);
                if let Some(selection) = read.selection {
                    state.selections.set(row, selection);
                }
            }
            Ok(ReadOutcome::ArenaFull) => unread.deferred.push(row),
            Ok(ReadOutcome::Large(len)) => unread.large.push((row, len)),
            Err(error) => state.failures.fail(row, error)?,
        }
    }
    Ok(samples)
}

/// Moves the metadata of a sample's pictures into the batch. Fails its row instead, and gives `None`, if it does not
/// end at the batch's shapes.
pub fn accept(state: &mut BatchState, mut sample: PlannedSample) -> Result<Option<PlannedSample>> {
    let layout = state.memory.layout.clone();
    let fits = |view: &&View| state.compiled.encodes_each_sample || has_room(state, view);
    if let Some(view) = sample.plan.views.iter().find(|view| !fits(view)) {
        let error = misfit_error(state, &sample, view)?;
        state.failures.fail(sample.row, error)?;
        return Ok(None);
    }
    let pictures = layout.pictures_before(layout.shapes.len());
    for view in &mut sample.plan.views {
        let picture = layout.pictures_before(view.place.index) + layout.picture_at(sample.row, view.place);
        if view.shape.bands().is_some() {
            state.pixels.resize(pictures, PixelType::Rgb8);
            state.pixels[picture] = view.shape.pixel();
        }
        if state.compiled.keeps_metas {
            state.metas.resize_with(pictures, Default::default);
            state.metas[picture] = std::mem::take(&mut view.meta);
        }
    }
    Ok(Some(sample))
}

/// Whether a sample's `view` has the batch's size, and a pixel type that the batch has room for.
fn has_room(state: &BatchState, view: &View) -> bool {
    match (&view.shape, &state.layout().shapes[view.place.index]) {
        (Shape::Image(pixel, size), Shape::Image(room, batch_size)) => {
            size == batch_size && pixel.words() <= room.words() && !has_other_bands(state, view)
        }
        (tensor, batch_tensor) => tensor == batch_tensor,
    }
}

/// Whether a `view` keeps all its bands, and the batch has another number of them.
fn has_other_bands(state: &BatchState, view: &View) -> bool {
    let count = |shape: &Shape| shape.pixel().bands().count;
    state.compiled.graph.view(view.place.index).usage.bands() != KeptBands::Colours
        && count(&view.shape) != count(&state.layout().shapes[view.place.index])
}

/// The error for a `view` that the batch has no room for. It fails itself where the batch is to be made again.
fn misfit_error(state: &BatchState, sample: &PlannedSample, view: &View) -> Result<Error> {
    let room = &state.layout().shapes[view.place.index];
    if has_other_bands(state, view) {
        Ok(bands_error(state, sample, view))
    } else if view.shape.element().is_pixel() && view.shape.size() == room.size() {
        depth::make_room(state)
    } else {
        Ok(shape_error(state, sample, view))
    }
}

/// The error for a `view` with another number of bands than the batch's.
fn bands_error(state: &BatchState, sample: &PlannedSample, view: &View) -> Error {
    let actual = view.shape.pixel().bands();
    let expected = state.layout().shapes[view.place.index].pixel().bands().count;
    if state.compiled.graph.view(view.place.index).usage.count.is_some() {
        return error!(Sample, "the picture has {actual}, but its output has values for {expected} channels")
            .with_help("give `mean` and `std`, or `multiplier` and `offset`, one value for each band");
    }
    let kind = if state.shared.is_live() { ErrorKind::Sample } else { ErrorKind::Spec };
    let (first, other) = (state.ticket.key(state.sizing_row), state.ticket.key(sample.row));
    Error::new(kind, format!("cannot batch pictures with different bands\n  {first} has {expected}, but {other} has {actual}"))
        .with_help("give the output `channels = \"rgb\"` or `\"rgba\"`, or a `mean` for each band, which makes other pictures bad samples")
}

/// The error for a `view` of a sample whose shape is not the batch's. Its kind says whether the sample or the
/// pipeline's description is at fault.
fn shape_error(state: &BatchState, sample: &PlannedSample, view: &View) -> Error {
    let actual = &view.shape;
    let expected = &state.layout().shapes[view.place.index];
    let sample_error =
        |cause: String| Error::new(ErrorKind::Sample, cause).with_help("end the operators at one size");
    if let Some(other) = sample
        .plan
        .views
        .iter()
        .find(|frame| frame.place.index == view.place.index && frame.shape.size() != actual.size())
    {
        return sample_error(format!("its frames end at different sizes: {} and {actual}", other.shape));
    }
    // Admission has sorted a live batch by size and measured a padded one, so this sample has changed since, or
    // brings its own parameters.
    if state.shared.is_live() || state.compiled.graph.view(view.place.index).padding.is_some() {
        let change = if state.shared.is_live() {
            ""
        } else {
            ", since its size has changed from one read to the next"
        };
        return sample_error(format!(
            "its result is {actual}, but those of its batch are {expected}{change}"
        ));
    }
    let first = state.ticket.key(state.sizing_row);
    let other = state.ticket.key(sample.row);
    let both = format!("{first} is {expected}, but {other} is {actual}");
    match state.shared.config.outputs.iter().find(|output| output.views.contains(&view.place.index)) {
        Some(output) => {
            error!(Spec, "cannot batch images of different sizes for output `{}`\n  {both}", output.name)
                .with_help(
                    "add a `resize` to [height, width] or a crop before the output, give the output `pad_to = \"batch\"`, or set batch_size = 1",
                )
        }
        None => error!(Spec, "cannot mix rows whose images differ in size\n  {both}").with_help(
            "add a `resize` to [height, width], a `letterbox` or a crop before the operator that mixes",
        ),
    }
}
