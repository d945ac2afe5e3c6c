//! A batch on its way through the stages.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;
use tokio::sync::OwnedSemaphorePermit;

use super::output::Written;
use super::session::DeviceSession;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::printable;
use crate::codec::Header;
use crate::control::compiled::CompiledGraph;
use crate::device::{DeviceBuffer, FrameMemory};
use crate::exec::cpu::Encoded;
use crate::ops::FrameSelection;
use crate::plan::{BatchLayout, PictureMeta, Plan};
use crate::runtime::budget::{Lease, Reservation};
use crate::runtime::host::HostBuffer;
use crate::source::{Held, Ticket};
use crate::spec::OutputConfig;

/// A batch that has its memory, and no sample yet. The loader stage takes it.
pub type AdmittedBatch = Box<Work>;

/// A batch whose first round of samples is read and planned. The augment stage takes it.
pub struct LoadedBatch {
    pub work: Box<Work>,
    /// The buffer that holds the round's files, and then those of each later round.
    pub files: Arc<Lease<HostBuffer>>,
    pub round: ReadRound,
}

/// A batch with all its pictures. The rearrange stage takes it, and then the output stage.
pub struct RenderedBatch {
    pub work: Box<Work>,
    pub pictures: Pictures,
}

/// What every stage knows of a batch.
pub struct Work {
    pub session: Arc<DeviceSession>,
    pub ticket: Arc<Ticket>,
    pub generation: u64,
    /// Its rank on the thread pools.
    pub sequence: u64,
    /// Its place among the prefetched batches, until the consumer takes it.
    pub permit: OwnedSemaphorePermit,
    /// The parameters that hold for it.
    pub compiled: Arc<CompiledGraph>,
    pub layout: Arc<BatchLayout>,
    /// The row whose sample decided its shapes, where the graph did not.
    pub sized_by: usize,
    pub host: Reservation,
    pub device: Reservation,
    /// The bytes of `host` that are for files.
    pub files: u64,

    /// Rows that have not been read.
    pub unread: Vec<usize>,
    /// Rows whose files do not fit the batch's own room, with their lengths.
    pub large: Vec<(usize, u64)>,
    pub failures: BTreeMap<usize, Error>,
    /// The labels that came with the rows' bytes.
    pub read_labels: Vec<Option<i64>>,
    pub selections: FrameSelections,
    /// What each picture shows apart from its pixels. It is empty unless an output needs that.
    pub metas: Vec<PictureMeta>,
    /// The rows of the outputs. Unset where each shows its own sample.
    pub gather: Option<Arc<[Row]>>,
    pub written: Option<Written>,
}

impl Work {
    /// A sample's error is its row's failure. Any other is the batch's, and is given back.
    pub fn fail(&mut self, row: usize, error: Error) -> Result<()> {
        // What a user's operator makes of one caller's image must not end the service.
        let is_callers =
            self.ticket.is_requests && matches!(error.kind(), ErrorKind::Internal | ErrorKind::Usage);
        if error.kind() != ErrorKind::Sample && !is_callers {
            return Err(error);
        }
        self.failures.entry(row).or_insert(error);
        Ok(())
    }

    pub fn label(&self, row: usize) -> i64 {
        self.read_labels[row].unwrap_or_else(|| self.ticket.samples.label(self.ticket.picks[row].index))
    }

    /// The failures, less the rows that their source took back before they were read. Those are only left out.
    pub fn bad_rows(&self) -> impl Iterator<Item = (&usize, &Error)> {
        let is_withdrawn = |row: usize| self.ticket.extras(row).is_some_and(|extras| extras.is_withdrawn());
        self.failures.iter().filter(move |(row, _)| !is_withdrawn(**row))
    }

    pub fn named_failure(&self, row: usize) -> Error {
        self.failures[&row].clone().context(format_args!("cannot use {}", printable(&self.ticket.key(row))))
    }

    /// The rows of the outputs.
    pub fn sources(&self) -> Arc<[Row]> {
        let own = |row: usize| Row { shows: Some(row), valid: true };
        self.gather.clone().unwrap_or_else(|| (0..self.ticket.rows).map(own).collect())
    }

    pub fn meta(&self, row: usize, view: usize, frame: usize) -> &PictureMeta {
        &self.metas[self.layout.before(view) + self.selections.picture(&self.layout, row, view, frame)]
    }

    /// For each picture of an output, its row, view and frame, unless it is zeros.
    pub fn pictures_of(&self, output: &OutputConfig) -> Vec<Option<(usize, usize, usize)>> {
        let frames = |view: usize| (0..self.layout.frames[view]).map(move |frame| (view, frame));
        let of_row = |row: Option<usize>| {
            output
                .views
                .iter()
                .flat_map(move |&view| frames(view))
                .map(move |(view, frame)| Some((row?, view, frame)))
        };
        self.sources().iter().flat_map(|row| of_row(row.shows)).collect()
    }

    /// What each picture of an output shows apart from its pixels, or `None` for a row of zeros.
    pub fn metas_of(&self, output: &OutputConfig) -> Vec<Option<&PictureMeta>> {
        let pictures = self.pictures_of(output).into_iter();
        pictures.map(|picture| picture.map(|(row, view, frame)| self.meta(row, view, frame))).collect()
    }

    /// Whether every row shows its own sample, as far as is known yet.
    pub fn is_whole(&self) -> bool {
        self.failures.is_empty() && self.ticket.picks.len() == self.ticket.rows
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
pub struct Row {
    /// The row of the pictures that it shows, or `None` for zeros.
    pub shows: Option<usize>,
    /// Whether that is its own sample, and no stand-in.
    pub valid: bool,
}

/// As many of a batch's samples as fit in one buffer of files.
pub struct ReadRound {
    /// A later phase has none.
    pub files: Option<Arc<Lease<HostBuffer>>>,
    pub samples: Vec<Sample>,
}

impl ReadRound {
    pub fn image<'a>(&'a self, sample: &'a Sample, number: usize) -> Encoded<'a> {
        // SAFETY: the reads into this buffer ended before the round was made, and the next ones
        // begin only once it is gone.
        unsafe { sample.images[number].within(self.files.as_ref().expect("a sample with images has files")) }
    }
}

pub struct Sample {
    pub row: usize,
    pub images: SmallVec<[Image; 1]>,
    /// Where the source gave one with the bytes.
    pub label: Option<i64>,
    pub plan: Plan,
    pub selection: Option<Arc<FrameSelection>>,
}

impl Sample {
    /// The length of its files.
    pub fn bytes(&self) -> usize {
        self.images.iter().map(|image| image.file.len()).sum()
    }
}

pub struct Image {
    /// Where it is in its round's buffer of files.
    pub file: Range<usize>,
    /// Plain pixels that are read where they are, and so take none of that.
    pub held: Option<Held>,
    pub header: Header,
    /// What errors call it, where a sample has several.
    pub name: Option<Arc<str>>,
}

impl Image {
    /// The memory in which the device reads it, and what its sender waits to be released.
    pub fn imported(&self) -> Option<(&FrameMemory, &Bytes)> {
        self.held.as_ref().and_then(|held| Some((held.memory.as_ref()?, &held.bytes)))
    }

    /// # Safety
    /// Nothing writes to its part of `files` while the result lives.
    pub unsafe fn within<'a>(&'a self, files: &'a HostBuffer) -> Encoded<'a> {
        // SAFETY: passed on to the caller.
        let file =
            self.held.as_ref().map_or_else(|| unsafe { files.get(self.file.clone()) }, |held| &held.bytes);
        Encoded { header: &self.header, file, name: self.name.as_deref() }
    }
}

/// The augmented pixels, laid out as the batch's [`BatchLayout`] says.
pub enum Pictures {
    Host(Arc<Lease<HostBuffer>>),
    Device(Arc<Lease<DeviceBuffer>>),
}
