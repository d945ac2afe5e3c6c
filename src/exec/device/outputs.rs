//! Writes a batch's outputs on a device.

use std::sync::Arc;

use super::DeviceExecutor;
use crate::base::error::Result;
use crate::base::format::Format;
use crate::base::pixel::PixelType;
use crate::device::convert::{self, BandPacker, Gather, PackedPicture, TensorGather, TensorPacker};
use crate::device::cuda::CudaAllocator;
use crate::device::{Device, DeviceAllocator, DeviceBuffer, Job, PinnedAllocator, PinnedBuffer};
use crate::exec::IndexMap;
use crate::memory::BatchMemory;
use crate::plan::BatchLayout;
use crate::runtime::budget::Lease;
use crate::spec::{Memory, OutputConfig, OutputContent};
use crate::tensor::TensorStorage;

/// The kernel that writes one output.
pub enum OutputWriter {
    Images(TensorPacker),
    Raw(TensorGather),
}

impl OutputWriter {
    pub fn new(device: &Device, content: &OutputContent) -> Result<Self> {
        match content {
            OutputContent::Images(format) => TensorPacker::new(device, format).map(Self::Images),
            OutputContent::Raw(dtype) => TensorGather::new(device, *dtype).map(Self::Raw),
        }
    }
}

/// The buffers of one output of one batch.
pub struct OutputBuffers {
    tensor: Arc<Lease<DeviceBuffer>>,
    /// Where the tensor is downloaded to, if it is to end on the host.
    pinned: Option<Arc<Lease<PinnedBuffer>>>,
}

impl OutputBuffers {
    /// Takes the buffers for a tensor of `bytes` from the batch's `memory`.
    pub async fn take(
        device: &DeviceExecutor,
        output: &OutputConfig,
        memory: &mut BatchMemory,
        bytes: u64,
    ) -> Result<Self> {
        if let Some(cuda) = device.cuda.as_ref().filter(|_| output.is_for_cuda) {
            let tensor = memory.device.take(&CudaAllocator(cuda, &device.client), bytes).await?;
            return Ok(Self { tensor: Arc::new(tensor), pinned: None });
        }
        let pinned = match output.memory {
            Memory::Host => Some(Arc::new(memory.host.take(&PinnedAllocator(&device.client), bytes).await?)),
            Memory::Device => None,
        };
        let tensor = memory.device.take(&DeviceAllocator(&device.client), bytes).await?;
        Ok(Self { tensor: Arc::new(tensor), pinned })
    }

    /// The tensor's buffer on the device.
    pub fn tensor(&self) -> &Arc<Lease<DeviceBuffer>> {
        &self.tensor
    }

    /// Adds the commands that fill the buffers from the batch's `pictures`. A `band_packer` is needed where any
    /// of those is general, or has room to be.
    ///
    /// # Safety
    /// [`OutputBuffers::into_storage`] is not called, and no other job writes the buffers, until this job is dropped.
    pub unsafe fn write(
        &self,
        job: &mut Job,
        (output, writer): (&OutputConfig, &OutputWriter),
        band_packer: Option<&BandPacker>,
        pictures: &Arc<Lease<DeviceBuffer>>,
        BatchMemory { layout, .. }: &BatchMemory,
        map: &IndexMap,
    ) -> Result<()> {
        for (position, &view) in output.views.iter().enumerate() {
            let shape = &layout.shapes[view];
            let from = convert::PictureRun {
                buffer: pictures,
                offset: layout.bytes(view, 0).start,
                size: shape.size(),
            };
            let in_order = Gather {
                rows: map.rows,
                frames: layout.frames[view],
                sources: None,
                unpadded: None,
                view: (position, output.views.len()),
            };
            if let (OutputWriter::Images(packer), Some(band_packer)) = (writer, band_packer)
                && (shape.bands().is_some() || map.pixels[view].is_some())
            {
                let format = output.format(&layout.shapes).expect("it has images");
                let listed = list_pictures(map, view, layout, &format);
                band_packer.pack(job, (packer, &format), (from, &listed), in_order, &self.tensor)?;
                continue;
            }
            let sources = Vec::from_iter(
                map.views[view].iter().map(|picture| picture.map_or(-1, |index| index as i32)),
            );
            let is_identity = sources.iter().zip(0..).all(|(&picture, expected)| picture == expected);
            let sources =
                (!is_identity).then(|| DeviceBuffer::constant(pictures.device(), &sources)).transpose()?;
            let unpadded = map.unpadded[view].as_ref().filter(|sizes| !sizes.is_empty()).map(|sizes| {
                let sides =
                    Vec::from_iter(sizes.iter().flat_map(|size| [size.width as u32, size.height as u32]));
                DeviceBuffer::constant(pictures.device(), &sides)
            });
            let unpadded = unpadded.transpose()?;
            let gather = Gather { sources: sources.as_ref(), unpadded: unpadded.as_ref(), ..in_order };
            match writer {
                OutputWriter::Images(packer) => packer.pack(job, from, gather, &self.tensor),
                OutputWriter::Raw(kernel) => kernel.gather(job, from, shape.bytes(), gather, &self.tensor),
            }
        }
        if let Some(pinned) = &self.pinned {
            // SAFETY: the caller keeps readers and other jobs away from `pinned` until the job is dropped.
            unsafe { job.download(pinned, 0..map.rows * output.row_bytes(&layout.shapes), &self.tensor, 0) };
        }
        Ok(())
    }

    /// The buffer that the consumer receives.
    pub fn into_storage(self, device: &DeviceExecutor) -> TensorStorage {
        match (self.pinned, device.cuda.as_ref().filter(|_| self.tensor.cuda().is_some())) {
            (Some(pinned), _) => TensorStorage::Pinned(pinned),
            (None, Some(cuda)) => TensorStorage::Cuda(Arc::new(cuda.fence_waiter.lend(self.tensor))),
            (None, None) => TensorStorage::Device(self.tensor),
        }
    }
}

/// The picture that each row and frame of a view shows, for an output in `format`.
fn list_pictures(map: &IndexMap, view: usize, layout: &BatchLayout, format: &Format) -> Vec<PackedPicture> {
    let describe = |(shown, picture): (usize, &Option<usize>)| {
        let pixel = map.pixels[view].as_ref().map_or(PixelType::Rgb8, |pixels| pixels[shown]);
        let size = map.unpadded[view].as_ref().map_or(layout.shapes[view].size(), |sizes| sizes[shown]);
        Some(PackedPicture::new(layout.bytes(view, (*picture)?).start, pixel, size, format))
    };
    map.views[view].iter().enumerate().map(|picture| describe(picture).unwrap_or_default()).collect()
}
