//! The augment stage: has the executor decode each sample's region and run its steps.

mod mixing;

use std::rc::Rc;

use super::batch::{BatchState, LoadedBatch, RenderedBatch};
use super::loader::load;
use super::rearrange::output_rows;
use crate::base::error::Result;
use crate::exec::{BatchPictures, PlannedSample};
use crate::runtime::arena::Arena;
use crate::runtime::host::HostAllocator;
use crate::runtime::stage::Stage;

/// The second stage. It also reads the rows that the loader had no room for, and plans the phases that mix rows.
pub struct AugmentStage;

impl Stage for AugmentStage {
    type Input = LoadedBatch;
    type Output = RenderedBatch;
    const NAME: &'static str = "augment";

    fn is_unordered(batch: &LoadedBatch) -> bool {
        batch.state.ticket.is_requests()
    }

    async fn process(self: Rc<Self>, batch: LoadedBatch) -> Result<RenderedBatch> {
        let LoadedBatch { mut state, mut files, samples, mut unread } = batch;
        let phases = state.compiled.graph.phases();
        let mut pictures = state.executor.begin(state.sequence, &mut state.memory).await?;
        render(&mut state, &mut pictures, samples, phases == 1 && unread.is_empty()).await?;

        // Only the pictures and outputs must fit whole. Files that did not are read now, in rounds.
        while !unread.deferred.is_empty() {
            files.clear();
            let rows = std::mem::take(&mut unread.deferred);
            let samples = load(&mut state, rows, &files, &mut unread).await?;
            render(&mut state, &mut pictures, samples, phases == 1 && unread.is_empty()).await?;
        }
        drop(files);
        while let Some((row, len)) = unread.large.pop() {
            let file = Arena::new(state.executor.budgets.large_file.lease(&HostAllocator, len).await?);
            let samples = load(&mut state, vec![row], &file, &mut unread).await?;
            render(&mut state, &mut pictures, samples, phases == 1 && unread.is_empty()).await?;
        }
        for phase in 1..phases {
            let samples = mixing::plan(&mut state, phase).await?;
            render(&mut state, &mut pictures, samples, phase + 1 == phases).await?;
        }
        Ok(RenderedBatch { state, pictures })
    }
}

/// Has the executor render `samples`. `is_last` says that the batch has no more samples or phases after these.
async fn render(
    state: &mut BatchState,
    pictures: &mut BatchPictures,
    samples: Vec<PlannedSample>,
    is_last: bool,
) -> Result<()> {
    if state.compiled.encodes_each_sample {
        let rendering =
            state.executor.render_files(state.sequence, samples, state.max_row_bytes, &mut state.failures);
        state.files.extend(rendering.await?);
        return Ok(());
    }
    let expected_map = (is_last && state.failures.is_empty()).then(|| state.index_map(&output_rows(state)));
    pictures.render(samples, &mut state.memory, &mut state.failures, expected_map.as_ref()).await
}
