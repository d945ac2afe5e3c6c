//! The sink of a [`super::Spec`] that is built in code.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::setters::setters;
use super::{Param, slot};
use crate::tree::secrets;

/// Where [`Pipeline::run`](crate::Pipeline::run) stores the batches. A `path` is a folder, or with the feature `remote`
/// an `s3://` URL.
#[derive(Clone)]
#[must_use]
pub struct Sink {
    pub(super) tree: Value,
    /// Kept beside the tree, because it need not be UTF-8.
    pub(super) path: Option<PathBuf>,
}

impl std::fmt::Debug for Sink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Sink({})", secrets::shown(&["sink".into()], &self.tree, |_| &[]))
    }
}

impl Sink {
    /// Shards of tensors.
    pub fn safetensors(path: impl Into<PathBuf>) -> Self {
        Self::folder("safetensors", path.into())
    }

    /// WebDataset shards of JPEG or PNG files, with their labels and fields.
    pub fn tar(path: impl Into<PathBuf>) -> Self {
        Self::folder("tar", path.into())
    }

    /// One JPEG or PNG file for each row, at its key's path.
    pub fn images(path: impl Into<PathBuf>) -> Self {
        Self::folder("images", path.into())
    }

    /// One JetStream message for each row. Needs the feature `nats`.
    pub fn nats(url: &str, subject: &str) -> Self {
        Self { tree: json!({ "kind": "nats", "url": url, "subject": subject }), path: None }
    }

    fn folder(kind: &str, path: PathBuf) -> Self {
        Self { tree: json!({ "kind": kind, "path": path.to_string_lossy() }), path: Some(path) }
    }

    /// Sets any key of `[sink]`, such as `"tls_ca"` or `"remote.timeout"`.
    pub fn with(mut self, key: &str, value: impl Into<Param>) -> Self {
        self.path = self.path.filter(|_| key != "path");
        *key.split('.').fold(&mut self.tree, slot) = value.into().0;
        self
    }

    setters! {
        /// Finishes a shard once it has this many bytes.
        roll_bytes: u64,
        /// Finishes a shard this long after its first sample.
        roll_after: Duration,
        /// Sets how long an outage may last before it ends the run.
        retry_for: Duration,
        /// Clears the files of another finite run, where they would be refused.
        overwrite: bool,
        /// Sets the S3 server.
        remote_endpoint: &str = "remote.endpoint",
        /// Sets the region of the S3 bucket.
        remote_region: &str = "remote.region",
    }
}
