//! The files that have been seen and not yet offered, and when each counts as complete.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::Signal;
use super::ledger::Stamp;
use super::{probe, tree};
use crate::source::file::open_regular;

/// How long a write waits for its close where only notifications tell: `truncate` is never followed by one.
const UNCLOSED: Duration = Duration::from_secs(60);
/// A close is reported just before the file stops counting as open.
const SOON: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct File {
    stamp: Stamp,
    /// Since when it has had that stamp.
    since: Instant,
    signal: Signal,
    due: Instant,
}

pub struct Waiting {
    settle: Duration,
    files: HashMap<Arc<OsStr>, File>,
    /// By the time of the next look, then by the bytes of the key.
    queue: BTreeSet<(Instant, Arc<OsStr>)>,
    /// Nothing overtakes the files that were there at the start.
    not_before: Instant,
}

impl Waiting {
    pub fn new(settle: Duration) -> Self {
        Self { settle, files: HashMap::new(), queue: BTreeSet::new(), not_before: Instant::now() }
    }

    fn put(&mut self, key: Arc<OsStr>, file: File) {
        self.remove(Path::new(&key));
        self.queue.insert((file.due, key.clone()));
        self.files.insert(key, file);
    }

    pub fn remove(&mut self, key: &Path) {
        if let Some((key, file)) = self.files.remove_entry(key.as_os_str()) {
            self.queue.remove(&(file.due, key));
        }
    }

    /// Notes a file that a notification names, or else a scan.
    pub fn see(&mut self, key: &Path, stamp: Stamp, signal: Option<Signal>) {
        let (now, known) = (Instant::now(), self.files.get(key.as_os_str()));
        let unchanged = known.filter(|known| known.stamp == stamp);
        if unchanged.is_some() && signal.is_none() {
            return;
        }
        let since = unchanged.map_or(now, |known| known.since);
        let still_open = known.map(|known| known.signal).filter(|&signal| signal == Signal::Written);
        let signal = signal.or(still_open).unwrap_or(Signal::Unknown);
        let due = if matches!(signal, Signal::Closed | Signal::Renamed) { now } else { since + self.settle };
        self.put(key.as_os_str().into(), File { stamp, since, signal, due: due.max(self.not_before) });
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
        let (file, key) = (self.files[&name], Path::new(&name));
        let path = root.join(key);
        // One that cannot be opened fails as a sample.
        let opened = open_regular(root, &path).ok().map(|(opened, _)| opened);
        let has_writer = opened.as_ref().and_then(probe::has_writer);
        let is_whole = match file.signal {
            Signal::Closed => opened.as_ref().is_some_and(probe::has_ending),
            signal => signal == Signal::Renamed,
        };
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
        let still = now.saturating_duration_since(file.since);
        let is_unclosed =
            file.signal == Signal::Written || (file.signal == Signal::Created && metadata.len() == 0);
        let wait = if has_writer.unwrap_or(is_unclosed && still < UNCLOSED) {
            still.min(self.settle).max(SOON)
        } else if !is_whole && still < self.settle {
            self.settle - still
        } else {
            self.remove(key);
            return Some((key.into(), stamp));
        };
        self.put(name, File { due: now + wait, ..file });
        None
    }
}
