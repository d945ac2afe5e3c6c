//! What ties a live sample to its sender: its receipt, a waiting caller, and what the sender asked for.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures::channel::oneshot;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::base::error::{Error, Result, error};

/// What has become of a sample that is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckOutcome {
    /// Its result is stored.
    Used,
    /// It has failed, and a whole dead letter is stored.
    Rejected,
    /// It has failed, and its source has the only copy.
    Failed,
}

/// The way back to where a live sample came from.
///
/// A receipt that is dropped without an acknowledgement belongs to a sample that was given up, and that its source
/// should offer again.
pub trait Receipt: Send + Sync + 'static {
    /// Tells the source that the program is done with the sample. It may be called again, and after the pipeline has
    /// stopped. Dropping the future must not withdraw the acknowledgement, and the future must run on any executor.
    fn acknowledge(&self, outcome: AckOutcome) -> BoxFuture<'static, Result<()>>;

    /// Whether the source took the sample back before it could be read. If reading it fails, that is then no failure.
    fn is_withdrawn(&self) -> bool {
        false
    }
}

/// Who gets a sample's rows. Samples with different recipients never share a batch.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recipient {
    /// The consumer of the pipeline's stream.
    #[default]
    Stream,
    /// The caller, who gets a copy of its row.
    Caller,
    /// The function that the pipeline serves, whose results go to the caller.
    Model,
}

/// What a caller gets. Its type follows from the [`Recipient`].
pub type Answer = Box<dyn Any + Send>;

/// What a live sample carries from its sender, and the ways to answer that sender.
#[derive(Default)]
pub struct SenderLink {
    /// The value that was sent with the sample, for [`Batch::value`](super::Batch::value).
    pub value: Option<Arc<dyn Any + Send + Sync>>,
    pub receipt: Option<Box<dyn Receipt>>,
    /// What the sample's dead letter holds beside the key and the bytes, such as a message's headers.
    pub origin: Map<String, Value>,
    /// Whether a dead letter with all its bytes is stored.
    pub has_dead_letter: AtomicBool,
    /// When the sample entered the inbox.
    pub arrived: OnceLock<Instant>,
    /// The boxes of the upright image that each become a row. Without any, the whole image is one row.
    pub regions: Vec<[f32; 4]>,
    /// The parameters of operators that hold for this sample alone, by their keys.
    pub parameters: Vec<(String, Value)>,
    pub recipient: Recipient,
    /// When the caller stops waiting.
    pub deadline: Option<Instant>,
    /// Where a caller waits, until it is answered.
    pub reply: Mutex<Option<oneshot::Sender<Result<Answer>>>>,
}

/// The error of a request that nobody waits for any more.
pub fn expired() -> Error {
    error!(Expired, "the request's deadline has passed")
}

impl SenderLink {
    /// Whether this is a request that has expired, or that its caller has dropped.
    pub fn is_abandoned(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.reply.lock().as_ref().is_some_and(oneshot::Sender::is_canceled)
    }

    /// Whether the sender has taken the sample back. Its row is left out, and is no failure.
    pub fn is_withdrawn(&self) -> bool {
        self.is_abandoned() || self.receipt.as_ref().is_some_and(|receipt| receipt.is_withdrawn())
    }

    pub(super) fn acknowledge(&self, has_failed: bool) -> Option<BoxFuture<'static, Result<()>>> {
        let outcome = match has_failed {
            false => AckOutcome::Used,
            true if self.has_dead_letter.load(SeqCst) => AckOutcome::Rejected,
            true => AckOutcome::Failed,
        };
        Some(self.receipt.as_ref()?.acknowledge(outcome))
    }

    /// Answers the caller, if one still waits.
    pub fn answer(&self, reply: impl FnOnce() -> Result<Answer>) {
        let caller = self.reply.lock().take().filter(|caller| !caller.is_canceled());
        if let Some(caller) = caller {
            _ = caller.send(reply());
        }
    }
}

impl std::fmt::Debug for SenderLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SenderLink").finish_non_exhaustive()
    }
}

/// The samples of some batches that are yet to be acknowledged. It holds none of their tensors.
#[derive(Default)]
pub struct PendingAcks {
    pub(super) used: Vec<Arc<SenderLink>>,
    pub(super) failed: Vec<Arc<SenderLink>>,
}

impl PendingAcks {
    pub fn append(&mut self, mut later: Self) {
        self.used.append(&mut later.used);
        self.failed.append(&mut later.failed);
    }

    /// When each of the samples that did not fail arrived.
    pub fn arrivals(&self) -> impl Iterator<Item = Instant> {
        self.used.iter().filter_map(|link| link.arrived.get().copied())
    }

    /// Tells the sources at once. The future gives their answers.
    pub fn acknowledge(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let used = self.used.iter().filter_map(|link| link.acknowledge(false));
        let failed = self.failed.iter().filter_map(|link| link.acknowledge(true));
        let all = futures::future::join_all(used.chain(failed));
        async { all.await.into_iter().collect() }
    }
}
