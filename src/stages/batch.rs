//! A batch on its way through the stages. Each stage takes one of these types, and gives the next.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::StageShared;
use crate::base::error::Error;
use crate::base::pixel::PixelType;
use crate::base::text::printable;
use crate::control::compiled::CompiledGraph;
use crate::data::schema::FieldValues;
use crate::exec::host::encode::EncodedPicture;
use crate::exec::{BatchPictures, Executor, IndexMap, PlannedSample, RowFailures};
use crate::memory::BatchMemory;
use crate::ops::FrameSelection;
use crate::plan::{BatchLayout, PictureMeta};
use crate::runtime::arena::Arena;
use crate::source::Ticket;
use crate::spec::OutputConfig;

/// A batch that has its memory, and no sample yet. The loader stage takes it.
pub struct AdmittedBatch {
    pub state: Box<BatchState>,
    /// The bytes of the batch's host reservation that are for files.
    pub file_bytes: u64,
}

/// A batch of which as many samples are read and planned as fit its buffer of files. The augment stage takes it.
pub struct LoadedBatch {
    pub state: Box<BatchState>,
    pub files: Arc<Arena>,
    pub samples: Vec<PlannedSample>,
    pub unread: UnreadRows,
}

/// A batch with all its pictures. The rearrange stage takes it.
pub struct RenderedBatch {
    pub state: Box<BatchState>,
    pub pictures: BatchPictures,
}

/// A batch that knows which sample each row of its outputs shows. The output stage takes it.
pub struct ArrangedBatch {
    pub arrangement: Arrangement,
    pub pictures: BatchPictures,
}

/// What every stage knows of a batch.
pub struct BatchState {
    pub shared: Arc<StageShared>,
    pub executor: Arc<Executor>,
    pub ticket: Arc<Ticket>,
    pub generation: u64,
    /// The batch's number in its generation. The thread pools serve lower numbers first.
    pub sequence: u64,
    /// The batch's prefetch permit, held until the consumer takes the batch.
    pub permit: OwnedSemaphorePermit,
    /// The graph with the parameters that hold for this batch.
    pub compiled: Arc<CompiledGraph>,
    pub memory: BatchMemory,
    /// The row whose sample decided the batch's shapes, where the graph did not. The rows before it have failed.
    pub sizing_row: usize,
    pub failures: RowFailures,
    /// The fields of each row. Only those of the rows that were read are complete.
    pub fields: Vec<FieldValues>,
    pub selections: FrameSelections,
    /// Each picture's geometry, labels and mixture. Empty unless an output needs them.
    pub metas: Vec<PictureMeta>,
    /// Each picture's pixel type. Empty while all are 8-bit RGB.
    pub pixels: Vec<PixelType>,
    /// Where each sample is encoded as it is rendered: the files so far, and the most bytes for those of one row.
    pub files: Vec<EncodedPicture>,
    pub max_row_bytes: u64,
}

impl BatchState {
    pub fn layout(&self) -> &BatchLayout {
        &self.memory.layout
    }

    /// Whether the sample in a row has failed.
    pub fn has_failed(&self, row: usize) -> bool {
        row < self.ticket.picks.len() && self.failures.contains_key(&self.ticket.first_row(row))
    }

    /// The failures, less the samples that their senders withdrew. Those are left out, and not reported.
    pub fn bad_rows(&self) -> impl Iterator<Item = (&usize, &Error)> {
        let is_withdrawn =
            |row: usize| self.ticket.sender_link(row).is_some_and(|sender_link| sender_link.is_withdrawn());
        self.failures.iter().filter(move |(row, _)| !is_withdrawn(**row))
    }

    /// A failed row's error, with its sample's key.
    pub fn named_failure(&self, row: usize) -> Error {
        self.failures[&row].clone().context(format_args!("cannot use {}", printable(&self.ticket.key(row))))
    }

    /// The metadata of the picture that a frame of a row shows in a view.
    pub fn meta(&self, row: usize, view: usize, frame: usize) -> &PictureMeta {
        &self.metas
            [self.layout().pictures_before(view) + self.selections.picture(self.layout(), row, view, frame)]
    }

    /// Whether all pictures of a view are 8-bit RGB.
    pub fn is_rgb8(&self, view: usize) -> bool {
        let of_view = self.layout().pictures_before(view)..self.layout().pictures_before(view + 1);
        self.pixels.get(of_view).into_iter().flatten().all(|&pixel| pixel == PixelType::Rgb8)
    }

    /// The index map for outputs with these rows.
    pub fn index_map(&self, rows: &[OutputRow]) -> IndexMap {
        let layout = self.layout();
        let frames = |view: usize| {
            rows.iter()
                .flat_map(move |row| (0..layout.frames[view]).map(|frame| Some((row.ticket_row?, frame))))
        };
        let pictures = |view: usize| -> Vec<_> {
            frames(view)
                .map(|shown| shown.map(|(row, frame)| self.selections.picture(layout, row, view, frame)))
                .collect()
        };
        let unpadded = |view: usize| {
            let size = |shown: Option<_>| shown.and_then(|(row, frame)| self.meta(row, view, frame).unpadded);
            self.compiled
                .graph
                .view(view)
                .padding
                .map(|_| frames(view).map(|shown| size(shown).unwrap_or_default()).collect())
        };
        let pixels = |view: usize| {
            let of_view = self.pixels.get(layout.pictures_before(view)..layout.pictures_before(view + 1))?;
            let pixel = |picture: Option<usize>| picture.map_or(PixelType::Rgb8, |picture| of_view[picture]);
            let shown = Vec::from_iter(pictures(view).into_iter().map(pixel));
            shown.iter().any(|&pixel| pixel != PixelType::Rgb8).then_some(shown)
        };
        let views = 0..layout.shapes.len();
        IndexMap {
            rows: rows.len(),
            views: views.clone().map(pictures).collect(),
            unpadded: views.clone().map(unpadded).collect(),
            pixels: views.map(pixels).collect(),
        }
    }
}

/// The rows of a batch that are still to be read.
#[derive(Default)]
pub struct UnreadRows {
    /// The rows that found the batch's buffer of files full.
    pub deferred: Vec<usize>,
    /// The rows whose files are too large for the batch's buffer of files, with their lengths.
    pub large: Vec<(usize, u64)>,
}

impl UnreadRows {
    pub fn is_empty(&self) -> bool {
        self.deferred.is_empty() && self.large.is_empty()
    }
}

/// The selected frames of each row that is a clip and has been planned.
#[derive(Clone, Default)]
pub struct FrameSelections(Vec<Option<Arc<FrameSelection>>>);

impl FrameSelections {
    pub fn set(&mut self, row: usize, selection: Arc<FrameSelection>) {
        self.0.resize(self.0.len().max(row + 1), None);
        self.0[row] = Some(selection);
    }

    pub fn get(&self, row: usize) -> Option<&FrameSelection> {
        self.0.get(row)?.as_deref()
    }

    /// Which of a view's pictures a frame of a row shows.
    pub fn picture(&self, layout: &BatchLayout, row: usize, view: usize, frame: usize) -> usize {
        layout.picture(
            row,
            view,
            self.get(row).map_or(frame, |selection| selection.views[view][frame].stored),
        )
    }
}

/// A row of the outputs.
#[derive(Clone, Copy)]
pub struct OutputRow {
    /// The row of the ticket whose sample this row shows, or `None` for zeros.
    pub ticket_row: Option<usize>,
    /// Whether the row shows its own sample, and is neither a replacement nor padding.
    pub valid: bool,
}

/// A batch's state, with the rows of its outputs.
pub struct Arrangement {
    pub state: Box<BatchState>,
    pub rows: Vec<OutputRow>,
}

impl Arrangement {
    /// For each picture of an output, its row in the ticket, view and frame, or `None` for zeros.
    pub fn pictures_of(&self, output: &OutputConfig) -> Vec<Option<(usize, usize, usize)>> {
        let mut pictures = Vec::new();
        for row in &self.rows {
            for &view in &output.views {
                pictures.extend(
                    (0..self.state.layout().frames[view]).map(|frame| Some((row.ticket_row?, view, frame))),
                );
            }
        }
        pictures
    }

    /// The metadata of each picture of an output, or `None` for a row of zeros.
    pub fn metas_of(&self, output: &OutputConfig) -> Vec<Option<&PictureMeta>> {
        let pictures = self.pictures_of(output).into_iter();
        pictures.map(|picture| picture.map(|(row, view, frame)| self.state.meta(row, view, frame))).collect()
    }
}
