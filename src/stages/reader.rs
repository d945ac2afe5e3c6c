//! Reads and plans one sample. This runs on threads that may be stuck for good, so it holds neither
//! the device nor the pools.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use smallvec::SmallVec;

use super::counters::Counters;
use super::demand::{Demand, Peak};
use super::shares::{Shares, TYPICAL_FILE};
use super::work::Sample;
use crate::codec::{Header, Needs, Options};
use crate::cpu;
use crate::error::{Error, Result, error};
use crate::ops::Graph;
use crate::plan::View;
use crate::runtime::budget::{Lease, footprint};
use crate::runtime::host::HostBuffer;
use crate::source::{Dataset, Pick};
use crate::spec::{Config, Limits};

pub struct Reader {
    pub dataset: Arc<dyn Dataset>,
    graph: Arc<Graph>,
    codec: Options,
    limits: Limits,
    demand: Demand,
    room: Peak,
    max_file: u64,
    max_scratch: u64,
    counters: Arc<Counters>,
    /// The mean length of recent files.
    pub typical_file: AtomicU64,
}

/// A buffer that several threads fill with files.
pub struct Shelf {
    pub buffer: Arc<Lease<HostBuffer>>,
    used: AtomicUsize,
    full: AtomicBool,
}

impl Shelf {
    /// Nothing else may use the buffer until the reads are over.
    pub fn new(buffer: Arc<Lease<HostBuffer>>) -> Self {
        Self { buffer, used: AtomicUsize::new(0), full: AtomicBool::new(false) }
    }

    fn claim(&self, len: usize) -> Option<Range<usize>> {
        let end = |start: usize| Some(start + len).filter(|&end| end <= self.buffer.len());
        let start =
            self.used.fetch_update(Relaxed, Relaxed, |start| end(start).map(|end| end.next_multiple_of(64)));
        start.inspect_err(|_| self.full.store(true, Relaxed)).ok().map(|start| start..start + len)
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are `Ready`, and no sample is to allocate")]
pub enum Outcome {
    Ready(Sample),
    /// The shelf is full.
    Later,
    /// Its file, of this length, would not fit even an empty shelf.
    Large(u64),
}

pub fn too_large(what: &str, bytes: u64) -> Error {
    error!(Sample, "{what} needs {}, more than `limits.memory` leaves for it", ByteSize(bytes))
        .with_help("raise `limits.memory`")
}

impl Reader {
    pub fn new(
        config: &Config,
        dataset: Arc<dyn Dataset>,
        demand: &Demand,
        shares: &Shares,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            dataset,
            graph: config.graph.clone(),
            codec: config.codec,
            limits: config.limits,
            demand: demand.clone(),
            room: shares.room,
            max_file: shares.large_file.limit(),
            max_scratch: shares.scratch.limit(),
            counters,
            typical_file: AtomicU64::new(TYPICAL_FILE),
        }
    }

    pub fn read(&self, row: usize, pick: Pick, shelf: &Shelf) -> Result<Outcome> {
        if shelf.full.load(Relaxed) {
            return Ok(Outcome::Later);
        }
        self.counters.load.measure(|| {
            let opened = self.dataset.open(pick.index, 0)?;
            let len = opened.len();
            self.check_length(len)?;
            if len > shelf.buffer.len() as u64 {
                return Ok(Outcome::Large(len));
            }
            let Some(place) = shelf.claim(len as usize) else { return Ok(Outcome::Later) };
            // SAFETY: `claim` gives each range out once.
            let file = unsafe { shelf.buffer.get_mut(place.clone()) };
            opened.read(file)?;
            self.plan(row, pick, file, place).map(Outcome::Ready)
        })
    }

    fn check_length(&self, len: u64) -> Result<()> {
        if len > self.limits.max_bytes {
            let limit = ByteSize(self.limits.max_bytes);
            return Err(error!(
                Sample,
                "the file has {}, more than `limits.max_bytes` ({limit})",
                ByteSize(len)
            )
            .with_help("raise that limit"));
        }
        if len > self.max_file { Err(too_large("the file", len)) } else { Ok(()) }
    }

    fn plan(&self, row: usize, pick: Pick, file: &[u8], place: Range<usize>) -> Result<Sample> {
        let header = Header::read(file, self.codec)?;
        let (size, limit) = (header.size, self.limits.max_pixels);
        if size.area() as u64 > limit {
            return Err(error!(
                Sample,
                "the image is {size} pixels, more than `limits.max_pixels` ({limit})"
            )
            .with_help("raise that limit if the image is real"));
        }
        let plan = self.graph.plan(size, header.orientation, pick.draws)?;
        // Measured against the CPU path on every device, so that the verdict is the same on all.
        let Needs { scratch, library } = cpu::needs(&header, file.len(), &plan);
        let working = footprint(scratch as u64) + footprint(library as u64);
        if working > self.max_scratch {
            return Err(too_large(&format!("an image of {size}"), working));
        }
        if self.demand.fixed.is_none() {
            let sizes: SmallVec<[_; 4]> = plan.views.iter().map(View::size).collect();
            let peak = self.demand.peak(&sizes);
            if !peak.fits(self.room) {
                let alone = self.demand.one_row().peak(&sizes);
                if !alone.fits(self.room) {
                    return Err(too_large(
                        &format!("a result of {}", sizes[0]),
                        alone.host.max(alone.device),
                    ));
                }
                // The sample is not to blame, and every other of its size would fail too.
                let (rows, needed) = (self.demand.rows, ByteSize(peak.host.max(peak.device)));
                return Err(error!(
                    Overload,
                    "a batch of {rows} images of {} needs {needed}, more than `limits.memory` leaves for it",
                    sizes[0]
                )
                .with_help("raise that limit, lower `batch_size`, or add a `resize`"));
            }
        }
        Ok(Sample { row, file: place, header, plan })
    }
}
