//! What an acknowledgement does for a file.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared};

use super::ledger::{Ledger, Mark, Stamp};
use super::tree::Tree;
use super::{After, Arrival, dispose};
use crate::batch::Receipt;
use crate::error::{Result, error};

type Job = (PathBuf, Stamp, oneshot::Sender<Result<()>>);

/// What all receipts share. Its thread ends with the last of them.
pub struct Desk {
    ledger: Arc<Ledger>,
    /// None where files are kept.
    jobs: Option<mpsc::Sender<Job>>,
}

impl Desk {
    pub fn open(tree: &Tree, ledger: Arc<Ledger>) -> Result<Arc<Self>> {
        let to = match &tree.after {
            After::Keep => return Ok(Arc::new(Self { ledger, jobs: None })),
            After::Move(to) => Some(to.clone()),
            After::Delete => None,
        };
        let (jobs, queue) = mpsc::channel::<Job>();
        let (root, desk) = (tree.root.clone(), Self { ledger: ledger.clone(), jobs: Some(jobs) });
        let work = move || {
            for (key, stamp, reply) in queue {
                let outcome = dispose::dispose(&root, &key, stamp, to.as_deref());
                match outcome {
                    // If the same file is brought back, it is a new sample.
                    Ok(()) => ledger.forget(stamp),
                    Err(_) => ledger.mark(stamp, Mark::Offered),
                }
                _ = reply.send(outcome);
            }
        };
        let spawned = std::thread::Builder::new().name("feedmill-files".into()).spawn(work);
        spawned.map_err(|cause| error!(Internal, "cannot start a thread to clear files away: {cause}"))?;
        Ok(Arc::new(desk))
    }

    pub fn receipt(self: &Arc<Self>, file: Arc<Arrival>) -> Box<dyn Receipt> {
        self.ledger.mark(file.stamp, Mark::Offered);
        Box::new(Offered { desk: self.clone(), file, outcome: OnceLock::new() })
    }
}

struct Offered {
    desk: Arc<Desk>,
    /// One that could not be read is never done, and must come again.
    file: Arc<Arrival>,
    /// Of the first acknowledgement, which later ones share.
    outcome: OnceLock<Shared<oneshot::Receiver<Result<()>>>>,
}

impl Receipt for Offered {
    fn taken(&self) {
        // A file that is to go must come again if it is still there after a restart.
        if self.desk.jobs.is_none() && !self.file.is_unread() {
            self.desk.ledger.mark(self.file.stamp, Mark::Done);
        }
    }

    fn acknowledge(&self, failed: bool) -> BoxFuture<'static, Result<()>> {
        let outcome = self.outcome.get_or_init(|| {
            let (reply, outcome) = oneshot::channel();
            match self.desk.jobs.as_ref().filter(|_| !failed) {
                Some(jobs) => _ = jobs.send((self.file.key.clone(), self.file.stamp, reply)),
                None if self.file.is_unread() => _ = reply.send(Ok(())),
                None => {
                    self.desk.ledger.mark(self.file.stamp, Mark::Done);
                    _ = reply.send(Ok(()));
                }
            }
            outcome.shared()
        });
        let ended = |_| Err(error!(Internal, "the thread that clears files away has ended"));
        outcome.clone().map(move |outcome| outcome.unwrap_or_else(ended)).boxed()
    }
}

impl Drop for Offered {
    fn drop(&mut self) {
        if self.outcome.get().is_none() && !self.file.is_unread() {
            self.desk.ledger.0.lock().entry(self.file.stamp).and_modify(|mark| *mark = Mark::Offered);
        }
    }
}
