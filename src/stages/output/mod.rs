//! The output stage: writes the final tensors in one pass, and puts the batch together.

mod assemble;
mod boxes;
mod device;
mod host;
mod masks;
mod replies;
mod targets;

use std::rc::Rc;
use std::sync::Arc;

pub use device::{Writing, Written, write as write_on_device};
use tokio::sync::OwnedSemaphorePermit;

use super::supervisor::DeviceSupervisor;
use super::work::{Pictures, RenderedBatch};
use crate::base::error::{Error, Result, error};
use crate::device::Job;
use crate::runtime::stage::{Parcel, Stage};
use crate::source::Ticket;
use crate::tensor::{Batch, Storage};

pub struct Output(pub Arc<DeviceSupervisor>);

/// A batch that counts as prefetched until the consumer takes it out.
pub struct Delivery {
    pub batch: Batch,
    pub ticket: Arc<Ticket>,
    _permit: OwnedSemaphorePermit,
}

impl Stage for Output {
    type Input = RenderedBatch;
    type Output = Delivery;
    const NAME: &'static str = "output";

    async fn process(self: Rc<Self>, batch: RenderedBatch) -> Result<Delivery> {
        let RenderedBatch { mut work, pictures } = batch;
        let session = &work.session.clone();
        let storages = match (&session.gpu, pictures) {
            (Some(gpu), Pictures::Device(pictures)) => {
                if work.written.is_none() || work.gather.is_some() {
                    let mut job = Job::default();
                    write_on_device(session, gpu, &mut work, &pictures, &mut job).await?;
                    session.run(gpu, job).await?;
                }
                let written = work.written.take().into_iter().flatten();
                written
                    .map(|(buffer, pinned)| {
                        match (pinned, gpu.cuda.as_ref().filter(|_| buffer.cuda().is_some())) {
                            (Some(pinned), _) => Storage::Pinned(pinned),
                            (None, Some(cuda)) => Storage::Cuda(Arc::new(cuda.returns.lend(buffer))),
                            (None, None) => Storage::Device(buffer),
                        }
                    })
                    .collect()
            }
            (_, Pictures::Host(pictures)) => host::write(session, &mut work, pictures).await?,
            (None, Pictures::Device(_)) => unreachable!("only a pipeline on a device has pictures there"),
        };
        let mut labels = Vec::new();
        for (number, output) in session.config.outputs.iter().enumerate() {
            let objects = boxes::Objects::new(session, &work, output);
            let mut tensors =
                objects.as_ref().map_or(Vec::new(), |objects| objects.tensors(session, &work, output));
            tensors.extend(
                masks::write(session, &mut work, number, objects).await?.map(|masks| ("mask", masks)),
            );
            labels.push(tensors);
        }
        let batch = assemble::batch(session, &work, storages, labels);
        if work.ticket.is_requests {
            replies::answer(&work, &batch).await?;
        }
        Ok(Delivery { batch, ticket: work.ticket, _permit: work.permit })
    }

    /// Answered requests end here, and so does a fault from which the pipeline recovers.
    fn passes_on(&self, parcel: &Parcel<Delivery>) -> bool {
        let (progress, counters) = (&self.0.shared.progress, &self.0.shared.counters);
        match &parcel.content {
            _ if !progress.is_current(parcel.generation) => false,
            Ok(Some(Delivery { batch, ticket, .. })) if ticket.is_requests => {
                if progress.deliver(parcel.generation, ticket) {
                    counters.count_batch(batch);
                }
                false
            }
            Ok(_) => true,
            Err(error) if self.0.recovers(error) => false,
            Err(error) => {
                if self.0.shared.config.source.is_push() {
                    // A service that only answers requests never polls the stream.
                    tracing::error!("the pipeline has failed: {}", error.message());
                }
                progress.refuse(&failed());
                true
            }
        }
    }
}

/// What callers are told once the pipeline has failed. The cause may name another caller's sample, so they do not get it.
fn failed() -> Error {
    error!(Closed, "the pipeline has failed, and takes no more samples")
        .with_help("its stream of batches and its log have the cause")
}
