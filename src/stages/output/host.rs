//! Writes the outputs on the CPU pool.

use std::sync::Arc;

use crate::batch::Storage;
use crate::cpu;
use crate::error::Result;
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::spec::Content;
use crate::stages::engine::{Common, Engine};
use crate::stages::work::Work;

/// Rows that one thread converts at a time.
const GRAIN: usize = 4;

pub async fn write(
    engine: &Arc<Engine>,
    work: &mut Work,
    pictures: Arc<Lease<HostBuffer>>,
) -> Result<Vec<Storage>> {
    let mut tensors = Vec::new();
    for output in &engine.config.outputs {
        tensors.push(Arc::new(
            work.host.take(&HostAllocator, work.version.demand.tensor(output, &work.shapes)).await?,
        ));
    }
    let (sources, version, shapes) = (work.sources(), work.version.clone(), work.shapes.clone());
    let (rows, shared, targets) = (sources.len(), engine.clone(), tensors.clone());
    let write_row = move |row: usize| {
        let Common { config, tables, counters, .. } = &*shared.common;
        for ((output, tensor), table) in config.outputs.iter().zip(&targets).zip(tables) {
            for (place, &view) in output.views.iter().enumerate() {
                let len = output.content.bytes(&shapes[view]);
                let start = (row * output.views.len() + place) * len;
                // SAFETY: each row is written by one task, and the pictures are no longer written at all.
                let (into, pixels) = unsafe {
                    (
                        tensor.get_mut(start..start + len),
                        sources[row]
                            .shows
                            .map(|row| pictures.get(version.demand.picture(&shapes, view, row))),
                    )
                };
                counters.convert.measure(|| match (pixels, &output.content, table) {
                    (Some(pixels), Content::Images(format), Some(table)) => {
                        cpu::pack(pixels, format, table, into)
                    }
                    (Some(words), ..) => into.copy_from_slice(&bytemuck::cast_slice(words)[..len]),
                    (None, ..) => into.fill(0),
                });
            }
        }
    };
    engine.workers.map(work.sequence, rows, GRAIN, write_row).await;
    Ok(tensors.into_iter().map(Storage::Host).collect())
}
