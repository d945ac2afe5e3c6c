//! Augments a batch and writes its outputs on the CPU pool.

use std::sync::Arc;
use std::time::Instant;

use bytemuck::cast_slice;

use super::render::{RenderTargets, needs, render};
use crate::base::error::Result;
use crate::base::format::Format;
use crate::base::pixel::PixelType;
use crate::exec::counters::Counters;
use crate::exec::{Executor, ExecutorShared, IndexMap, PlannedSample, RowFailures};
use crate::memory::BatchMemory;
use crate::plan::BatchLayout;
use crate::runtime::budget::Lease;
use crate::runtime::host::{BumpAllocator, HostAllocator, HostBuffer};
use crate::tensor::{self, TensorStorage};

/// Rows of the outputs that one thread writes at a time.
const GRAIN: usize = 4;

/// One batch's pictures in host memory.
#[derive(Clone)]
pub struct HostPictures {
    executor: Arc<Executor>,
    sequence: u64,
    layout: Arc<BatchLayout>,
    buffer: Arc<Lease<HostBuffer>>,
}

impl HostPictures {
    /// Takes the buffer for the pictures from the batch's `memory`.
    pub async fn new(executor: &Arc<Executor>, sequence: u64, memory: &mut BatchMemory) -> Result<Self> {
        let bytes = memory.footprint.pictures(&memory.layout.shapes);
        let buffer = Arc::new(memory.host.take(&HostAllocator, bytes).await?);
        Ok(Self { executor: executor.clone(), sequence, layout: memory.layout.clone(), buffer })
    }

    /// Decodes the samples and runs their plans, one sample to a task.
    pub async fn render(&mut self, samples: Vec<PlannedSample>, failures: &mut RowFailures) -> Result<()> {
        let samples = Arc::new(samples);
        let task = {
            let Self { executor, layout, buffer, .. } = self.clone();
            let samples = samples.clone();
            move |index: usize, scratch: &mut [u8]| {
                let sample = &samples[index];
                let ranges = sample.plan.views.iter().map(|view| layout.of_row(sample.row, view));
                // SAFETY: each row has one sample, and a phase's own views are read only after the phase.
                let views = ranges.map(|range| unsafe { buffer.get_mut(range) }).collect();
                // SAFETY: an earlier phase's views are no longer written.
                let earlier_phase =
                    |view: usize, picture: usize| unsafe { buffer.get(layout.bytes(view, picture)) };
                render_sample(
                    &executor.shared.counters,
                    sample,
                    RenderTargets { views, earlier_phase: &earlier_phase },
                    scratch,
                )
            }
        };
        let needs = {
            let samples = samples.clone();
            move |index: usize| Some(needs(&samples[index]))
        };
        let outcomes = self.executor.map_with_scratch(self.sequence, samples.len(), 1, needs, task).await;
        for (sample, outcome) in samples.iter().zip(outcomes) {
            match outcome {
                Ok(()) if sample.images.is_empty() => {}
                Ok(()) => self.executor.shared.counters.count_cpu_decode("no device"),
                Err(error) => failures.fail(sample.row, error)?,
            }
        }
        Ok(())
    }

    /// Reads the pictures through `map`, and gives the elements of each output.
    pub async fn write_outputs(self, memory: &mut BatchMemory, map: IndexMap) -> Result<Vec<TensorStorage>> {
        let mut tensors = Vec::new();
        for output in &self.executor.shared.config.outputs {
            let bytes = memory.footprint.tensor(output, &self.layout.shapes);
            tensors.push(Arc::new(memory.host.take(&HostAllocator, bytes).await?));
        }
        let shared = self.executor.shared.clone();
        let sequence = self.sequence;
        let rows = map.rows;
        let targets = tensors.clone();
        let formats =
            Vec::from_iter(shared.config.outputs.iter().map(|output| output.format(&self.layout.shapes)));
        let write = move |row: usize| {
            // SAFETY: each row has one task, and the tensors are read only after all the tasks.
            self.executor
                .shared
                .counters
                .convert
                .measure(|| unsafe { self.write_row(row, &map, &formats, &targets) });
        };
        shared.workers.map(sequence, rows, GRAIN, write).await;
        Ok(tensors.into_iter().map(TensorStorage::Host).collect())
    }

    /// Writes one row of every output. Those of images have `formats`.
    ///
    /// # Safety
    /// Nothing else uses this row of the `tensors`, and nothing writes to the pictures.
    unsafe fn write_row(
        &self,
        row: usize,
        map: &IndexMap,
        formats: &[Option<Format>],
        tensors: &[Arc<Lease<HostBuffer>>],
    ) {
        let ExecutorShared { config, tables, .. } = &*self.executor.shared;
        for (((output, format), tensor), table) in config.outputs.iter().zip(formats).zip(tensors).zip(tables)
        {
            for (position, &view) in output.views.iter().enumerate() {
                let len = output.content.bytes(&self.layout.shapes[view]);
                let frames = self.layout.frames[view];
                let start = (row * output.views.len() + position) * frames * len;
                // SAFETY: the caller has the row to itself.
                let clip = unsafe { tensor.get_mut(start..start + frames * len) };
                let room = &self.layout.shapes[view];
                for frame in 0..frames {
                    let shown = row * frames + frame;
                    let Some(picture) = map.views[view][shown] else {
                        clip[frame * len..][..len].fill(0);
                        continue;
                    };
                    // SAFETY: the caller rules out writers.
                    let bytes = unsafe { self.buffer.get(self.layout.bytes(view, picture)) };
                    let (Some(format), Some(table)) = (format, table) else {
                        clip[frame * len..][..len].copy_from_slice(&bytes[..len]);
                        continue;
                    };
                    let pixel = map.pixels[view].as_ref().map_or(PixelType::Rgb8, |pixels| pixels[shown]);
                    let bytes = &bytes[..room.size().area() * pixel.bytes()];
                    let place = (frame, frames);
                    match pixel {
                        PixelType::Rgb8 => tensor::pack(cast_slice(bytes), format, table, clip, place),
                        PixelType::Bands(bands) => {
                            tensor::pack_bands(cast_slice(bytes), bands, format, clip, place)
                        }
                    }
                    if let Some(sizes) = &map.unpadded[view] {
                        tensor::clear_padding(format, room.size(), sizes[shown], clip, place);
                    }
                }
            }
        }
    }
}

/// Decodes a sample and runs its plan, and counts the time.
pub fn render_sample(
    counters: &Counters,
    sample: &PlannedSample,
    targets: RenderTargets,
    scratch: &mut [u8],
) -> Result<()> {
    sample.check_wanted()?;
    let start = Instant::now();
    let decoding = render(sample, &mut BumpAllocator(scratch), targets)?;
    counters.decode.add(decoding);
    counters.process.add(start.elapsed().saturating_sub(decoding));
    Ok(())
}
