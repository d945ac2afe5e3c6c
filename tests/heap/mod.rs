//! Counts the blocks on Rust's heap, for the whole process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The blocks that exist now.
pub static LIVE: AtomicUsize = AtomicUsize::new(0);
/// The blocks that were ever allocated. One that grows counts again.
pub static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The part of [`ALLOCATED`] that this thread allocated.
    pub static ALLOCATED_HERE: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(1, Relaxed);
        ALLOCATED.fetch_add(1, Relaxed);
        ALLOCATED_HERE.set(ALLOCATED_HERE.get() + 1);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(1, Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}
