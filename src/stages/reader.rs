//! Reads and plans one sample. This runs on threads that may be stuck for good, so it holds neither
//! the device nor the pools.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use smallvec::{SmallVec, smallvec};

use super::annotations::AnnotationReader;
use super::work::{Image, Sample};
use crate::base::error::{Error, Result, error};
use crate::base::geometry::Size;
use crate::codec::{Header, Needs, Options, Raw};
use crate::control::compiled::CompiledGraph;
use crate::control::counters::Counters;
use crate::data::limits::Limits;
use crate::device::Device;
use crate::exec::cpu::{self, Encoded};
use crate::memory::budgets::{MemoryBudgets, TYPICAL_FILE};
use crate::memory::footprint::Peak;
use crate::ops::{FrameSelection, Start};
use crate::plan::{Plan, Shape};
use crate::runtime::budget::{Lease, whole_pages};
use crate::runtime::host::HostBuffer;
use crate::source::{Held, Opened, Ticket};
use crate::spec::Config;

pub struct Reader {
    /// For each image of a sample, what errors call it.
    pub(super) names: Vec<Option<Arc<str>>>,
    is_clips: bool,
    pub(super) codec: Options,
    limits: Limits,
    annotations: AnnotationReader,
    max_file: u64,
    max_scratch: u64,
    counters: Arc<Counters>,
    /// The mean length of recent samples' files.
    pub typical_file: AtomicU64,
}

/// What one sample is read for.
pub struct Request<'a> {
    pub ticket: &'a Ticket,
    pub row: usize,
    pub compiled: &'a CompiledGraph,
    /// The most that its batch's pictures and tensors may take.
    pub room: Peak,
    pub on_device: bool,
    pub is_live: bool,
    /// It is asked for only to import a frame.
    pub device: &'a dyn Fn() -> Option<Device>,
    /// Whether only the plan is wanted, so that no video need be decoded.
    pub only_shapes: bool,
}

impl Request<'_> {
    pub(super) fn index(&self) -> usize {
        self.ticket.picks[self.row].index
    }
}

/// A buffer that several threads fill with files.
pub struct FileArena {
    pub buffer: Arc<Lease<HostBuffer>>,
    used: AtomicUsize,
    full: AtomicBool,
}

impl FileArena {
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
    /// The arena is full.
    Later,
    /// Its file, of this length, would not fit even an empty arena.
    Large(u64),
}

pub fn too_large(what: &str, bytes: u64) -> Error {
    error!(Sample, "{what} needs {}, more than `limits.memory` leaves for it", ByteSize(bytes))
        .with_help("raise `limits.memory`")
}

impl Reader {
    pub fn new(
        config: &Config,
        annotations: AnnotationReader,
        budgets: &MemoryBudgets,
        counters: Arc<Counters>,
    ) -> Self {
        let names = config.source.images();
        Self {
            names: names
                .iter()
                .map(|&name| (names.len() > 1).then(|| format!("the part `{name}`").into()))
                .collect(),
            is_clips: config.source.clips().is_some(),
            codec: config.codec,
            limits: config.limits,
            annotations,
            max_file: budgets.large_file.limit(),
            max_scratch: budgets.scratch.limit(),
            counters,
            typical_file: AtomicU64::new(TYPICAL_FILE),
        }
    }

    pub fn read(&self, request: &Request, arena: &FileArena) -> Result<Outcome> {
        request.ticket.samples.failure(request.index()).cloned().map_or(Ok(()), Err)?;
        if arena.full.load(Relaxed) {
            return Ok(Outcome::Later);
        }
        self.counters.load.measure(|| match request.ticket.samples.frame(request.index()) {
            Some((held, raw)) => self.finish(request, arena, smallvec![self.hold(request, held, raw)?], None),
            None if self.is_clips => self.read_clip(request, arena),
            None => self.read_files(request, arena),
        })
    }

    fn hold(&self, request: &Request, held: &Held, raw: Raw) -> Result<Image> {
        let held = match held
            .memory
            .as_ref()
            .map(|memory| (memory, (request.device)().map(|device| memory.import(&device))))
        {
            None | Some((_, Some(Ok(_)))) => held.clone(),
            Some((memory, Some(Err(refusal)))) if memory.is_opaque() => return Err(refusal),
            Some((memory, _)) => Held { bytes: memory.map(held.bytes.clone())?, memory: None },
        };
        Ok(Image {
            file: 0..0,
            held: Some(held),
            header: self.check_pixels(Header::of_raw(raw, self.codec))?,
            name: None,
        })
    }

    /// Where `len` bytes begin in the arena, or else why there is no room.
    pub(super) fn claim(&self, arena: &FileArena, what: &str, len: u64) -> Result<Result<usize, Outcome>> {
        if len > self.max_file {
            return Err(too_large(what, len));
        }
        if len > arena.buffer.len() as u64 {
            return Ok(Err(Outcome::Large(len)));
        }
        Ok(arena.claim(len as usize).map(|place| place.start).ok_or(Outcome::Later))
    }

    fn read_files(&self, request: &Request, arena: &FileArena) -> Result<Outcome> {
        let open = |image: usize| {
            let opened = request.ticket.samples.open(request.index(), image)?;
            self.check_bytes(opened.len())
                .map_err(|cause| cause.of_image(self.names[image].as_deref()))
                .map(|()| opened)
        };
        let files = (0..self.names.len()).map(open).collect::<Result<SmallVec<[_; 2]>>>()?;
        let mut start = match self.claim(arena, "the file", files.iter().map(Opened::len).sum())? {
            Ok(start) => start,
            Err(outcome) => return Ok(outcome),
        };
        let label = if let Opened::Labelled(_, label) = files[0] { Some(label) } else { None };
        let mut images = SmallVec::new();
        for (opened, name) in files.into_iter().zip(&self.names) {
            let place = start..start + opened.len() as usize;
            // SAFETY: `claim` gives each range out once.
            let file = unsafe { arena.buffer.get_mut(place.clone()) };
            let header = opened
                .read(file)
                .and_then(|()| self.header(file))
                .map_err(|cause| cause.of_image(name.as_deref()))?;
            start = place.end;
            images.push(Image { file: place, held: None, header, name: name.clone() });
        }
        let mut outcome = self.finish(request, arena, images, None)?;
        if let Outcome::Ready(sample) = &mut outcome {
            sample.label = label;
        }
        Ok(outcome)
    }

    /// Plans a sample whose images have been read.
    pub(super) fn finish(
        &self,
        request: &Request,
        arena: &FileArena,
        images: SmallVec<[Image; 1]>,
        selection: Option<FrameSelection>,
    ) -> Result<Outcome> {
        let plan = self.plan(request, &images, selection.as_ref())?;
        // SAFETY: the files have been read, and their part of the arena is no other sample's.
        let image = |number: usize| unsafe { images[number].within(&arena.buffer) };
        let size = images.first().map_or(Size::default(), |image| image.header.size);
        self.check_scratch(
            &plan,
            image,
            format_args!("{} of {size}", if selection.is_some() { "a clip" } else { "an image" }),
        )?;
        check_room(request, &plan, selection.as_ref())?;
        Ok(Outcome::Ready(Sample {
            row: request.row,
            label: None,
            images,
            plan,
            selection: selection.map(Arc::new),
        }))
    }

    pub(super) fn check_bytes(&self, len: u64) -> Result<()> {
        let (len, limit) = (ByteSize(len), ByteSize(self.limits.max_bytes));
        if len > limit {
            return Err(error!(Sample, "the file has {len}, more than `limits.max_bytes` ({limit})")
                .with_help("raise that limit"));
        }
        Ok(())
    }

    pub(super) fn header(&self, file: &[u8]) -> Result<Header> {
        self.check_pixels(Header::read(file, self.codec)?)
    }

    pub(super) fn check_pixels(&self, header: Header) -> Result<Header> {
        let (size, limit) = (header.size, self.limits.max_pixels);
        if size.area() as u64 > limit {
            return Err(error!(
                Sample,
                "the image is {size} pixels, more than `limits.max_pixels` ({limit})"
            )
            .with_help("raise that limit if the image is real"));
        }
        Ok(header)
    }

    fn plan(&self, request: &Request, images: &[Image], selection: Option<&FrameSelection>) -> Result<Plan> {
        let mut starts = SmallVec::<[_; 2]>::new();
        for (number, Image { header: Header { size, orientation, .. }, .. }) in images.iter().enumerate() {
            let labels = self.annotations.read(request, number, *size, *orientation)?;
            starts.push(Start { stored: *size, orientation: *orientation, labels });
        }
        let tensors =
            request.ticket.samples.columns().iter().map(|columns| columns.of_sample(request.index()));
        request.compiled.graph.plan(starts.into_iter(), tensors, request.ticket.keys(request.row), selection)
    }

    /// Measures a plan against the CPU path on every device, so that the verdict is the same on all.
    pub fn check_scratch<'a>(
        &self,
        plan: &Plan,
        image: impl Fn(usize) -> Encoded<'a>,
        what: impl Display,
    ) -> Result<()> {
        let Needs { scratch, library } = cpu::needs(image, plan);
        let masks = plan
            .views
            .iter()
            .filter(|_| self.annotations.reads_masks)
            .map(|view| cpu::masks::needs(&view.meta.labels, view.shape.size()));
        let working =
            whole_pages(masks.fold(scratch, usize::max) as u64).saturating_add(whole_pages(library as u64));
        if working > self.max_scratch {
            Err(too_large(&what.to_string(), working))
        } else {
            self.annotations.check_padding(plan)
        }
    }
}

/// Where the graph does not fix the sizes, a batch of this sample's must fit the memory.
fn check_room(
    Request {
        compiled: CompiledGraph { graph, footprint, .. }, ticket, row, room, on_device, is_live, ..
    }: &Request,
    plan: &Plan,
    selection: Option<&FrameSelection>,
) -> Result<()> {
    if footprint.fixed.is_some() {
        return Ok(());
    }
    let shapes: Vec<Shape> = graph.shapes(plan, ticket.keys(*row), selection)?;
    let peak = footprint.peak(&shapes, *on_device);
    if peak.fits(*room) {
        return Ok(());
    }
    let (alone, largest) = (
        footprint.one_row().peak(&shapes, *on_device),
        shapes.iter().max_by_key(|shape| shape.bytes()).expect("there is a view"),
    );
    if !alone.fits(*room) {
        return Err(too_large(&format!("a result of {largest}"), alone.host.max(alone.device)));
    }
    if *is_live {
        return Err(too_large(&format!("a batch of {largest}"), peak.host.max(peak.device)));
    }
    // The sample is not to blame, and every other of its size would fail too.
    let (rows, needed) = (footprint.rows, ByteSize(peak.host.max(peak.device)));
    Err(error!(
        Overload,
        "a batch of {rows} images of {largest} needs {needed}, more than `limits.memory` leaves for it"
    )
    .with_help("raise that limit, lower `batch_size`, or add a `resize`"))
}
