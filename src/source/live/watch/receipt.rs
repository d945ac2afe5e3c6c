//! What an acknowledgement does for a file.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, mpsc};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::dispose::{Disposal, dispose};
use super::ledger::{FileLedger, FileStatus};
use super::lock::FolderLock;
use super::tree::WatchedFolder;
use super::{AfterAck, WatchedFile, printable_path};
use crate::base::error::{Result, error};
use crate::tensor::{AckOutcome, Receipt};

/// A file to move or delete.
struct DisposalJob {
    file: Arc<WatchedFile>,
    /// Keeps other processes out until the job is done.
    lock: Option<Arc<FolderLock>>,
    reply: oneshot::Sender<Result<()>>,
}

/// Waits while the folder is away. Any other error is given at once.
fn dispose_after_any_outage(file: &WatchedFile, to: Option<&Path>) -> Result<Disposal> {
    file.with_retries(|| {
        // An empty mount point must not pass for a folder from which the file has gone.
        if !file.is_mounted() && !file.root.join(&file.key).exists() {
            let (key, folder) = (printable_path(&file.key), printable_path(&file.root));
            return Err(error!(
                Source,
                "cannot clear {key} away, since the folder {folder} is gone or unmounted"
            )
            .with_help("bring it back; the file will then come again"));
        }
        match dispose(&file.root, &file.key, file.stamp, to) {
            Err(cause) if !file.root.exists() => Err(cause),
            outcome => Ok(outcome),
        }
    })?
}

/// What the receipts of all files share. Its thread, which moves or deletes files, ends with the last of them.
pub struct FileAcknowledger {
    ledger: Arc<FileLedger>,
    /// The queue to that thread. `None` where files are kept.
    jobs: Option<mpsc::Sender<DisposalJob>>,
}

impl FileAcknowledger {
    pub fn open(tree: &WatchedFolder, ledger: Arc<FileLedger>) -> Result<Arc<Self>> {
        let to = match &tree.after {
            AfterAck::Keep => return Ok(Arc::new(Self { ledger, jobs: None })),
            AfterAck::Move(to) => Some(to.clone()),
            AfterAck::Delete => None,
        };
        let (jobs, queue) = mpsc::channel::<DisposalJob>();
        let acknowledger = Self { ledger: ledger.clone(), jobs: Some(jobs) };
        let work = move || {
            let mut has_logged_links = false;
            for DisposalJob { file, lock, reply } in queue {
                let outcome = dispose_after_any_outage(&file, to.as_deref());
                match outcome {
                    // If the same file is brought back, it is a new sample.
                    Ok(Disposal::Gone) => ledger.forget(file.stamp),
                    Ok(Disposal::Outside) => ledger.set(file.stamp, FileStatus::Done),
                    Err(_) => {}
                }
                if outcome == Ok(Disposal::Outside) && !std::mem::replace(&mut has_logged_links, true) {
                    tracing::info!(
                        "files that a link leads to outside the folder are kept, such as {}",
                        printable_path(&file.key)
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

    /// Records `file` as offered, and gives the receipt that acknowledges it.
    pub fn receipt(
        self: &Arc<Self>,
        file: Arc<WatchedFile>,
        lock: Option<Arc<FolderLock>>,
    ) -> Box<dyn Receipt> {
        self.ledger.set(file.stamp, FileStatus::Offered);
        Box::new(FileReceipt {
            acknowledger: self.clone(),
            file,
            lock: lock.into(),
            outcome: OnceLock::new(),
        })
    }
}

/// The receipt of one offered file.
struct FileReceipt {
    acknowledger: Arc<FileAcknowledger>,
    file: Arc<WatchedFile>,
    /// The folder's lock, which is held until the file is acknowledged.
    lock: Mutex<Option<Arc<FolderLock>>>,
    /// The result of the first acknowledgement, which later ones share.
    outcome: OnceLock<Shared<oneshot::Receiver<Result<()>>>>,
}

impl Receipt for FileReceipt {
    fn acknowledge(&self, ack: AckOutcome) -> BoxFuture<'static, Result<()>> {
        let outcome = self.outcome.get_or_init(|| {
            let (reply, outcome) = oneshot::channel();
            let lock = self.lock.lock().take();
            let stamp = self.file.stamp;
            match (ack, &self.acknowledger.jobs) {
                (AckOutcome::Used, Some(jobs)) => {
                    _ = jobs.send(DisposalJob { file: self.file.clone(), lock, reply })
                }
                (AckOutcome::Used | AckOutcome::Rejected, _) => {
                    self.acknowledger.ledger.set(stamp, FileStatus::Done);
                    _ = reply.send(Ok(()));
                }
                // The file comes again after a restart, by when the cause may have been mended.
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
