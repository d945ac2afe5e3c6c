//! Lock files. The system releases them when the process ends, however it ends.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::cannot_write;
use crate::base::error::Result;

/// A file that processes lock to exclude each other. Dropping it releases the lock.
pub struct LockFile {
    pub file: File,
    pub path: PathBuf,
    /// False on a file system without locks, where every attempt succeeds.
    has_locks: bool,
}

impl LockFile {
    /// Creates the file where it is missing, and does not lock it yet.
    pub fn open(path: &Path) -> std::io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        Ok(Self { file, path: path.into(), has_locks: true })
    }

    /// Takes the lock exclusively. Returns false if another process holds it.
    pub fn try_lock(&mut self) -> bool {
        self.check_attempt(self.file.try_lock())
    }

    /// Takes the lock shared. Returns false if another process holds it exclusively.
    pub fn try_lock_shared(&mut self) -> bool {
        self.check_attempt(self.file.try_lock_shared())
    }

    /// Waits for the lock, and holds it during `work`.
    pub fn while_locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let attempt = loop {
            match self.file.lock() {
                Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
                attempt => break attempt,
            }
        };
        self.check_attempt(attempt.map_err(TryLockError::Error));
        let result = work(self);
        if self.has_locks {
            self.file.unlock().map_err(|cause| cannot_write(&self.path, cause))?;
        }
        result
    }

    /// Whether the caller may go on after `attempt`. A file system without locks allows that, with one warning.
    fn check_attempt(&mut self, attempt: Result<(), TryLockError>) -> bool {
        if let Err(TryLockError::Error(cause)) = &attempt
            && std::mem::take(&mut self.has_locks)
        {
            tracing::warn!(
                "cannot lock {}, so a second run there would go unnoticed: {cause}",
                self.path.display()
            );
        }
        !matches!(attempt, Err(TryLockError::WouldBlock))
    }
}
