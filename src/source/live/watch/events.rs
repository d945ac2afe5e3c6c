//! The file system's notifications, reduced to one summary for each path.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, CreateKind, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::printable_path;
use crate::base::text::printable;
use crate::source::media::{FileFilter, FileVerdict, is_hidden};

/// The most paths with pending changes. Beyond this many, a scan is as cheap.
const MAX_PATHS: usize = 1 << 16;
/// How many renames are remembered.
const MAX_RENAMES: usize = 1 << 12;

/// The last thing that happened to a file.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum FileEvent {
    #[default]
    Unknown,
    Created,
    /// The file was written to, and its close is still to come.
    Written,
    Closed,
    Renamed,
}

/// What has happened under one name since the events were last taken.
#[derive(Clone, Copy, Default)]
pub struct PathChanges {
    pub last: FileEvent,
    /// Whether a file was created under the name.
    pub is_new: bool,
    /// The files that were renamed onto the name, less those that were taken away again.
    pub renames: u64,
    /// How often the file was written and then closed.
    pub writes: u64,
}

/// The notifications that the watcher has not yet taken.
#[derive(Default)]
pub struct PendingEvents {
    /// The changes under each key, with the number of the last event among them.
    pub changes: HashMap<PathBuf, (u64, PathChanges)>,
    /// Whether notifications were lost, so that a scan is needed.
    pub has_gap: bool,
    /// Numbers the events.
    count: u64,
}

/// The former keys of the latest files and subfolders that were renamed within the folder.
#[derive(Default)]
pub struct RecentRenames(Mutex<VecDeque<PathBuf>>);

impl RecentRenames {
    /// Whether `key`, or a folder above it, was recently renamed.
    pub fn contains(&self, key: &Path) -> bool {
        self.0.lock().iter().rev().any(|former| key.starts_with(former))
    }

    fn add(&self, root: &Path, paths: &[PathBuf]) {
        let visible = |path: &PathBuf| {
            let key = path.strip_prefix(root).ok()?;
            (!key.iter().any(is_hidden)).then(|| key.to_owned())
        };
        if let [from, to] = paths
            && let (Some(former), Some(_)) = (visible(from), visible(to))
        {
            let mut all = self.0.lock();
            if all.len() == MAX_RENAMES {
                all.pop_front();
            }
            all.push_back(former);
        }
    }
}

/// What the notification handler shares with the watcher's thread.
#[derive(Default)]
struct EventsShared {
    pending: Mutex<PendingEvents>,
    arrived: Notify,
}

/// The subscription to a folder's notifications.
#[derive(Default)]
pub struct FolderEvents {
    shared: Arc<EventsShared>,
    pub renames: Arc<RecentRenames>,
    watcher: Option<RecommendedWatcher>,
    has_warned: bool,
}

impl FolderEvents {
    /// Subscribes anew to the notifications under `root`. Where the system refuses, scans do the work.
    pub fn subscribe(&mut self, root: &Arc<PathBuf>, filter: &FileFilter) {
        self.watcher = None;
        let shared = self.shared.clone();
        let renames = self.renames.clone();
        let top = root.clone();
        let filter = filter.clone();
        let handler = move |event: notify::Result<Event>| {
            match event {
                // The rename's two halves, `From` and `To`, come as events too.
                Ok(event) if event.kind == EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => {
                    renames.add(&top, &event.paths)
                }
                Ok(event) => shared.pending.lock().add(&top, &filter, &event),
                Err(cause) => {
                    let cause = cause.to_string();
                    tracing::warn!(
                        "some files in {} wait for a rescan: {}",
                        printable_path(&top),
                        printable(&cause)
                    )
                }
            }
            shared.arrived.notify_one();
        };
        // Opens, and closes after reading, are left out: the pipeline's own reads cause them.
        let kinds = (EventKindMask::CORE - EventKindMask::MODIFY_META) | EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds));
        match watcher.and_then(|mut watcher| watcher.watch(root, RecursiveMode::Recursive).map(|()| watcher))
        {
            Ok(watcher) => self.watcher = Some(watcher),
            Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
            Err(cause) => {
                let cause = cause.to_string();
                tracing::warn!(
                    "files in {} are found only by rescans: {}",
                    printable_path(root),
                    printable(&cause)
                )
            }
        }
    }

    /// Resolves once a notification has come.
    pub async fn arrived(&self) {
        self.shared.arrived.notified().await;
    }

    pub fn take(&self) -> PendingEvents {
        std::mem::take(&mut self.shared.pending.lock())
    }

    /// Blocks until the subfolders reported so far are watched, so that a walk then misses nothing. A new folder is
    /// reported before it is watched.
    pub fn wait_until_watched(&self) {
        if let Some(watcher) = &self.watcher {
            _ = watcher.watched_paths();
        }
    }
}

impl PendingEvents {
    fn add(&mut self, root: &Path, filter: &FileFilter, event: &Event) {
        self.has_gap |= event.need_rescan();
        let (file_event, may_be_folder) = match event.kind {
            EventKind::Modify(ModifyKind::Name(RenameMode::To)) => (FileEvent::Renamed, true),
            // Only Linux reports the close.
            EventKind::Create(CreateKind::File) if cfg!(target_os = "linux") => (FileEvent::Created, true),
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                (FileEvent::Written, false)
            }
            EventKind::Access(AccessKind::Close(_)) => (FileEvent::Closed, false),
            _ => (FileEvent::Unknown, true),
        };
        for key in event.paths.iter().filter_map(|path| path.strip_prefix(root).ok()) {
            let may_count = may_be_folder || filter.by_name(key) != Some(FileVerdict::Other);
            if key.as_os_str().is_empty() || self.changes.len() >= MAX_PATHS {
                self.has_gap = true;
            } else if may_count && !key.iter().any(is_hidden) {
                self.count += 1;
                let (order, changes) = self.changes.entry(key.into()).or_default();
                *order = self.count;
                changes.add(file_event, event.kind);
            }
        }
    }
}

impl PathChanges {
    fn add(&mut self, file_event: FileEvent, kind: EventKind) {
        match (file_event, kind) {
            (FileEvent::Created, _) => {
                self.is_new = true;
                self.writes = 0;
            }
            (FileEvent::Renamed, _) => self.renames += 1,
            (FileEvent::Closed, _) if self.last != FileEvent::Closed => self.writes += 1,
            (_, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From))) => {
                self.renames = self.renames.saturating_sub(1)
            }
            _ => {}
        }
        self.last = file_event;
    }
}
