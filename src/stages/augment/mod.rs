//! The augment stage: decodes each sample's region and runs its steps.

mod device;
mod host;
mod staging;

use std::rc::Rc;
use std::sync::Arc;

use super::engine::Engine;
use super::loader::load;
use super::work::{Handle, Pictures, Portion, Work};
use crate::error::{ErrorKind, Result};
use crate::gpu::OnDevice;
use crate::runtime::host::HostAllocator;
use crate::runtime::stage::Stage;

pub struct Augment(pub Arc<Engine>);

impl Stage for Augment {
    type Input = Handle;
    type Output = Handle;
    const NAME: &'static str = "augment";

    async fn process(self: Rc<Self>, mut work: Handle) -> Result<Handle> {
        let engine = &self.0;
        let bytes = engine.demand.pictures(&work.sizes);
        let pictures = match &engine.gpu {
            Some(gpu) => {
                Pictures::Device(Arc::new(work.device.take(&OnDevice(gpu.client.device()), bytes).await?))
            }
            None => Pictures::Host(Arc::new(work.host.take(&HostAllocator, bytes).await?)),
        };
        let first = work.portion.take().expect("the loader has read a portion");
        let files = first.files.clone();
        render(engine, &mut work, first, &pictures).await?;

        // Only the outputs must fit whole. Files that did not are read now, in rounds.
        while !work.unread.is_empty() {
            let rows = std::mem::take(&mut work.unread);
            let portion = load(engine, &mut work, rows, files.clone()).await?;
            render(engine, &mut work, portion, &pictures).await?;
        }
        drop(files);
        while let Some((row, len)) = work.large.pop() {
            let file = Arc::new(engine.shares.large_file.lease(&HostAllocator, len).await?);
            let portion = load(engine, &mut work, vec![row], file).await?;
            render(engine, &mut work, portion, &pictures).await?;
        }
        work.pictures = Some(pictures);
        Ok(work)
    }
}

async fn render(engine: &Arc<Engine>, work: &mut Work, portion: Portion, pictures: &Pictures) -> Result<()> {
    match (&engine.gpu, pictures) {
        (Some(gpu), Pictures::Device(pictures)) => {
            device::render(engine, gpu, work, Arc::new(portion), pictures).await
        }
        (_, Pictures::Host(pictures)) => host::render(engine, work, Arc::new(portion), pictures).await,
        (None, Pictures::Device(_)) => unreachable!("only a pipeline on a device has pictures there"),
    }
}

/// Counts what the CPU made of a row, and why it was its work. A sample's failure is the row's; any other is the batch's.
fn settle(
    engine: &Engine,
    work: &mut Work,
    row: usize,
    outcome: Result<()>,
    reason: Option<&'static str>,
) -> Result<()> {
    match outcome {
        Ok(()) => {
            *engine.counters.tally.lock().decoded_on_cpu.entry(reason.unwrap_or("no device")).or_default() +=
                1
        }
        Err(failure) if failure.kind() == ErrorKind::Sample => _ = work.failures.insert(row, failure),
        Err(error) => return Err(error),
    }
    Ok(())
}
