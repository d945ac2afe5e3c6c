//! Writes the outputs on a device.

use std::sync::Arc;

use crate::base::error::Result;
use crate::device::convert::{self, Gather, Packer, TensorGather};
use crate::device::{Device, DeviceAllocator, DeviceBuffer, Job, PinnedAllocator, PinnedBuffer};
use crate::runtime::budget::Lease;
use crate::spec::{Content, Memory};
use crate::stages::rearrange::index_map;
use crate::stages::session::{DeviceSession, Gpu};
use crate::stages::work::Work;

/// Each output's buffer on the device, and the one that it is downloaded to.
pub type Written = Vec<(Arc<Lease<DeviceBuffer>>, Option<Arc<Lease<PinnedBuffer>>>)>;

/// How one output is written.
pub enum Writing {
    Images(Packer),
    Raw(TensorGather),
}

impl Writing {
    pub fn new(device: &Device, content: &Content) -> Result<Self> {
        match content {
            Content::Images(format) => Packer::new(device, format).map(Self::Images),
            Content::Raw(dtype) => TensorGather::new(device, *dtype).map(Self::Raw),
        }
    }
}

/// Adds the commands that write the outputs, and notes their buffers in `work.written`.
pub async fn write(
    session: &DeviceSession,
    gpu: &Gpu,
    work: &mut Work,
    pictures: &Arc<Lease<DeviceBuffer>>,
    job: &mut Job,
) -> Result<()> {
    let (device, outputs, footprint) =
        (gpu.client.device(), &session.config.outputs, &work.compiled.footprint);
    let mut written = work.written.take().unwrap_or_default();
    for output in &outputs[written.len()..] {
        let bytes = footprint.tensor(output, &work.layout.shapes);
        if let Some(cuda) = gpu.cuda.as_ref().filter(|_| output.is_for_cuda) {
            written.push((
                Arc::new(
                    work.device.take(&crate::device::cuda::CudaAllocator(cuda, &gpu.client), bytes).await?,
                ),
                None,
            ));
            continue;
        }
        let pinned = match output.memory {
            Memory::Host => Some(Arc::new(work.host.take(&PinnedAllocator(&gpu.client), bytes).await?)),
            Memory::Device => None,
        };
        written.push((Arc::new(work.device.take(&DeviceAllocator(&gpu.client), bytes).await?), pinned));
    }
    let rows = work.gather.as_ref().map_or(work.ticket.rows, |gather| gather.len());

    for ((output, writing), (tensor, pinned)) in outputs.iter().zip(&gpu.writings).zip(&written) {
        for (place, &view) in output.views.iter().enumerate() {
            let (offset, shape) = (work.layout.bytes(view, 0).start, &work.layout.shapes[view]);
            let map = Vec::from_iter(
                index_map(work, view).iter().map(|picture| picture.map_or(-1, |at| at as i32)),
            );
            let is_plain = map.iter().zip(0..).all(|(&picture, own)| picture == own);
            let sources = (!is_plain).then(|| DeviceBuffer::constant(device, &map)).transpose()?;
            let frames = work.layout.frames[view];
            let from = convert::Pictures { buffer: pictures, offset, size: shape.size() };
            let gather =
                Gather { rows, frames, sources: sources.as_ref(), view: (place, output.views.len()) };
            match writing {
                Writing::Images(packer) => packer.pack(job, from, gather, tensor),
                Writing::Raw(passer) => passer.pass(job, from, shape.bytes(), gather, tensor),
            }
        }
        if let Some(pinned) = pinned {
            // SAFETY: the buffer becomes a tensor, and so readable, only after the job.
            unsafe { job.download(pinned, 0..rows * output.row_bytes(&work.layout.shapes), tensor, 0) };
        }
    }
    work.written = Some(written);
    Ok(())
}
