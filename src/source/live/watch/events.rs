//! Notifications, reduced to the last one for each path.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, CreateKind, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::shown;
use crate::base::text::printable;
use crate::source::media::{FileFilter, FileVerdict, is_hidden};

/// Beyond this many paths, a scan is as cheap.
const MOST: usize = 1 << 16;
/// How many renames are remembered.
const MOST_RENAMES: usize = 1 << 12;

/// The last thing that happened to a file.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Signal {
    #[default]
    Unknown,
    Created,
    /// Its close is still to come.
    Written,
    Closed,
    Renamed,
}

/// What has happened under one name since the last look.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub last: Signal,
    /// Whether a file was created under the name.
    pub is_new: bool,
    /// The files that were renamed onto it, less those that were taken away again.
    pub renames: u64,
    /// How often it was written and then closed.
    pub writes: u64,
}

#[derive(Default)]
pub struct News {
    /// By key, each with its place in the order of events.
    pub changes: HashMap<PathBuf, (u64, Changes)>,
    pub has_gap: bool,
    count: u64,
}

/// The former keys of the latest files and subfolders that were renamed within the folder.
#[derive(Default)]
pub struct Renames(Mutex<VecDeque<PathBuf>>);

impl Renames {
    pub fn has(&self, key: &Path) -> bool {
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
            if all.len() == MOST_RENAMES {
                all.pop_front();
            }
            all.push_back(former);
        }
    }
}

#[derive(Default)]
struct Shared {
    news: Mutex<News>,
    arrived: Notify,
}

#[derive(Default)]
pub struct Events {
    shared: Arc<Shared>,
    pub renames: Arc<Renames>,
    watcher: Option<RecommendedWatcher>,
    has_warned: bool,
}

impl Events {
    /// Begins anew. Where the system refuses, scans do the work.
    pub fn subscribe(&mut self, root: &Arc<PathBuf>, filter: &FileFilter) {
        self.watcher = None;
        let (shared, renames) = (self.shared.clone(), self.renames.clone());
        let (top, filter) = (root.clone(), filter.clone());
        let handler = move |event: notify::Result<Event>| {
            match event {
                // Its two halves come too.
                Ok(event) if event.kind == EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => {
                    renames.add(&top, &event.paths)
                }
                Ok(event) => shared.news.lock().add(&top, &filter, &event),
                Err(cause) => {
                    let cause = cause.to_string();
                    tracing::warn!("some files in {} wait for a rescan: {}", shown(&top), printable(&cause))
                }
            }
            shared.arrived.notify_one();
        };
        // Not opens, nor closes after reading: those are our own.
        let kinds = (EventKindMask::CORE - EventKindMask::MODIFY_META) | EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds));
        match watcher.and_then(|mut watcher| watcher.watch(root, RecursiveMode::Recursive).map(|()| watcher))
        {
            Ok(watcher) => self.watcher = Some(watcher),
            Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
            Err(cause) => {
                let cause = cause.to_string();
                tracing::warn!("files in {} are found only by rescans: {}", shown(root), printable(&cause))
            }
        }
    }

    pub async fn arrived(&self) {
        self.shared.arrived.notified().await;
    }

    pub fn take(&self) -> News {
        std::mem::take(&mut self.shared.news.lock())
    }

    /// A new folder is reported before it is watched. This returns once it is, so a walk then misses nothing.
    pub fn catch_up(&self) {
        self.watcher.iter().for_each(|watcher| _ = watcher.watched_paths());
    }
}

impl News {
    fn add(&mut self, root: &Path, filter: &FileFilter, event: &Event) {
        self.has_gap |= event.need_rescan();
        let (signal, may_be_folder) = match event.kind {
            EventKind::Modify(ModifyKind::Name(RenameMode::To)) => (Signal::Renamed, true),
            // Only Linux reports the close.
            EventKind::Create(CreateKind::File) if cfg!(target_os = "linux") => (Signal::Created, true),
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => (Signal::Written, false),
            EventKind::Access(AccessKind::Close(_)) => (Signal::Closed, false),
            _ => (Signal::Unknown, true),
        };
        for key in event.paths.iter().filter_map(|path| path.strip_prefix(root).ok()) {
            let may_count = may_be_folder || filter.by_name(key) != Some(FileVerdict::Other);
            if key.as_os_str().is_empty() || self.changes.len() >= MOST {
                self.has_gap = true;
            } else if may_count && !key.iter().any(is_hidden) {
                self.count += 1;
                let (place, changes) = self.changes.entry(key.into()).or_default();
                *place = self.count;
                changes.add(signal, event.kind);
            }
        }
    }
}

impl Changes {
    fn add(&mut self, signal: Signal, kind: EventKind) {
        match (signal, kind) {
            (Signal::Created, _) => (self.is_new, self.writes) = (true, 0),
            (Signal::Renamed, _) => self.renames += 1,
            (Signal::Closed, _) if self.last != Signal::Closed => self.writes += 1,
            (_, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From))) => {
                self.renames = self.renames.saturating_sub(1)
            }
            _ => {}
        }
        self.last = signal;
    }
}
