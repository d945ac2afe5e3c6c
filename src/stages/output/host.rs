//! Writes the outputs on the CPU pool.

use std::sync::Arc;

use crate::base::error::Result;
use crate::runtime::budget::Lease;
use crate::runtime::host::{HostAllocator, HostBuffer};
use crate::spec::Content;
use crate::stages::rearrange::index_map;
use crate::stages::session::{DeviceSession, PipelineShared};
use crate::stages::work::Work;
use crate::tensor;
use crate::tensor::Storage;

/// Rows that one thread converts at a time.
const GRAIN: usize = 4;

pub async fn write(
    session: &Arc<DeviceSession>,
    work: &mut Work,
    pictures: Arc<Lease<HostBuffer>>,
) -> Result<Vec<Storage>> {
    let mut tensors = Vec::new();
    for output in &session.config.outputs {
        tensors.push(Arc::new(
            work.host
                .take(&HostAllocator, work.compiled.footprint.tensor(output, &work.layout.shapes))
                .await?,
        ));
    }
    let layout = work.layout.clone();
    let maps = Vec::from_iter((0..layout.shapes.len()).map(|view| index_map(work, view)));
    let (rows, task_session, targets) = (work.sources().len(), session.clone(), tensors.clone());
    let write_row = move |row: usize| {
        let PipelineShared { config, tables, counters, .. } = &*task_session.shared;
        for ((output, tensor), table) in config.outputs.iter().zip(&targets).zip(tables) {
            for (place, &view) in output.views.iter().enumerate() {
                let (len, frames) = (output.content.bytes(&layout.shapes[view]), layout.frames[view]);
                let start = (row * output.views.len() + place) * frames * len;
                // SAFETY: each row is written by one task.
                let clip = unsafe { tensor.get_mut(start..start + frames * len) };
                for (frame, picture) in maps[view][row * frames..][..frames].iter().enumerate() {
                    // SAFETY: the pictures are no longer written.
                    let pixels = picture.map(|picture| unsafe { pictures.get(layout.bytes(view, picture)) });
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
    session.workers.map(work.sequence, rows, GRAIN, write_row).await;
    Ok(tensors.into_iter().map(Storage::Host).collect())
}
