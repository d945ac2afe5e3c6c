//! Tells whether an object is still the one that was seen before.

use std::collections::HashMap;

use crc32c::crc32c;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::fault::{Cause, Fault};

/// A hash of something that changes with an object's bytes. Only marks of one kind can be compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    ETag(u32),
    Date(u32),
    /// The ETag and date in a WebDAV listing, which need not be spelt as in the headers.
    Listed(u32),
    /// The CRC of the bytes themselves, where the server gives no ETag or date.
    Content(u32),
}

impl Mark {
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

#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub size: u64,
    pub mark: Option<Mark>,
}

struct Seen {
    first: Version,
    /// The latest mark, which may be of another kind than the first.
    mark: Option<Mark>,
}

/// The objects of one server that have been listed or requested, by the hash of their paths.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<[u8; 16], Seen>>);

impl Versions {
    /// Records what the server says of `path` now, unless that differs from what it said before.
    pub fn check(&self, path: &str, now: Version) -> Result<(), Fault> {
        let key = key(path);
        let mut objects = self.0.lock();
        let seen = objects.entry(key).or_insert(Seen { first: now, mark: now.mark });
        if seen.first.size != now.size {
            return Err(Fault::new(Cause::Changed, "its size has changed since the start"));
        }
        let Some(mark) = now.mark else { return Ok(()) };
        if [seen.first.mark, seen.mark].iter().flatten().any(|earlier| earlier.contradicts(mark)) {
            let what = match mark {
                Mark::ETag(_) => "another ETag",
                Mark::Date(_) | Mark::Listed(_) => "another date",
                Mark::Content(_) => "other bytes",
            };
            return Err(Fault::new(
                Cause::Changed,
                format_args!("it has changed since the start, and has {what}"),
            ));
        }
        seen.mark = Some(mark);
        Ok(())
    }

    pub fn first(&self, path: &str) -> Option<Version> {
        self.0.lock().get(&key(path)).map(|seen| seen.first)
    }
}

/// Smaller than the path, of which there may be many millions.
fn key(path: &str) -> [u8; 16] {
    let digest = Sha256::digest(path);
    std::array::from_fn(|index| digest[index])
}
