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

/// A hash that identifies one version of one file. Checkpoints store it, so its recipe must not change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionStamp(pub u64);

impl VersionStamp {
    pub fn new(key: &Path, file: &Metadata) -> Self {
        let nanos = |time: std::io::Result<SystemTime>| {
            let since = time.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH);
            since.unwrap_or_else(|before| before.duration()).as_nanos() as u64
        };
        // Inodes are reused, but not with the same time of creation. The inode's ctime would count a `chmod` too.
        let parts = [file.len(), nanos(file.modified()), nanos(file.created()), probe::identity(file).1];
        let hash = Sha256::new().chain_update(parts.map(u64::to_le_bytes).as_flattened());
        let hash = hash.chain_update(key.as_os_str().as_encoded_bytes()).finalize();
        Self(u64::from_le_bytes(std::array::from_fn(|index| hash[index])))
    }
}

/// Writes a stamp as checkpoints have it: sixteen hexadecimal digits.
impl fmt::Display for VersionStamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Why a version of a file is not offered again.
#[derive(Clone, Copy, PartialEq)]
pub enum FileStatus {
    /// The file has been offered and is not done. It comes again after a restart.
    Offered,
    /// The file is acknowledged, and checkpoints list it.
    Done,
    /// The file has no extension, and its content is no image.
    NoSample,
}

/// The status of each version of a file that the watcher has dealt with.
#[derive(Default)]
pub struct FileLedger(pub Mutex<BTreeMap<VersionStamp, FileStatus>>);

impl FileLedger {
    pub fn get(&self, stamp: VersionStamp) -> Option<FileStatus> {
        self.0.lock().get(&stamp).copied()
    }

    pub fn set(&self, stamp: VersionStamp, status: FileStatus) {
        self.0.lock().insert(stamp, status);
    }

    pub fn forget(&self, stamp: VersionStamp) {
        self.0.lock().remove(&stamp);
    }

    /// The stamps of the files that are done, joined into one text for a checkpoint.
    pub fn save(&self) -> Value {
        let mut text = String::new();
        for (stamp, _) in self.0.lock().iter().filter(|(_, status)| **status == FileStatus::Done) {
            _ = write!(text, "{stamp}");
        }
        json!({ "done": text })
    }

    /// Replaces the ledger's contents with what [`FileLedger::save`] gave. Null stands for no files.
    pub fn restore(&self, saved: &Value) -> Result<()> {
        let entry = |text: &str, offset: usize| u64::from_str_radix(text.get(offset..offset + 16)?, 16).ok();
        let entries = |text: &str| {
            (0..text.len())
                .step_by(16)
                .map(|offset| Some((VersionStamp(entry(text, offset)?), FileStatus::Done)))
                .collect()
        };
        let text = if saved.is_null() { Some("") } else { saved["done"].as_str() };
        *self.0.lock() = text.and_then(entries).ok_or_else(|| {
            error!(Spec, "the checkpoint's list of files is damaged").with_help("remove it to start afresh")
        })?;
        Ok(())
    }
}
