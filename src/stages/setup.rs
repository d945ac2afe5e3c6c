//! What is known of a pipeline before any thread, context or buffer exists.

use std::sync::Arc;

use super::balance::Balance;
use super::plant::revise;
use super::progress::Progress;
use super::shares::Shares;
use super::timeline::Timeline;
use super::version::Version;
use crate::error::{Result, error};
use crate::gpu::{self, Device, DeviceInfo, Kernels, WarmProgress};
use crate::runtime::workers::cores;
use crate::source::Cursor;
use crate::spec::Config;

pub struct Setup {
    pub config: Config,
    pub progress: Arc<Progress>,
    pub device: Option<DeviceInfo>,
    /// For the first batch.
    pub version: Arc<Version>,
    pub shares: Shares,
    pub threads: usize,
    pub prefetch: usize,
}

impl Setup {
    /// Lists the source, and so may take seconds.
    pub fn new(mut config: Config) -> Result<Self> {
        let device = Self::find_device(&config)?;
        let feed = config.source.open(config.order, config.limits.max_bytes)?;
        let (rows, threads) = (feed.outline().rows, config.threads.unwrap_or_else(cores));
        // Small batches need more of them in flight to keep all cores, or a whole GPU, busy.
        let enough = if device.is_some() {
            8 + 1024usize.div_ceil(rows).min(24)
        } else {
            2 + (2 * threads).div_ceil(rows)
        };
        let prefetch = config.prefetch.unwrap_or(enough);

        let mut timeline =
            Timeline::new(config.spec.clone(), Arc::new(Version::new(&config, feed.outline())?));
        let (mut cursor, mut delivered) = (Cursor::default(), 0);
        if let Some(checkpoint) = config.checkpoint.take() {
            checkpoint.check(&config.spec.identity(serde_json::Value::Null), &*feed)?;
            let changes;
            (cursor, delivered, changes) = checkpoint.into_run();
            for change in changes {
                timeline
                    .change(change, |spec| revise(&config, spec, &feed))
                    .map_err(|cause| cause.context("in the checkpoint"))?;
            }
        }
        let version = timeline.version(cursor.position);
        let shares = Shares::new(&version.demand, &config.limits, prefetch, device.as_ref())?;
        let epochs = if config.order.endless || feed.inbox().is_some() {
            Some(cursor.position.epoch + 1)
        } else {
            config.order.epochs
        };
        let progress = Arc::new(Progress::new(feed, epochs, timeline, cursor, delivered));
        Ok(Self { config, progress, device, version, shares, threads, prefetch })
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

    pub(super) fn compile(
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
