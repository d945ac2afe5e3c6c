//! The files that have been seen and not yet offered, and when each counts as complete.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::{Changes, Signal};
use super::ledger::Stamp;
use super::{probe, tree};
use crate::source::file::open_regular;

/// How long a write waits for its close where only notifications tell: `truncate` is never followed by one.
const UNCLOSED: Duration = Duration::from_secs(60);
/// A close is reported just before the file stops counting as open.
const SOON: Duration = Duration::from_millis(20);
/// How long a new file that is whole waits for its writer to rename it, at most `settle`.
const RENAME_GRACE: Duration = Duration::from_millis(250);
/// A file that is visibly cut short waits for the rest this many times as long as `settle`.
const PATIENCE: u32 = 10;
/// File times advance in steps of up to this. Within one step, a later version could get the same stamp.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
struct File {
    stamp: Stamp,
    /// Since when it has had that stamp.
    since: Instant,
    signal: Signal,
    due: Instant,
    /// Whether it was created under this name, and has not yet been seen whole.
    is_new: bool,
    /// The end of its time to be renamed.
    held_until: Instant,
    /// The complete files that were reported under its name. Only the last can still be read.
    versions: u64,
}

pub struct Waiting {
    settle: Duration,
    files: HashMap<Arc<OsStr>, File>,
    /// By the time of the next look, then by the bytes of the key.
    queue: BTreeSet<(Instant, Arc<OsStr>)>,
    /// Nothing overtakes the files that were there at the start.
    not_before: Instant,
    /// The versions that were overwritten unread, until they are taken from here.
    pub overwritten: u64,
}

impl Waiting {
    pub fn new(settle: Duration) -> Self {
        Self {
            settle,
            files: HashMap::new(),
            queue: BTreeSet::new(),
            not_before: Instant::now(),
            overwritten: 0,
        }
    }

    fn put(&mut self, key: Arc<OsStr>, file: File) {
        if let Some(earlier) = self.files.insert(key.clone(), file) {
            self.queue.remove(&(earlier.due, key.clone()));
        }
        self.queue.insert((file.due, key));
    }

    pub fn remove(&mut self, key: &Path) {
        if let Some((key, file)) = self.files.remove_entry(key.as_os_str()) {
            self.queue.remove(&(file.due, key));
            self.overwritten += file.versions.saturating_sub(1);
        }
    }

    /// Notes a file that notifications name, or else a scan.
    pub fn see(&mut self, key: &Path, stamp: Stamp, changes: Option<Changes>) {
        let (now, known) = (Instant::now(), self.files.get(key.as_os_str()).copied());
        // A scan may come upon a file before the notification of its creation.
        let (signal, is_new) = (Signal::Unknown, changes.is_none());
        let unknown = File { stamp, since: now, signal, due: now, is_new, held_until: now, versions: 0 };
        let mut file = known.unwrap_or(unknown);
        let has_changed = file.stamp != stamp;
        if has_changed {
            (file.stamp, file.since) = (stamp, now);
        }
        match changes {
            Some(changes) => {
                let replaces_listed = has_changed && file.signal == Signal::Unknown && changes.renames > 0;
                file.is_new = (file.is_new || changes.is_new) && changes.last != Signal::Renamed;
                // A new file may be written in several pieces, which are no versions.
                let rewrites = if file.is_new { 0 } else { changes.writes };
                file.versions = file.versions.max(replaces_listed.into()) + changes.renames + rewrites;
                file.signal = changes.last;
            }
            None if known.is_some() && !has_changed => return,
            None if file.signal == Signal::Written => {}
            None => file.signal = Signal::Unknown,
        }
        let may_be_whole = matches!(file.signal, Signal::Closed | Signal::Renamed);
        file.due = if may_be_whole { now } else { file.since + self.settle }.max(self.not_before);
        self.put(key.as_os_str().into(), file);
    }

    /// Makes all that wait due together, which puts them in byte order.
    pub fn line_up(&mut self) {
        let due = self.queue.last().map_or(self.not_before, |(due, _)| *due);
        self.files.values_mut().for_each(|file| file.due = due);
        self.queue = self.files.keys().map(|key| (due, key.clone())).collect();
        self.not_before = due + Duration::from_micros(1);
    }

    pub fn retain(&mut self, is_present: impl Fn(Stamp) -> bool) {
        self.files.retain(|_, file| is_present(file.stamp));
        self.queue.retain(|(_, key)| self.files.contains_key(key));
    }

    /// After a gap in the notifications, a close may have been missed.
    pub fn expect_no_closes(&mut self) {
        let open =
            self.files.values_mut().filter(|file| matches!(file.signal, Signal::Written | Signal::Created));
        open.for_each(|file| file.signal = Signal::Unknown);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    /// Looks at the first file that is due, and gives it if it is complete.
    pub fn take(&mut self, root: &Path) -> Option<(PathBuf, Stamp)> {
        let now = Instant::now();
        let name = self.queue.first().filter(|(due, _)| *due <= now)?.1.clone();
        let (mut file, key) = (self.files[&name], Path::new(&name));
        let (path, still) = (root.join(key), now.saturating_duration_since(file.since));
        // One that cannot be opened fails as a sample.
        let opened = open_regular(root, &path).ok().map(|(opened, _)| opened);
        let has_writer = opened.as_ref().and_then(probe::has_writer);
        let is_whole = match file.signal {
            // A name without an extension is usually a temporary one.
            Signal::Closed => key.extension().is_some() && opened.as_ref().is_some_and(probe::has_ending),
            signal => signal == Signal::Renamed,
        };
        let patience = PATIENCE * self.settle;
        let awaits_rest = !is_whole
            && has_writer != Some(true)
            && (self.settle..patience).contains(&still)
            && opened.as_ref().is_some_and(probe::is_cut_short);
        // Last, so that what was learnt above holds for this stamp.
        let Ok(metadata) = tree::metadata(&path) else {
            self.remove(key);
            return None;
        };
        let stamp = Stamp::new(key, &metadata);
        if stamp != file.stamp {
            self.see(key, stamp, None);
            return None;
        }
        let is_unclosed =
            file.signal == Signal::Written || (file.signal == Signal::Created && metadata.len() == 0);
        let wait = if has_writer.unwrap_or(is_unclosed && still < UNCLOSED) {
            still.min(self.settle).max(SOON)
        } else if awaits_rest {
            patience - still
        } else if !is_whole && still < self.settle {
            // Its closes have been those of pieces, as far as can be told.
            file.versions = file.versions.min(1);
            self.settle - still
        } else {
            if std::mem::take(&mut file.is_new) {
                file.held_until = file.since + RENAME_GRACE.min(self.settle);
                file.versions += 1;
            }
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or(TICK);
            TICK.saturating_sub(age).max(file.held_until.saturating_duration_since(now))
        };
        self.put(name.clone(), File { due: now + wait, ..file });
        if !wait.is_zero() {
            return None;
        }
        self.remove(key);
        Some((key.into(), stamp))
    }
}
