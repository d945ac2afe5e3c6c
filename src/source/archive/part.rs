//! Byte ranges of open files: images that are read only when their batch is loaded, from a shard or from a spill file.

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::error::{Error, Result, error};
use crate::source::OpenedBytes;

/// What tells one version of a local file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardStamp {
    pub size: u64,
    pub modified: Option<SystemTime>,
}

impl ShardStamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok() }
    }
}

/// An open local shard or spill file.
pub struct OpenFile {
    pub file: File,
    /// A shard's path, and its stamp when it was found. A spill file has neither.
    pub shard: Option<(String, ShardStamp)>,
}

impl OpenFile {
    /// Fails if the shard has changed. A write moves the time of modification before it changes any byte, so a check
    /// that passes after a read shows that the read gave the old bytes.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some((path, original)) = &self.shard else { return Ok(()) };
        let now = ShardStamp::of(&self.file.metadata().map_err(|cause| unreadable(path, &cause))?);
        if now.size != original.size {
            return Err(unreadable(path, &"its size has changed since the start"));
        }
        if now.modified != original.modified {
            return Err(changed(path));
        }
        Ok(())
    }
}

/// Reads a shard in order, and fails once it has changed.
pub struct CheckedReader(pub Arc<OpenFile>);

impl io::Read for CheckedReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = (&self.0.file).read(into)?;
        self.0.check_unchanged().map_err(io::Error::other)?;
        Ok(count)
    }
}

/// A range of bytes in a file, which it keeps open.
#[derive(Clone)]
pub struct FileRange {
    pub file: Arc<OpenFile>,
    pub start: u64,
    pub len: u64,
}

impl FileRange {
    /// The range's bytes, to be read later. The read fails if the shard has changed.
    pub fn open(&self) -> OpenedBytes<'_> {
        let fill = |into: &mut [u8]| {
            let read =
                OpenedBytes::Range { file: &self.file.file, start: self.start, len: self.len }.read(into);
            self.file.check_unchanged().and(read)
        };
        OpenedBytes::Deferred { len: self.len, fill: Box::new(fill) }
    }
}

pub fn changed(path: &str) -> Error {
    unreadable(path, &"it has changed since the start")
}

pub fn unreadable(path: &str, cause: &dyn std::fmt::Display) -> Error {
    error!(Source, "cannot read the shard {path}: {cause}")
        .with_help("it must stay in place and unchanged while the pipeline runs")
}
