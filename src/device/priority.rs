//! Real-time priority for the scheduler's thread.

use serde::Serialize;

use crate::base::format::keywords;

keywords! {
    /// Whether the device's scheduler thread is to run ahead of all ordinary threads.
    Realtime {
        /// Ask for real-time priority, and go on without it if the system refuses.
        Auto = "auto",
        /// This pipeline does not ask for real-time priority.
        Off = "off",
        /// The pipeline does not start on a device without real-time priority.
        Required = "required",
    }
}

/// What came of a pipeline's [`Realtime`] setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Priority {
    /// Real-time priority was not asked for, or the pipeline runs on the CPU path, which has no scheduler.
    Off,
    /// The scheduler's thread has real-time priority.
    Granted,
    /// The system refused. Work goes on at ordinary priority.
    Denied,
}

/// Raises or restores the calling thread's priority.
#[cfg(target_os = "linux")]
pub fn set(realtime: bool) -> std::io::Result<()> {
    // The lowest real-time level is enough to go ahead of all ordinary threads.
    let (policy, sched_priority) = if realtime { (libc::SCHED_FIFO, 1) } else { (libc::SCHED_OTHER, 0) };
    // Without `SCHED_RESET_ON_FORK`, threads that the driver starts from this one would inherit the priority.
    // The flag stays when the priority goes, because only a privileged thread may clear it.
    // SAFETY: the parameter outlives the call, which changes only this thread's scheduling.
    match unsafe {
        libc::sched_setscheduler(0, policy | libc::SCHED_RESET_ON_FORK, &libc::sched_param { sched_priority })
    } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn set(_realtime: bool) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
