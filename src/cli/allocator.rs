//! Tunes the C library's allocator for a pipeline that sets `limits.memory`.

/// Makes large blocks go back to the system when they are freed. Left to itself, glibc keeps blocks of up to 32 MiB in
/// the heap of the thread that allocated them, so each thread that has decoded a video holds a decoder's memory.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only changes a setting, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
