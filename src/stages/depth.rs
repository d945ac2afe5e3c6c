//! Gives batches room for deep pictures, once a pipeline has met one.
//!
//! A batch reserves its memory before its files are read, and room for floats would triple what the pictures of every
//! 8-bit pipeline take. So the first picture that needs it has the batches under way made again. Each picture keeps its
//! own pixel type, so the outputs do not depend on when that happens.

use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;

use super::StageShared;
use super::batch::BatchState;
use crate::base::error::{Error, Result, error};
use crate::control::compiled::CompiledGraph;
use crate::exec::Executor;
use crate::memory::footprint::BatchFootprint;
use crate::memory::too_large;
use crate::plan::Shape;

/// The shapes that a batch is admitted with: deeper ones if the pipeline has met a deep picture and they fit.
pub fn admitted_shapes(
    shared: &StageShared,
    executor: &Executor,
    compiled: &CompiledGraph,
    shapes: Vec<Shape>,
) -> Vec<Shape> {
    if !shared.has_deep_pictures.load(Relaxed) {
        return shapes;
    }
    let deep = compiled.graph.deepened(&shapes);
    let peak = compiled.footprint.peak(&deep, executor.device().is_some());
    if peak.fits(executor.budgets.room()) { deep } else { shapes }
}

/// Has the batches under way made again with room for deep pictures, and fails so that this one ends unseen. If there
/// is no such room, it gives the error for the sample that needs it.
pub fn make_room(state: &BatchState) -> Result<Error> {
    let BatchState { shared, executor, compiled, generation, .. } = state;
    let deep = compiled.graph.deepened(&state.layout().shapes);
    if deep == state.layout().shapes {
        return Ok(error!(Sample, "an operator gives a picture more bands than its batch has room for")
            .with_help("give the pictures that an operator joins the same bands"));
    }
    let peak = compiled.footprint.peak(&deep, executor.device().is_some());
    // This raises the budgets where the pipeline has no limit. Its error would speak of changed parameters.
    _ = executor.make_room(&BatchFootprint { fixed: Some(deep), ..(*compiled.footprint).clone() });
    if peak.fits(executor.budgets.room()) {
        shared.has_deep_pictures.store(true, Relaxed);
        shared.progress.replay_generation(*generation);
        return Err(error!(Internal, "the batch is made again, with room for deep pictures"));
    }
    let needed = peak.host.max(peak.device);
    if shared.is_live() {
        return Ok(too_large("a batch with a picture of more than 8 bits", needed));
    }
    // This is no fault of the sample: every other of its depth would fail too.
    Err(error!(
        Overload,
        "a batch with pictures of more than 8 bits needs {}, more than `limits.memory` leaves for it",
        ByteSize(needed)
    )
    .with_help("raise that limit, or lower `batch_size`"))
}
