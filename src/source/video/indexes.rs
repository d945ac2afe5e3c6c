//! The indexes that are kept in memory.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::index::VideoIndex;
use crate::base::error::Result;

/// Beyond these bytes, the oldest indexes are dropped.
const MAX_BYTES: usize = 64 << 20;

/// One file's index. The first thread that needs it fills it, while the others wait.
type IndexSlot = Arc<Mutex<Option<Arc<VideoIndex>>>>;

/// Indexes by the number of their file.
#[derive(Default)]
pub struct IndexCache(Mutex<IndexCacheState>);

#[derive(Default)]
struct IndexCacheState {
    slots: HashMap<usize, IndexSlot>,
    /// The indexed files, the oldest first, each with the bytes of its index.
    by_age: VecDeque<(usize, usize)>,
    /// The sum of the bytes in `by_age`.
    bytes: usize,
}

impl IndexCache {
    /// A file's index, from memory or else from `scan`. That is told whether to trust the file's header, which it must not
    /// once the header has led to a false keyframe.
    pub fn get(&self, file: usize, scan: impl FnOnce(bool) -> Result<VideoIndex>) -> Result<Arc<VideoIndex>> {
        let slot = self.0.lock().slots.entry(file).or_default().clone();
        let mut slot = slot.lock();
        if let Some(index) = slot.as_ref().filter(|index| !index.has_false_keyframe.load(Relaxed)) {
            return Ok(index.clone());
        }
        let index = Arc::new(scan(slot.is_none())?);
        if slot.replace(index.clone()).is_none() {
            let IndexCacheState { slots, by_age, bytes } = &mut *self.0.lock();
            *bytes += index.bytes();
            while let Some((oldest, oldest_bytes)) = by_age.pop_front_if(|_| *bytes > MAX_BYTES) {
                slots.remove(&oldest);
                *bytes -= oldest_bytes;
            }
            by_age.push_back((file, index.bytes()));
        }
        Ok(index)
    }
}
