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
use ledger::Ledger;
use lock::Turn;
use parking_lot::Mutex;
use serde_json::Value;
use tree::Tree;
use watcher::Watcher;

use super::{PanicGuard, Producer, SampleInbox};
use crate::base::error::{Result, error};
use crate::base::text;
use crate::source::media::FileFilter;

/// The pause between tries during an outage.
const RETRY: Duration = Duration::from_millis(250);

/// A path as a key, which leads back to it.
fn key_of(path: &Path) -> String {
    text::key(path.as_os_str().as_encoded_bytes()).into_owned()
}

/// A path for a message. Whoever may write to the folder chooses the names in it.
fn shown(path: &Path) -> String {
    text::printable(&key_of(path)).into_owned()
}

/// What becomes of a file once it is acknowledged.
#[derive(Clone, PartialEq)]
pub enum AfterAck {
    Keep,
    Move(PathBuf),
    Delete,
}

#[derive(Clone)]
pub struct WatchConfig {
    /// Empty where none is given yet.
    pub path: PathBuf,
    pub classes: Vec<String>,
    pub filter: FileFilter,
    pub after: AfterAck,
    /// The pipeline's `dead_letter`, which is not watched.
    pub dead_letter: Option<PathBuf>,
    pub settle: Duration,
    pub rescan: Duration,
    pub notify: bool,
    pub retry_for: Duration,
}

pub struct Watch {
    config: WatchConfig,
    ledger: Arc<Ledger>,
    turn: Arc<Turn>,
    /// About the files that the last check found.
    notes: Mutex<Vec<String>>,
}

impl Watch {
    pub fn new(config: WatchConfig) -> Self {
        Self { config, ledger: Arc::default(), turn: Arc::default(), notes: Mutex::default() }
    }
}

impl Producer for Watch {
    fn place(&self) -> String {
        self.config.path.display().to_string()
    }

    fn check(&self) -> Result<()> {
        *self.notes.lock() = Tree::check(&self.config)?.notes();
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }

    fn start(&self, inbox: Arc<SampleInbox>, saved: &Value, _: usize) -> Result<()> {
        self.ledger.restore(saved)?;
        let tree = Tree::open(&self.config)?;
        let watcher = Watcher::new(self.config.clone(), tree, self.ledger.clone(), self.turn.clone())?;
        let refused = |cause| error!(Internal, "cannot start a thread to watch {}: {cause}", self.place());
        let run = move || {
            let _guard = PanicGuard(&inbox);
            match tokio::runtime::Builder::new_current_thread().enable_time().build() {
                Ok(runtime) => {
                    runtime.block_on(watcher.run(&inbox)).unwrap_or_else(|outage| inbox.fail(outage))
                }
                Err(cause) => inbox.fail(error!(Internal, "cannot start a timer: {cause}")),
            }
        };
        std::thread::Builder::new().name("feedmill-watch".into()).spawn(run).map(drop).map_err(refused)
    }

    fn save(&self) -> Value {
        self.ledger.save()
    }

    fn finish(&self) {
        self.turn.end();
    }
}
