//! The one executor that the stages see. It runs their batches on the host or on a device.

use std::sync::{Arc, Weak};

use super::balance::DecodeBalance;
use super::counters::{Counters, Gauges};
use super::device::{DeviceExecutor, DevicePictures, UploadLimit};
use super::host::HostPictures;
use super::{IndexMap, PlannedSample, RowFailures};
use crate::base::error::Result;
use crate::base::format::ElementTable;
use crate::device::video::VideoDecoders;
use crate::device::{Device, DeviceInfo};
use crate::memory::BatchMemory;
use crate::memory::budgets::MemoryBudgets;
use crate::memory::footprint::BatchFootprint;
use crate::runtime::workers::{PoolClient, ThreadPool};
use crate::spec::{Config, OutputConfig, OutputContent};
use crate::tensor::TensorStorage;

/// The parts of a pipeline's executor that outlive a device fault.
pub struct ExecutorShared {
    pub config: Arc<Config>,
    pub prefetch: usize,
    pub counters: Arc<Counters>,
    pub balance: Arc<DecodeBalance>,
    /// The threads for pixel work.
    pub workers: PoolClient,
    pub(super) uploads: UploadLimit,
    /// For each output of images, the element that each level of 8-bit RGB becomes.
    pub(super) tables: Vec<Option<ElementTable>>,
}

impl ExecutorShared {
    /// Starts the threads for pixel work, unless other pipelines have. A batch has up to `rows` rows.
    pub fn new(config: Arc<Config>, counters: Arc<Counters>, prefetch: usize, rows: usize) -> Result<Self> {
        let pool = config
            .threads
            .map_or_else(ThreadPool::shared, |threads| ThreadPool::new("feedmill-px", threads))?;
        let workers = PoolClient::new(pool);
        let table = |output: &OutputConfig| {
            if let OutputContent::Images(format) = &output.content { Some(format.table()) } else { None }
        };
        Ok(Self {
            balance: Arc::new(DecodeBalance::new(config.decode, prefetch, workers.threads(), rows)),
            uploads: UploadLimit::new(rows, workers.threads()),
            tables: config.outputs.iter().map(table).collect(),
            config,
            prefetch,
            counters,
            workers,
        })
    }
}

/// A pipeline's buffer pools, and its device context if it has one. It is replaced after a device fault.
pub struct Executor {
    pub shared: Arc<ExecutorShared>,
    pub budgets: MemoryBudgets,
    /// `None` on the CPU path.
    device: Option<Arc<DeviceExecutor>>,
}

impl Executor {
    /// Opens the device and compiles, and so may take seconds.
    pub fn open(
        shared: Arc<ExecutorShared>,
        budgets: MemoryBudgets,
        device: Option<DeviceInfo>,
    ) -> Result<Self> {
        match &device {
            Some(device) => tracing::info!("running on {} ({})", device.id, device.name),
            None => tracing::info!("running on the CPU"),
        }
        let device = device
            .map(|info| DeviceExecutor::open(&shared.config, info, &budgets).map(Arc::new))
            .transpose()?;
        *shared.counters.gauges.lock() = Gauges::new(&budgets, device.as_ref().map(|device| &device.client));
        let executor = Self { shared, budgets, device };
        if let Some(cameras) = executor.shared.config.source.cameras() {
            cameras.use_decoders(executor.video_decoders());
        }
        Ok(executor)
    }

    /// `None` on the CPU path.
    pub fn device(&self) -> Option<&Device> {
        self.device.as_ref().map(|device| device.client.device())
    }

    /// The device's video decoders. It leads nowhere if there are none, or once this executor is gone.
    pub fn video_decoders(&self) -> Weak<VideoDecoders> {
        self.device.as_ref().and_then(|device| device.video.as_ref()).map_or_else(Weak::new, Arc::downgrade)
    }

    /// `None` on the CPU path.
    pub(super) fn device_executor(&self) -> Option<&Arc<DeviceExecutor>> {
        self.device.as_ref()
    }

    pub fn close_video_decoders(&self) {
        if let Some(decoders) = self.device.as_ref().and_then(|device| device.video.as_ref()) {
            decoders.close();
        }
    }

    /// Makes sure that a batch with this footprint fits the memory.
    pub fn make_room(&self, footprint: &BatchFootprint) -> Result<()> {
        let ExecutorShared { config, prefetch, .. } = &*self.shared;
        self.budgets.fit(footprint, &config.limits, *prefetch, self.device().map(Device::info))
    }

    /// The most that the budget for batches on the device could grow to.
    pub fn device_capacity(&self) -> u64 {
        let memory = self.device().map_or(0, |device| device.info().global_memory);
        memory.saturating_sub(self.budgets.device_staging.limit())
    }

    /// Whether a tensor that the consumer has dropped will yet return its buffer, once CUDA is done with it.
    pub fn awaits_buffers(&self) -> bool {
        self.device.iter().flat_map(|device| &device.cuda).any(|cuda| cuda.fence_waiter.has_pending())
    }

    /// Whether no thread and no job is still at work on the pixels. Reads do not count.
    pub fn is_idle(&self) -> bool {
        self.shared.workers.is_idle() && self.device.iter().all(|device| device.client.is_idle())
    }

    /// Takes the buffer for a batch's pictures. The CPU pool serves the batch with the lowest `sequence` first.
    pub async fn begin(self: &Arc<Self>, sequence: u64, memory: &mut BatchMemory) -> Result<BatchPictures> {
        Ok(BatchPictures(match &self.device {
            Some(device) => {
                PictureStorage::Device(DevicePictures::new(self, device, sequence, memory).await?)
            }
            None => PictureStorage::Host(HostPictures::new(self, sequence, memory).await?),
        }))
    }
}

/// The augmented pictures of one batch, wherever its executor keeps them.
pub struct BatchPictures(PictureStorage);

/// The executor that holds a batch's pictures.
enum PictureStorage {
    Host(HostPictures),
    Device(DevicePictures),
}

impl BatchPictures {
    /// Decodes the samples and runs their plans.
    ///
    /// With the batch's last samples comes the index map that its outputs will have if no row fails. A device then
    /// writes the outputs in the same job, because each job takes time from a model that trains on the same card.
    pub async fn render(
        &mut self,
        samples: Vec<PlannedSample>,
        memory: &mut BatchMemory,
        failures: &mut RowFailures,
        expected: Option<&IndexMap>,
    ) -> Result<()> {
        match &mut self.0 {
            PictureStorage::Host(pictures) => pictures.render(samples, failures).await,
            PictureStorage::Device(pictures) => pictures.render(samples, memory, failures, expected).await,
        }
    }

    /// Reads the pictures through `map`, and gives the elements of each output.
    pub async fn write_outputs(self, memory: &mut BatchMemory, map: IndexMap) -> Result<Vec<TensorStorage>> {
        match self.0 {
            PictureStorage::Host(pictures) => pictures.write_outputs(memory, map).await,
            PictureStorage::Device(pictures) => pictures.write_outputs(memory, map).await,
        }
    }
}
