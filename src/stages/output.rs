//! The output stage: writes the final tensors in one pass, and puts the batch together.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::engine::{Engine, Gpu};
use super::work::{Handle, Pictures, Row, Work};
use crate::batch::{Batch, Failure, Images, Storage, Tensor};
use crate::cpu;
use crate::error::Result;
use crate::gpu::convert::{self, Gather};
use crate::gpu::{DeviceBuffer, Job, OnDevice, Pinned, PinnedBuffer};
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::runtime::stage::Stage;
use crate::spec::Memory;

/// Rows that one thread converts at a time.
const GRAIN: usize = 4;

pub struct Output(pub Arc<Engine>);

/// A batch that counts as prefetched until the consumer takes it out.
pub struct Delivery {
    pub batch: Batch,
    _permit: OwnedSemaphorePermit,
}

/// Each output's buffer on the device, and the one that it is downloaded to.
pub type Written = Vec<(Arc<Lease<DeviceBuffer>>, Option<Arc<Lease<PinnedBuffer>>>)>;

impl Stage for Output {
    type Input = Handle;
    type Output = Delivery;
    const NAME: &'static str = "output";

    async fn process(self: Rc<Self>, mut work: Handle) -> Result<Delivery> {
        let engine = &self.0;
        let storages = match (&engine.gpu, work.pictures.take().expect("the batch has been augmented")) {
            (Some(gpu), Pictures::Device(pictures)) => {
                if work.written.is_none() || work.gather.is_some() {
                    let mut job = Job::default();
                    write_on_device(engine, gpu, &mut work, &pictures, &mut job).await?;
                    engine.run(gpu, job).await?;
                }
                let written = work.written.take().into_iter().flatten();
                written
                    .map(|(device, pinned)| pinned.map_or(Storage::Device(device), Storage::Pinned))
                    .collect()
            }
            (_, Pictures::Host(pictures)) => write_on_host(engine, &mut work, pictures).await?,
            (None, Pictures::Device(_)) => unreachable!("only a pipeline on a device has pictures there"),
        };
        Ok(Delivery { batch: assemble(engine, &work, storages), _permit: work.permit })
    }
}

fn sources(work: &Work) -> Arc<[Row]> {
    let own = |row: usize| Row { shows: Some(row), valid: true };
    work.gather.clone().unwrap_or_else(|| (0..work.ticket.rows).map(own).collect())
}

async fn write_on_host(
    engine: &Arc<Engine>,
    work: &mut Work,
    pictures: Arc<Lease<HostBuffer>>,
) -> Result<Vec<Storage>> {
    let mut tensors = Vec::new();
    for output in &engine.config.outputs {
        tensors
            .push(Arc::new(work.host.take(&HostAllocator, engine.demand.tensor(output, &work.sizes)).await?));
    }
    let sources = sources(work);
    let (rows, shared, targets, sizes) = (sources.len(), engine.clone(), tensors.clone(), work.sizes.clone());
    let write_row = move |row: usize| {
        let Engine { config, demand, tables, counters, .. } = &*shared;
        for ((output, tensor), table) in config.outputs.iter().zip(&targets).zip(tables) {
            for (place, &view) in output.views.iter().enumerate() {
                let len = output.format.image_bytes(sizes[view]);
                let start = (row * output.views.len() + place) * len;
                // SAFETY: each row is written by one task, and the pictures are no longer written at all.
                let (into, pixels) = unsafe {
                    (
                        tensor.get_mut(start..start + len),
                        sources[row].shows.map(|row| pictures.get(demand.picture(&sizes, view, row))),
                    )
                };
                counters.convert.measure(|| match pixels {
                    Some(pixels) => cpu::pack(pixels, &output.format, table, into),
                    None => into.fill(0),
                });
            }
        }
    };
    engine.workers.map(work.sequence, rows, GRAIN, write_row).await;
    Ok(tensors.into_iter().map(Storage::Host).collect())
}

/// Adds the commands that write the outputs, and notes their buffers in `work.written`.
pub async fn write_on_device(
    engine: &Engine,
    gpu: &Gpu,
    work: &mut Work,
    pictures: &Arc<Lease<DeviceBuffer>>,
    job: &mut Job,
) -> Result<()> {
    let (device, outputs) = (gpu.client.device(), &engine.config.outputs);
    let mut written = work.written.take().unwrap_or_default();
    for output in &outputs[written.len()..] {
        let bytes = engine.demand.tensor(output, &work.sizes);
        let pinned = match output.memory {
            Memory::Host => Some(Arc::new(work.host.take(&Pinned(&gpu.client), bytes).await?)),
            Memory::Device => None,
        };
        written.push((Arc::new(work.device.take(&OnDevice(device), bytes).await?), pinned));
    }
    let rows = work.gather.as_ref().map_or(work.ticket.rows, |gather| gather.len());
    let map: Vec<_> = work
        .gather
        .iter()
        .flat_map(|gather| gather.iter())
        .map(|row| row.shows.map_or(-1, |row| row as i32))
        .collect();
    let sources = (!map.is_empty()).then(|| DeviceBuffer::constant(device, &map)).transpose()?;
    for ((output, packer), (tensor, pinned)) in outputs.iter().zip(&gpu.packers).zip(&written) {
        for (place, &view) in output.views.iter().enumerate() {
            let first_pixel = engine.demand.first_pixel(&work.sizes, view, 0);
            let from = convert::Pictures { buffer: pictures, first_pixel, size: work.sizes[view] };
            packer.pack(
                job,
                from,
                Gather { rows, sources: sources.as_ref(), view: (place, output.views.len()) },
                tensor,
            );
        }
        if let Some(pinned) = pinned {
            // SAFETY: the buffer becomes a tensor, and so readable, only after the job.
            unsafe { job.download(pinned, 0..rows * output.row_bytes(&work.sizes), tensor, 0) };
        }
    }
    work.written = Some(written);
    Ok(())
}

fn assemble(engine: &Engine, work: &Work, storages: Vec<Storage>) -> Batch {
    let (dataset, sources) = (&engine.reader.dataset, sources(work));
    let rows = sources.len();
    let samples: Vec<_> =
        sources.iter().map(|row| row.shows.map(|row| work.ticket.picks[row].index)).collect();
    let mut tensors = Vec::new();
    for (output, storage) in engine.config.outputs.iter().zip(storages) {
        let images = Images { format: output.format.clone(), size: work.sizes[output.views[0]] };
        tensors.push((output.name.clone(), Tensor::of_images(output.leading_axes(rows), images, storage)));
        if output.transform {
            let matrix = |row: Option<usize>, view: usize| {
                row.map_or_else(Default::default, |row| work.transforms[row * work.sizes.len() + view])
            };
            let matrices =
                sources.iter().flat_map(|&row| output.views.iter().map(move |&view| matrix(row.shows, view)));
            let values: Vec<_> = matrices.flatten().flatten().map(|value| value as f32).collect();
            tensors.push((
                format!("{}.transform", output.name),
                Tensor::small([output.leading_axes(rows), vec![3, 3]].concat(), &values),
            ));
        }
    }
    let labels: Vec<_> =
        samples.iter().map(|sample| sample.map_or(-1, |index| dataset.label(index))).collect();
    let valid: Vec<_> = sources.iter().map(|row| row.valid).collect();
    tensors.extend([
        ("label".into(), Tensor::small(vec![rows], &labels)),
        ("valid".into(), Tensor::small(vec![rows], &valid)),
    ]);
    for columns in dataset.columns() {
        let value = |sample: Option<usize>, column| {
            sample.map_or(0.0, |index| columns.values[index * columns.width + column])
        };
        let values: Vec<_> = samples
            .iter()
            .flat_map(|&sample| (0..columns.width).map(move |column| value(sample, column)))
            .collect();
        tensors.push((columns.name.clone(), Tensor::small(columns.shape(rows), &values)));
    }
    let failure = |(&row, error): (&usize, &crate::Error)| Failure {
        key: work.key(engine, row),
        error: error.message().into(),
    };
    Batch {
        tensors,
        keys: samples
            .iter()
            .map(|sample| sample.map(|index| dataset.key(index)).unwrap_or_default())
            .collect(),
        failures: work.failures.iter().map(failure).collect(),
        epoch: work.ticket.epoch,
        index: work.ticket.index,
        samples: valid.iter().filter(|&&valid| valid).count(),
    }
}
