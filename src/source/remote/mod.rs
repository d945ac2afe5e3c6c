//! Objects on S3 and HTTP servers, behind calls that block.

mod address;
mod objects;

#[cfg(not(feature = "remote"))]
mod absent;
#[cfg(feature = "remote")]
mod client;
#[cfg(feature = "remote")]
mod download;
#[cfg(feature = "remote")]
mod fault;
#[cfg(feature = "remote")]
mod listing;
#[cfg(feature = "remote")]
mod retry;
#[cfg(feature = "remote")]
mod store;

use std::time::Duration;

#[cfg(not(feature = "remote"))]
pub use absent::Store;
pub use address::{is_url, join, parent, redact, shown};
pub use objects::Objects;
#[cfg(feature = "remote")]
pub use store::Store;

/// `[source.remote]`. It holds no credentials.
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
    pub concurrency: usize,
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
        }
    }
}
