//! The files that are not to be offered again.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::fs::Metadata;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::probe;
use crate::base::error::{Result, error};

/// Stands for one version of one file. Checkpoints store it, so its recipe must not change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn new(key: &Path, file: &Metadata) -> Self {
        let nanos = |time: std::io::Result<SystemTime>| {
            let since = time.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH);
            since.unwrap_or_else(|before| before.duration()).as_nanos() as u64
        };
        // Inodes are reused, but not with the same birth. The time of change would count a `chmod` too.
        let parts = [file.len(), nanos(file.modified()), nanos(file.created()), probe::identity(file).1];
        let hash = Sha256::new().chain_update(parts.map(u64::to_le_bytes).as_flattened());
        let hash = hash.chain_update(key.as_os_str().as_encoded_bytes()).finalize();
        Self(u64::from_le_bytes(std::array::from_fn(|at| hash[at])))
    }
}

/// As checkpoints have it: sixteen hexadecimal digits.
impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// It comes again after a restart.
    Offered,
    /// It is acknowledged, and checkpoints hold it.
    Done,
    /// It has no extension, and its content is no image.
    NoSample,
}

#[derive(Default)]
pub struct Ledger(pub Mutex<BTreeMap<Stamp, Mark>>);

impl Ledger {
    pub fn get(&self, stamp: Stamp) -> Option<Mark> {
        self.0.lock().get(&stamp).copied()
    }

    pub fn mark(&self, stamp: Stamp, mark: Mark) {
        self.0.lock().insert(stamp, mark);
    }

    pub fn forget(&self, stamp: Stamp) {
        self.0.lock().remove(&stamp);
    }

    pub fn save(&self) -> Value {
        let mut text = String::new();
        for (stamp, _) in self.0.lock().iter().filter(|(_, mark)| **mark == Mark::Done) {
            _ = write!(text, "{stamp}");
        }
        json!({ "done": text })
    }

    pub fn restore(&self, saved: &Value) -> Result<()> {
        let entry = |text: &str, at: usize| u64::from_str_radix(text.get(at..at + 16)?, 16).ok();
        let entries = |text: &str| {
            (0..text.len()).step_by(16).map(|at| Some((Stamp(entry(text, at)?), Mark::Done))).collect()
        };
        let text = if saved.is_null() { Some("") } else { saved["done"].as_str() };
        *self.0.lock() = text.and_then(entries).ok_or_else(|| {
            error!(Spec, "the checkpoint's list of files is damaged").with_help("remove it to start afresh")
        })?;
        Ok(())
    }
}
