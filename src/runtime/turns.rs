//! Asks the kernel's scheduler for short time slices.

/// Asks for short time slices for the calling thread.
///
/// This is for threads that work in brief bursts and should start them at once, although the pool keeps
/// every core busy. From Linux 6.12 on, a thread with shorter slices takes over a core when it wakes. That
/// needs no privilege and wins no more CPU time in all. Threads started afterwards inherit the setting.
pub fn prefer_short_turns() {
    #[cfg(target_os = "linux")]
    // SAFETY: the attributes are plain numbers, outlive both calls, and concern only this thread.
    unsafe {
        const SHORTEST_NANOSECONDS: u64 = 100_000;
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let status =
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0);
        if status == 0 && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = SHORTEST_NANOSECONDS;
            // Only a hint: older kernels ignore it.
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
