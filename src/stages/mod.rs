//! The four stages, and what they share.

mod admission;
mod annotations;
mod augment;
mod batch;
mod clip;
mod dead_letter;
mod decoding;
mod depth;
mod excerpts;
mod loader;
mod output;
mod reader;
mod rearrange;
mod regions;
mod sequencer;
mod sizes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::mpsc::UnboundedSender;

pub use admission::ConsumerState;
pub use output::{CallDelivery, Delivery};

use crate::base::error::Result;
use crate::control::{DeviceSupervisor, PipelineProgress, Setup, TicketIntake};
use crate::device::video::VideoDecoders;
use crate::exec::counters::Counters;
use crate::runtime::queue::{self, Receiver};
use crate::runtime::stage::{self, RunningStage, Stage, StageMessage};
use crate::runtime::workers::{PoolClient, ThreadPool, cores};
use crate::spec::Config;

/// The names of the stages, in order.
pub const NAMES: [&str; 4] = [
    loader::LoaderStage::NAME,
    augment::AugmentStage::NAME,
    rearrange::RearrangeStage::NAME,
    output::OutputStage::NAME,
];

/// The most threads that read local files while those come from the disk, and not from the page cache.
const DISK_READERS: usize = 64;

/// What the stages of one pipeline share, apart from the executor.
pub struct StageShared {
    config: Arc<Config>,
    progress: Arc<PipelineProgress>,
    counters: Arc<Counters>,
    reader: Arc<reader::SampleLoader>,
    /// The threads for reads, which may block.
    read_pool: PoolClient,
    sequencer: sequencer::ClipSequencer,
    pub dead_letters: Option<Arc<dead_letter::DeadLetters>>,
    /// Whether a picture has needed more room than 8-bit RGB does. Batches then have that room from their admission on.
    has_deep_pictures: AtomicBool,
}

impl StageShared {
    /// Starts the threads that read.
    pub fn new(setup: &Setup) -> Result<Self> {
        let Setup { config, progress, counters, .. } = setup;
        let outline = progress.feed.outline();
        // Threads that decode video are busy, and do not wait for a disk.
        let for_source = match (outline.max_decoded_bytes, outline.read_threads) {
            // Each thread has a decoder, and only some of them wait for a server at a time.
            (Some(_), Some(for_server)) => Some(for_server.min(3 * setup.threads)),
            (Some(_), None) => Some(setup.threads),
            (None, for_server) => for_server,
        };
        let fixed = config.read_threads.or(for_source);
        let read_threads = fixed.unwrap_or_else(|| cores().clamp(4, 16));
        let reader = reader::SampleLoader::new(setup, read_threads);
        // A thread also waits while the device decodes its clip.
        let has_video_decoders = setup.budgets.video_surfaces.limit() > 0 && !config.source.is_live();
        let read_threads = read_threads + if has_video_decoders { VideoDecoders::MAX_SESSIONS } else { 0 };
        let most = if fixed.is_none() && outline.has_local_files { DISK_READERS } else { read_threads };
        Ok(Self {
            config: config.clone(),
            progress: progress.clone(),
            counters: counters.clone(),
            reader: Arc::new(reader),
            read_pool: PoolClient::new(ThreadPool::growing("feedmill-io", read_threads, most)?),
            sequencer: Default::default(),
            dead_letters: dead_letter::DeadLetters::new(config, counters).map(Arc::new),
            has_deep_pictures: AtomicBool::new(false),
        })
    }

    /// Whether the source's samples arrive over time, so that they cannot be listed.
    fn is_live(&self) -> bool {
        self.progress.feed.inbox().is_some()
    }
}

/// Starts the stages on this thread's actix system, and gives the queue after the last one. Batches for a served function
/// go to `calls` instead.
pub fn spawn(
    shared: &Arc<StageShared>,
    supervisor: &Arc<DeviceSupervisor>,
    intake: TicketIntake,
    consumer: Arc<ConsumerState>,
    calls: UnboundedSender<CallDelivery>,
) -> ([RunningStage; 4], Receiver<StageMessage<Delivery>>) {
    // Admission bounds the batches in flight. Every stage and queue has room for them all, so an
    // admitted batch can always run to its end and give its memory back.
    let capacity = supervisor.shared.prefetch;
    let (to_augment, loaded) = queue::bounded(capacity);
    let (to_rearrange, augmented) = queue::bounded(capacity);
    let (to_output, rearranged) = queue::bounded(capacity);
    let (to_consumer, finished) = queue::bounded(capacity);
    let [loader_clock, augment_clock, rearrange_clock, output_clock] =
        supervisor.shared.counters.stages.clone();
    let admitted = admission::Admission::new(shared.clone(), supervisor.clone(), intake, consumer);
    let output_stage = output::OutputStage { supervisor: supervisor.clone(), calls };
    let stages = [
        stage::spawn(loader::LoaderStage, admitted, to_augment, capacity, loader_clock),
        stage::spawn(augment::AugmentStage, loaded, to_rearrange, capacity, augment_clock),
        stage::spawn(rearrange::RearrangeStage::default(), augmented, to_output, capacity, rearrange_clock),
        stage::spawn(output_stage, rearranged, to_consumer, capacity, output_clock),
    ];
    (stages, finished)
}
