//! A batch on its way through the stages.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::engine::Engine;
use super::output::Written;
use crate::codec::Header;
use crate::error::Error;
use crate::geometry::Size;
use crate::gpu::DeviceBuffer;
use crate::plan::{Matrix, Plan};
use crate::runtime::budget::{Lease, Reservation};
use crate::runtime::host::HostBuffer;
use crate::source::Ticket;

/// The handle that travels in the queues.
pub type Handle = Box<Work>;

pub struct Work {
    pub ticket: Ticket,
    pub generation: u64,
    /// Its rank on the thread pools.
    pub sequence: u64,
    /// Its place among the prefetched batches, until the consumer takes it.
    pub permit: OwnedSemaphorePermit,
    /// The size of each view.
    pub sizes: Arc<[Size]>,
    /// The row whose sample decided `sizes`, where the graph did not.
    pub sized_by: usize,
    pub host: Reservation,
    pub device: Reservation,
    /// The bytes of `host` that are for files.
    pub files: u64,

    /// Read and planned, and not yet augmented.
    pub portion: Option<Portion>,
    /// Rows that have not been read.
    pub unread: Vec<usize>,
    /// Rows whose files do not fit the batch's own room, with their lengths.
    pub large: Vec<(usize, u64)>,
    pub failures: BTreeMap<usize, Error>,
    /// For each row and view, where an output asks for them.
    pub transforms: Vec<Matrix>,
    pub pictures: Option<Pictures>,
    /// The rows of the outputs. Unset where each shows its own sample.
    pub gather: Option<Arc<[Row]>>,
    pub written: Option<Written>,
}

impl Work {
    pub fn key(&self, engine: &Engine, row: usize) -> String {
        engine.reader.dataset.key(self.ticket.picks[row].index).into_owned()
    }

    /// Whether every row shows its own sample, as far as is known yet.
    pub fn is_whole(&self) -> bool {
        self.failures.is_empty() && self.ticket.picks.len() == self.ticket.rows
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
pub struct Portion {
    pub files: Arc<Lease<HostBuffer>>,
    pub samples: Vec<Sample>,
}

impl Portion {
    pub fn file(&self, sample: &Sample) -> &[u8] {
        // SAFETY: the reads into this buffer ended before the portion was made, and the next ones
        // begin only once it is gone.
        unsafe { self.files.get(sample.file.clone()) }
    }
}

pub struct Sample {
    pub row: usize,
    /// Where it is in the portion's buffer.
    pub file: Range<usize>,
    pub header: Header,
    pub plan: Plan,
}

/// The augmented pixels, laid out as [`super::demand::Demand::pictures`] says.
pub enum Pictures {
    Host(Arc<Lease<HostBuffer>>),
    Device(Arc<Lease<DeviceBuffer>>),
}
