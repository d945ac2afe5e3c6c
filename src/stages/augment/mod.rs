//! The augment stage: decodes each sample's region and runs its steps.

mod device;
mod host;
mod mixing;
mod staging;

pub use staging::Uploads;

use std::rc::Rc;
use std::sync::Arc;

use super::loader::load;
use super::session::DeviceSession;
use super::work::{LoadedBatch, Pictures, ReadRound, RenderedBatch, Sample, Work};
use crate::base::error::Result;
use crate::device::DeviceAllocator;
use crate::runtime::host::HostAllocator;
use crate::runtime::stage::Stage;

pub struct Augment;

impl Stage for Augment {
    type Input = LoadedBatch;
    type Output = RenderedBatch;
    const NAME: &'static str = "augment";

    async fn process(self: Rc<Self>, batch: LoadedBatch) -> Result<RenderedBatch> {
        let LoadedBatch { mut work, files, round: first } = batch;
        let session = &work.session.clone();
        let bytes = work.compiled.footprint.pictures(&work.layout.shapes);
        let pictures = match &session.gpu {
            Some(gpu) => {
                Pictures::Device(Arc::new(work.device.take(&DeviceAllocator(&gpu.client), bytes).await?))
            }
            None => Pictures::Host(Arc::new(work.host.take(&HostAllocator, bytes).await?)),
        };
        render(session, &mut work, first, 0, &pictures).await?;

        // Only the outputs must fit whole. Files that did not are read now, in rounds.
        while !work.unread.is_empty() {
            let rows = std::mem::take(&mut work.unread);
            let round = load(session, &mut work, rows, files.clone()).await?;
            render(session, &mut work, round, 0, &pictures).await?;
        }
        drop(files);
        while let Some((row, len)) = work.large.pop() {
            let file = Arc::new(session.budgets.large_file.lease(&HostAllocator, len).await?);
            let round = load(session, &mut work, vec![row], file).await?;
            render(session, &mut work, round, 0, &pictures).await?;
        }
        for phase in 1..work.compiled.graph.phases() {
            let round = mixing::plan(session, &mut work, phase).await?;
            render(session, &mut work, round, phase, &pictures).await?;
        }
        Ok(RenderedBatch { work, pictures })
    }
}

async fn render(
    session: &Arc<DeviceSession>,
    work: &mut Work,
    round: ReadRound,
    phase: usize,
    pictures: &Pictures,
) -> Result<()> {
    match (&session.gpu, pictures) {
        (Some(gpu), Pictures::Device(pictures)) => {
            let is_last = phase + 1 == work.compiled.graph.phases();
            device::Renderer { session, gpu, work, pictures }.render(Arc::new(round), is_last).await
        }
        (_, Pictures::Host(pictures)) => host::render(session, work, Arc::new(round), pictures).await,
        (None, Pictures::Device(_)) => unreachable!("only a pipeline on a device has pictures there"),
    }
}

/// Notes what the CPU made of a sample. `reason` says why the CPU decoded it, if it did.
fn settle(
    session: &DeviceSession,
    work: &mut Work,
    sample: &Sample,
    outcome: Result<()>,
    reason: Option<&'static str>,
) -> Result<()> {
    if let (Ok(()), Some(reason), false) = (&outcome, reason, sample.images.is_empty()) {
        *session.counters.tally.lock().decoded_on_cpu.entry(reason).or_default() += 1;
    }
    outcome.or_else(|error| work.fail(sample.row, error))
}
