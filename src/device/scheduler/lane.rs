//! One queue and the job that it runs. Jobs on different lanes overlap.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Submission;
use crate::base::error::{Result, error};
use crate::device::JobReport;
use crate::device::backend::{Completion, Queue};
use crate::device::job::{CommandTiming, DeviceCommand};

/// One of the scheduler's command queues. It runs one job at a time.
pub struct SchedulerLane {
    index: usize,
    queue: Box<dyn Queue>,
    /// The current job, and the time at which it was handed to the queue.
    running: Option<(Submission, Instant)>,
}

impl SchedulerLane {
    pub fn new(index: usize, queue: Box<dyn Queue>) -> Self {
        Self { index, queue, running: None }
    }

    pub fn is_free(&self) -> bool {
        self.running.is_none()
    }

    /// Hands a job to a free lane's queue.
    pub fn start(&mut self, submission: Submission) {
        assert!(self.is_free(), "a lane runs one job at a time");
        let (submission, _) = self.running.insert((submission, Instant::now()));
        // SAFETY: a job holds all that its commands name, and `poll` gives it up only once the queue is done with it.
        unsafe { self.queue.submit(&submission.job.commands) };
    }

    /// The job and its outcome, once the device is done with it.
    pub fn poll(&mut self) -> Option<(Submission, Result<JobReport>)> {
        let completion = self.queue.poll(&self.running.as_ref()?.0.job.commands)?;
        let (mut submission, started) = self.running.take()?;
        let outcome = match completion {
            // A panic has interrupted the submission.
            Completion::Done(intervals) if intervals.len() < submission.job.commands.len() => {
                Err(error!(Device, "only a part of a job reached the device"))
            }
            Completion::Done(intervals) => Ok(self.report(&submission, started, intervals)),
            Completion::Failed(fault) => Err(fault.into()),
            Completion::Unknown(fault) => {
                // The device may yet write to the job's memory, so that is never freed or reused.
                std::mem::forget(std::mem::take(&mut submission.job));
                Err(error!(Device, "{fault}"))
            }
        };
        Some((submission, outcome))
    }

    fn report(
        &self,
        submission: &Submission,
        started: Instant,
        intervals: Vec<Range<Duration>>,
    ) -> JobReport {
        // Drivers now and then report times that are impossible, so they are kept within the job.
        let elapsed = started.elapsed();
        let timing = |(command, interval): (&DeviceCommand, Range<Duration>)| CommandTiming {
            name: command.name(),
            is_kernel: matches!(command, DeviceCommand::Launch(_)),
            start: started + interval.start.min(elapsed),
            duration: (interval.end - interval.start).min(elapsed),
        };
        let timings: Vec<_> = submission.job.commands.iter().zip(intervals).map(timing).collect();
        let busy = timings.iter().map(|timing| timing.duration).sum();
        JobReport { waited: submission.submitted.elapsed().saturating_sub(busy), lane: self.index, timings }
    }
}
