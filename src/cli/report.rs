//! What `run`, `bench` and `demo` print at the end.

use std::fmt;
use std::time::Duration;

use crate::{Priority, Statistics};
use indicatif::HumanCount;

use super::{CommandResult, drive, terminal};

/// A pipeline's statistics, with what only the command knows.
#[derive(serde::Serialize)]
pub struct RunReport {
    #[serde(flatten)]
    statistics: Statistics,
    /// The process's CPU time over the elapsed time, where it was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    cores_busy: Option<f64>,
    /// Whether a signal ended the run.
    interrupted: bool,
}

impl RunReport {
    pub fn new(statistics: Statistics, cpu_time: Option<Duration>) -> Self {
        let cores_busy = cpu_time.map(|time| time.as_secs_f64() / statistics.seconds);
        Self { statistics, cores_busy, interrupted: drive::interrupted() }
    }

    pub fn print(&self, json: bool) -> CommandResult {
        if json { terminal::print_json(self) } else { terminal::print(self) }
    }
}

/// The noun that goes with `count`.
fn noun(count: u64, singular: &'static str, plural: &'static str) -> &'static str {
    if count == 1 { singular } else { plural }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Statistics { samples, batches, failed, seconds, device, decoded, times, .. } = &self.statistics;
        let rate = self.statistics.samples_per_second as u64;
        write!(f, "{} {}/s on {device}", HumanCount(rate), noun(rate, "image", "images"))?;
        if let Some(cores) = self.cores_busy {
            write!(f, ", {cores:.1} cores busy")?;
        }
        writeln!(
            f,
            "\n{} {} in {batches} {}, {failed} failed, {seconds:.2} s",
            HumanCount(*samples),
            noun(*samples, "sample", "samples"),
            noun(*batches, "batch", "batches")
        )?;
        writeln!(f, "\n{:10} {:>8} {:>8} {:>8}", "stage", "working", "starved", "blocked")?;
        for stage in &self.statistics.stages {
            let [working, starved, blocked] =
                [stage.working, stage.starved, stage.blocked].map(|time| 100.0 * time / seconds);
            writeln!(f, "{:10} {working:7.0}% {starved:7.0}% {blocked:7.0}%", stage.name)?;
        }
        let images = (decoded.cpu + decoded.device).max(1) as f64;
        let [load, decode, process, convert] =
            [times.load, times.decode, times.process, times.convert].map(|time| 1e6 * time / images);
        writeln!(
            f,
            "\nµs an image: load {load:.1}, decode {decode:.1}, process {process:.1}, convert {convert:.1}"
        )?;
        write!(f, "decoded: {} on the device, {} on the CPU", decoded.device, decoded.cpu)?;
        for (reason, count) in &self.statistics.cpu_reasons {
            write!(f, "; {reason}: {count}")?;
        }
        writeln!(f)?;
        if let Some(device) = &self.statistics.device_times {
            let ms_per_batch = |time: f64| 1e3 * time / (*batches).max(1) as f64;
            write!(f, "device ms a batch: transfers {:.3}", ms_per_batch(device.transfers))?;
            for (name, &time) in &device.kernels {
                write!(f, ", {name} {:.3}", ms_per_batch(time))?;
            }
            writeln!(f)?;
        }
        if self.statistics.realtime == Priority::Denied {
            writeln!(f, "real-time priority: denied")?;
        }
        write!(f, "bottleneck: {}", self.statistics.bottleneck)
    }
}
