//! What ties a live sample to its sender: its receipt, a waiting caller, and the sender's own value.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::channel::oneshot;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Batch;
use crate::base::error::Result;

/// What has become of a sample that is acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub enum AckOutcome {
    /// The program has stored its result.
    Used,
    /// The sample has failed, and a whole dead letter is on disk.
    Rejected,
    /// The sample has failed, and its source has the only copy.
    Failed,
}

/// The way back to where a live sample came from. It is dropped with the last batch that has the sample,
/// or when the pipeline gives the sample up.
pub trait Receipt: Send + Sync {
    /// Tells the source that the program is done with the sample. It may be called again.
    /// Dropping the future does not withdraw the acknowledgement, and the future runs on any executor.
    fn acknowledge(&self, outcome: AckOutcome) -> BoxFuture<'static, Result<()>>;

    /// Whether the sample was overwritten or renamed before it could be read.
    fn is_withdrawn(&self) -> bool {
        false
    }
}

/// What a live sample carries from its sender, and the ways to answer that sender.
#[derive(Default)]
pub struct SenderLink {
    /// The value that was sent with the sample, for [`Batch::value`].
    pub value: Option<Box<dyn Any + Send + Sync>>,
    pub receipt: Option<Box<dyn Receipt>>,
    /// What the sample's dead letter holds beside the key and the bytes, such as a message's headers.
    pub origin: Map<String, Value>,
    /// Whether a dead letter with all its bytes is on disk.
    pub has_dead_letter: AtomicBool,
    /// Where a caller waits for the sample's row, until that is answered.
    pub reply: Mutex<Option<oneshot::Sender<Result<Batch>>>>,
}

impl SenderLink {
    /// Whether its source took the sample back before it was read. Its row is left out, and is no failure.
    pub fn is_withdrawn(&self) -> bool {
        self.receipt.as_ref().is_some_and(|receipt| receipt.is_withdrawn())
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
    pub fn answer(&self, reply: impl FnOnce() -> Result<Batch>) {
        let caller = self.reply.lock().take().filter(|caller| !caller.is_canceled());
        if let Some(caller) = caller {
            _ = caller.send(reply());
        }
    }
}

impl std::fmt::Debug for SenderLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Extras").finish_non_exhaustive()
    }
}
