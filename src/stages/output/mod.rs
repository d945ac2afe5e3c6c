//! The output stage: writes the final tensors in one pass, and puts the batch together.

mod boxes;
mod collate;
mod fields;
mod masks;
mod replies;

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::batch::ArrangedBatch;
use crate::base::error::{Error, Result, error};
use crate::control::DeviceSupervisor;
use crate::runtime::stage::{Stage, StageMessage};
use crate::source::Ticket;
use crate::tensor::Batch;

pub struct Output(pub Arc<DeviceSupervisor>);

/// A batch that counts as prefetched until the consumer takes it out.
pub struct Delivery {
    pub batch: Batch,
    pub ticket: Arc<Ticket>,
    _permit: OwnedSemaphorePermit,
}

impl Stage for Output {
    type Input = ArrangedBatch;
    type Output = Delivery;
    const NAME: &'static str = "output";

    async fn process(self: Rc<Self>, batch: ArrangedBatch) -> Result<Delivery> {
        let ArrangedBatch { mut arranged, pictures } = batch;
        let map = arranged.state.index_map(&arranged.rows);
        let storages = pictures.write_outputs(&mut arranged.state.memory, map).await?;
        let batch = collate::collate(&mut arranged, storages).await?;
        let state = arranged.state;
        if state.ticket.is_requests {
            replies::answer(&state, &batch).await?;
        }
        Ok(Delivery { batch, ticket: state.ticket, _permit: state.permit })
    }

    /// Answered requests end here, and so does a fault from which the pipeline recovers.
    fn passes_on(&self, parcel: &StageMessage<Delivery>) -> bool {
        let (progress, counters) = (&self.0.progress, &self.0.shared.counters);
        match &parcel.content {
            _ if !progress.is_current(parcel.generation) => false,
            Ok(Some(Delivery { batch, ticket, .. })) if ticket.is_requests => {
                if progress.deliver(parcel.generation, ticket) {
                    counters.count_batch(batch);
                }
                false
            }
            Ok(_) => true,
            Err(error) if self.0.try_recover(error) => false,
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
