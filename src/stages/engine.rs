//! Everything that the stages of one pipeline share.

use std::sync::Arc;

use super::balance::Balance;
use super::counters::Counters;
use super::output::Writing;
use super::reader::Reader;
use super::shares::Shares;
use super::timeline::{Changes, Position, Timeline, When};
use super::version::{Survey, Version};
use crate::codec::Needs;
use crate::error::{Result, error};
use crate::format::Table;
use crate::gpu::{self, Client, Device, DeviceInfo, Job, Kernels, WarmProgress};
use crate::runtime::budget::footprint;
use crate::runtime::host::{Carver, HostAllocator};
use crate::runtime::workers::{Pool, Workers, cores};
use crate::source::{Dataset, Schedule};
use crate::spec::{Config, Content};

/// Ordinary photos all fit this, so one buffer for each thread serves them.
const USUAL_SCRATCH: u64 = 2 << 20;

/// What is known of a pipeline before any thread, context or buffer exists.
pub struct Setup {
    pub config: Config,
    pub dataset: Arc<dyn Dataset>,
    pub schedule: Schedule,
    pub device: Option<DeviceInfo>,
    pub survey: Survey,
    pub version: Version,
    pub shares: Shares,
    pub threads: usize,
    pub prefetch: usize,
}

impl Setup {
    /// Lists the source, and so may take seconds.
    pub fn new(config: Config) -> Result<Self> {
        let device = Self::find_device(&config)?;
        let (dataset, schedule) = config.source.open(config.order)?;
        let (rows, threads) = (schedule.rows(), config.threads.unwrap_or_else(cores));
        // Small batches need more of them in flight to keep all cores, or a whole GPU, busy.
        let enough = if device.is_some() {
            8 + 1024usize.div_ceil(rows).min(24)
        } else {
            2 + (2 * threads).div_ceil(rows)
        };
        let prefetch = config.prefetch.unwrap_or(enough);
        let survey = Survey::new(&config, &*dataset);
        let version = Version::new(&config, &survey, rows, device.is_some())?;
        let shares = Shares::new(&version.demand, &config.limits, prefetch, device.as_ref())?;
        Ok(Self { config, dataset, schedule, device, survey, version, shares, threads, prefetch })
    }

    fn find_device(config: &Config) -> Result<Option<DeviceInfo>> {
        let device = config
            .own_device
            .as_ref()
            .map_or_else(|| config.device.resolve(), |own| Ok(Some(own.info().clone())))?;
        let (None, Some(kernel)) = (&device, config.kernels.first()) else { return Ok(device) };
        // Any OpenCL device is better than none.
        let any = gpu::devices().into_iter().next().filter(|_| config.device == gpu::DeviceChoice::Auto);
        any.map(Some).ok_or_else(|| {
            error!(
                Spec,
                "the kernel `{}` needs an OpenCL device, and the pipeline is on the CPU path", kernel.name
            )
            .with_help("set `device` to one that `feedmill devices` lists; PoCL runs kernels on the CPU")
        })
    }

    fn compile(
        config: &Config,
        info: DeviceInfo,
        progress: &mut dyn FnMut(&WarmProgress),
    ) -> Result<(Device, Kernels)> {
        let device = config.own_device.clone().map_or_else(|| Device::shared(info), Ok)?;
        let dtypes: Vec<_> = config.outputs.iter().map(|output| output.content.dtype()).collect();
        let kernels = Kernels::compile(
            &device,
            &dtypes,
            Balance::may_use(config.decode, device.info()),
            &config.kernels,
            progress,
        )?;
        Ok((device, kernels))
    }

    /// Compiles what the pipeline needs, without looking at its source.
    pub fn warm(config: &Config, progress: &mut dyn FnMut(&WarmProgress)) -> Result<Option<Device>> {
        Self::find_device(config)?.map(|info| Ok(Self::compile(config, info, progress)?.0)).transpose()
    }
}

pub struct Engine {
    pub config: Config,
    pub schedule: Schedule,
    pub prefetch: usize,
    pub survey: Survey,
    pub timeline: Arc<Timeline>,
    pub shares: Shares,
    pub counters: Arc<Counters>,
    pub balance: Arc<Balance>,
    pub reader: Arc<Reader>,
    /// For reads, which may block.
    pub readers: Workers,
    /// For pixel work.
    pub workers: Workers,
    /// For each output of images.
    pub tables: Vec<Option<Table>>,
    pub gpu: Option<Gpu>,
}

pub struct Gpu {
    pub client: Client,
    pub kernels: Kernels,
    /// For each output.
    pub writings: Vec<Writing>,
}

impl Engine {
    /// Opens the device and compiles, and so may take seconds. Runs on the pipeline's own thread.
    pub fn new(setup: Setup) -> Result<Self> {
        let Setup { config, dataset, schedule, device, survey, version, shares, threads, prefetch } = setup;
        match &device {
            Some(device) => tracing::info!("running on {} ({})", device.id, device.name),
            None => tracing::info!("running on the CPU"),
        }
        if device.is_none() && config.device == gpu::DeviceChoice::Auto {
            gpu::driver_advice()
                .iter()
                .filter(|advice| advice.contains("installed"))
                .for_each(|advice| tracing::warn!("{advice}"));
        }
        let open = |info| -> Result<Gpu> {
            let (device, kernels) = Setup::compile(&config, info, &mut |_| {})?;
            let writings = config
                .outputs
                .iter()
                .map(|output| Writing::new(&device, &output.content))
                .collect::<Result<_>>()?;
            Ok(Gpu { client: Client::with_priority(&device, config.realtime)?, kernels, writings })
        };
        let table = |output: &crate::spec::OutputConfig| {
            if let Content::Images(format) = &output.content { Some(format.table()) } else { None }
        };
        let counters = Arc::<Counters>::default();
        let pool = config.threads.map_or_else(Pool::shared, |threads| Pool::new("feedmill-px", threads))?;
        let read_threads = config.read_threads.unwrap_or_else(|| cores().clamp(4, 16));
        let readers = Workers::new(Pool::new("feedmill-io", read_threads)?);
        // For the actors, and for the threads that the driver is about to start, but not for the pools.
        crate::runtime::turns::prefer_short_turns();
        Ok(Self {
            gpu: device.map(open).transpose()?,
            reader: Arc::new(Reader::new(&config, dataset, &survey, &shares, counters.clone())),
            readers,
            workers: Workers::new(pool),
            balance: Arc::new(Balance::new(config.decode, prefetch, threads)),
            tables: config.outputs.iter().map(table).collect(),
            timeline: Arc::new(Timeline::new(schedule.clone(), config.spec.clone(), Arc::new(version))),
            config,
            schedule,
            prefetch,
            survey,
            shares,
            counters,
        })
    }

    /// Whether no thread and no job is still at work on the pixels. Reads do not count.
    pub fn is_idle(&self) -> bool {
        self.workers.is_idle() && self.gpu.as_ref().is_none_or(|gpu| gpu.client.is_idle())
    }

    /// Changes parameters from a batch on, or changes nothing.
    pub fn change(&self, changes: Changes, when: When) -> Result<Position> {
        self.timeline.change(changes, when, |spec| {
            let config = Config::new(spec)?;
            if !config.is_wired_as(&self.config) {
                return Err(error!(Spec, "the operators, their wiring and their programs cannot change while a pipeline runs")
                    .with_help("change only parameters, such as `p` to switch an operator on or off, or start a new pipeline"));
            }
            let device = self.gpu.as_ref().map(|gpu| gpu.client.device().info());
            let version = Version::new(&config, &self.survey, self.schedule.rows(), device.is_some())?;
            self.shares.fit(&version.demand, &config.limits, self.prefetch, device)?;
            Ok(version)
        })
    }

    /// Blocks the pool's thread until there is room. Scratch is held only by threads that are running.
    pub fn with_scratch(&self, needs: Needs, work: impl FnOnce(&mut Carver) -> Result<()>) -> Result<()> {
        let (share, library) = (&self.shares.scratch, footprint(needs.library as u64));
        let bytes = share.size_class(USUAL_SCRATCH.max(needs.scratch as u64)).min(share.limit() - library);
        let (buffer, _library) = pollster::block_on(async {
            let mut reservation = share.reserve(bytes + library).await;
            (reservation.take(&HostAllocator, bytes).await, reservation.charge(library))
        });
        let buffer = buffer?;
        // SAFETY: the lease is this thread's alone.
        work(&mut Carver(unsafe { buffer.get_mut(0..buffer.len()) }))
    }

    pub async fn run(&self, gpu: &Gpu, job: Job) -> Result<()> {
        self.counters.count_job(&gpu.client.run(job).await?);
        Ok(())
    }
}
