//! What the stages count as they go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::gpu::{Report, STEP_KERNELS};
use crate::runtime::clock::{StageClock, TimeSum};

#[derive(Default)]
pub struct Counters {
    pub stages: [Arc<StageClock>; 4],
    pub load: TimeSum,
    pub decode: TimeSum,
    pub process: TimeSum,
    pub convert: TimeSum,
    pub tally: Mutex<Tally>,
}

/// What is counted once for a batch or a job.
#[derive(Clone, Default)]
pub struct Tally {
    pub batches: u64,
    pub samples: u64,
    pub failed: u64,
    pub consumer_waited: Duration,
    /// By the reason.
    pub decoded_on_cpu: BTreeMap<&'static str, u64>,
    pub decoded_on_device: u64,
    pub jobs: u64,
    pub jobs_waited: Duration,
    pub kernels: BTreeMap<&'static str, Duration>,
    pub transfers: Duration,
}

impl Counters {
    pub fn count_job(&self, report: &Report) {
        let mut tally = self.tally.lock();
        tally.jobs += 1;
        tally.jobs_waited += report.waited;
        for timing in &report.timings {
            let micros = |time: Duration| time.as_secs_f64() * 1e6;
            tracing::trace!(target: "feedmill::device", command = timing.name, queue = report.lane, began_us_ago = micros(timing.start.elapsed()), us = micros(timing.duration));
            if timing.is_kernel {
                *tally.kernels.entry(timing.name).or_default() += timing.duration;
                match timing.name {
                    "pack" => &self.convert,
                    name if name == "custom" || STEP_KERNELS.contains(&name) => &self.process,
                    _ => &self.decode,
                }
                .add(timing.duration);
            } else {
                tally.transfers += timing.duration;
            }
        }
    }

    pub fn clear(&self) {
        self.stages.iter().for_each(|clock| clock.clear());
        [&self.load, &self.decode, &self.process, &self.convert].into_iter().for_each(TimeSum::clear);
        *self.tally.lock() = Tally::default();
    }
}
