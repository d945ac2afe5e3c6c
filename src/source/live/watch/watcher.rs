//! The thread that finds files and offers them. It goes on looking while the inbox is full.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::events::{FileEvent, FolderEvents, PathChanges};
use super::ledger::{FileLedger, FileStatus, VersionStamp};
use super::lock::LockHolder;
use super::receipt::FileAcknowledger;
use super::tree::{WalkEntry, WatchedFolder};
use super::waiting::PendingFiles;
use super::{AfterAck, RETRY_PAUSE, WatchConfig, WatchedFile, dispose, key_of, printable_path};
use crate::base::error::{Result, error};
use crate::source::live::SampleInbox;
use crate::source::media::{FileCounts, FileVerdict};
use crate::source::{Record, RecordContent};
use crate::tensor::SenderLink;

/// The least time between two lines of the log that count the files that are no samples.
const COUNTS_LOG_PAUSE: Duration = Duration::from_secs(60);

/// The state of the thread that watches a folder.
pub struct Watcher {
    config: WatchConfig,
    tree: WatchedFolder,
    ledger: Arc<FileLedger>,
    acknowledger: Arc<FileAcknowledger>,
    lock_holder: Arc<LockHolder>,
    events: FolderEvents,
    pending: PendingFiles,
    is_first_scan: bool,
    /// Whether notifications may have been missed, also those about new folders.
    has_gap: bool,
    /// The paths that the last scan could not read, which the log has had.
    unreadable: HashSet<PathBuf>,
    /// Files that went missing when a subfolder became unreadable, and so may lie in it.
    maybe_unreadable: HashSet<VersionStamp>,
    /// The counts of the files that are no samples, as the log last had them.
    logged_counts: Option<String>,
    /// The earliest time at which the log may have new counts.
    next_counts_log: Instant,
}

impl Watcher {
    pub fn new(
        config: WatchConfig,
        tree: WatchedFolder,
        ledger: Arc<FileLedger>,
        lock_holder: Arc<LockHolder>,
    ) -> Result<Self> {
        Ok(Self {
            acknowledger: FileAcknowledger::open(&tree, ledger.clone())?,
            events: FolderEvents::default(),
            pending: PendingFiles::new(config.settle),
            is_first_scan: true,
            has_gap: true,
            unreadable: HashSet::new(),
            maybe_unreadable: HashSet::new(),
            logged_counts: None,
            next_counts_log: Instant::now(),
            lock_holder,
            config,
            tree,
            ledger,
        })
    }

    /// Offers complete files to `inbox` until it closes. The error is an outage that outlasted `retry_for`.
    pub async fn run(mut self, inbox: &Arc<SampleInbox>) -> Result<()> {
        let mut next_scan = Instant::now();
        while !inbox.is_closed() {
            self.apply_events();
            for _ in 0..std::mem::take(&mut self.pending.overwritten) {
                inbox.count_dropped();
            }
            if self.has_gap || Instant::now() >= next_scan {
                let took = self.scan_with_retries(inbox).await?;
                // A huge folder must leave time to offer its files.
                next_scan = Instant::now() + self.config.rescan.max(3 * took);
            }
            *inbox.health.backlog.lock() = Some(self.pending.len() as u64);
            let due = self.pending.next_due();
            let next_permit = async {
                // Even a sleep that is over may cost a tick of the timer.
                if let Some(due) = due.filter(|&due| due > Instant::now()) {
                    sleep_until(due.into()).await;
                }
                inbox.reserve(0).await
            };
            tokio::select! {
                Ok(permit) = next_permit, if due.is_some() => {
                    if let Some((key, stamp)) = self.next_sample() {
                        tracing::debug!("{} is complete", printable_path(&key));
                        _ = permit.fill(|| self.record(key, stamp, inbox));
                    }
                }
                () = self.events.arrived() => {}
                () = sleep_until(next_scan.into()) => {}
                () = inbox.closed() => {}
            }
        }
        Ok(())
    }

    /// The first file that is due, if it is complete and is a sample.
    fn next_sample(&mut self) -> Option<(PathBuf, VersionStamp)> {
        let (key, stamp) = self.pending.take_complete(&self.tree.root)?;
        if self.tree.filter.classify_file(&self.tree.root.join(&key)) == FileVerdict::Other {
            self.ledger.set(stamp, FileStatus::NoSample);
            return None;
        }
        Some((key, stamp))
    }

    /// Updates the pending files from the notifications that have come, in their order.
    fn apply_events(&mut self) {
        let events = self.events.take();
        self.has_gap |= events.has_gap;
        let mut all: Vec<_> = events.changes.into_iter().collect();
        all.sort_unstable_by_key(|(_, (order, _))| *order);
        for (key, (_, changes)) in all {
            match self.tree.root.join(&key).metadata() {
                Ok(metadata) if metadata.is_dir() => self.events.wait_until_watched(),
                Ok(_) => {}
                Err(_) => self.pending.remove(&key),
            }
            let stamp_image = |entry| {
                if let WalkEntry::Image(key, file) = entry {
                    Some((VersionStamp::new(&key, &file), key))
                } else {
                    None
                }
            };
            let mut new: Vec<_> = self.tree.walk(&key).filter_map(stamp_image).collect();
            new.sort_unstable_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
            // Of what happens to a folder, only a rename says anything about its files.
            let of_contents = PathChanges { last: FileEvent::Renamed, ..PathChanges::default() };
            let of_contents = (changes.last == FileEvent::Renamed).then_some(of_contents);
            for (stamp, image_key) in new {
                match self.ledger.get(stamp) {
                    None => self.pending.update(
                        &image_key,
                        stamp,
                        if image_key == key { Some(changes) } else { of_contents },
                    ),
                    // The file was offered ahead of its notification, in the place of the version before it.
                    Some(FileStatus::Offered) if image_key == key => {
                        self.pending.overwritten += changes.renames
                    }
                    Some(_) => {}
                }
            }
        }
    }

    /// Takes the folder's lock if files are removed, and scans, waiting out an outage. Gives the time that the scan
    /// took.
    async fn scan_with_retries(&mut self, inbox: &SampleInbox) -> Result<Duration> {
        let mut outage = None;
        let folder = self.config.path.display().to_string();
        loop {
            if self.tree.after != AfterAck::Keep && !self.lock_holder.acquire(&self.tree.root, inbox).await {
                return Ok(Duration::ZERO);
            }
            let start = Instant::now();
            let Err(cause) = self.scan(inbox) else {
                if outage.is_some() {
                    *inbox.health.outage.lock() = None;
                    tracing::info!("the folder {folder} is back");
                }
                return Ok(start.elapsed());
            };
            self.has_gap = true;
            *inbox.health.outage.lock() = Some(format!("the folder {folder}: {cause}"));
            let since = outage.get_or_insert_with(|| {
                tracing::warn!("waiting for the folder {folder}: {cause}");
                start
            });
            if since.elapsed() >= self.config.retry_for {
                return Err(error!(Source, "the folder {folder} can no longer be read: {cause}")
                    .with_help("check that it is still there and mounted, or raise `source.retry_for`"));
            }
            if tokio::time::timeout(RETRY_PAUSE, inbox.closed()).await.is_ok() {
                return Ok(Duration::ZERO);
            }
        }
    }

    /// Walks the whole folder: adds new files to the pending ones, and forgets those that are gone.
    fn scan(&mut self, inbox: &SampleInbox) -> io::Result<()> {
        if (self.tree.is_replaced()? | std::mem::take(&mut self.has_gap)) && self.config.notify {
            self.events.subscribe(&self.tree.root, &self.tree.filter);
            self.pending.expect_no_closes();
        }
        let mut present = HashSet::new();
        let mut unreadable = HashSet::new();
        let mut new = Vec::new();
        let mut counts = FileCounts::default();
        for entry in self.tree.walk(Path::new("")).take_while(|_| !inbox.is_closed()) {
            let (key, file) = match entry {
                WalkEntry::Image(key, file) => (key, file),
                // After the first scan, a file that is set aside belongs to a disposal that is under way.
                WalkEntry::Aside(path) if self.is_first_scan => {
                    match dispose::recover(&self.tree.root, &path) {
                        Some(image) => image,
                        None => continue,
                    }
                }
                WalkEntry::Aside(_) => continue,
                WalkEntry::Other(key) => {
                    counts.add(&key, FileVerdict::Other);
                    continue;
                }
                WalkEntry::TooManyLinks(error) => {
                    inbox.fail(error);
                    break;
                }
                WalkEntry::Unreadable(path, cause) => {
                    if !self.unreadable.contains(&path) {
                        tracing::warn!("{} is left out until it can be read: {cause}", printable_path(&path));
                    }
                    unreadable.insert(path);
                    continue;
                }
            };
            let stamp = VersionStamp::new(&key, &file);
            present.insert(stamp);
            match self.ledger.get(stamp) {
                None => new.push((key, stamp)),
                Some(FileStatus::NoSample) => _ = counts.add(&key, FileVerdict::Other),
                Some(_) => {}
            }
        }
        new.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        for (key, stamp) in &new {
            self.pending.update(key, *stamp, None);
        }
        if std::mem::take(&mut self.is_first_scan) {
            self.pending.order_by_key();
            // The notes at the start have counted these.
            self.logged_counts = counts.others();
            tracing::info!("watching {}, where {} file(s) wait", self.config.path.display(), new.len());
        }
        // A walk that was cut short says nothing about what is gone.
        self.has_gap = self.tree.is_replaced()?;
        if !self.has_gap && !inbox.is_closed() {
            self.forget_missing(&present, unreadable);
            self.log_other_files(counts.others());
        }
        Ok(())
    }

    fn log_other_files(&mut self, counts: Option<String>) {
        if let Some(counts) = counts
            && self.logged_counts.as_ref() != Some(&counts)
            && Instant::now() >= self.next_counts_log
        {
            tracing::info!("other files in {}, which are no samples: {counts}", self.config.path.display());
            self.logged_counts = Some(counts);
            self.next_counts_log = Instant::now() + COUNTS_LOG_PAUSE;
        }
    }

    /// Drops the files that a whole scan did not find from the pending files and from the ledger.
    fn forget_missing(&mut self, present: &HashSet<VersionStamp>, unreadable: HashSet<PathBuf>) {
        self.pending.retain(|stamp| present.contains(&stamp));
        let mut ledger = self.ledger.0.lock();
        if unreadable.is_empty() {
            self.maybe_unreadable.clear();
        } else if !unreadable.is_subset(&self.unreadable) {
            self.maybe_unreadable.extend(ledger.keys().filter(|stamp| !present.contains(stamp)));
        }
        self.unreadable = unreadable;
        // An empty folder may be a mount point whose files will be back.
        if !present.is_empty() {
            ledger.retain(|stamp, _| present.contains(stamp) || self.maybe_unreadable.contains(stamp));
        }
    }

    /// The class of the top folder in `key`. It is -1 without `classes`, or for a file in no subfolder.
    fn label(&self, key: &Path) -> Result<i64> {
        let mut parts = key.iter();
        let classes = &self.config.classes;
        let (Some(folder), Some(_), false) = (parts.next(), parts.next(), classes.is_empty()) else {
            return Ok(-1);
        };
        classes.iter().position(|class| folder == class.as_str()).map(|label| label as i64).ok_or_else(|| {
            error!(Sample, "its folder `{}` is not in `source.classes`", printable_path(folder.as_ref()))
                .with_help("add it to `classes`, or move it away")
        })
    }

    fn record(&self, key: PathBuf, stamp: VersionStamp, inbox: &Arc<SampleInbox>) -> Record {
        let label = self.label(&key);
        let name = key_of(&key);
        let mut sender_link = SenderLink::default();
        if label.is_err() {
            sender_link
                .origin
                .insert("label".into(), key.iter().next().map(|folder| key_of(folder.as_ref())).into());
        }
        let file = Arc::new(WatchedFile {
            root: self.tree.root.clone(),
            device: self.tree.device(),
            key,
            stamp,
            ledger: self.ledger.clone(),
            renames: self.events.renames.clone(),
            inbox: Arc::downgrade(inbox),
            retry_for: self.config.retry_for,
            is_withdrawn: false.into(),
        });
        sender_link.receipt = Some(self.acknowledger.receipt(file.clone(), self.lock_holder.lock()));
        let record = Record::new(name, Ok(RecordContent::File(file)));
        Record { sender_link: Some(Arc::new(sender_link)), ..record }.with_label(label)
    }
}
