//! Objects on S3, HTTP servers and Hugging Face's hub, behind calls that block.

mod address;
mod allowed;
mod objects;

#[cfg(not(feature = "remote"))]
mod absent;
#[cfg(feature = "remote")]
mod bucket;
#[cfg(feature = "remote")]
mod client;
#[cfg(feature = "remote")]
mod download;
#[cfg(feature = "remote")]
mod fault;
#[cfg(feature = "remote")]
mod fetch;
#[cfg(feature = "remote")]
mod headers;
#[cfg(feature = "remote")]
mod hub;
#[cfg(feature = "remote")]
mod listing;
#[cfg(feature = "remote")]
mod profile;
#[cfg(feature = "remote")]
mod retry;
#[cfg(feature = "remote")]
mod server;
#[cfg(feature = "remote")]
mod signer;
#[cfg(feature = "remote")]
mod site;
#[cfg(feature = "remote")]
mod store;
#[cfg(feature = "remote")]
mod threads;
#[cfg(feature = "remote")]
mod transfer;
#[cfg(feature = "remote")]
mod upload;
#[cfg(feature = "remote")]
mod version;

use std::time::Duration;

use tokio_util::sync::CancellationToken;

#[cfg(not(feature = "remote"))]
pub use absent::Store;
pub use address::{is_url, join, parent};
pub use allowed::AllowedUrls;
pub use objects::RemoteObjects;
#[cfg(feature = "remote")]
pub use store::Store;

pub use crate::base::redact::{redact, shown};

/// What to do where a file that is to be stored exists already.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    Replace,
    Keep,
}

/// What one download holds in the buffers of its connection, with nothing read ahead.
pub const MIN_DOWNLOAD_BYTES: u64 = 1 << 20;

/// `[source.remote]` or `[sink.remote]`. It holds no credentials.
#[derive(Clone)]
#[cfg_attr(not(feature = "remote"), expect(dead_code))]
pub struct RemoteConfig {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub anonymous: bool,
    /// The environment variable that holds a bearer token.
    pub token_env: Option<String>,
    /// The longest wait for an answer, or for its next bytes.
    pub timeout: Duration,
    /// How long a request is tried again while it makes no progress.
    pub retry_for: Duration,
    /// How many images are requested at once.
    pub concurrency: usize,
    /// Ends every request that is made with these settings.
    pub stop: CancellationToken,
}

impl RemoteConfig {
    /// These settings, with no more images requested at once than `memory` has room for.
    pub fn within(&self, memory: Option<u64>) -> Self {
        let room = memory.map_or(u64::MAX, |bytes| (bytes / MIN_DOWNLOAD_BYTES).max(1));
        Self { concurrency: room.min(self.concurrency as u64) as usize, ..self.clone() }
    }
}

impl Default for RemoteConfig {
    fn default() -> Self {
        Self {
            endpoint: None,
            region: None,
            anonymous: false,
            token_env: None,
            timeout: Duration::from_secs(30),
            retry_for: Duration::from_secs(120),
            concurrency: 64,
            stop: CancellationToken::new(),
        }
    }
}
