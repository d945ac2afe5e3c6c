//! A file that has been offered, and is read when its turn comes.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Stamp};
use super::{RETRY, probe};
use crate::error::{ErrorKind, Result, error};
use crate::source::Opened;
use crate::source::file::open_regular;
use crate::source::live::Inbox;

pub struct Arrival {
    pub(super) root: Arc<PathBuf>,
    /// The device that the folder lay on when the file was offered.
    pub(super) device: u64,
    pub(super) key: PathBuf,
    pub(super) stamp: Stamp,
    pub(super) ledger: Arc<Ledger>,
    pub(super) inbox: Weak<Inbox>,
    pub(super) retry_for: Duration,
    /// Its bytes could not be had, which says nothing against them.
    pub(super) is_unread: AtomicBool,
}

impl Arrival {
    pub fn open(&self) -> Result<Opened<'_>> {
        let opened = self.persist(|| self.open_once())?;
        let (len, mut first) = (opened.len(), Some(opened));
        let fill = move |into: &mut [u8]| {
            self.persist(|| match first.take().map_or_else(|| self.open_once(), Ok)? {
                opened if opened.len() == len => opened.read(into),
                _ => Err(error!(Sample, "the file changed while it was read")),
            })
        };
        Ok(Opened::Deferred { len, fill: Box::new(fill) })
    }

    /// The folder may well be empty by now, and that is no outage unless it has been unmounted.
    fn open_once(&self) -> Result<Opened<'_>> {
        let (root, path) = (self.root.as_path(), self.root.join(&self.key));
        let is_mounted =
            || root.metadata().is_ok_and(|at| at.is_dir() && probe::identity(&at).0 == self.device);
        let is_missing = || path.metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
        match open_regular(root, &path) {
            Err(_) if is_mounted() && is_missing() => Err(error!(Sample, "the file has gone")),
            opened => opened.map(|(file, len)| Opened::File { file, len, root }),
        }
    }

    /// Rides out an outage, unless the run is ending.
    fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let may_wait = || {
            start.elapsed() < self.retry_for && self.inbox.upgrade().is_some_and(|inbox| !inbox.is_closed())
        };
        loop {
            // Twice, since an outage that ends just then looks like a fault of the file.
            match attempt().or_else(|_| attempt()) {
                Err(cause) if cause.kind() == ErrorKind::Source && may_wait() => std::thread::sleep(RETRY),
                outcome => return outcome.inspect_err(|_| self.give_up()),
            }
        }
    }

    /// One that is still there waits for a restart, or it would fail anew at every rescan.
    fn give_up(&self) {
        if !self.is_unread.swap(true, SeqCst) && self.root.join(&self.key).symlink_metadata().is_err() {
            self.ledger.forget(self.stamp);
        }
    }

    pub(super) fn is_unread(&self) -> bool {
        self.is_unread.load(SeqCst)
    }
}
