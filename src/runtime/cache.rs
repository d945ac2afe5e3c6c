//! The folder and the file names of the cache on disk.

use std::path::PathBuf;
use std::sync::Once;

use sha2::{Digest, Sha256};

/// `FEEDMILL_CACHE_DIR`, or else `feedmill` in the user's cache folder. With `None`, nothing is cached.
pub fn folder() -> Option<PathBuf> {
    let configured = std::env::var_os("FEEDMILL_CACHE_DIR").filter(|folder| !folder.is_empty());
    let is_url = configured.as_ref().is_some_and(|folder| folder.to_string_lossy().contains("://"));
    if is_url {
        static WARNED: Once = Once::new();
        WARNED
            .call_once(|| tracing::warn!("FEEDMILL_CACHE_DIR is a URL, and no folder, so nothing is cached"));
        return None;
    }
    configured.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("feedmill")))
}

/// A hash of all the parts, as 24 hexadecimal digits.
pub fn digest(parts: impl IntoIterator<Item = String>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part + "\0")).finalize();
    hex::encode(&hash[..12])
}
