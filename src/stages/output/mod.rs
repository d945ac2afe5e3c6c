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

/// The last stage. It also answers requests, and begins the recovery from a device fault.
pub struct OutputStage {
    pub supervisor: Arc<DeviceSupervisor>,
}

/// A batch that counts as prefetched until the consumer takes it out.
pub struct Delivery {
    pub batch: Batch,
    pub ticket: Arc<Ticket>,
    _permit: OwnedSemaphorePermit,
}

impl Stage for OutputStage {
    type Input = ArrangedBatch;
    type Output = Delivery;
    const NAME: &'static str = "output";

    async fn process(self: Rc<Self>, batch: ArrangedBatch) -> Result<Delivery> {
        let ArrangedBatch { mut arrangement, pictures } = batch;
        let map = arrangement.state.index_map(&arrangement.rows);
        let storages = pictures.write_outputs(&mut arrangement.state.memory, map).await?;
        let batch = collate::collate(&mut arrangement, storages).await?;
        let state = arrangement.state;
        if state.ticket.is_requests {
            replies::answer(&state, &batch).await?;
        }
        Ok(Delivery { batch, ticket: state.ticket, _permit: state.permit })
    }

    /// Answered requests end here, and so does a fault from which the pipeline recovers.
    fn passes_on(&self, message: &StageMessage<Delivery>) -> bool {
        let progress = &self.supervisor.progress;
        let counters = &self.supervisor.shared.counters;
        match &message.content {
            _ if !progress.is_current(message.generation) => false,
            Ok(Some(Delivery { batch, ticket, .. })) if ticket.is_requests => {
                if progress.deliver(message.generation, ticket) {
                    counters.count_batch(batch);
                }
                false
            }
            Ok(_) => true,
            Err(error) if self.supervisor.try_recover(error) => false,
            Err(error) => {
                if self.supervisor.shared.config.source.is_push() {
                    // A service that only answers requests never polls the stream.
                    tracing::error!("the pipeline has failed: {}", error.message());
                }
                progress.abandon_pending(&pipeline_failed());
                true
            }
        }
    }
}

/// The error that senders get once the pipeline has failed. It leaves out the cause, which may name another caller's
/// sample.
fn pipeline_failed() -> Error {
    error!(Closed, "the pipeline has failed, and takes no more samples")
        .with_help("its stream of batches and its log have the cause")
}
