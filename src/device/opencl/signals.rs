//! Keeps a driver from taking over the program's signals.
//!
//! Loading PoCL has LLVM install a handler for them, which ends the process. Tokio calls the handler that it
//! finds before its own, so a service would die of the Ctrl-C that it means to handle.

/// Runs `load`, and then undoes what LLVM did meanwhile. A handler that the program sets in that time stays.
#[cfg(unix)]
pub fn with_handlers_kept<T>(load: impl FnOnce() -> T) -> T {
    use std::ptr::{null, null_mut};

    let action = |signal| {
        // SAFETY: zeros are a valid action, and the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &raw mut action);
            action
        }
    };
    let is_in_llvm = |handler: libc::sighandler_t| {
        // SAFETY: `dladdr` takes any address, and names a loaded library with a C string.
        unsafe {
            let mut symbol: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(handler as *const _, &raw mut symbol) != 0
                && !symbol.dli_fname.is_null()
                && std::ffi::CStr::from_ptr(symbol.dli_fname).to_string_lossy().contains("libLLVM")
        }
    };
    let before = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2]
        .map(|signal| (signal, action(signal)));
    let loaded = load();
    for (signal, before) in before.iter().filter(|(signal, before)| {
        is_in_llvm(action(*signal).sa_sigaction) && !is_in_llvm(before.sa_sigaction)
    }) {
        // SAFETY: this is the action that the signal had.
        unsafe { libc::sigaction(*signal, before, null_mut()) };
    }
    loaded
}

#[cfg(not(unix))]
pub fn with_handlers_kept<T>(load: impl FnOnce() -> T) -> T {
    load()
}
