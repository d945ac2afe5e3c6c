//! A device's executor. It turns plans into uploads and launches of kernels.

mod frame;
mod jpeg;
mod kernels;
mod launcher;
mod launches;
mod mask_records;
mod masks;
mod outputs;
mod pictures;
mod route;
mod slice;
mod staging;
mod steps;

use std::sync::Arc;

use kernels::Kernels;
pub use masks::MASK_KERNEL;
use outputs::OutputWriter;
pub use pictures::DevicePictures;
pub use staging::UploadLimit;
pub use steps::FRAME_KERNEL;
use tokio::sync::OnceCell;

use super::PlannedSample;
use super::balance::DecodeBalance;
use crate::base::error::{ErrorKind, Result};
use crate::device::convert::BandPacker;
use crate::device::cuda::CudaSharing;
use crate::device::programs::{Kernel, warm};
use crate::device::video::VideoDecoders;
use crate::device::{BackendKind, Device, DeviceChoice, DeviceInfo, SchedulerClient, WarmProgress};
use crate::memory::budgets::MemoryBudgets;
use crate::runtime::blocking::in_background;
use crate::spec::{Config, Masks, Memory, OnDeviceFault, OutputConfig};

const COMPILING_THREAD: &str = "feedmill-build";

/// What a pipeline has on one device context: its client of the scheduler, and its kernels.
pub struct DeviceExecutor {
    pub client: SchedulerClient,
    kernels: Kernels,
    /// The kernel that writes each output.
    writers: Vec<OutputWriter>,
    /// The kernel that writes outputs with general pictures, once a batch has had any.
    band_packer: OnceCell<BandPacker>,
    /// The kernels for the masks that stay on the device.
    mask_kernels: Vec<(Masks, Kernel)>,
    /// Set if an output is for CUDA, and the device can share memory with CUDA.
    pub cuda: Option<CudaSharing>,
    /// Set if the device decodes the source's videos.
    pub video: Option<Arc<VideoDecoders>>,
}

impl DeviceExecutor {
    /// Opens the device and compiles, and so may take seconds.
    pub fn open(config: &Config, info: DeviceInfo, budgets: &MemoryBudgets) -> Result<Self> {
        let open_video = info.open_video.filter(|_| config.limits.offers_video);
        let (device, kernels) = open_with_kernels(config, info, &mut |_| {})?;
        let writers = config.outputs.iter().map(|output| OutputWriter::new(&device, &output.content));
        let writers = writers.collect::<Result<_>>()?;
        let mask_kernels = device_masks(config).map(|kind| Ok((kind, masks::kernel(&device, kind)?)));
        let mask_kernels = mask_kernels.collect::<Result<_>>()?;
        let is_for_cuda = config.outputs.iter().any(|output| output.is_for_cuda);
        let cuda = is_for_cuda.then(|| CudaSharing::open(&device)).transpose().unwrap_or_else(|cause| {
            let name = &device.info().name;
            tracing::warn!(
                "outputs go through pinned host memory, because {name} cannot leave them to CUDA: {cause}"
            );
            None
        });
        let video = open_video.map(|open| open(&device)).transpose().unwrap_or_else(|cause| {
            tracing::warn!("the CPU decodes all video, because {} cannot: {cause}", device.info().name);
            None
        });
        let moves_to_cpu = config.on_device_fault == OnDeviceFault::Cpu;
        let [surfaces, frames] = [&budgets.video_surfaces, &budgets.video_frames].map(Clone::clone);
        Ok(Self {
            video: video.map(|engine| Arc::new(VideoDecoders::new(engine, surfaces, frames, moves_to_cpu))),
            client: SchedulerClient::with_priority(&device, config.realtime)?,
            kernels,
            writers,
            band_packer: OnceCell::new(),
            mask_kernels,
            cuda,
        })
    }

    /// Whether an output's tensors stay on the device.
    pub fn keeps(&self, output: &OutputConfig) -> bool {
        output.memory == Memory::Device || (output.is_for_cuda && self.cuda.is_some())
    }

    fn mask_kernel(&self, kind: Masks) -> &Kernel {
        let found = self.mask_kernels.iter().find(|(other, _)| *other == kind);
        &found.expect("it was compiled for the output").1
    }

    /// Compiles the steps that these samples are the first to need, on a thread of its own.
    async fn compile_for(self: &Arc<Self>, samples: &[PlannedSample]) -> Result<()> {
        while let Some(program) = samples.iter().find_map(|sample| self.kernels.missing_program(&sample.plan))
        {
            let executor = self.clone();
            in_background(COMPILING_THREAD, move || {
                executor.kernels.compile_steps(executor.client.device(), program)
            })
            .await??;
        }
        Ok(())
    }

    /// The kernel that writes general pictures, which is compiled on a thread of its own.
    async fn band_packer(&self) -> Result<&BandPacker> {
        let device = self.client.device().clone();
        let compile = async || in_background(COMPILING_THREAD, move || BandPacker::new(&device)).await?;
        self.band_packer.get_or_try_init(compile).await
    }
}

/// Opens a device, and compiles the programs that the pipeline needs.
pub fn compile(config: &Config, info: DeviceInfo, progress: &mut dyn FnMut(&WarmProgress)) -> Result<Device> {
    open_with_kernels(config, info, progress).map(|(device, _)| device)
}

fn open_with_kernels(
    config: &Config,
    info: DeviceInfo,
    progress: &mut dyn FnMut(&WarmProgress),
) -> Result<(Device, Kernels)> {
    let dtypes: Vec<_> = config.outputs.iter().map(|output| output.content.dtype()).collect();
    let decodes = DecodeBalance::may_use(config.decode, &info);
    let mut with_kernels = |device: Device| {
        let kernels = Kernels::compile(&device, &dtypes, decodes, &config.kernels, progress)?;
        warm(&device, &Vec::from_iter(device_masks(config).take(1).map(|_| masks::source())), progress)?;
        Ok((device, kernels))
    };
    if let Some(device) = &config.user_device {
        return with_kernels(device.clone());
    }
    if info.is_nvidias() && prefers_cuda(config) {
        match Device::shared(info.clone(), BackendKind::Cuda).and_then(&mut with_kernels) {
            Err(cause) if cause.kind() == ErrorKind::Device => tracing::warn!(
                "{} runs through OpenCL, which takes turns with CUDA, because CUDA's context cannot be used: {}",
                info.name,
                cause.message()
            ),
            outcome => return outcome,
        }
    }
    with_kernels(Device::shared(info, BackendKind::OpenCl)?)
}

/// The masks of the outputs that ask to stay on the device.
fn device_masks(config: &Config) -> impl Iterator<Item = Masks> {
    config
        .outputs
        .iter()
        .filter(|output| output.may_stay_on_device())
        .filter_map(|output| output.labels.masks)
}

/// Whether the pipeline is to run in CUDA's context if it can. An output that stays an OpenCL buffer rules that out.
fn prefers_cuda(config: &Config) -> bool {
    let keeps_no_buffer = config.outputs.iter().all(|output| output.memory == Memory::Host);
    match config.device {
        DeviceChoice::OpenCl(_) => false,
        DeviceChoice::Cuda(_) => keeps_no_buffer,
        // The video decoders run in that context.
        _ if config.limits.offers_video && keeps_no_buffer => true,
        _ => config.outputs.iter().any(|output| output.is_for_cuda),
    }
}
