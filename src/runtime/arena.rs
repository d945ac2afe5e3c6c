//! A buffer that several threads fill side by side, each through a slice that it owns.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::budget::Lease;
use super::host::HostBuffer;

/// Slices start at a multiple of this, so that two threads never write to one cache line.
const ALIGNMENT: usize = 64;

/// Hands out each of a buffer's bytes at most once.
pub struct Arena {
    buffer: Lease<HostBuffer>,
    used: AtomicUsize,
    is_full: AtomicBool,
}

impl Arena {
    pub fn new(buffer: Lease<HostBuffer>) -> Arc<Self> {
        Arc::new(Self { buffer, used: AtomicUsize::new(0), is_full: AtomicBool::new(false) })
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// Whether a claim has been refused.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// The next `len` bytes, if there are so many left. Their contents are left over from earlier use.
    pub fn claim(self: &Arc<Self>, len: usize) -> Option<ArenaSlice> {
        let next_start = |start: usize| {
            let end = start.checked_add(len).filter(|&end| end <= self.capacity())?;
            Some(end.next_multiple_of(ALIGNMENT))
        };
        let Ok(start) = self.used.fetch_update(Relaxed, Relaxed, next_start) else {
            self.is_full.store(true, Relaxed);
            return None;
        };
        Some(ArenaSlice { arena: self.clone(), range: start..start + len })
    }

    /// Makes all bytes available again. Panics if a slice or another reference to the arena is left.
    pub fn clear(self: &mut Arc<Self>) {
        let arena = Arc::get_mut(self).expect("nothing uses an arena that is cleared");
        *arena.used.get_mut() = 0;
        *arena.is_full.get_mut() = false;
    }
}

/// Bytes of an [`Arena`] that no other slice has. A slice keeps its arena alive.
pub struct ArenaSlice {
    arena: Arc<Arena>,
    range: Range<usize>,
}

impl ArenaSlice {
    /// Takes the first `len` bytes away, as a slice of their own.
    pub fn split_off_front(&mut self, len: usize) -> Self {
        assert!(len <= self.range.len(), "{len} bytes are not within {:?}", self.range);
        let start = self.range.start;
        self.range.start += len;
        Self { arena: self.arena.clone(), range: start..start + len }
    }
}

impl Deref for ArenaSlice {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: only this slice has the range, and it is not borrowed mutably.
        unsafe { self.arena.buffer.get(self.range.clone()) }
    }
}

impl AsRef<[u8]> for ArenaSlice {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl DerefMut for ArenaSlice {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: only this slice has the range, and it is borrowed mutably.
        unsafe { self.arena.buffer.get_mut(self.range.clone()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::budget::Budget;
    use crate::runtime::host::HostAllocator;

    #[test]
    fn slices_do_not_overlap_and_a_cleared_arena_is_whole_again() {
        let mut arena =
            Arena::new(pollster::block_on(Budget::new(4096).lease(&HostAllocator, 4096)).unwrap());
        let mut first = arena.claim(1).unwrap();
        let mut rest = arena.claim(4032).unwrap();
        let mut second = rest.split_off_front(32);
        first.fill(1);
        second.fill(2);
        rest.fill(3);
        assert_eq!((&*first, &*second, &*rest), (&[1][..], &[2; 32][..], &[3; 4000][..]));
        assert!(!arena.is_full() && arena.claim(1).is_none() && arena.is_full());
        drop((first, second, rest));
        arena.clear();
        assert!(!arena.is_full() && arena.claim(4096).is_some());
    }
}
