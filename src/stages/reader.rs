//! Reads and plans one sample. This runs on threads that may be stuck for good, so it holds neither
//! the device nor the pools, except while the device decodes a clip.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use smallvec::SmallVec;

use super::annotations::AnnotationReader;
use super::decoding::ClipDecoding;
use super::excerpts::LargeTiffs;
use super::regions;
use crate::base::error::{ErrorKind, FailureCause, Result, error};
use crate::base::geometry::Size;
use crate::base::pixel::PixelType;
use crate::codec::{DecodeOptions, Header, RawFrame, ScratchNeeds};
use crate::control::Setup;
use crate::control::compiled::CompiledGraph;
use crate::data::limits::Limits;
use crate::data::schema::{FieldValues, Schema};
use crate::device::video::VideoDecoders;
use crate::device::{Device, UserKernel};
use crate::exec::counters::Counters;
use crate::exec::{ImageBytes, PlannedSample, SampleImage, host};
use crate::memory::budgets::TYPICAL_FILE;
use crate::memory::footprint::PeakMemory;
use crate::memory::too_large;
use crate::ops::{FrameSelection, ImageToPlan};
use crate::plan::{Plan, Shape};
use crate::runtime::arena::{Arena, ArenaSlice};
use crate::runtime::budget::whole_pages;
use crate::source::{Annotator, HeldPixels, Media, OpenedBytes, ReadFor, SourceSample, Ticket};

/// Reads samples into an arena, plans them, and checks them against the limits.
pub struct SampleLoader {
    /// For each image of a sample, what errors call it.
    pub(super) names: Vec<Option<Arc<str>>>,
    schema: Schema,
    pub(super) decoding: ClipDecoding,
    /// For each image of a sample, how it is decoded.
    pub(super) codecs: Vec<DecodeOptions>,
    limits: Limits,
    /// The user's kernels that the pipeline runs.
    kernels: Vec<UserKernel>,
    annotations: AnnotationReader,
    /// The most bytes that one sample's files may take.
    max_file_bytes: u64,
    /// The most scratch memory that one sample may need.
    max_scratch_bytes: u64,
    counters: Arc<Counters>,
    /// The mean length of recent samples' files.
    pub typical_file_bytes: AtomicU64,
}

/// A row to read, and what is known of its batch.
pub struct ReadRequest<'a> {
    pub ticket: &'a Ticket,
    pub row: usize,
    pub compiled: &'a CompiledGraph,
    /// The shape of each view in the batch, or none while those are being found.
    pub batch_shapes: &'a [Shape],
    /// The most memory that the batch's pictures and tensors may take.
    pub room: PeakMemory,
    pub on_device: bool,
    pub is_live: bool,
    /// Gives the device. It is called only to import a frame.
    pub device: &'a dyn Fn() -> Option<Device>,
    pub video_decoders: &'a Weak<VideoDecoders>,
    /// Whether only the plan is wanted, so that no video need be decoded.
    pub only_shapes: bool,
}

/// A sample that has been read and planned.
pub struct ReadSample {
    pub planned: PlannedSample,
    pub fields: FieldValues,
    /// The selected frames, if the sample is a clip.
    pub selection: Option<Arc<FrameSelection>>,
}

/// A sample that was read, or why the arena had no room for it.
#[allow(clippy::large_enum_variant, reason = "nearly all are `Ready`, and no sample is to allocate")]
pub enum ReadOutcome {
    Ready(ReadSample),
    /// The arena is full, so the sample must wait for a later round.
    ArenaFull,
    /// The sample's files, of this length, would not fit even an empty arena.
    Large(u64),
}

/// A sample's images once they are read, or why there was no room for them.
pub(super) type ReadImages = Result<(SmallVec<[SampleImage; 1]>, Option<FrameSelection>), ReadOutcome>;

/// An image of a sample that is not a clip, before it is read into the arena.
#[allow(clippy::large_enum_variant, reason = "no sample is to allocate")]
enum OpenedStill<'a> {
    /// Bytes that are to be copied into the arena. They are a file, or plain pixels with this layout.
    Unread(OpenedBytes<'a>, Option<RawFrame>),
    /// Plain pixels that stay where their sender has them.
    Held(SampleImage),
}

impl SampleLoader {
    /// Up to `cpu_decoders` clips of video are decoded on the CPU at once.
    pub fn new(
        Setup { config, counters, progress, budgets, prefetch, .. }: &Setup,
        cpu_decoders: usize,
    ) -> Self {
        let outline = progress.feed.outline();
        let names = config.source.images();
        Self {
            names: names
                .iter()
                .map(|&name| (names.len() > 1).then(|| format!("the part `{name}`").into()))
                .collect(),
            schema: config.source.schema(),
            decoding: ClipDecoding::new(config.decode, cpu_decoders, prefetch * outline.rows),
            codecs: config.graph.wires[..names.len()]
                .iter()
                .map(|wire| DecodeOptions { bands: wire.usage.bands(), ..config.codec })
                .collect(),
            limits: config.limits,
            kernels: config.kernels.clone(),
            annotations: AnnotationReader::new(config, outline.annotated, prefetch * outline.rows),
            max_file_bytes: budgets.large_file.limit(),
            max_scratch_bytes: budgets.scratch.limit(),
            counters: counters.clone(),
            typical_file_bytes: AtomicU64::new(TYPICAL_FILE),
        }
    }

    /// Reads and plans one row. May block.
    pub fn read(&self, request: &ReadRequest, arena: &Arc<Arena>) -> Result<ReadOutcome> {
        if arena.is_full() {
            return Ok(ReadOutcome::ArenaFull);
        }
        self.counters.load.measure(|| {
            let draws = request.ticket.draw_keys(request.row).sample;
            let SourceSample { mut images, fields } = request.ticket.read(request.row, ReadFor::Batch(draws));
            if let Some(tiffs) = LargeTiffs::take(&mut images)? {
                return self.read_excerpts(request, tiffs, fields, arena);
            }
            let mut annotators = SmallVec::<[_; 2]>::new();
            // A source's images are all clips, or none is.
            let mut clips = Vec::new();
            let mut stills = SmallVec::<[_; 2]>::new();
            for ((image, name), &codec) in images.into_iter().zip(&self.names).zip(&self.codecs) {
                annotators.push(image.annotator);
                let (opened, raw) =
                    match image.media.map_err(|cause| cause.caused_by(FailureCause::Unreadable))? {
                        Media::Encoded(opened) => (opened, None),
                        Media::Pixels(opened, raw) => (opened, Some(raw)),
                        Media::Held(held, raw) => {
                            stills.push(OpenedStill::Held(self.held_image(
                                request,
                                held,
                                Header::of_raw(raw, codec),
                            )?));
                            continue;
                        }
                        Media::Clip(clip) => {
                            clips.push(clip);
                            continue;
                        }
                    };
                self.check_bytes(opened.len()).map_err(|cause| cause.of_image(name.as_deref()))?;
                stills.push(OpenedStill::Unread(opened, raw));
            }
            let read = if clips.is_empty() {
                self.read_stills(stills, arena)
            } else {
                self.read_clips(request, &clips, arena)
            };
            match read? {
                Ok((images, selection)) => {
                    self.plan(request, images, &annotators, fields, selection).map(ReadOutcome::Ready)
                }
                Err(no_room) => Ok(no_room),
            }
        })
    }

    /// Makes an image of pixels that their sender holds. Their memory is imported into the device if it can be, and
    /// mapped otherwise.
    fn held_image(&self, request: &ReadRequest, held: &HeldPixels, header: Header) -> Result<SampleImage> {
        // A device makes only 8-bit RGB of them.
        let device = || (request.device)().filter(|_| header.pixel == PixelType::Rgb8);
        let held = match &held.memory {
            None => held.clone(),
            Some(memory) => match device().map(|device| memory.import(&device)) {
                Some(Ok(_)) => held.clone(),
                Some(Err(refusal)) if memory.is_opaque() => return Err(refusal),
                _ => HeldPixels { bytes: memory.map(held.bytes.clone())?, memory: None },
            },
        };
        Ok(SampleImage::new(ImageBytes::Held(held), self.check_pixels(header)?, None))
    }

    /// Claims `len` bytes of the arena for `what`, or gives why there is no room.
    pub(super) fn claim(
        &self,
        arena: &Arc<Arena>,
        what: &str,
        len: u64,
    ) -> Result<Result<ArenaSlice, ReadOutcome>> {
        if len > self.max_file_bytes {
            return Err(too_large(what, len));
        }
        if len > arena.capacity() as u64 {
            return Ok(Err(ReadOutcome::Large(len)));
        }
        Ok(arena.claim(len as usize).ok_or(ReadOutcome::ArenaFull))
    }

    fn read_stills(&self, stills: SmallVec<[OpenedStill; 2]>, arena: &Arc<Arena>) -> Result<ReadImages> {
        let len =
            |still: &OpenedStill| if let OpenedStill::Unread(opened, _) = still { opened.len() } else { 0 };
        let mut buffer = match self.claim(arena, "the file", stills.iter().map(len).sum())? {
            Ok(room) => room,
            Err(no_room) => return Ok(Err(no_room)),
        };
        let read = |((still, name), &codec): ((OpenedStill, &Option<Arc<str>>), &DecodeOptions)| match still {
            OpenedStill::Held(image) => Ok(image),
            OpenedStill::Unread(opened, raw) => {
                let mut file = buffer.split_off_front(opened.len() as usize);
                let read = opened.read(&mut file).map_err(|cause| cause.caused_by(FailureCause::Unreadable));
                let header = read.and_then(|()| match raw {
                    Some(raw) => self.check_pixels(Header::of_raw(raw, codec)),
                    None => self.header(&file, codec),
                });
                let header = header.map_err(|cause| cause.of_image(name.as_deref()))?;
                Ok(SampleImage::new(ImageBytes::Read(file), header, name.clone()))
            }
        };
        Ok(Ok((
            stills.into_iter().zip(&self.names).zip(&self.codecs).map(read).collect::<Result<_>>()?,
            None,
        )))
    }

    /// Plans a sample whose images have been read, and checks that it fits the memory.
    pub(super) fn plan(
        &self,
        request: &ReadRequest,
        images: SmallVec<[SampleImage; 1]>,
        annotators: &[Option<Annotator>],
        fields: FieldValues,
        selection: Option<FrameSelection>,
    ) -> Result<ReadSample> {
        let mut to_plan = SmallVec::<[_; 2]>::new();
        for (number, SampleImage { header: Header { size, pixel, orientation, .. }, .. }) in
            images.iter().enumerate()
        {
            // The frames of a clip count as images too, and have no annotations.
            let labels = match annotators.get(number) {
                Some(Some(annotate)) => self.annotations.read(annotate, number, *size, *orientation)?,
                _ => None,
            };
            to_plan.push(ImageToPlan { stored: *size, pixel: *pixel, orientation: *orientation, labels });
        }
        let tensors = self.schema.operands().map(|(_, place)| fields.get(&place));
        let keys = request.ticket.draw_keys(request.row);
        let link = request.ticket.sender_link(request.row);
        let own_graph = link.filter(|link| !link.parameters.is_empty()).map(|link| {
            let graph = request.compiled.with_parameters(&link.parameters, &self.kernels);
            graph.map_err(|cause| cause.into_kind(ErrorKind::Sample).context("in its own parameters"))
        });
        let plan = own_graph.transpose().and_then(|own_graph| {
            let graph = own_graph.as_ref().unwrap_or(&request.compiled.graph);
            match link.filter(|link| !link.regions.is_empty()) {
                Some(link) => regions::plan(
                    graph,
                    to_plan.remove(0),
                    &link.regions,
                    request.ticket,
                    request.row,
                    request.batch_shapes,
                ),
                None => {
                    graph.plan(to_plan.into_iter(), tensors, keys, selection.as_ref(), request.batch_shapes)
                }
            }
        });
        let plan = plan.map_err(|cause| cause.caused_by(FailureCause::Operator))?;

        let size = images.first().map_or(Size::default(), |image| image.header.size);
        let what = match link {
            Some(link) if link.regions.len() > 1 => "making the regions of an image",
            _ if selection.is_some() => "a clip",
            _ => "an image",
        };
        let planned = PlannedSample {
            row: request.row,
            images,
            plan,
            request: link.filter(|_| request.ticket.is_requests()).cloned(),
        };
        self.check_scratch(&planned, request.compiled, format_args!("{what} of {size}"))?;
        check_room(request, &planned.plan, selection.as_ref())?;
        Ok(ReadSample { planned, fields, selection: selection.map(Arc::new) })
    }

    /// Checks the length of a file against `limits.max_bytes`.
    pub(super) fn check_bytes(&self, len: u64) -> Result<()> {
        let len = ByteSize(len);
        let limit = ByteSize(self.limits.max_bytes);
        if len > limit {
            return Err(error!(Sample, "the file has {len}, more than `limits.max_bytes` ({limit})")
                .with_help("raise that limit")
                .caused_by(FailureCause::TooLarge));
        }
        Ok(())
    }

    /// Parses a file's header, and checks the image's size.
    pub(super) fn header(&self, file: &[u8], codec: DecodeOptions) -> Result<Header> {
        self.check_pixels(Header::read(file, codec).map_err(|cause| cause.caused_by(FailureCause::Format))?)
    }

    /// Checks an image's size against `limits.max_pixels`.
    pub(super) fn check_pixels(&self, header: Header) -> Result<Header> {
        let size = header.size;
        let limit = self.limits.max_pixels;
        if size.area() as u64 > limit {
            return Err(error!(
                Sample,
                "the image is {size} pixels, more than `limits.max_pixels` ({limit})"
            )
            .with_help("raise that limit if the image is real")
            .caused_by(FailureCause::TooLarge));
        }
        Ok(header)
    }

    /// Checks that a sample fits the scratch budget, and that its masks' padding is no class. Scratch is measured for
    /// the CPU path on every device, so that the same samples fail on all.
    pub fn check_scratch(
        &self,
        sample: &PlannedSample,
        compiled: &CompiledGraph,
        what: impl Display,
    ) -> Result<()> {
        let ScratchNeeds { scratch, library } =
            if compiled.encodes_each_sample { host::encode::needs(sample) } else { host::needs(sample) };
        let plan = &sample.plan;
        let masks = plan
            .views
            .iter()
            .filter(|_| self.annotations.reads_masks)
            .map(|view| host::masks::needs(&view.meta.labels, view.shape.size()));
        let working =
            whole_pages(masks.fold(scratch, usize::max) as u64).saturating_add(whole_pages(library as u64));
        if working > self.max_scratch_bytes {
            Err(too_large(&what.to_string(), working))
        } else {
            self.annotations.check_padding(plan)
        }
    }
}

/// Checks that a batch with this sample's shapes fits the memory, where the graph does not fix the sizes.
fn check_room(
    ReadRequest {
        compiled: CompiledGraph { graph, footprint, .. },
        ticket,
        row,
        room,
        on_device,
        is_live,
        ..
    }: &ReadRequest,
    plan: &Plan,
    selection: Option<&FrameSelection>,
) -> Result<()> {
    if footprint.fixed.is_some() {
        return Ok(());
    }
    let shapes: Vec<Shape> = graph.shapes(plan, ticket.draw_keys(*row), selection)?;
    let peak = footprint.peak(&shapes, *on_device);
    if peak.fits(*room) {
        return Ok(());
    }
    let one_row = footprint.one_row().peak(&shapes, *on_device);
    let largest = shapes.iter().max_by_key(|shape| shape.bytes()).expect("there is a view");
    if !one_row.fits(*room) {
        return Err(too_large(&format!("a result of {largest}"), one_row.host.max(one_row.device)));
    }
    if *is_live {
        return Err(too_large(&format!("a batch of {largest}"), peak.host.max(peak.device)));
    }
    // This is no fault of the sample: every other of its size would fail too.
    let rows = footprint.rows;
    let needed = ByteSize(peak.host.max(peak.device));
    Err(error!(
        Overload,
        "a batch of {rows} images of {largest} needs {needed}, more than `limits.memory` leaves for it"
    )
    .with_help("raise that limit, lower `batch_size`, or add a `resize`"))
}
