//! Ctrl-C, SIGTERM and SIGHUP. The first signal is recorded for the command to act on, and a second ends the process.
//! In a live run, SIGHUP asks for a reload instead.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, UNIX_EPOCH};

/// How often a waiting command looks for a signal, since a handler may not wake a thread.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Signals this close together count as one: `timeout` sends one to the process, and another to its group.
const ONE_SIGNAL_MILLISECONDS: u64 = 500;

/// When the first signal came, in milliseconds since 1970, or 0 before it.
static FIRST_SIGNAL_TIME: AtomicU64 = AtomicU64::new(0);
/// The exit status for the first signal, or 0 before it.
static STATUS: AtomicU8 = AtomicU8::new(0);

/// Whether SIGHUP asks for a reload.
static HANGUP_RELOADS: AtomicBool = AtomicBool::new(false);
static IS_RELOAD_ASKED: AtomicBool = AtomicBool::new(false);

/// Makes SIGHUP ask for a reload. Call it before [`catch`].
pub fn reload_on_hangup() {
    HANGUP_RELOADS.store(true, SeqCst);
}

/// Whether a reload has been asked for since the last call.
pub fn take_reload() -> bool {
    IS_RELOAD_ASKED.swap(false, SeqCst)
}

/// Once a signal has come, the status with which shells report it: 128 plus its number.
pub fn status() -> Option<u8> {
    Some(STATUS.load(SeqCst)).filter(|&status| status != 0)
}

extern "C" fn on_signal(number: std::ffi::c_int) {
    #[cfg(unix)]
    if number == libc::SIGHUP && HANGUP_RELOADS.load(SeqCst) {
        return IS_RELOAD_ASKED.store(true, SeqCst);
    }
    let status = 128 + number as u8;
    let now = UNIX_EPOCH.elapsed().map_or(1, |time| time.as_millis() as u64);
    match FIRST_SIGNAL_TIME.compare_exchange(0, now, SeqCst, SeqCst) {
        Ok(_) => STATUS.store(status, SeqCst),
        Err(first) if now.abs_diff(first) < ONE_SIGNAL_MILLISECONDS => {}
        Err(_) => exit_at_once(status),
    }
}

/// Installs the handlers. From then on, the caller must check [`status`] whenever it waits.
pub fn catch() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(install);
}

#[cfg(unix)]
fn install() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only reads the clock, sets atomics and calls `_exit`, which are all async-signal-safe.
        let previous = unsafe { libc::signal(number, on_signal as *const () as libc::sighandler_t) };
        // A command that was started by `nohup` is meant to outlive its terminal.
        if number == libc::SIGHUP && previous == libc::SIG_IGN && !HANGUP_RELOADS.load(SeqCst) {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { libc::signal(number, libc::SIG_IGN) };
        }
    }
}

#[cfg(not(unix))]
fn install() {
    const SIGINT: std::ffi::c_int = 2;
    if let Err(cause) = ctrlc::set_handler(|| on_signal(SIGINT)) {
        tracing::warn!("Ctrl-C will not stop the run cleanly: {cause}");
    }
}

/// Ends the process without the exit handlers of drivers, which may still be at work on other threads.
pub fn exit_at_once(status: u8) -> ! {
    #[cfg(unix)]
    // SAFETY: `_exit` may be called at any time.
    unsafe {
        libc::_exit(status.into())
    }
    #[cfg(not(unix))]
    std::process::exit(status.into())
}

/// A waker that unparks a thread, and tells a wake-up from a timeout.
struct Unparker {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.thread.unpark();
    }
}

/// Blocks until `future` is ready, or returns `None` once `gives_up` returns true. `gives_up` is called before the
/// future is first polled, and then at least every [`POLL_INTERVAL`].
pub fn block_on_unless<F: Future>(
    mut future: Pin<&mut F>,
    mut gives_up: impl FnMut() -> bool,
) -> Option<F::Output> {
    let unparker = Arc::new(Unparker { thread: std::thread::current(), is_woken: true.into() });
    let waker = Waker::from(unparker.clone());
    while !gives_up() {
        if !unparker.is_woken.swap(false, SeqCst) {
            std::thread::park_timeout(POLL_INTERVAL);
        } else if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
    }
    None
}
