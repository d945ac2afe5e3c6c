//! Holds the executor that new batches run on, and replaces it after a device fault.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::compiled::CompiledGraph;
use super::{PipelineProgress, Setup, When};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::data::position::Position;
use crate::device::{DeviceChoice, DeviceInfo, driver_advice};
use crate::exec::{Executor, ExecutorShared};
use crate::memory::budgets::MemoryBudgets;
use crate::spec::OnDeviceFault;

/// The wait before the second fresh context in a row. The first has none, and each later one twice the last.
const PAUSE: Duration = Duration::from_millis(250);

/// Owns a pipeline's executor.
pub struct DeviceSupervisor {
    pub shared: Arc<ExecutorShared>,
    pub progress: Arc<PipelineProgress>,
    /// `None` while a new executor is being opened, and an error once that has been given up.
    executor: watch::Sender<Option<Result<Arc<Executor>>>>,
    /// The number of fresh contexts since a batch was last delivered, and the consumer's position when the last was
    /// tried.
    retries: Mutex<(u32, Position)>,
    /// Held during a live change, so that a new executor cannot miss the graph that the change adds.
    change_lock: Mutex<()>,
}

impl DeviceSupervisor {
    /// Opens the device and compiles, and so may take seconds. Call it on the thread that will run the actors.
    pub fn start(setup: Setup) -> Result<Self> {
        let Setup { config, counters, progress, device, budgets, prefetch, .. } = setup;
        if device.is_none() && config.device == DeviceChoice::Auto {
            for advice in driver_advice().iter().filter(|advice| advice.contains("installed")) {
                tracing::warn!("{advice}");
            }
        }
        let shared = Arc::new(ExecutorShared::new(config, counters, prefetch, progress.feed.outline().rows)?);
        // New threads inherit short time slices, so ask for them after the pools have started, and before the driver
        // starts its threads.
        crate::runtime::turns::prefer_short_turns();
        let supervisor = Self {
            shared,
            progress,
            executor: watch::Sender::new(None),
            retries: Mutex::default(),
            change_lock: Mutex::default(),
        };
        let executor = match (supervisor.open(budgets, device.clone()), device) {
            (Err(cause), Some(DeviceInfo { name, .. }))
                if cause.kind() == ErrorKind::Device && supervisor.shared.config.may_leave_device() =>
            {
                tracing::warn!("going on with the CPU, because {name} cannot be used: {}", cause.message());
                supervisor.reopen(None)?
            }
            (executor, _) => executor?,
        };
        supervisor.executor.send_replace(Some(Ok(executor)));
        Ok(supervisor)
    }

    /// Opens an executor that has room for a batch of every scheduled graph.
    fn open(&self, budgets: MemoryBudgets, device: Option<DeviceInfo>) -> Result<Arc<Executor>> {
        let executor = Executor::open(self.shared.clone(), budgets, device)?;
        // No further change can begin: there is no current executor until this one is published.
        let _no_change = self.change_lock.lock();
        for compiled in self.progress.compiled_graphs() {
            executor.make_room(&compiled.footprint)?;
        }
        Ok(Arc::new(executor))
    }

    /// An executor with new pools, on a fresh context or on the CPU.
    fn reopen(&self, device: Option<DeviceInfo>) -> Result<Arc<Executor>> {
        let ExecutorShared { config, prefetch, .. } = &*self.shared;
        let footprint = &self.progress.compiled_graphs()[0].footprint;
        self.open(MemoryBudgets::new(footprint, &config.limits, *prefetch, device.as_ref())?, device)
    }

    /// The current executor. Waits while it is being replaced.
    pub async fn executor(&self) -> Result<Arc<Executor>> {
        let mut changes = self.executor.subscribe();
        let executor = changes.wait_for(Option::is_some).await.expect("the sender is here");
        executor.clone().expect("it was waited for")
    }

    /// The current executor. `None` while it is being replaced, and once replacing it has failed.
    pub fn current(&self) -> Option<Arc<Executor>> {
        self.executor.borrow().clone()?.ok()
    }

    /// Changes parameters from a batch on, or changes nothing.
    pub fn change(&self, values: Vec<(String, Value)>, when: When) -> Result<Position> {
        let _alone = self.change_lock.lock();
        let executor = self.current().ok_or_else(|| {
            error!(Device, "the pipeline has lost its device").with_help("try again once it delivers batches")
        })?;
        self.progress.change(values, when, |spec| {
            let compiled = CompiledGraph::revised(&self.shared.config, spec, self.progress.feed.outline())?;
            executor.make_room(&compiled.footprint)?;
            Ok(compiled)
        })
    }

    /// Begins to recover from an error, if that is possible. Gives whether the batches will be made again, so that
    /// the consumer need not see the error.
    pub fn try_recover(self: &Arc<Self>, fault: &Error) -> bool {
        if fault.kind() != ErrorKind::Device || self.shared.config.on_device_fault == OnDeviceFault::Fail {
            return false;
        }
        let Some(device) = self.current().and_then(|executor| executor.device().cloned()) else {
            return false;
        };
        let may_retry = !device.is_beyond_recovery();
        // A program that takes CUDA tensors has lost its own with the context, so batches are of no use to it.
        let config = &self.shared.config;
        let can_use_cpu = config.on_device_fault == OnDeviceFault::Cpu
            && !config.outputs.iter().any(|output| output.is_for_cuda);
        if !may_retry && !can_use_cpu {
            return false;
        }
        let lost = device.info().clone();
        drop(device);
        self.executor.send_replace(None);
        self.progress.replay();
        let supervisor = self.clone();
        let fault = fault.clone();
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let replace = move || {
            let executor =
                tracing::dispatcher::with_default(&dispatch, || supervisor.replace(&lost, may_retry, fault));
            supervisor.executor.send_replace(Some(executor));
        };
        if let Err(cause) = std::thread::Builder::new().name("feedmill-renew".into()).spawn(replace) {
            let error = error!(Internal, "cannot start a thread to renew the device: {cause}");
            self.executor.send_replace(Some(Err(error)));
        }
        true
    }

    /// The number of the next fresh context, if another is allowed.
    fn next_retry(&self) -> Option<u32> {
        let config = &self.shared.config;
        let position = self.progress.cursor().position;
        let (count, last_position) = &mut *self.retries.lock();
        *count = if *last_position == position { *count + 1 } else { 1 };
        *last_position = position;
        // A context of the program's own is not ours to replace.
        let is_allowed = *count <= config.limits.device_retries
            && config.user_device.is_none()
            && !self.progress.is_stopped();
        is_allowed.then_some(*count)
    }

    /// Tries fresh contexts on the `lost` device if it `may_retry`, and then the CPU if `on_device_fault` allows it.
    /// Blocks meanwhile.
    fn replace(&self, lost: &DeviceInfo, may_retry: bool, mut fault: Error) -> Result<Arc<Executor>> {
        let ExecutorShared { config, counters, .. } = &*self.shared;
        counters.tally.lock().device_faults += 1;
        while may_retry && let Some(retry) = self.next_retry() {
            tracing::warn!(
                "{}; trying a fresh context ({retry} of {})",
                fault.message(),
                config.limits.device_retries
            );
            std::thread::sleep(PAUSE * (1 << retry.min(8) >> 2));
            if self.progress.is_stopped() {
                break;
            }
            match self.reopen(Some(lost.clone())) {
                Ok(executor) => return Ok(executor),
                Err(error) => fault = error,
            }
        }
        if config.on_device_fault == OnDeviceFault::Cpu && !self.progress.is_stopped() {
            tracing::warn!("{}; going on with the CPU", fault.message());
            return self.reopen(None);
        }
        Err(error!(Device, "{} failed, and did not recover: {}", lost.name, fault.message()).with_help(
            "raise `limits.device_retries`, or set `on_device_fault = \"cpu\"` to go on without it",
        ))
    }
}
