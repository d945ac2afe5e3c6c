//! Statistics, as users read them. All times are in seconds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use crate::control::{DeviceSupervisor, PipelineProgress};
use crate::device::{BackendKind, Priority};
use crate::exec::counters::Counters;
use crate::runtime::budget::Usage;
use crate::stages;
use crate::tensor::Batch;

/// What a pipeline has done, and where its time went. All times are in seconds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// The valid rows that the consumer has taken.
    pub samples: u64,
    /// The batches that the consumer has taken.
    pub batches: u64,
    /// The samples in those batches that were skipped or replaced.
    pub failed: u64,
    /// `failed` by cause: `address`, `unreadable`, `label`, `format`, `too_large`, `damaged`, `operator` or `other`.
    pub failed_by_cause: BTreeMap<&'static str, u64>,
    /// The requests since the start whose callers were told that their deadline had passed.
    pub expired: u64,
    /// The time that these statistics cover.
    pub seconds: f64,
    /// `samples` over `seconds`.
    pub samples_per_second: f64,
    /// `cpu`, or the device's id and name.
    pub device: String,
    /// The four stages, in order.
    pub stages: Vec<StageStatistics>,
    /// The stage in which batches spend the longest, or `consumer` if the consumer hardly waits.
    pub bottleneck: &'static str,
    /// How long the consumer has waited for batches.
    pub consumer_waited: f64,
    /// The batches that are admitted and not yet taken.
    pub in_flight: usize,
    /// The samples of a live source that wait for their batch.
    pub queued: usize,
    /// The samples that wait in a live source itself, where it can tell.
    pub backlog: Option<u64>,
    /// What the sink has stored since the start.
    pub sink: SinkStatistics,
    /// Why the pipeline cannot do its work for now: a stage has stalled, its source or sink is down, or nine in ten of
    /// the recent samples have failed.
    pub not_ready: Option<String>,
    /// The samples that a `stream` has dropped since its start, because the consumer was slow.
    pub dropped: u64,
    /// A stage that has been working for `limits.watchdog` without finishing a batch.
    pub stalled: Option<&'static str>,
    /// How often the device has failed and the batches were to be made again.
    pub device_faults: u64,
    /// Where samples were decoded, prefetched ones included.
    pub decoded: Decoded,
    /// Why the CPU decoded its samples, such as `progressive` or `idle cores`, with their counts.
    pub cpu_reasons: BTreeMap<&'static str, u64>,
    /// Time by kind of work.
    pub times: Times,
    /// What came of the `realtime` setting.
    pub realtime: Priority,
    /// The API through which the device is reached. `None` on the CPU path.
    pub backend: Option<BackendKind>,
    /// The device's side, unless the pipeline runs on the CPU path.
    pub device_times: Option<DeviceStatistics>,
    /// The memory in the pipeline's buffer pools.
    pub memory: MemoryStatistics,
}

impl Statistics {
    /// Adds what an `earlier` pipeline of the same run has counted, and the time that it took.
    #[cfg(feature = "cli")]
    pub(crate) fn add_counts_of(&mut self, earlier: &Self) {
        self.samples += earlier.samples;
        self.batches += earlier.batches;
        self.failed += earlier.failed;
        self.expired += earlier.expired;
        self.dropped += earlier.dropped;
        self.device_faults += earlier.device_faults;
        self.decoded.device += earlier.decoded.device;
        self.decoded.cpu += earlier.decoded.cpu;
        add_each(&mut self.failed_by_cause, &earlier.failed_by_cause);
        add_each(&mut self.cpu_reasons, &earlier.cpu_reasons);
        self.sink.samples += earlier.sink.samples;
        self.sink.commits += earlier.sink.commits;
        self.sink.retries += earlier.sink.retries;

        self.seconds += earlier.seconds;
        self.samples_per_second = self.samples as f64 / self.seconds;
        self.consumer_waited += earlier.consumer_waited;
        self.times.load += earlier.times.load;
        self.times.decode += earlier.times.decode;
        self.times.process += earlier.times.process;
        self.times.convert += earlier.times.convert;
        for (stage, earlier) in self.stages.iter_mut().zip(&earlier.stages) {
            stage.batches += earlier.batches;
            stage.working += earlier.working;
            stage.starved += earlier.starved;
            stage.blocked += earlier.blocked;
        }
        if let (Some(device), Some(earlier)) = (&mut self.device_times, &earlier.device_times) {
            device.jobs += earlier.jobs;
            device.waited += earlier.waited;
            device.transfers += earlier.transfers;
            add_each(&mut device.kernels, &earlier.kernels);
        }
    }
}

#[cfg(feature = "cli")]
fn add_each<K: Ord + Clone, V: Copy + Default + std::ops::AddAssign>(
    sums: &mut BTreeMap<K, V>,
    more: &BTreeMap<K, V>,
) {
    for (key, &value) in more {
        *sums.entry(key.clone()).or_default() += value;
    }
}

/// The work of a pipeline's sink.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SinkStatistics {
    /// The samples that are durable.
    pub samples: u64,
    /// The samples that the sink has taken, and that are not durable yet.
    pub pending: u64,
    /// How often the sink has made what it had taken durable.
    pub commits: u64,
    /// How often it was tried again after an error.
    pub retries: u64,
    /// Whether its last try has failed.
    pub is_down: bool,
}

/// One stage's time. The three states add up to the whole.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StageStatistics {
    /// `loader`, `augment`, `rearrange` or `output`.
    pub name: &'static str,
    /// The batches that the stage has finished.
    pub batches: u64,
    /// With at least one batch in hand.
    pub working: f64,
    /// Waiting for the stage before it.
    pub starved: f64,
    /// Waiting for room after it. For the loader, that is prefetch or memory.
    pub blocked: f64,
}

/// Samples by where they were decoded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Decoded {
    /// On the device.
    pub device: u64,
    /// On the CPU.
    pub cpu: u64,
}

/// Time by kind of work, summed over threads and kernels.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Times {
    /// Reading files and headers, and planning.
    pub load: f64,
    /// Decoding.
    pub decode: f64,
    /// Running the operators.
    pub process: f64,
    /// Writing the outputs.
    pub convert: f64,
}

/// A pipeline's use of its device. Jobs overlap, so the sums can exceed the time that has passed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceStatistics {
    /// The jobs that have run.
    pub jobs: u64,
    /// How much longer the jobs took than their own commands.
    pub waited: f64,
    /// The time of each kernel.
    pub kernels: BTreeMap<&'static str, f64>,
    /// The time of uploads and downloads.
    pub transfers: f64,
}

/// The buffers under the memory limit, whether in use or idle.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryStatistics {
    /// Bytes on the host.
    pub host: u64,
    /// Bytes on the device.
    pub device: u64,
    /// The buffers allocated since the start. It stops rising once shapes are steady.
    pub allocations: u64,
}

/// Reads a pipeline's counters, without keeping its buffers or its device alive.
pub(super) struct StatisticsReader {
    pub counters: Arc<Counters>,
    progress: Arc<PipelineProgress>,
    watchdog: Duration,
    /// When the statistics were last cleared.
    since: Mutex<Instant>,
    /// When the consumer began to wait, if it is waiting.
    waiting_since: Mutex<Option<Instant>>,
}

impl StatisticsReader {
    pub fn new(supervisor: &DeviceSupervisor) -> Self {
        supervisor.shared.counters.clear();
        Self {
            counters: supervisor.shared.counters.clone(),
            progress: supervisor.progress.clone(),
            watchdog: supervisor.shared.config.limits.watchdog,
            since: Mutex::new(Instant::now()),
            waiting_since: Mutex::new(None),
        }
    }

    pub fn clear(&self) {
        self.counters.clear();
        *self.since.lock() = Instant::now();
        if let Some(since) = &mut *self.waiting_since.lock() {
            *since = Instant::now();
        }
    }

    /// Starts timing the consumer's wait, unless it is already waiting.
    pub fn record_wait(&self) {
        self.waiting_since.lock().get_or_insert_with(Instant::now);
    }

    /// Ends the consumer's wait, and counts the batch if it got one.
    pub fn record_delivery(&self, batch: Option<&Batch>) {
        let waited = self.waiting_since.lock().take().map(|since| since.elapsed());
        self.counters.tally.lock().consumer_waited += waited.unwrap_or_default();
        if let Some(batch) = batch {
            self.counters.count_batch(batch);
        }
    }

    /// See [`Statistics::not_ready`].
    fn not_ready(&self, stalled: Option<&str>) -> Option<String> {
        if let Some(cause) = &*self.counters.sink.outage.lock() {
            return Some(format!("the sink is down: {cause}"));
        }
        if let Some(inbox) = self.progress.feed.inbox()
            && let Some(cause) =
                inbox.health.outage.lock().clone().or(inbox.health.fetch_outage.lock().clone())
        {
            return Some(format!("the source is down: {cause}"));
        }
        if let Some(stage) = stalled {
            return Some(format!("the {stage} stage has stalled"));
        }
        let (failed, all) = self.counters.recent.lock().mostly_failed()?;
        Some(format!("{failed} of the last {all} samples have failed"))
    }

    pub fn read(&self) -> Statistics {
        let in_flight = self.progress.in_flight();
        let inbox = self.progress.feed.inbox();
        let queued = inbox.map_or(0, |inbox| inbox.len());
        let counters = &*self.counters;
        let tally = counters.tally.lock().clone();
        let seconds = self.since.lock().elapsed().as_secs_f64();
        let waiting = self.waiting_since.lock().map(|since| since.elapsed()).unwrap_or_default();
        let consumer_waited = (tally.consumer_waited + waiting).as_secs_f64();
        let stages: Vec<_> =
            stages::NAMES.into_iter().zip(counters.stages.iter().map(|clock| clock.read())).collect();
        let slowest = stages.iter().max_by_key(|(_, times)| times.residence.max(times.working));
        let sum = |gauges: &[Box<dyn Fn() -> Usage + Send + Sync>], part: fn(Usage) -> u64| {
            gauges.iter().map(|gauge| part(gauge())).sum::<u64>()
        };
        let stalled = stages.iter().rfind(|(_, times)| times.stuck > self.watchdog).map(|stage| stage.0);
        let not_ready = self.not_ready(stalled);
        let sink = &counters.sink;
        let gauges = counters.gauges.lock();
        Statistics {
            samples: tally.samples,
            batches: tally.batches,
            failed: tally.failed,
            failed_by_cause: tally.failed_by_cause,
            expired: inbox.map_or(0, |inbox| inbox.expired.load(Relaxed)),
            seconds,
            samples_per_second: tally.samples as f64 / seconds.max(f64::MIN_POSITIVE),
            device: gauges.device.as_ref().map_or("cpu", |device| &device.0).into(),
            bottleneck: slowest
                .filter(|_| consumer_waited > 0.1 * seconds)
                .map_or("consumer", |stage| stage.0),
            stages: Vec::from_iter(stages.iter().map(|(name, times)| StageStatistics {
                name,
                batches: times.batches,
                working: times.working.as_secs_f64(),
                starved: times.starved.as_secs_f64(),
                blocked: times.blocked.as_secs_f64(),
            })),
            consumer_waited,
            in_flight,
            queued,
            backlog: inbox.and_then(|inbox| *inbox.health.backlog.lock()),
            sink: SinkStatistics {
                samples: sink.samples.load(Relaxed),
                pending: sink.pending.load(Relaxed),
                commits: sink.commits.load(Relaxed),
                retries: sink.retries.load(Relaxed),
                is_down: sink.outage.lock().is_some(),
            },
            not_ready,
            dropped: inbox.map_or(0, |inbox| inbox.dropped()),
            stalled,
            device_faults: tally.device_faults,
            decoded: Decoded { device: tally.decoded_on_device, cpu: tally.decoded_on_cpu.values().sum() },
            cpu_reasons: tally.decoded_on_cpu,
            times: Times {
                load: counters.load.read().as_secs_f64(),
                decode: counters.decode.read().as_secs_f64(),
                process: counters.process.read().as_secs_f64(),
                convert: counters.convert.read().as_secs_f64(),
            },
            backend: gauges.backend,
            realtime: gauges.device.as_ref().map_or(Priority::Off, |device| device.1),
            device_times: gauges.device.as_ref().map(|_| DeviceStatistics {
                jobs: tally.jobs,
                waited: tally.jobs_waited.as_secs_f64(),
                kernels: tally.kernels.iter().map(|(&name, time)| (name, time.as_secs_f64())).collect(),
                transfers: tally.transfers.as_secs_f64(),
            }),
            memory: MemoryStatistics {
                host: sum(&gauges.host_memory, |usage| usage.held),
                device: sum(&gauges.device_memory, |usage| usage.held),
                allocations: sum(&gauges.host_memory, |usage| usage.allocations)
                    + sum(&gauges.device_memory, |usage| usage.allocations),
            },
        }
    }
}
