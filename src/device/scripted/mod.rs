//! A back end for tests. It computes nothing. A test tells it which job to stall, fail or lose, and it records every
//! buffer that is freed or reused while a job still has it.

mod backend;
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::job::DeviceCommand;
use super::{DeviceInfo, DeviceKind};

/// A test that waits this long for the device has hung.
const HANG_TIMEOUT: Duration = Duration::from_secs(120);

/// A [`DeviceCommand`] without its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    Upload,
    Download,
    Copy,
    Launch,
    Map,
    Unmap,
}

impl CommandKind {
    fn of(command: &DeviceCommand) -> Self {
        match command {
            DeviceCommand::Upload(_) => Self::Upload,
            DeviceCommand::Download(_) => Self::Download,
            DeviceCommand::Copy { .. } => Self::Copy,
            DeviceCommand::Launch(_) => Self::Launch,
            DeviceCommand::Map(_) => Self::Map,
            DeviceCommand::Unmap { .. } => Self::Unmap,
        }
    }
}

/// What goes wrong with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedFault {
    /// The job runs until [`Script::resume`].
    Stall,
    /// The job ends with a fault of the device.
    Fail,
    /// The job ends because the device is full.
    RunOutOfMemory,
    /// The driver loses track of the job, so the job keeps its buffers for ever.
    Lose,
}

/// A test's handle on one scripted device.
#[derive(Clone, Debug, Default)]
pub struct Script(Arc<(Mutex<DeviceLedger>, Condvar)>);

/// What a scripted device is to do, and what has happened on it.
#[derive(Debug, Default)]
pub struct DeviceLedger {
    /// The fault that is still to come: which command meets it, and how many jobs with such a command pass first.
    planned: Option<(InjectedFault, CommandKind, usize)>,
    /// Whether the planned fault has met its job.
    pub has_happened: bool,
    is_resumed: bool,
    /// The contexts that have been created.
    pub contexts: usize,
    /// The buffers that exist, by their handles.
    buffers: HashMap<usize, BufferRecord>,
    last_handle: usize,
    /// The names of the threads that have allocated buffers other than constants.
    pub allocating_threads: Vec<String>,
    /// A message for each buffer that was freed or reused while a job had it, or used after it was freed.
    pub violations: Vec<String>,
}

/// A buffer that exists on the scripted device.
#[derive(Debug)]
struct BufferRecord {
    /// The memory of a pinned buffer.
    host: Vec<u64>,
    /// Whether jobs may share it.
    is_constant: bool,
    /// The jobs that name it and have not ended.
    jobs: usize,
}

impl DeviceLedger {
    /// The number of buffers that exist.
    pub fn buffers(&self) -> usize {
        self.buffers.len()
    }

    /// The number of buffers that a job still has.
    pub fn buffers_in_use(&self) -> usize {
        self.buffers.values().filter(|buffer| buffer.jobs > 0).count()
    }
}

impl Script {
    /// A device on which the `injected` fault befalls one job with a command of this `kind`, after `spared` such jobs.
    pub fn with(injected: InjectedFault, kind: CommandKind, spared: usize) -> Self {
        let script = Self::default();
        script.update(|ledger| ledger.planned = Some((injected, kind, spared)));
        script
    }

    pub fn device(&self) -> DeviceInfo {
        DeviceInfo {
            id: "scripted".into(),
            gpu: None,
            name: "the scripted device".into(),
            kind: DeviceKind::Gpu,
            vendor: String::new(),
            platform: String::new(),
            driver: String::new(),
            version: String::new(),
            integrated: false,
            pci: None,
            uuid: None,
            compute_units: 1,
            global_memory: 1 << 32,
            max_allocation: 1 << 30,
            local_memory: 48 << 10,
            max_work_group_size: 256,
            extensions: Vec::new(),
            adapter: Arc::new(self.clone()),
            open_video: None,
        }
    }

    /// Lets a stalled job complete.
    pub fn resume(&self) {
        self.update(|ledger| ledger.is_resumed = true);
    }

    pub fn ledger(&self) -> MutexGuard<'_, DeviceLedger> {
        self.0.0.lock().unwrap()
    }

    /// Blocks until `condition` holds.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&DeviceLedger) -> bool) {
        let (ledger, wait) =
            self.0.1.wait_timeout_while(self.ledger(), HANG_TIMEOUT, |ledger| !condition(ledger)).unwrap();
        drop(ledger);
        assert!(!wait.timed_out(), "the scripted device never reached that state");
    }

    /// Changes the ledger, and wakes the tests that wait on it.
    fn update<T>(&self, change: impl FnOnce(&mut DeviceLedger) -> T) -> T {
        let outcome = change(&mut self.ledger());
        self.0.1.notify_all();
        outcome
    }
}
