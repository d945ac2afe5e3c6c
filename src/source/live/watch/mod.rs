//! The `watch` source: files as they arrive in a folder.

mod arrival;
mod dispose;
mod events;
mod ledger;
mod probe;
mod receipt;
mod tree;
mod waiting;
mod watcher;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use arrival::Arrival;
use ledger::Ledger;
use serde_json::Value;
use tree::Tree;
use watcher::Watcher;

use super::{Inbox, PanicGuard, Producer};
use crate::error::{Result, error};

/// The pause between tries during an outage.
const RETRY: Duration = Duration::from_millis(250);

/// What becomes of a file once it is acknowledged.
#[derive(Clone, PartialEq)]
pub enum After {
    Keep,
    Move(PathBuf),
    Delete,
}

#[derive(Clone)]
pub struct WatchConfig {
    /// Empty where none is given yet.
    pub path: PathBuf,
    pub classes: Vec<String>,
    pub after: After,
    pub settle: Duration,
    pub rescan: Duration,
    pub notify: bool,
    pub retry_for: Duration,
}

pub struct Watch {
    config: WatchConfig,
    ledger: Arc<Ledger>,
}

impl Watch {
    pub fn new(config: WatchConfig) -> Self {
        Self { config, ledger: Arc::default() }
    }
}

impl Producer for Watch {
    fn kind(&self) -> &'static str {
        "watch"
    }

    fn place(&self) -> String {
        self.config.path.display().to_string()
    }

    fn check(&self) -> Result<()> {
        Tree::check(&self.config)
    }

    fn start(&self, inbox: Arc<Inbox>, saved: &Value, _: usize) -> Result<()> {
        self.ledger.restore(saved)?;
        let watcher = Watcher::new(self.config.clone(), Tree::open(&self.config)?, self.ledger.clone())?;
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
}
