//! A file that has been offered, and is read when its turn comes. No other version is read in its place.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::events::Renames;
use super::ledger::{Ledger, Stamp};
use super::{RETRY, probe, shown};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::OpenedBytes;
use crate::source::file::{blame, open_regular};
use crate::source::live::SampleInbox;

/// How long the notification of a rename may take to arrive.
const NOTICE: Duration = Duration::from_millis(20);

pub struct WatchedFile {
    pub(super) root: Arc<PathBuf>,
    /// The device that the folder lay on when the file was offered.
    pub(super) device: u64,
    pub(super) key: PathBuf,
    pub(super) stamp: Stamp,
    pub(super) ledger: Arc<Ledger>,
    pub(super) renames: Arc<Renames>,
    pub(super) inbox: Weak<SampleInbox>,
    pub(super) retry_for: Duration,
    /// It was overwritten or renamed before it was read, and comes as a new sample.
    pub(super) is_withdrawn: AtomicBool,
}

/// The offered version of a file. Reading its last byte fails if it has been written to meanwhile.
struct Version<'a> {
    arrival: &'a WatchedFile,
    file: File,
    len: u64,
    modified: Option<SystemTime>,
    position: u64,
}

impl Version<'_> {
    fn is_unchanged(&self) -> io::Result<bool> {
        let now = self.file.metadata()?;
        Ok((now.len(), now.modified().ok()) == (self.len, self.modified))
    }

    fn fill(mut self, into: &mut [u8]) -> Result<()> {
        self.read_exact(into).map_err(|cause| match self.is_unchanged() {
            Ok(false) => self.arrival.overwritten(),
            _ => blame(&self.arrival.root, cause),
        })
    }
}

impl Read for Version<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(into)?;
        self.position += count as u64;
        if (count == 0 || self.position >= self.len) && !self.is_unchanged()? {
            return Err(io::Error::other("the file changed while it was read"));
        }
        Ok(count)
    }
}

impl WatchedFile {
    pub fn open(&self) -> Result<OpenedBytes<'_>> {
        let version = self.open_version()?;
        let (len, mut first) = (version.len, Some(version));
        let fill = move |into: &mut [u8]| {
            self.persist(|| first.take().map_or_else(|| self.open_once(), Ok)?.fill(into))
        };
        Ok(OpenedBytes::Deferred { len, fill: Box::new(fill) })
    }

    /// The file piece by piece, for its dead letter.
    pub fn open_stream(&self) -> Result<OpenedBytes<'_>> {
        let version = self.open_version()?;
        Ok(OpenedBytes::Stream { len: version.len, reader: Box::new(version) })
    }

    fn open_version(&self) -> Result<Version<'_>> {
        self.persist(|| self.open_once())
    }

    /// The folder may well be empty by now, and that is no outage unless it has been unmounted.
    fn open_once(&self) -> Result<Version<'_>> {
        let (root, path) = (self.root.as_path(), self.root.join(&self.key));
        let is_mounted =
            || root.metadata().is_ok_and(|at| at.is_dir() && probe::identity(&at).0 == self.device);
        let is_missing = || path.metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
        // By its path, as the stamp was made, and after the opening, so that it holds for what is open.
        let opened = open_regular(root, &path).and_then(|(file, _)| {
            let both = file.metadata().and_then(|own| Ok((own, path.metadata()?)));
            both.map(|both| (file, both)).map_err(|cause| blame(root, cause))
        });
        match opened {
            _ if self.is_withdrawn.load(SeqCst) => Err(error!(Sample, "the file was replaced")),
            Ok((file, (own, named))) if Stamp::new(&self.key, &named) == self.stamp => Ok(Version {
                arrival: self,
                file,
                len: own.len(),
                modified: own.modified().ok(),
                position: 0,
            }),
            Ok(_) => Err(self.overwritten()),
            Err(_) if is_mounted() && is_missing() => Err(self.gone()),
            Err(cause) => Err(cause),
        }
    }

    /// Gives whether this is the first time.
    fn withdraw(&self) -> bool {
        let is_first = !self.is_withdrawn.swap(true, SeqCst);
        if is_first {
            self.ledger.forget(self.stamp);
        }
        is_first
    }

    fn overwritten(&self) -> Error {
        // A writer may give each of its files the same first name.
        if self.withdraw()
            && !self.renames.has(&self.key)
            && let Some(inbox) = self.inbox.upgrade()
        {
            tracing::debug!("{} was overwritten before it was read", shown(&self.key));
            inbox.count_dropped();
        }
        error!(Sample, "the file was replaced")
    }

    fn gone(&self) -> Error {
        // A broken link is still there, and would fail anew at every rescan if it were forgotten.
        if !self.root.join(&self.key).is_symlink() {
            if !self.renames.has(&self.key) {
                std::thread::sleep(NOTICE);
            }
            if self.renames.has(&self.key) {
                self.withdraw();
            }
            self.ledger.forget(self.stamp);
        }
        error!(Sample, "the file has gone")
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
                outcome => return outcome,
            }
        }
    }
}
