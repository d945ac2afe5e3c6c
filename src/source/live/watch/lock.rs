//! Lets one pipeline at a time move or delete the files of a folder.
//!
//! The lock is on the folder itself, so it leaves no file behind, and ends with its process.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{RETRY_PAUSE, probe};
use crate::source::live::SampleInbox;

/// The locks of this process. A batch that outlives its pipeline must not keep the next one here waiting.
static LOCKS: Mutex<Vec<Weak<FolderLock>>> = Mutex::new(Vec::new());

/// The lock on a folder, which keeps other processes out. The pipeline holds it, and so does each file that may still
/// be acknowledged.
pub struct FolderLock {
    /// None where the file system has no locks.
    folder: Option<File>,
    /// The folder's device and inode.
    identity: (u64, u64),
    /// Whether a pipeline of this process holds the lock, and not just the files that one left.
    has_pipeline: AtomicBool,
}

impl FolderLock {
    /// Takes the lock of the folder at `root`. `None` while another pipeline has it.
    fn try_new(root: &Path, identity: (u64, u64)) -> Option<Arc<Self>> {
        let mut locks = LOCKS.lock();
        locks.retain(|lock| lock.strong_count() > 0);
        if let Some(lock) = locks.iter().filter_map(Weak::upgrade).find(|lock| lock.identity == identity) {
            return (!lock.has_pipeline.swap(true, SeqCst)).then_some(lock);
        }
        let opened = File::open(root).map_err(TryLockError::Error);
        let folder = match opened.and_then(|folder| folder.try_lock().map(|()| folder)) {
            Ok(folder) => Some(folder),
            Err(TryLockError::WouldBlock) => return None,
            Err(TryLockError::Error(cause)) => {
                tracing::warn!("cannot lock {}, so let only one process watch it: {cause}", root.display());
                None
            }
        };
        let lock = Arc::new(Self { folder, identity, has_pipeline: true.into() });
        locks.push(Arc::downgrade(&lock));
        Some(lock)
    }
}

impl Drop for FolderLock {
    /// Closing the descriptor would not unlock the folder where a forked child has the descriptor too.
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            _ = folder.unlock();
        }
    }
}

/// One pipeline's hold on the lock.
#[derive(Default)]
pub struct LockHolder(Mutex<Option<Arc<FolderLock>>>);

impl LockHolder {
    /// Waits until the pipeline has the lock of the folder that is now at `root`, or there is no folder.
    /// Gives false if the inbox is closed first.
    pub async fn acquire(&self, root: &Path, inbox: &SampleInbox) -> bool {
        if self.try_acquire(root, inbox) {
            return true;
        }
        tracing::warn!(
            "waiting for another pipeline to finish with {}, since both remove its files",
            root.display()
        );
        while tokio::time::timeout(RETRY_PAUSE, inbox.closed()).await.is_err() {
            if self.try_acquire(root, inbox) {
                return true;
            }
        }
        false
    }

    /// Tries once to take the lock. Returns false if another pipeline has it.
    fn try_acquire(&self, root: &Path, inbox: &SampleInbox) -> bool {
        let Ok(identity) = root.metadata().map(|folder| probe::identity(&folder)) else { return true };
        let mut held = self.0.lock();
        // Once the inbox is closed, `release` may have been called already, and nothing would call it again.
        if inbox.is_closed() || held.as_ref().is_some_and(|lock| lock.identity == identity) {
            return true;
        }
        release_held(&mut held);
        *held = FolderLock::try_new(root, identity);
        held.is_some()
    }

    /// The lock, if the pipeline has it, for a file's receipt to hold.
    pub fn lock(&self) -> Option<Arc<FolderLock>> {
        self.0.lock().clone()
    }

    /// Lets another pipeline of this process take the lock. Other processes wait for the receipts too.
    pub fn release(&self) {
        release_held(&mut self.0.lock());
    }
}

fn release_held(held: &mut Option<Arc<FolderLock>>) {
    if let Some(lock) = held.take() {
        lock.has_pipeline.store(false, SeqCst);
    }
}

impl Drop for LockHolder {
    fn drop(&mut self) {
        self.release();
    }
}
