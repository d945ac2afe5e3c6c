//! The files that have been seen and not yet offered, and when each counts as complete.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::{FileEvent, PathChanges};
use super::ledger::VersionStamp;
use super::{probe, tree};
use crate::source::file::open_regular;

/// How long a written file waits for the notification of its close, where [`probe::has_writer`] cannot tell whether it
/// is still open. The wait needs a limit, because `truncate` is reported as a write that no close follows.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);
/// The shortest wait before an open file is checked again. A close is reported just before the file stops counting as
/// open.
const MIN_RECHECK: Duration = Duration::from_millis(20);
/// How long a new file that is whole waits for its writer to rename it, at most `settle`.
const RENAME_GRACE: Duration = Duration::from_millis(250);
/// A file that is visibly cut short waits for the rest this many times as long as `settle`.
const CUT_SHORT_FACTOR: u32 = 10;
/// File times advance in steps of up to this. Within one step, a later version could get the same stamp.
const FILE_TIME_STEP: Duration = Duration::from_millis(10);

/// What is known of a file that waits to be offered.
#[derive(Clone, Copy)]
struct PendingFile {
    stamp: VersionStamp,
    /// Since when the file has had that stamp.
    since: Instant,
    last_event: FileEvent,
    /// When the file is next checked.
    due: Instant,
    /// Whether the file was created under this name, and has not yet been seen whole.
    is_new: bool,
    /// Until when the file is held back, in case its writer renames it.
    held_until: Instant,
    /// The complete files that were reported under this name. Only the last can still be read.
    versions: u64,
}

/// The files that wait to be offered, in the order in which they are due to be checked.
pub struct PendingFiles {
    settle: Duration,
    files: HashMap<Arc<OsStr>, PendingFile>,
    /// The keys, by the time of their next check and then by their bytes.
    queue: BTreeSet<(Instant, Arc<OsStr>)>,
    /// The earliest time at which a file is due, so that nothing overtakes the files that were there at the start.
    not_before: Instant,
    /// Counts the versions that were overwritten unread, until the watcher takes the count.
    pub overwritten: u64,
}

impl PendingFiles {
    pub fn new(settle: Duration) -> Self {
        Self {
            settle,
            files: HashMap::new(),
            queue: BTreeSet::new(),
            not_before: Instant::now(),
            overwritten: 0,
        }
    }

    fn insert(&mut self, key: Arc<OsStr>, file: PendingFile) {
        if let Some(earlier) = self.files.insert(key.clone(), file) {
            self.queue.remove(&(earlier.due, key.clone()));
        }
        self.queue.insert((file.due, key));
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn remove(&mut self, key: &Path) {
        if let Some((key, file)) = self.files.remove_entry(key.as_os_str()) {
            self.queue.remove(&(file.due, key));
            self.overwritten += file.versions.saturating_sub(1);
        }
    }

    /// Adds or updates a file. `changes` is what notifications say of it, or `None` if a scan found it.
    pub fn update(&mut self, key: &Path, stamp: VersionStamp, changes: Option<PathChanges>) {
        let now = Instant::now();
        let known = self.files.get(key.as_os_str()).copied();
        // A scan may come upon a file before the notification of its creation.
        let is_new = changes.is_none();
        let unknown = PendingFile {
            stamp,
            since: now,
            last_event: FileEvent::Unknown,
            due: now,
            is_new,
            held_until: now,
            versions: 0,
        };
        let mut file = known.unwrap_or(unknown);
        let has_changed = file.stamp != stamp;
        if has_changed {
            file.stamp = stamp;
            file.since = now;
        }
        match changes {
            Some(changes) => {
                let replaces_listed =
                    has_changed && file.last_event == FileEvent::Unknown && changes.renames > 0;
                file.is_new = (file.is_new || changes.is_new) && changes.last != FileEvent::Renamed;
                // A new file may be written in several pieces, which are no versions.
                let rewrites = if file.is_new { 0 } else { changes.writes };
                file.versions = file.versions.max(replaces_listed.into()) + changes.renames + rewrites;
                file.last_event = changes.last;
            }
            None if known.is_some() && !has_changed => return,
            None if file.last_event == FileEvent::Written => {}
            None => file.last_event = FileEvent::Unknown,
        }
        let may_be_whole = matches!(file.last_event, FileEvent::Closed | FileEvent::Renamed);
        file.due = if may_be_whole { now } else { file.since + self.settle }.max(self.not_before);
        self.insert(key.as_os_str().into(), file);
    }

    /// Makes all waiting files due at the same time, which puts them in the byte order of their keys.
    pub fn order_by_key(&mut self) {
        let due = self.queue.last().map_or(self.not_before, |(due, _)| *due);
        for file in self.files.values_mut() {
            file.due = due;
        }
        self.queue = self.files.keys().map(|key| (due, key.clone())).collect();
        self.not_before = due + Duration::from_micros(1);
    }

    pub fn retain(&mut self, is_present: impl Fn(VersionStamp) -> bool) {
        self.files.retain(|_, file| is_present(file.stamp));
        self.queue.retain(|(_, key)| self.files.contains_key(key));
    }

    /// Stops waiting for the closes of open files. After a gap in the notifications, a close may have been missed.
    pub fn expect_no_closes(&mut self) {
        for file in self.files.values_mut() {
            if matches!(file.last_event, FileEvent::Written | FileEvent::Created) {
                file.last_event = FileEvent::Unknown;
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    /// Checks the first file that is due. Removes and returns it if it is complete, and otherwise sets its next
    /// check.
    pub fn take_complete(&mut self, root: &Path) -> Option<(PathBuf, VersionStamp)> {
        let now = Instant::now();
        let name = self.queue.first().filter(|(due, _)| *due <= now)?.1.clone();
        let mut file = self.files[&name];
        let key = Path::new(&name);
        let path = root.join(key);
        let unchanged_for = now.saturating_duration_since(file.since);
        // A file that cannot be opened fails as a sample.
        let opened = open_regular(root, &path).ok().map(|(opened, _)| opened);
        let has_writer = opened.as_ref().and_then(probe::has_writer);
        let is_whole = match file.last_event {
            // A name without an extension is usually a temporary one.
            FileEvent::Closed => {
                key.extension().is_some() && opened.as_ref().is_some_and(probe::has_end_marker)
            }
            last_event => last_event == FileEvent::Renamed,
        };
        let cut_short_timeout = CUT_SHORT_FACTOR * self.settle;
        let awaits_rest = !is_whole
            && has_writer != Some(true)
            && (self.settle..cut_short_timeout).contains(&unchanged_for)
            && opened.as_ref().is_some_and(probe::is_cut_short);
        // The stamp is checked last, so that what was learnt above holds for it.
        let Ok(metadata) = tree::metadata(&path) else {
            self.remove(key);
            return None;
        };
        let stamp = VersionStamp::new(key, &metadata);
        if stamp != file.stamp {
            self.update(key, stamp, None);
            return None;
        }
        let is_unclosed = file.last_event == FileEvent::Written
            || (file.last_event == FileEvent::Created && metadata.len() == 0);
        let wait = if has_writer.unwrap_or(is_unclosed && unchanged_for < CLOSE_TIMEOUT) {
            unchanged_for.min(self.settle).max(MIN_RECHECK)
        } else if awaits_rest {
            cut_short_timeout - unchanged_for
        } else if !is_whole && unchanged_for < self.settle {
            // As far as can be told, the file's closes ended pieces of it, and not whole versions.
            file.versions = file.versions.min(1);
            self.settle - unchanged_for
        } else {
            if std::mem::take(&mut file.is_new) {
                file.held_until = file.since + RENAME_GRACE.min(self.settle);
                file.versions += 1;
            }
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or(FILE_TIME_STEP);
            FILE_TIME_STEP.saturating_sub(age).max(file.held_until.saturating_duration_since(now))
        };
        self.insert(name.clone(), PendingFile { due: now + wait, ..file });
        if !wait.is_zero() {
            return None;
        }
        self.remove(key);
        Some((key.into(), stamp))
    }
}
