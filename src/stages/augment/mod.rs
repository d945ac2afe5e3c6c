//! The augment stage: decodes each sample's region and runs its steps.

mod device;
mod host;
mod mixing;
mod staging;

pub use staging::Uploads;

use std::rc::Rc;
use std::sync::Arc;

use super::engine::Engine;
use super::loader::load;
use super::work::{Handle, Pictures, Portion, Sample, Work};
use crate::base::error::Result;
use crate::device::OnDevice;
use crate::runtime::host::HostAllocator;
use crate::runtime::stage::Stage;

pub struct Augment;

impl Stage for Augment {
    type Input = Handle;
    type Output = Handle;
    const NAME: &'static str = "augment";

    async fn process(self: Rc<Self>, mut work: Handle) -> Result<Handle> {
        let engine = &work.engine.clone();
        let bytes = work.version.demand.pictures(&work.gallery.shapes);
        let pictures = match &engine.gpu {
            Some(gpu) => {
                Pictures::Device(Arc::new(work.device.take(&OnDevice(gpu.client.device()), bytes).await?))
            }
            None => Pictures::Host(Arc::new(work.host.take(&HostAllocator, bytes).await?)),
        };
        let first = work.portion.take().expect("the loader has read a portion");
        let files = first.files.clone().expect("it has files");
        render(engine, &mut work, first, 0, &pictures).await?;

        // Only the outputs must fit whole. Files that did not are read now, in rounds.
        while !work.unread.is_empty() {
            let rows = std::mem::take(&mut work.unread);
            let portion = load(engine, &mut work, rows, files.clone()).await?;
            render(engine, &mut work, portion, 0, &pictures).await?;
        }
        drop(files);
        while let Some((row, len)) = work.large.pop() {
            let file = Arc::new(engine.shares.large_file.lease(&HostAllocator, len).await?);
            let portion = load(engine, &mut work, vec![row], file).await?;
            render(engine, &mut work, portion, 0, &pictures).await?;
        }
        for phase in 1..work.version.graph.phases() {
            let portion = mixing::plan(engine, &mut work, phase).await?;
            render(engine, &mut work, portion, phase, &pictures).await?;
        }
        work.pictures = Some(pictures);
        Ok(work)
    }
}

async fn render(
    engine: &Arc<Engine>,
    work: &mut Work,
    portion: Portion,
    phase: usize,
    pictures: &Pictures,
) -> Result<()> {
    match (&engine.gpu, pictures) {
        (Some(gpu), Pictures::Device(pictures)) => {
            let is_last = phase + 1 == work.version.graph.phases();
            device::Renderer { engine, gpu, work, pictures }.render(Arc::new(portion), is_last).await
        }
        (_, Pictures::Host(pictures)) => host::render(engine, work, Arc::new(portion), pictures).await,
        (None, Pictures::Device(_)) => unreachable!("only a pipeline on a device has pictures there"),
    }
}

/// Notes what the CPU made of a sample. `reason` says why the CPU decoded it, if it did.
fn settle(
    engine: &Engine,
    work: &mut Work,
    sample: &Sample,
    outcome: Result<()>,
    reason: Option<&'static str>,
) -> Result<()> {
    if let (Ok(()), Some(reason), false) = (&outcome, reason, sample.images.is_empty()) {
        *engine.counters.tally.lock().decoded_on_cpu.entry(reason).or_default() += 1;
    }
    outcome.or_else(|error| work.fail(sample.row, error))
}
