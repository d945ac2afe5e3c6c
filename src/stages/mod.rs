//! The four stages, and what they share.

mod admission;
mod annotations;
mod augment;
mod batch;
mod clip;
mod dead_letter;
mod loader;
mod output;
mod reader;
mod rearrange;
mod sequencer;
mod sizes;

use std::sync::Arc;

pub use admission::ConsumerState;
pub use output::Delivery;

use crate::base::error::Result;
use crate::control::{DeviceSupervisor, PipelineProgress, Setup, TicketIntake};
use crate::exec::counters::Counters;
use crate::runtime::queue::{self, Receiver};
use crate::runtime::stage::{self, RunningStage, Stage, StageMessage};
use crate::runtime::workers::{PoolClient, ThreadPool, cores};
use crate::spec::Config;

pub const NAMES: [&str; 4] =
    [loader::Loader::NAME, augment::Augment::NAME, rearrange::Rearrange::NAME, output::Output::NAME];

/// What the stages of one pipeline share, apart from the executor.
pub struct StageShared {
    config: Arc<Config>,
    progress: Arc<PipelineProgress>,
    counters: Arc<Counters>,
    reader: Arc<reader::Reader>,
    /// The threads for reads, which may block.
    readers: PoolClient,
    sequencer: sequencer::ClipSequencer,
    pub dead_letters: Arc<dead_letter::DeadLetters>,
}

impl StageShared {
    /// Starts the threads that read.
    pub fn new(setup: &Setup) -> Result<Self> {
        let Setup { config, progress, counters, .. } = setup;
        let outline = progress.feed.outline();
        // Threads that decode video are busy, and do not wait for a disk.
        let usual = outline.heaviest.map(|_| setup.threads).or(outline.read_threads);
        let read_threads = config.read_threads.or(usual).unwrap_or_else(|| cores().clamp(4, 16));
        Ok(Self {
            config: config.clone(),
            progress: progress.clone(),
            counters: counters.clone(),
            reader: Arc::new(reader::Reader::new(setup)),
            readers: PoolClient::new(ThreadPool::new("feedmill-io", read_threads)?),
            sequencer: Default::default(),
            dead_letters: Arc::default(),
        })
    }

    /// Whether the source's samples arrive, and are not listed.
    fn is_live(&self) -> bool {
        self.progress.feed.inbox().is_some()
    }
}

/// Starts the stages on this thread's actix system, and gives the queue after the last one.
pub fn spawn(
    shared: &Arc<StageShared>,
    supervisor: &Arc<DeviceSupervisor>,
    intake: TicketIntake,
    consumer: Arc<ConsumerState>,
) -> ([RunningStage; 4], Receiver<StageMessage<Delivery>>) {
    // Admission bounds the batches in flight. Every stage and queue has room for them all, so an
    // admitted batch can always run to its end and give its memory back.
    let room = supervisor.shared.prefetch;
    let (to_augment, loaded) = queue::bounded(room);
    let (to_rearrange, augmented) = queue::bounded(room);
    let (to_output, rearranged) = queue::bounded(room);
    let (to_consumer, finished) = queue::bounded(room);
    let [first, second, third, fourth] = supervisor.shared.counters.stages.clone();
    let admitted = admission::Admission::new(shared.clone(), supervisor.clone(), intake, consumer);
    let stages = [
        stage::spawn(loader::Loader, admitted, to_augment, room, first),
        stage::spawn(augment::Augment, loaded, to_rearrange, room, second),
        stage::spawn(rearrange::Rearrange::default(), augmented, to_output, room, third),
        stage::spawn(output::Output(supervisor.clone()), rearranged, to_consumer, room, fourth),
    ];
    (stages, finished)
}
