//! Writes the outputs on the CPU pool.

use std::sync::Arc;

use crate::base::error::Result;
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::spec::Content;
use crate::stages::engine::{Common, Engine};
use crate::stages::rearrange::index_map;
use crate::stages::work::Work;
use crate::tensor;
use crate::tensor::Storage;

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
            work.host.take(&HostAllocator, work.version.demand.tensor(output, &work.gallery.shapes)).await?,
        ));
    }
    let gallery = work.gallery.clone();
    let maps = Vec::from_iter((0..gallery.shapes.len()).map(|view| index_map(work, view)));
    let (rows, shared, targets) = (work.sources().len(), engine.clone(), tensors.clone());
    let write_row = move |row: usize| {
        let Common { config, tables, counters, .. } = &*shared.common;
        for ((output, tensor), table) in config.outputs.iter().zip(&targets).zip(tables) {
            for (place, &view) in output.views.iter().enumerate() {
                let (len, frames) = (output.content.bytes(&gallery.shapes[view]), gallery.frames[view]);
                let start = (row * output.views.len() + place) * frames * len;
                // SAFETY: each row is written by one task.
                let clip = unsafe { tensor.get_mut(start..start + frames * len) };
                for (frame, picture) in maps[view][row * frames..][..frames].iter().enumerate() {
                    // SAFETY: the pictures are no longer written.
                    let pixels = picture.map(|picture| unsafe { pictures.get(gallery.bytes(view, picture)) });
                    counters.convert.measure(|| match (pixels, &output.content, table) {
                        (Some(pixels), Content::Images(format), Some(table)) => {
                            tensor::pack(pixels, format, table, clip, (frame, frames))
                        }
                        (Some(words), ..) => {
                            clip[frame * len..][..len].copy_from_slice(&bytemuck::cast_slice(words)[..len])
                        }
                        (None, ..) => clip[frame * len..][..len].fill(0),
                    });
                }
            }
        }
    };
    engine.workers.map(work.sequence, rows, GRAIN, write_row).await;
    Ok(tensors.into_iter().map(Storage::Host).collect())
}
