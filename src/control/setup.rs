//! What is known of a pipeline before any thread, context or buffer exists.

use std::sync::Arc;

use super::compiled::CompiledGraph;
use super::schedule::ParamSchedule;
use super::{PipelineProgress, resume};
use crate::base::error::{Result, error};
use crate::data::position::Cursor;
use crate::device::{self, DeviceChoice, DeviceInfo};
use crate::exec::counters::Counters;
use crate::memory::budgets::MemoryBudgets;
use crate::runtime::workers::cores;
use crate::spec::Config;

/// A checked description with its opened source, its device and its memory budgets.
pub struct Setup {
    pub config: Arc<Config>,
    pub counters: Arc<Counters>,
    pub progress: Arc<PipelineProgress>,
    /// `None` on the CPU path.
    pub device: Option<DeviceInfo>,
    /// The graph for the first batch.
    pub compiled: Arc<CompiledGraph>,
    pub budgets: MemoryBudgets,
    /// The number of threads for pixel work.
    pub threads: usize,
    pub prefetch: usize,
    /// Whether the pipeline begins at a checkpoint.
    pub is_resumed: bool,
}

impl Setup {
    /// Lists the source, and so may take seconds.
    pub fn new(mut config: Config, device: Option<DeviceInfo>) -> Result<Self> {
        let feed = config.source.open(config.order, config.limits.max_bytes)?;
        let rows = feed.outline().rows;
        let threads = config.threads.unwrap_or_else(cores);
        // Small batches need more of them in flight to keep all cores, or a whole GPU, busy.
        let default_prefetch = if device.is_some() {
            let frames = config.source.clips().flatten().unwrap_or(1);
            8 + 1024usize.div_ceil(rows.saturating_mul(frames)).min(24)
        } else {
            2 + (2 * threads).div_ceil(rows)
        };
        // A batch of large requests must not take the place of another.
        let prefetch = config.prefetch.unwrap_or(default_prefetch + usize::from(config.source.is_push()));
        if let Some(inbox) = feed.inbox() {
            inbox.set_threads(threads);
        }
        let is_resumed = config.checkpoint.is_some();

        let mut schedule =
            ParamSchedule::new(config.spec.clone(), Arc::new(CompiledGraph::new(&config, feed.outline())?));
        let mut cursor = Cursor::default();
        let mut delivered = 0;
        if let Some(checkpoint) = config.checkpoint.take() {
            resume::check(&checkpoint, &config.spec, &*feed)?;
            let changes;
            (cursor, delivered, changes) = checkpoint.into_run();
            for change in changes {
                let revised = schedule
                    .draft(change.from)
                    .revise(change.values, |spec| CompiledGraph::revised(&config, spec, feed.outline()));
                schedule.apply(change.from, revised.map_err(|cause| cause.context("in the checkpoint"))?);
            }
        }
        let compiled = schedule.compiled(cursor.position);
        let budgets = MemoryBudgets::new(&compiled.footprint, &config.limits, prefetch, device.as_ref())?;
        let epochs = if config.order.endless || feed.inbox().is_some() {
            Some(cursor.position.epoch + 1)
        } else {
            config.order.epochs
        };
        let progress = Arc::new(PipelineProgress::new(feed, epochs, schedule, cursor, delivered));
        Ok(Self {
            config: Arc::new(config),
            counters: Arc::default(),
            progress,
            device,
            compiled,
            budgets,
            threads,
            prefetch,
            is_resumed,
        })
    }
}

/// The device that a pipeline is to run on, or `None` for the CPU path.
pub fn find_device(config: &Config) -> Result<Option<DeviceInfo>> {
    if config.encodes_each_sample() && config.may_leave_device() {
        return Ok(None);
    }
    let device = config
        .user_device
        .as_ref()
        .map_or_else(|| config.device.resolve(), |device| Ok(Some(device.info().clone())))?;
    let (None, Some(kernel)) = (&device, config.kernels.first()) else { return Ok(device) };
    // Any OpenCL device is better than none.
    let any = device::devices().into_iter().next().filter(|_| config.device == DeviceChoice::Auto);
    any.map(Some).ok_or_else(|| {
        error!(
            Spec,
            "the kernel `{}` needs an OpenCL device, and the pipeline is on the CPU path", kernel.name
        )
        .with_help("set `device` to one that `feedmill devices` lists; PoCL runs kernels on the CPU")
    })
}
