//! The output stage: writes the final tensors in one pass, and puts the batch together.

mod boxes;
mod collate;
mod fields;
mod masks;
mod message_size;
mod replies;

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use super::batch::ArrangedBatch;
use crate::base::error::{Error, Result, error};
use crate::control::DeviceSupervisor;
use crate::runtime::stage::{Stage, StageMessage};
use crate::source::Ticket;
use crate::source::live::{Counted, OccupancyGuard};
use crate::tensor::{Batch, Recipient};

/// The last stage. It also answers requests, and begins the recovery from a device fault.
pub struct OutputStage {
    pub supervisor: Arc<DeviceSupervisor>,
    /// The queue to the served function. The batches' permits bound it.
    pub calls: UnboundedSender<CallDelivery>,
}

/// A batch for the served function. It counts as prefetched until that takes it.
pub struct CallDelivery {
    pub batch: Batch,
    /// Counts the batch as under way and as prepared, until it is answered.
    pub occupancy: (Option<Arc<OccupancyGuard>>, Option<OccupancyGuard>),
    _permit: OwnedSemaphorePermit,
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

    fn is_unordered(batch: &ArrangedBatch) -> bool {
        batch.arrangement.state.ticket.is_requests()
    }

    async fn process(self: Rc<Self>, batch: ArrangedBatch) -> Result<Delivery> {
        let ArrangedBatch { mut arrangement, pictures } = batch;
        let map = arrangement.state.index_map(&arrangement.rows);
        let storages = pictures.write_outputs(&mut arrangement.state.memory, map).await?;
        let batch = collate::collate(&mut arrangement, storages).await?;
        let state = arrangement.state;
        replies::answer_failures(&state);
        if state.ticket.recipient == Recipient::Caller {
            replies::answer_rows(&state, &batch).await?;
        }
        Ok(Delivery { batch, ticket: state.ticket, _permit: state.permit })
    }

    /// Requests end here, and so does a fault from which the pipeline recovers.
    fn pass_on(&self, message: StageMessage<Delivery>) -> Option<StageMessage<Delivery>> {
        let progress = &self.supervisor.progress;
        match message.content {
            _ if !progress.is_current(message.generation) => None,
            Ok(Some(delivery)) if delivery.ticket.is_requests() => {
                if progress.deliver(message.generation, &delivery.ticket) {
                    self.deliver_requests(delivery);
                }
                None
            }
            Ok(_) => Some(message),
            Err(ref error) if self.supervisor.try_recover(error) => None,
            Err(ref error) => {
                if self.supervisor.shared.config.source.is_push() {
                    // A service that only answers requests never polls the stream.
                    tracing::error!("the pipeline has failed: {}", error.message());
                }
                progress.abandon_pending(&pipeline_failed());
                Some(message)
            }
        }
    }
}

impl OutputStage {
    /// Counts a batch of requests, and hands it to the served function if it has rows for that.
    fn deliver_requests(&self, Delivery { batch, ticket, _permit }: Delivery) {
        self.supervisor.shared.counters.count_batch(&batch);
        if ticket.recipient == Recipient::Model && batch.valid_rows() > 0 {
            let prepared =
                self.supervisor.progress.feed.inbox().map(|inbox| inbox.occupancy.count(Counted::Prepared));
            // If the function is gone, dropping the batch tells its callers.
            _ = self.calls.send(CallDelivery {
                batch,
                occupancy: (ticket.occupancy.clone(), prepared),
                _permit,
            });
        }
    }
}

/// The error that senders get once the pipeline has failed. It leaves out the cause, which may name another caller's
/// sample.
fn pipeline_failed() -> Error {
    error!(Closed, "the pipeline has failed, and takes no more samples")
        .with_help("its stream of batches and its log have the cause")
}
