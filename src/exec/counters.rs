//! What the stages count as they go.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::device::{FRAME_KERNEL, MASK_KERNEL};
use crate::base::error::FailureCause;
use crate::device::{BackendKind, Device, DeviceInfo, JobReport, Priority, SchedulerClient};
use crate::memory::budgets::MemoryBudgets;
use crate::runtime::budget::{Budget, Usage};
use crate::runtime::clock::{StageClock, TimeSum};
use crate::steps::BuiltIn;
use crate::store::SinkHealth;

/// A pipeline's times and totals, from which its statistics are made.
#[derive(Default)]
pub struct Counters {
    pub stages: [Arc<StageClock>; 4],
    pub load: TimeSum,
    pub decode: TimeSum,
    pub process: TimeSum,
    pub convert: TimeSum,
    pub tally: Mutex<Tally>,
    pub gauges: Mutex<Gauges>,
    pub sink: Arc<SinkHealth>,
    pub recent: Mutex<RecentSamples>,
    /// The failures since the monitor last looked.
    recent_failures: AtomicU64,
}

/// Reads how much of one budget is in use.
type Gauge = Box<dyn Fn() -> Usage + Send + Sync>;

/// The pipeline's current device and memory gauges. It keeps neither the buffers nor the device alive.
#[derive(Default)]
pub struct Gauges {
    /// The device's id and name, and the priority that `realtime` obtained.
    pub device: Option<(String, Priority)>,
    pub backend: Option<BackendKind>,
    /// Gives the device for as long as it is open.
    pub open: Option<Box<dyn Fn() -> Option<Device> + Send + Sync>>,
    pub host_memory: Vec<Gauge>,
    pub device_memory: Vec<Gauge>,
}

impl Gauges {
    pub fn new(budgets: &MemoryBudgets, client: Option<&SchedulerClient>) -> Self {
        let gauge = |budget: &Budget| Box::new(budget.gauge()) as Gauge;
        let name = |info: &DeviceInfo| format!("{} ({})", info.id, info.name);
        Self {
            device: client.map(|client| (name(client.device().info()), client.priority())),
            backend: client.map(|client| client.device().backend_kind()),
            open: client.map(|client| Box::new(client.device().downgrade()) as _),
            host_memory: budgets.on_host().map(gauge).into(),
            device_memory: budgets.on_device().map(gauge).into(),
        }
    }
}

/// The totals that are updated once for each batch or device job.
#[derive(Clone, Default)]
pub struct Tally {
    pub batches: u64,
    pub samples: u64,
    pub failed: u64,
    /// The number of failed samples, for each cause.
    pub failed_by_cause: BTreeMap<&'static str, u64>,
    pub consumer_waited: Duration,
    /// The number of samples decoded on the CPU, for each reason.
    pub decoded_on_cpu: BTreeMap<&'static str, u64>,
    pub decoded_on_device: u64,
    pub device_faults: u64,
    pub jobs: u64,
    pub jobs_waited: Duration,
    pub kernels: BTreeMap<&'static str, Duration>,
    pub transfers: Duration,
}

/// For each of the last samples of the stream, when it was done and whether it failed.
#[derive(Default)]
pub struct RecentSamples(VecDeque<(Instant, bool)>);

impl RecentSamples {
    const COUNT: usize = 100;
    /// Older samples do not count, so that a pipeline which has been idle since is ready again.
    const MAX_AGE: Duration = Duration::from_secs(300);
    /// Fewer samples than this say nothing.
    const MIN_COUNT: usize = 10;

    pub fn add(&mut self, has_failed: impl ExactSizeIterator<Item = bool>) {
        let now = Instant::now();
        let older = has_failed.len().saturating_sub(Self::COUNT);
        self.0.extend(has_failed.skip(older).map(|has_failed| (now, has_failed)));
        self.0.drain(..self.0.len().saturating_sub(Self::COUNT));
    }

    /// The number that failed and the number of all, if nine in ten or more failed.
    pub fn mostly_failed(&self) -> Option<(usize, usize)> {
        let recent = || self.0.iter().filter(|(time, _)| time.elapsed() < Self::MAX_AGE);
        let all = recent().count();
        let failed = recent().filter(|(_, has_failed)| *has_failed).count();
        (all >= Self::MIN_COUNT && 10 * failed >= 9 * all).then_some((failed, all))
    }
}

/// The most failures that are logged one by one between two checks by the monitor.
const LOGGED_FAILURES: u64 = 20;

impl Counters {
    /// Logs a sample's failure, unless [`LOGGED_FAILURES`] have come since the monitor's last check.
    pub fn log_failure(&self, failure: &crate::base::error::Error) {
        if self.recent_failures.fetch_add(1, Relaxed) < LOGGED_FAILURES {
            tracing::warn!("{}", failure.message());
        }
    }

    /// Logs how many failures went unlogged since the last call, and resets that count.
    pub fn log_flood(&self) {
        if let more @ 1.. = self.recent_failures.swap(0, Relaxed).saturating_sub(LOGGED_FAILURES) {
            tracing::warn!("{more} more samples failed; their batches list them");
        }
    }

    pub fn count_batch(&self, batch: &crate::tensor::Batch) {
        let mut tally = self.tally.lock();
        tally.batches += 1;
        tally.samples += batch.samples as u64;
        tally.failed += batch.failures.len() as u64;
        for failure in &batch.failures {
            *tally.failed_by_cause.entry(FailureCause::word(failure.cause)).or_default() += 1;
        }
    }

    /// Counts a sample that the CPU has decoded, and why it did.
    pub fn count_cpu_decode(&self, reason: &'static str) {
        *self.tally.lock().decoded_on_cpu.entry(reason).or_default() += 1;
    }

    /// Counts a device's job, and adds the time of each kernel to decoding, processing or converting.
    pub fn count_job(&self, report: &JobReport) {
        let mut tally = self.tally.lock();
        tally.jobs += 1;
        tally.jobs_waited += report.waited;
        for timing in &report.timings {
            let micros = |time: Duration| time.as_secs_f64() * 1e6;
            tracing::trace!(target: "feedmill::device", command = timing.name, queue = report.lane, began_us_ago = micros(timing.start.elapsed()), us = micros(timing.duration));
            if timing.is_kernel {
                *tally.kernels.entry(timing.name).or_default() += timing.duration;
                let sum = match timing.name {
                    "pack" => &self.convert,
                    "custom" | FRAME_KERNEL | MASK_KERNEL => &self.process,
                    name if BuiltIn::KERNELS.iter().any(|kernel| kernel.name == name) => &self.process,
                    _ => &self.decode,
                };
                sum.add(timing.duration);
            } else {
                tally.transfers += timing.duration;
            }
        }
    }

    pub fn clear(&self) {
        for clock in &self.stages {
            clock.clear();
        }
        for sum in [&self.load, &self.decode, &self.process, &self.convert] {
            sum.clear();
        }
        *self.tally.lock() = Tally::default();
    }
}
