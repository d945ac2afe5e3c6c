//! A file that has been offered to the inbox, and is read later with its batch. No other version is read in its
//! place.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::events::RecentRenames;
use super::ledger::{FileLedger, VersionStamp};
use super::{RETRY_PAUSE, printable_path, probe};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::source::OpenedBytes;
use crate::source::file::{classify_io_error, open_regular};
use crate::source::live::SampleInbox;

/// How long the notification of a rename may take to arrive.
const RENAME_DELAY: Duration = Duration::from_millis(20);

/// One version of a file in a watched folder, as a sample's content.
pub struct WatchedFile {
    pub(super) root: Arc<PathBuf>,
    /// The device that the folder lay on when the file was offered.
    pub(super) device: u64,
    /// The file's path under `root`.
    pub(super) key: PathBuf,
    pub(super) stamp: VersionStamp,
    pub(super) ledger: Arc<FileLedger>,
    pub(super) renames: Arc<RecentRenames>,
    pub(super) inbox: Weak<SampleInbox>,
    pub(super) retry_for: Duration,
    /// Whether the file was overwritten or renamed before it was read. It then comes as a new sample.
    pub(super) is_withdrawn: AtomicBool,
}

/// The offered version of a file. Reading its last byte fails if it has been written to meanwhile.
struct OfferedVersion<'a> {
    watched: &'a WatchedFile,
    file: File,
    len: u64,
    modified: Option<SystemTime>,
    position: u64,
}

impl OfferedVersion<'_> {
    fn is_unchanged(&self) -> io::Result<bool> {
        let now = self.file.metadata()?;
        Ok((now.len(), now.modified().ok()) == (self.len, self.modified))
    }

    fn fill(mut self, into: &mut [u8]) -> Result<()> {
        self.read_exact(into).map_err(|cause| match self.is_unchanged() {
            Ok(false) => self.watched.on_overwritten(),
            _ => classify_io_error(&self.watched.root, cause),
        })
    }
}

impl Read for OfferedVersion<'_> {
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
    /// Opens the file, to be read whole into a batch's buffer.
    pub fn open(&self) -> Result<OpenedBytes<'_>> {
        let version = self.open_version()?;
        let len = version.len;
        let mut first = Some(version);
        let fill = move |into: &mut [u8]| {
            self.with_retries(|| first.take().map_or_else(|| self.open_once(), Ok)?.fill(into))
        };
        Ok(OpenedBytes::Deferred { len, fill: Box::new(fill) })
    }

    /// Opens the file as a stream, for its dead letter.
    pub fn open_stream(&self) -> Result<OpenedBytes<'_>> {
        let version = self.open_version()?;
        Ok(OpenedBytes::Stream { len: version.len, reader: Box::new(version) })
    }

    fn open_version(&self) -> Result<OfferedVersion<'_>> {
        self.with_retries(|| self.open_once())
    }

    /// Whether the folder is there, on the device on which the file was offered.
    pub(super) fn is_mounted(&self) -> bool {
        self.root.metadata().is_ok_and(|folder| folder.is_dir() && probe::identity(&folder).0 == self.device)
    }

    /// Tries once to open the offered version. The folder may well be empty by now, and that is no outage unless it
    /// has been unmounted.
    fn open_once(&self) -> Result<OfferedVersion<'_>> {
        let root = self.root.as_path();
        let path = root.join(&self.key);
        let is_missing = || path.metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
        // The stamp is checked against the path's metadata, as it was made from that. The metadata is read after the
        // opening, so that the check holds for the file that is open.
        let opened = open_regular(root, &path).and_then(|(file, _)| {
            let both = file.metadata().and_then(|of_handle| Ok((of_handle, path.metadata()?)));
            both.map(|both| (file, both)).map_err(|cause| classify_io_error(root, cause))
        });
        match opened {
            _ if self.is_withdrawn.load(SeqCst) => Err(error!(Sample, "the file was replaced")),
            Ok((file, (of_handle, of_path))) if VersionStamp::new(&self.key, &of_path) == self.stamp => {
                Ok(OfferedVersion {
                    watched: self,
                    file,
                    len: of_handle.len(),
                    modified: of_handle.modified().ok(),
                    position: 0,
                })
            }
            Ok(_) => Err(self.on_overwritten()),
            Err(_) if self.is_mounted() && is_missing() => Err(self.on_missing()),
            Err(cause) => Err(cause),
        }
    }

    /// Withdraws the sample and forgets its stamp. Returns false if it was withdrawn already.
    fn withdraw(&self) -> bool {
        let is_first = !self.is_withdrawn.swap(true, SeqCst);
        if is_first {
            self.ledger.forget(self.stamp);
        }
        is_first
    }

    /// Withdraws a file that another version has replaced, counts it as dropped unless it was renamed, and gives the
    /// sample's error.
    fn on_overwritten(&self) -> Error {
        // A writer may give each of its files the same temporary name.
        if self.withdraw()
            && !self.renames.contains(&self.key)
            && let Some(inbox) = self.inbox.upgrade()
        {
            tracing::debug!("{} was overwritten before it was read", printable_path(&self.key));
            inbox.count_dropped();
        }
        error!(Sample, "the file was replaced")
    }

    /// Forgets a file that is missing, withdraws it if it was renamed, and gives the sample's error.
    fn on_missing(&self) -> Error {
        // A broken link is still there, and would fail anew at every rescan if it were forgotten.
        if !self.root.join(&self.key).is_symlink() {
            if !self.renames.contains(&self.key) {
                std::thread::sleep(RENAME_DELAY);
            }
            if self.renames.contains(&self.key) {
                self.withdraw();
            }
            self.ledger.forget(self.stamp);
        }
        error!(Sample, "the file has gone")
    }

    /// Repeats `attempt` during an outage, for up to `retry_for`, unless the run is ending.
    pub(super) fn with_retries<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let may_wait = || {
            start.elapsed() < self.retry_for && self.inbox.upgrade().is_some_and(|inbox| !inbox.is_closed())
        };
        loop {
            // Each try is made twice, since an outage that ends just then looks like a fault of the file.
            match attempt().or_else(|_| attempt()) {
                Err(cause) if cause.kind() == ErrorKind::Source && may_wait() => {
                    std::thread::sleep(RETRY_PAUSE)
                }
                outcome => return outcome,
            }
        }
    }
}
