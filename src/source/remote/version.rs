//! Tells whether an object is still the one that was seen before.

use std::collections::HashMap;

use crc32c::crc32c;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::fault::{Fault, FaultKind};

/// A hash of something that changes with an object's bytes. Only validators of one kind can be compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Validator {
    ETag(u32),
    Date(u32),
    /// The ETag and date in a WebDAV listing, which need not be spelt as in the headers.
    Listed(u32),
    /// The CRC of the bytes themselves, where the server gives no ETag or date.
    Content(u32),
}

impl Validator {
    /// Listings and proxies differ in the quotes and in the `W/` of a weak ETag.
    pub fn etag(text: &str) -> Option<Self> {
        let tag = text.trim_start_matches("W/").trim_matches('"');
        (!tag.is_empty()).then(|| Self::ETag(crc32c(tag.as_bytes())))
    }

    pub fn date(text: &str) -> Self {
        Self::Date(crc32c(text.as_bytes()))
    }

    pub fn listed(text: &str) -> Self {
        Self::Listed(crc32c(text.as_bytes()))
    }

    fn contradicts(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other) && self != other
    }
}

/// What tells one version of an object from another.
#[derive(Clone, Copy, PartialEq)]
pub struct ObjectVersion {
    pub size: u64,
    pub validator: Option<Validator>,
}

/// What the server has said of one object so far.
struct KnownObject {
    first: ObjectVersion,
    /// The latest validator, which may be of another kind than the first.
    latest: Option<Validator>,
}

/// The objects of one server that have been listed or requested, by the hash of their paths.
#[derive(Default)]
pub struct VersionTable(Mutex<HashMap<[u8; 16], KnownObject>>);

impl VersionTable {
    /// Records what the server says of `path` now, unless that differs from what it said before.
    pub fn check(&self, path: &str, now: ObjectVersion) -> Result<(), Fault> {
        let key = key(path);
        let mut objects = self.0.lock();
        let known = objects.entry(key).or_insert(KnownObject { first: now, latest: now.validator });
        if known.first.size != now.size {
            return Err(Fault::new(FaultKind::Changed, "its size has changed since the start"));
        }
        let Some(validator) = now.validator else { return Ok(()) };
        if [known.first.validator, known.latest]
            .iter()
            .flatten()
            .any(|earlier| earlier.contradicts(validator))
        {
            let what = match validator {
                Validator::ETag(_) => "another ETag",
                Validator::Date(_) | Validator::Listed(_) => "another date",
                Validator::Content(_) => "other bytes",
            };
            return Err(Fault::new(
                FaultKind::Changed,
                format_args!("it has changed since the start, and has {what}"),
            ));
        }
        known.latest = Some(validator);
        Ok(())
    }

    /// The version with which `path` was first seen.
    pub fn first(&self, path: &str) -> Option<ObjectVersion> {
        self.0.lock().get(&key(path)).map(|known| known.first)
    }
}

/// A hash of `path`. It is smaller than the path, of which there may be many millions.
fn key(path: &str) -> [u8; 16] {
    let digest = Sha256::digest(path);
    std::array::from_fn(|index| digest[index])
}
