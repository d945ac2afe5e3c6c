//! Notifications, reduced to the last one for each path.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, CreateKind, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::tree::is_hidden;
use crate::source::file::is_image;

/// Beyond this many paths, a scan is as cheap.
const MOST: usize = 1 << 16;

/// The last thing that happened to a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Unknown,
    Created,
    /// Its close is still to come.
    Written,
    Closed,
    Renamed,
}

#[derive(Default)]
pub struct News {
    /// By key, each with its place in the order of events.
    pub signals: HashMap<PathBuf, (u64, Signal)>,
    pub has_gap: bool,
    count: u64,
}

#[derive(Default)]
struct Shared {
    news: Mutex<News>,
    arrived: Notify,
}

#[derive(Default)]
pub struct Events {
    shared: Arc<Shared>,
    watcher: Option<RecommendedWatcher>,
    has_warned: bool,
}

impl Events {
    /// Begins anew. Where the system refuses, scans do the work.
    pub fn subscribe(&mut self, root: &Arc<PathBuf>) {
        self.watcher = None;
        let (shared, top) = (self.shared.clone(), root.clone());
        let handler = move |event: notify::Result<Event>| {
            match event {
                Ok(event) => shared.news.lock().add(&top, &event),
                Err(cause) => tracing::warn!("some files in {} wait for a rescan: {cause}", top.display()),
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
            Err(cause) => tracing::warn!("files in {} are found only by rescans: {cause}", root.display()),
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
    fn add(&mut self, root: &Path, event: &Event) {
        self.has_gap |= event.need_rescan();
        let (signal, may_be_folder) = match event.kind {
            // Its two halves come too.
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
            EventKind::Modify(ModifyKind::Name(RenameMode::To)) => (Signal::Renamed, true),
            // Only Linux reports the close.
            EventKind::Create(CreateKind::File) if cfg!(target_os = "linux") => (Signal::Created, true),
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => (Signal::Written, false),
            EventKind::Access(AccessKind::Close(_)) => (Signal::Closed, false),
            _ => (Signal::Unknown, true),
        };
        for key in event.paths.iter().filter_map(|path| path.strip_prefix(root).ok()) {
            if key.as_os_str().is_empty() || self.signals.len() >= MOST {
                self.has_gap = true;
            } else if (may_be_folder || is_image(key)) && !key.iter().any(is_hidden) {
                self.count += 1;
                self.signals.insert(key.into(), (self.count, signal));
            }
        }
    }
}
