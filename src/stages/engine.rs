//! Everything that the stages of one pipeline share.

use std::sync::Arc;

use super::balance::Balance;
use super::counters::Counters;
use super::demand::Demand;
use super::reader::Reader;
use super::shares::Shares;
use crate::error::Result;
use crate::format::Table;
use crate::gpu::convert::Packer;
use crate::gpu::{self, Client, Device, DeviceInfo, Job, Kernels, WarmProgress};
use crate::runtime::workers::{Pool, Workers, cores};
use crate::source::{Dataset, Schedule};
use crate::spec::Config;

/// What is known of a pipeline before any thread, context or buffer exists.
pub struct Setup {
    pub config: Config,
    pub dataset: Arc<dyn Dataset>,
    pub schedule: Schedule,
    pub device: Option<DeviceInfo>,
    pub demand: Demand,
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
        let fixed = (0..config.graph.views.len()).map(|view| config.graph.view_size(view)).collect();
        let demand = Demand { rows, outputs: config.outputs.clone(), on_device: device.is_some(), fixed };
        let shares = Shares::new(&demand, &config.limits, prefetch, device.as_ref())?;
        Ok(Self { config, dataset, schedule, device, demand, shares, threads, prefetch })
    }

    fn find_device(config: &Config) -> Result<Option<DeviceInfo>> {
        config.own_device.as_ref().map_or_else(|| config.device.resolve(), |own| Ok(Some(own.info().clone())))
    }

    fn compile(
        config: &Config,
        info: DeviceInfo,
        progress: &mut dyn FnMut(&WarmProgress),
    ) -> Result<(Device, Kernels)> {
        let device = config.own_device.clone().map_or_else(|| Device::shared(info), Ok)?;
        let dtypes: Vec<_> = config.outputs.iter().map(|output| output.format.dtype).collect();
        let kernels =
            Kernels::compile(&device, &dtypes, Balance::may_use(config.decode, device.info()), progress)?;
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
    pub demand: Demand,
    pub shares: Shares,
    pub counters: Arc<Counters>,
    pub balance: Arc<Balance>,
    pub reader: Arc<Reader>,
    /// For reads, which may block.
    pub readers: Workers,
    /// For pixel work.
    pub workers: Workers,
    /// For each output.
    pub tables: Vec<Table>,
    pub gpu: Option<Gpu>,
}

pub struct Gpu {
    pub client: Client,
    pub kernels: Kernels,
    /// For each output.
    pub packers: Vec<Packer>,
}

impl Engine {
    /// Opens the device and compiles, and so may take seconds. Runs on the pipeline's own thread.
    pub fn new(setup: Setup) -> Result<Self> {
        let Setup { config, dataset, schedule, device, demand, shares, threads, prefetch } = setup;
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
            let packers = config
                .outputs
                .iter()
                .map(|output| Packer::new(&device, &output.format))
                .collect::<Result<_>>()?;
            Ok(Gpu { client: Client::with_priority(&device, config.realtime)?, kernels, packers })
        };
        let counters = Arc::<Counters>::default();
        let pool = config.threads.map_or_else(Pool::shared, |threads| Pool::new("feedmill-px", threads))?;
        let read_threads = config.read_threads.unwrap_or_else(|| cores().clamp(4, 16));
        let readers = Workers::new(Pool::new("feedmill-io", read_threads)?);
        // For the actors, and for the threads that the driver is about to start, but not for the pools.
        crate::runtime::turns::prefer_short_turns();
        Ok(Self {
            gpu: device.map(open).transpose()?,
            reader: Arc::new(Reader::new(&config, dataset, &demand, &shares, counters.clone())),
            readers,
            workers: Workers::new(pool),
            balance: Arc::new(Balance::new(config.decode, prefetch, threads)),
            tables: config.outputs.iter().map(|output| output.format.table()).collect(),
            config,
            schedule,
            prefetch,
            demand,
            shares,
            counters,
        })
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
