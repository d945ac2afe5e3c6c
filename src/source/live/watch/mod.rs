//! The `watch` source: files as they arrive in a folder.

mod arrival;
mod dispose;
mod events;
mod ledger;
mod lock;
mod probe;
mod receipt;
mod tree;
mod waiting;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use arrival::WatchedFile;
use ledger::FileLedger;
use lock::LockHolder;
use parking_lot::Mutex;
use serde_json::Value;
use tree::WatchedFolder;
use watcher::Watcher;

use super::{Inbox, LiveSource, PanicGuard};
use crate::base::error::{Result, error};
use crate::base::text;
use crate::source::media::FileFilter;

/// The pause between tries during an outage.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A path as a sample's key, from which the path can be recovered.
fn key_of(path: &Path) -> String {
    text::key(path.as_os_str().as_encoded_bytes()).into_owned()
}

/// A path made safe for a message, since whoever may write to the folder chooses the names in it.
fn printable_path(path: &Path) -> String {
    text::printable(&key_of(path)).into_owned()
}

/// What becomes of a file once it is acknowledged.
#[derive(Clone, PartialEq)]
pub enum AfterAck {
    Keep,
    Move(PathBuf),
    Delete,
}

/// The keys of a `watch` source.
#[derive(Clone)]
pub struct WatchConfig {
    /// The folder to watch. Empty where none is given yet.
    pub path: PathBuf,
    pub classes: Vec<String>,
    pub filter: FileFilter,
    pub after: AfterAck,
    /// The pipeline's `dead_letter`, which is not watched.
    pub dead_letter: Option<PathBuf>,
    /// How long a file must stay unchanged to count as complete, where nothing else shows that it is.
    pub settle: Duration,
    /// The time between two scans of the whole folder.
    pub rescan: Duration,
    /// Whether to use the file system's notifications as well as scans.
    pub notify: bool,
    /// How long an outage of the folder may last.
    pub retry_for: Duration,
}

/// A `watch` source.
pub struct Watch {
    config: WatchConfig,
    ledger: Arc<FileLedger>,
    lock_holder: Arc<LockHolder>,
    /// The summary's notes about the files that the last check found.
    notes: Mutex<Vec<String>>,
}

impl Watch {
    pub fn new(config: WatchConfig) -> Self {
        Self { config, ledger: Arc::default(), lock_holder: Arc::default(), notes: Mutex::default() }
    }
}

impl LiveSource for Watch {
    fn location(&self) -> String {
        self.config.path.display().to_string()
    }

    fn check(&self) -> Result<()> {
        *self.notes.lock() = WatchedFolder::check(&self.config)?.notes();
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        self.ledger.restore(inbox.saved())?;
        let inbox = inbox.queue;
        let tree = WatchedFolder::open(&self.config)?;
        let watcher = Watcher::new(self.config.clone(), tree, self.ledger.clone(), self.lock_holder.clone())?;
        let spawn_failed =
            |cause| error!(Internal, "cannot start a thread to watch {}: {cause}", self.location());
        let run = move || {
            let _guard = PanicGuard(&inbox);
            match tokio::runtime::Builder::new_current_thread().enable_time().build() {
                Ok(runtime) => {
                    runtime.block_on(watcher.run(&inbox)).unwrap_or_else(|outage| inbox.fail(outage))
                }
                Err(cause) => inbox.fail(error!(Internal, "cannot start a timer: {cause}")),
            }
        };
        std::thread::Builder::new().name("feedmill-watch".into()).spawn(run).map(drop).map_err(spawn_failed)
    }

    fn save(&self) -> Value {
        self.ledger.save()
    }

    fn finish(&self) {
        self.lock_holder.release();
    }
}
