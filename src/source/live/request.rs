//! Samples whose callers wait for an answer.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::channel::oneshot;
use futures::future::{Either, select};
use futures_timer::Delay;
use parking_lot::Mutex;

use super::inbox::{InboxPermit, stopped};
use super::{Refused, Sample, SampleInbox, Sender};
use crate::base::error::Result;
use crate::base::mean::update_mean;
use crate::tensor::{Batch, Recipient, expired};

/// A request is large if it costs this many times the usual,
const LARGE_FACTOR: f64 = 4.0;
/// and more than this many pixels, which take some ten milliseconds to decode.
const MIN_LARGE_COST: f64 = 4e6;
/// The weight of each new request in the usual cost.
const NEW_WEIGHT: f64 = 1.0 / 32.0;

/// The mean logarithm of the recent requests' costs. A few huge ones hardly move it.
pub(super) struct UsualCost(Mutex<f64>);

impl Default for UsualCost {
    fn default() -> Self {
        Self(Mutex::new((MIN_LARGE_COST / LARGE_FACTOR).ln()))
    }
}

impl UsualCost {
    /// Adds a request's cost, and says whether it is so large that it would hold up the others in its batch.
    fn add(&self, sample: &Sample) -> bool {
        let cost = sample.cost().max(1) as f64;
        let mut mean = self.0.lock();
        let is_large = cost > MIN_LARGE_COST.max(LARGE_FACTOR * mean.exp());
        if !sample.is_later_part {
            update_mean(&mut mean, cost.ln(), NEW_WEIGHT);
        }
        is_large
    }
}

/// What a request does while the pipeline is full.
#[derive(Clone, Copy)]
pub enum IfFull {
    Wait,
    Refuse,
}

/// Awaits `work` on any executor, but not beyond `deadline`.
async fn until<T>(
    deadline: Option<Instant>,
    inbox: &SampleInbox,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(deadline) = deadline else { return work.await };
    let timer = Delay::new(deadline.saturating_duration_since(Instant::now()));
    match select(pin!(work), timer).await {
        Either::Left((Ok(value), _)) => return Ok(value),
        // The pipeline lets go of an expired request without a word, and may do so before the timer fires.
        Either::Left((Err(error), _)) if Instant::now() < deadline => return Err(error),
        _ => inbox.count_expired(),
    }
    Err(expired())
}

impl Sender {
    /// Sends a sample, and gives a batch with a copy of its row alone, on the host, or its own error whatever
    /// `on_error` says. Requests share batches with one another, and those never reach the pipeline's stream,
    /// which need not be polled. Dropping the future withdraws the request.
    pub async fn request(&self, sample: Sample) -> Result<Batch> {
        self.ask(sample, Recipient::Caller, IfFull::Wait).await?.await
    }

    /// As [`Sender::request`], but hands the sample back at once if the pipeline is full.
    pub fn try_request(
        &self,
        sample: Sample,
    ) -> Result<impl Future<Output = Result<Batch>> + Send + use<>, Refused> {
        self.queue(self.try_reserve_for(&sample), sample, Recipient::Caller)
    }

    /// Sends a sample whose rows go to `recipient`, and gives the future of the answer, which must be a `T`.
    pub(crate) async fn ask<T: 'static>(
        &self,
        sample: Sample,
        recipient: Recipient,
        if_full: IfFull,
    ) -> Result<impl Future<Output = Result<T>> + Send + use<T>> {
        let permit = match if_full {
            IfFull::Refuse => self.try_reserve_for(&sample),
            IfFull::Wait => {
                let bytes = sample.bytes().len();
                self.check_size(bytes)?;
                let is_large = self.0.usual_cost.add(&sample);
                until(sample.deadline, &self.0.inbox, self.0.inbox.reserve_request(bytes, is_large)).await
            }
        };
        Ok(self.queue(permit, sample, recipient)?)
    }

    /// Whether each request is a batch of its own, since the outputs' sizes vary.
    pub(crate) fn has_one_request_per_batch(&self) -> bool {
        self.0.inbox.has_one_request_per_batch()
    }

    fn try_reserve_for(&self, sample: &Sample) -> Result<InboxPermit<'_>> {
        let bytes = sample.bytes().len();
        self.check_size(bytes)?;
        self.0.inbox.try_reserve_request(bytes, self.0.usual_cost.add(sample))
    }

    /// Queues a request under `permit`, and gives the future of its answer.
    fn queue<T: 'static>(
        &self,
        permit: Result<InboxPermit>,
        sample: Sample,
        recipient: Recipient,
    ) -> Result<impl Future<Output = Result<T>> + Send + use<T>, Refused> {
        let (reply, answer) = oneshot::channel();
        let deadline = sample.deadline;
        self.fill(permit, sample, Some((recipient, reply)))?;
        let inbox = Arc::clone(&self.0.inbox);
        Ok(async move {
            let answer = until(deadline, &inbox, async { answer.await.map_err(|_| stopped())? }).await?;
            Ok(*answer.downcast().expect("the recipient decides the answer's type"))
        })
    }
}
