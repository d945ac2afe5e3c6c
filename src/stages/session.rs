//! Everything that the stages of one pipeline share.

use std::ops::Deref;
use std::sync::Arc;

use super::annotations::AnnotationReader;
use super::augment::Uploads;
use super::dead_letter::DeadLetters;
use super::output::Writing;
use super::reader::Reader;
use super::sequencer::ClipSequencer;
use super::setup::Setup;
use crate::base::error::{ErrorKind, Result};
use crate::base::format::Table;
use crate::control::balance::Balance;
use crate::control::compiled::CompiledGraph;
use crate::control::counters::{Counters, Equipment};
use crate::control::progress::Progress;
use crate::device::cuda::CudaSharing;
use crate::device::{self as gpu, Client, DeviceInfo, Job};
use crate::exec::device::Kernels;
use crate::memory::budgets::MemoryBudgets;
use crate::runtime::workers::{Pool, Workers, cores};
use crate::spec::{Config, Content, OutputConfig};

/// What a pipeline's stages share, and what outlives a device fault.
pub struct PipelineShared {
    pub config: Config,
    pub prefetch: usize,
    pub progress: Arc<Progress>,
    pub counters: Arc<Counters>,
    pub balance: Arc<Balance>,
    pub uploads: Uploads,
    pub reader: Arc<Reader>,
    pub dead_letters: Arc<DeadLetters>,
    /// For reads, which may block.
    pub readers: Workers,
    pub sequencer: ClipSequencer,
    /// For pixel work.
    pub workers: Workers,
    /// For each output of images.
    pub tables: Vec<Option<Table>>,
}

/// A pipeline's device context and buffer pools, or its pools alone on the CPU. It is replaced after a device fault.
pub struct DeviceSession {
    pub shared: Arc<PipelineShared>,
    pub budgets: MemoryBudgets,
    pub gpu: Option<Gpu>,
}

pub struct Gpu {
    pub client: Client,
    pub kernels: Kernels,
    /// For each output.
    pub writings: Vec<Writing>,
    /// Where an output is for CUDA, and the device can share memory with that.
    pub cuda: Option<CudaSharing>,
}

impl Deref for DeviceSession {
    type Target = PipelineShared;

    fn deref(&self) -> &PipelineShared {
        &self.shared
    }
}

impl DeviceSession {
    /// Opens the device and compiles, and so may take seconds. Runs on the pipeline's own thread.
    pub fn new(setup: Setup) -> Result<Self> {
        let Setup { config, progress, device, budgets, threads, prefetch, .. } = setup;
        if device.is_none() && config.device == gpu::DeviceChoice::Auto {
            gpu::driver_advice()
                .iter()
                .filter(|advice| advice.contains("installed"))
                .for_each(|advice| tracing::warn!("{advice}"));
        }
        for note in &progress.feed.outline().notes {
            tracing::info!("{note}");
        }
        let table = |output: &OutputConfig| {
            if let Content::Images(format) = &output.content { Some(format.table()) } else { None }
        };
        let (counters, outline) = (Arc::<Counters>::default(), progress.feed.outline());
        let pool = config.threads.map_or_else(Pool::shared, |threads| Pool::new("feedmill-px", threads))?;
        // Threads that decode video are busy, and do not wait for a disk.
        let usual = outline.heaviest.map(|_| threads).or(outline.read_threads);
        let read_threads = config.read_threads.or(usual).unwrap_or_else(|| cores().clamp(4, 16));
        let annotations = AnnotationReader::new(&config, outline.annotated, prefetch * outline.rows);
        let shared = PipelineShared {
            reader: Arc::new(Reader::new(&config, annotations, &budgets, counters.clone())),
            dead_letters: Arc::default(),
            sequencer: ClipSequencer::default(),
            readers: Workers::new(Pool::new("feedmill-io", read_threads)?),
            workers: Workers::new(pool),
            balance: Arc::new(Balance::new(config.decode, prefetch, threads, outline.rows)),
            uploads: Uploads::new(outline.rows, threads),
            tables: config.outputs.iter().map(table).collect(),
            config,
            prefetch,
            progress,
            counters,
        };
        // For the actors, and for the threads that the driver is about to start, but not for the pools.
        crate::runtime::turns::prefer_short_turns();
        let (shared, name) = (Arc::new(shared), device.as_ref().map(|device| device.name.clone()));
        match (Self::open(shared.clone(), budgets, device), name) {
            (Err(cause), Some(name))
                if cause.kind() == ErrorKind::Device && shared.config.may_leave_device() =>
            {
                tracing::warn!("going on with the CPU, because {name} cannot be used: {}", cause.message());
                Self::renew(&shared, None)
            }
            (session, _) => session,
        }
    }

    /// A new session for the same pipeline, on a fresh context or on the CPU. May take seconds.
    pub fn renew(shared: &Arc<PipelineShared>, device: Option<DeviceInfo>) -> Result<Self> {
        let budgets = MemoryBudgets::new(
            &shared.progress.compiled_graphs()[0].footprint,
            &shared.config.limits,
            shared.prefetch,
            device.as_ref(),
        )?;
        Self::open(shared.clone(), budgets, device)
    }

    fn open(shared: Arc<PipelineShared>, budgets: MemoryBudgets, device: Option<DeviceInfo>) -> Result<Self> {
        match &device {
            Some(device) => tracing::info!("running on {} ({})", device.id, device.name),
            None => tracing::info!("running on the CPU"),
        }
        let config = &shared.config;
        let open = |info| -> Result<Gpu> {
            let (device, kernels) = Setup::compile(config, info, &mut |_| {})?;
            let writings = config
                .outputs
                .iter()
                .map(|output| Writing::new(&device, &output.content))
                .collect::<Result<_>>()?;
            let refused = |cause: &crate::base::error::Error| {
                let name = &device.info().name;
                tracing::warn!(
                    "outputs go through pinned host memory, because {name} cannot leave them to CUDA: {cause}"
                );
            };
            let is_wanted = config.outputs.iter().any(|output| output.is_for_cuda);
            let cuda = is_wanted.then(|| CudaSharing::open(&device).inspect_err(refused).ok()).flatten();
            Ok(Gpu { client: Client::with_priority(&device, config.realtime)?, kernels, writings, cuda })
        };
        let session = Self { gpu: device.map(open).transpose()?, shared, budgets };
        session.progress.compiled_graphs().iter().try_for_each(|compiled| session.make_room(compiled))?;
        *session.counters.equipment.lock() =
            Equipment::new(&session.budgets, session.gpu.as_ref().map(|gpu| &gpu.client));
        Ok(session)
    }

    /// Makes sure that a batch of this graph fits the memory.
    pub fn make_room(&self, compiled: &CompiledGraph) -> Result<()> {
        let device = self.gpu.as_ref().map(|gpu| gpu.client.device().info());
        self.budgets.fit(&compiled.footprint, &self.config.limits, self.prefetch, device)
    }

    /// Whether no thread and no job is still at work on the pixels. Reads do not count.
    pub fn is_idle(&self) -> bool {
        self.workers.is_idle() && self.gpu.as_ref().is_none_or(|gpu| gpu.client.is_idle())
    }

    pub async fn run(&self, gpu: &Gpu, job: Job) -> Result<()> {
        self.counters.count_job(&gpu.client.run(job).await?);
        Ok(())
    }
}
