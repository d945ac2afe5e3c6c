//! What an acknowledgement does for a file.

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, mpsc};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::dispose::{Disposal, dispose};
use super::ledger::{Ledger, Mark, Stamp};
use super::lock::FolderLock;
use super::tree::Tree;
use super::{AfterAck, WatchedFile, shown};
use crate::base::error::{Result, error};
use crate::tensor::{AckOutcome, Receipt};

/// A file to move or delete.
struct Job {
    key: PathBuf,
    stamp: Stamp,
    lock: Option<Arc<FolderLock>>,
    reply: oneshot::Sender<Result<()>>,
}

/// What all receipts share. Its thread ends with the last of them.
pub struct Acknowledger {
    ledger: Arc<Ledger>,
    /// None where files are kept.
    jobs: Option<mpsc::Sender<Job>>,
}

impl Acknowledger {
    pub fn open(tree: &Tree, ledger: Arc<Ledger>) -> Result<Arc<Self>> {
        let to = match &tree.after {
            AfterAck::Keep => return Ok(Arc::new(Self { ledger, jobs: None })),
            AfterAck::Move(to) => Some(to.clone()),
            AfterAck::Delete => None,
        };
        let (jobs, queue) = mpsc::channel::<Job>();
        let (root, acknowledger) = (tree.root.clone(), Self { ledger: ledger.clone(), jobs: Some(jobs) });
        let work = move || {
            let mut has_told_of_links = false;
            for Job { key, stamp, lock, reply } in queue {
                let outcome = dispose(&root, &key, stamp, to.as_deref());
                match outcome {
                    // If the same file is brought back, it is a new sample.
                    Ok(Disposal::Gone) => ledger.forget(stamp),
                    Ok(Disposal::Outside) => ledger.mark(stamp, Mark::Done),
                    Err(_) => {}
                }
                if outcome == Ok(Disposal::Outside) && !std::mem::replace(&mut has_told_of_links, true) {
                    tracing::info!(
                        "files that a link leads to outside the folder are kept, such as {}",
                        shown(&key)
                    );
                }
                drop(lock);
                _ = reply.send(outcome.map(drop));
            }
        };
        let spawned = std::thread::Builder::new().name("feedmill-files".into()).spawn(work);
        spawned.map_err(|cause| error!(Internal, "cannot start a thread to clear files away: {cause}"))?;
        Ok(Arc::new(acknowledger))
    }

    pub fn receipt(
        self: &Arc<Self>,
        file: Arc<WatchedFile>,
        lock: Option<Arc<FolderLock>>,
    ) -> Box<dyn Receipt> {
        self.ledger.mark(file.stamp, Mark::Offered);
        Box::new(Offered { acknowledger: self.clone(), file, lock: lock.into(), outcome: OnceLock::new() })
    }
}

struct Offered {
    acknowledger: Arc<Acknowledger>,
    file: Arc<WatchedFile>,
    /// Until it is acknowledged.
    lock: Mutex<Option<Arc<FolderLock>>>,
    /// Of the first acknowledgement, which later ones share.
    outcome: OnceLock<Shared<oneshot::Receiver<Result<()>>>>,
}

impl Receipt for Offered {
    fn acknowledge(&self, fate: AckOutcome) -> BoxFuture<'static, Result<()>> {
        let outcome = self.outcome.get_or_init(|| {
            let (reply, outcome) = oneshot::channel();
            let (lock, stamp) = (self.lock.lock().take(), self.file.stamp);
            match (fate, &self.acknowledger.jobs) {
                (AckOutcome::Used, Some(jobs)) => {
                    _ = jobs.send(Job { key: self.file.key.clone(), stamp, lock, reply })
                }
                (AckOutcome::Used | AckOutcome::Rejected, _) => {
                    self.acknowledger.ledger.mark(stamp, Mark::Done);
                    _ = reply.send(Ok(()));
                }
                // It comes again after a restart, by when the cause may have been mended.
                (AckOutcome::Failed, _) => _ = reply.send(Ok(())),
            }
            outcome.shared()
        });
        let ended = |_| Err(error!(Internal, "the thread that clears files away has ended"));
        outcome.clone().map(move |outcome| outcome.unwrap_or_else(ended)).boxed()
    }

    fn is_withdrawn(&self) -> bool {
        self.file.is_withdrawn.load(SeqCst)
    }
}
