//! One in-order command queue, which runs one job at a time. Jobs on different lanes overlap.

use std::time::{Duration, Instant};

use cl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, create_command_queue, finish, flush};
use cl3::event::*;

use super::Submission;
use crate::base::error::{Result, error};
use crate::device::cl::{Context, Event, Explain, Queue};
use crate::device::job::{Command, KernelObjects, Timing};
use crate::device::{DeviceInfo, Report};

pub struct Lane {
    index: usize,
    queue: Queue,
    running: Option<Running>,
}

struct Running {
    submission: Submission,
    /// One for each command that reached the driver.
    events: Vec<Event>,
    enqueued_at: Instant,
    enqueued: Result<()>,
}

impl Lane {
    pub fn new(index: usize, context: &Context, device: &DeviceInfo) -> Result<Self> {
        // SAFETY: the device is the context's own, and the new queue's reference is ours.
        let queue = unsafe {
            create_command_queue(context.raw(), device.raw.0, CL_QUEUE_PROFILING_ENABLE)
                .map(|raw| Queue::new(raw))
        };
        Ok(Self { index, queue: queue.explain("create a command queue")?, running: None })
    }

    pub fn is_free(&self) -> bool {
        self.running.is_none()
    }

    pub fn start(&mut self, submission: Submission, kernels: &mut KernelObjects) {
        let running = self.running.insert(Running {
            submission,
            events: Vec::new(),
            enqueued_at: Instant::now(),
            enqueued: Ok(()),
        });
        let enqueued = running.submission.job.commands.iter().try_for_each(|command| {
            // SAFETY: the lane keeps the job until its last event has completed, also after an error.
            running.events.push(unsafe { command.enqueue(&self.queue, kernels) }?);
            Ok(())
        });
        running.enqueued = enqueued.and(flush(self.queue.raw()).explain("flush a queue"));
    }

    /// The job and its outcome, once the device is done with it.
    pub fn poll(&mut self) -> Option<(Submission, Result<Report>)> {
        let last = self.running.as_ref()?.events.last();
        let is_idle = match last.map(|last| (last, status(last))) {
            Some((_, Ok(false))) => return None,
            None => true,
            // Only a wait makes the commands' writes visible to the host. This one returns at once.
            Some((last, Ok(true))) if wait_for_events(&[last.raw()]).is_ok() => true,
            // A command or a query has failed, and others may still be running.
            Some(_) => finish(self.queue.raw()).is_ok() || self.running.iter().all(Running::has_ended),
        };
        let mut running = self.running.take()?;
        let mut outcome = running.report(self.index);
        if !is_idle {
            // The device may yet write to the job's memory, so that is never freed or reused.
            std::mem::forget(std::mem::take(&mut running.submission.job));
            outcome = outcome.and(Err(error!(Device, "OpenCL cannot tell whether a job has ended")));
        }
        Some((running.submission, outcome))
    }
}

/// Whether the event's command has completed.
fn status(event: &Event) -> Result<bool, i32> {
    match get_event_info(event.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS)?.into() {
        code @ ..0 => Err(code),
        state => Ok(state == CL_COMPLETE),
    }
}

impl Running {
    /// Whether the driver says of every command that it has completed or was terminated.
    fn has_ended(&self) -> bool {
        let state =
            |event: &Event| get_event_info(event.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS).map(i32::from);
        self.events.iter().all(|event| state(event).is_ok_and(|state| state <= CL_COMPLETE))
    }

    fn report(&self, lane: usize) -> Result<Report> {
        self.enqueued.clone()?;
        let time = |event: &Event, key| get_event_profiling_info(event.raw(), key).map_or(0, u64::from);
        // The device's clock is tied to the host's at the moment that the first command was queued.
        let origin = self.events.first().map_or(0, |first| time(first, CL_PROFILING_COMMAND_QUEUED));
        let elapsed = self.enqueued_at.elapsed();
        let mut timings = Vec::with_capacity(self.events.len());
        for (command, event) in self.submission.job.commands.iter().zip(&self.events) {
            status(event).explain(command.verb())?;
            // NVIDIA's driver now and then reports times that cannot be. They are kept within the job.
            let end = time(event, CL_PROFILING_COMMAND_END);
            let start = Some(time(event, CL_PROFILING_COMMAND_START))
                .filter(|start| (origin..end).contains(start))
                .unwrap_or(end);
            timings.push(Timing {
                name: command.name(),
                is_kernel: matches!(command, Command::Launch { .. }),
                start: self.enqueued_at + Duration::from_nanos(start.saturating_sub(origin)).min(elapsed),
                duration: Duration::from_nanos(end - start).min(elapsed),
            });
        }
        let waited =
            self.submission.at.elapsed().saturating_sub(timings.iter().map(|timing| timing.duration).sum());
        Ok(Report { waited, lane, timings })
    }
}
