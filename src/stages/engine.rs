//! Everything that the stages of one pipeline share.

use std::ops::Deref;
use std::sync::Arc;

use super::annotations::AnnotationReader;
use super::augment::Uploads;
use super::dead_letter::DeadLetters;
use super::output::Writing;
use super::reader::Reader;
use super::relay::Relay;
use super::setup::Setup;
use crate::base::error::{ErrorKind, Result};
use crate::base::format::Table;
use crate::control::balance::Balance;
use crate::control::counters::{Counters, Equipment};
use crate::control::progress::Progress;
use crate::control::version::Version;
use crate::device::cuda::Cuda;
use crate::device::{self as gpu, Client, DeviceInfo, Job};
use crate::exec::device::Kernels;
use crate::memory::shares::Shares;
use crate::runtime::workers::{Pool, Workers, cores};
use crate::spec::{Config, Content, OutputConfig};

/// What outlives a device fault.
pub struct Common {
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
    pub relay: Relay,
    /// For pixel work.
    pub workers: Workers,
    /// For each output of images.
    pub tables: Vec<Option<Table>>,
}

/// That, with one context and the buffers for it.
pub struct Engine {
    pub common: Arc<Common>,
    pub shares: Shares,
    pub gpu: Option<Gpu>,
}

pub struct Gpu {
    pub client: Client,
    pub kernels: Kernels,
    /// For each output.
    pub writings: Vec<Writing>,
    /// Where an output is for CUDA, and the device can share memory with that.
    pub cuda: Option<Cuda>,
}

impl Deref for Engine {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl Engine {
    /// Opens the device and compiles, and so may take seconds. Runs on the pipeline's own thread.
    pub fn new(setup: Setup) -> Result<Self> {
        let Setup { config, progress, device, shares, threads, prefetch, .. } = setup;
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
        let common = Common {
            reader: Arc::new(Reader::new(&config, annotations, &shares, counters.clone())),
            dead_letters: Arc::default(),
            relay: Relay::default(),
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
        let (common, name) = (Arc::new(common), device.as_ref().map(|device| device.name.clone()));
        match (Self::open(common.clone(), shares, device), name) {
            (Err(cause), Some(name))
                if cause.kind() == ErrorKind::Device && common.config.may_leave_device() =>
            {
                tracing::warn!("going on with the CPU, because {name} cannot be used: {}", cause.message());
                Self::renew(&common, None)
            }
            (engine, _) => engine,
        }
    }

    /// Another for the same pipeline, on a fresh context or on the CPU. May take seconds.
    pub fn renew(common: &Arc<Common>, device: Option<DeviceInfo>) -> Result<Self> {
        let shares = Shares::new(
            &common.progress.versions()[0].demand,
            &common.config.limits,
            common.prefetch,
            device.as_ref(),
        )?;
        Self::open(common.clone(), shares, device)
    }

    fn open(common: Arc<Common>, shares: Shares, device: Option<DeviceInfo>) -> Result<Self> {
        match &device {
            Some(device) => tracing::info!("running on {} ({})", device.id, device.name),
            None => tracing::info!("running on the CPU"),
        }
        let config = &common.config;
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
            let cuda = is_wanted.then(|| Cuda::open(&device).inspect_err(refused).ok()).flatten();
            Ok(Gpu { client: Client::with_priority(&device, config.realtime)?, kernels, writings, cuda })
        };
        let engine = Self { gpu: device.map(open).transpose()?, common, shares };
        engine.progress.versions().iter().try_for_each(|version| engine.make_room(version))?;
        *engine.counters.equipment.lock() =
            Equipment::new(&engine.shares, engine.gpu.as_ref().map(|gpu| &gpu.client));
        Ok(engine)
    }

    /// Makes sure that a batch of this version fits the memory.
    pub fn make_room(&self, version: &Version) -> Result<()> {
        let device = self.gpu.as_ref().map(|gpu| gpu.client.device().info());
        self.shares.fit(&version.demand, &self.config.limits, self.prefetch, device)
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
