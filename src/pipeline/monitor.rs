//! Checks a running pipeline once a second, to publish metrics, to log a stage that has stalled, and to end a drain.

use std::time::{Duration, Instant};

use metrics::{Label, counter, gauge};

use super::{Handle, Statistics};
use crate::base::error::FailureCause;
use crate::exec::counters::Counters;

/// The time between reports.
const INTERVAL: Duration = Duration::from_secs(1);
/// The time between checks of whether a drain is over.
const DRAIN_INTERVAL: Duration = Duration::from_millis(2);

/// Watches a pipeline from the actors' thread.
pub struct Monitor<'a> {
    handle: Handle,
    counters: &'a Counters,
    pipeline: Label,
    /// The statistics at the last report.
    last: Statistics,
}

/// Each counter's name, any further label, and its value.
fn totals(now: &Statistics) -> Vec<(&'static str, Vec<Label>, u64)> {
    let milliseconds = |seconds: f64| (seconds * 1e3) as u64;
    let mut totals = vec![
        ("feedmill_samples_total", vec![], now.samples),
        ("feedmill_batches_total", vec![], now.batches),
        ("feedmill_failed_samples_total", vec![], now.failed),
        ("feedmill_dropped_samples_total", vec![], now.dropped),
        ("feedmill_expired_requests_total", vec![], now.expired),
        ("feedmill_sink_retries_total", vec![], now.sink.retries),
        ("feedmill_device_faults_total", vec![], now.device_faults),
        ("feedmill_decoded_total", vec![Label::new("on", "device")], now.decoded.device),
        ("feedmill_decoded_total", vec![Label::new("on", "cpu")], now.decoded.cpu),
        ("feedmill_consumer_waited_milliseconds_total", vec![], milliseconds(now.consumer_waited)),
    ];
    for cause in FailureCause::WORDS {
        let count = now.failed_by_cause.get(cause).copied().unwrap_or(0);
        totals.push(("feedmill_failures_total", vec![Label::new("cause", cause)], count));
    }
    for stage in &now.stages {
        for (state, seconds) in
            [("working", stage.working), ("starved", stage.starved), ("blocked", stage.blocked)]
        {
            let labels = vec![Label::new("stage", stage.name), Label::new("state", state)];
            totals.push(("feedmill_stage_milliseconds_total", labels, milliseconds(seconds)));
        }
    }
    totals
}

impl<'a> Monitor<'a> {
    pub fn new(handle: Handle, counters: &'a Counters, name: &str) -> Self {
        let mut monitor = Self {
            last: handle.statistics(),
            handle,
            counters,
            pipeline: Label::new("pipeline", name.to_owned()),
        };
        monitor.report();
        monitor
    }

    /// Reports at each interval, and stops the pipeline when a drain is over. It never returns.
    pub async fn watch(&mut self) {
        let mut last_report = Instant::now();
        loop {
            let progress = self.handle.progress();
            let drained = progress.is_drained();
            if drained == Some(true) {
                progress.stop();
            }
            let _ = tokio::time::timeout(
                drained.map_or(INTERVAL, |_| DRAIN_INTERVAL),
                progress.shutdown.drain_begun.notified(),
            )
            .await;
            if last_report.elapsed() >= INTERVAL {
                last_report = Instant::now();
                self.report();
            }
        }
    }

    /// Publishes the metrics, and logs when a stage stalls or recovers.
    pub fn report(&mut self) {
        let now = self.handle.statistics();
        self.counters.log_flood();
        match (self.last.stalled, now.stalled) {
            (before, Some(stage)) if before != now.stalled => {
                tracing::error!(
                    "the {stage} stage has stalled: it has finished no batch within `limits.watchdog`"
                );
            }
            (Some(stage), None) => tracing::info!("the {stage} stage makes progress again"),
            _ => {}
        }
        self.publish(&now);
        self.last = now;
    }

    fn publish(&self, now: &Statistics) {
        let labelled = |further: Vec<Label>| [vec![self.pipeline.clone()], further].concat();
        for ((name, labels, total), (.., before)) in totals(now).into_iter().zip(totals(&self.last)) {
            // A lower total means that the statistics were cleared.
            counter!(name, labelled(labels)).increment(total.checked_sub(before).unwrap_or(total));
        }
        let gauges = [
            ("feedmill_batches_in_flight", vec![], now.in_flight as u64),
            ("feedmill_samples_queued", vec![], now.queued as u64),
            ("feedmill_backlog_samples", vec![], now.backlog.unwrap_or(0)),
            ("feedmill_sink_pending_samples", vec![], now.sink.pending),
            ("feedmill_sink_down", vec![], now.sink.is_down.into()),
            ("feedmill_ready", vec![], now.not_ready.is_none().into()),
            ("feedmill_memory_bytes", vec![Label::new("on", "host")], now.memory.host),
            ("feedmill_memory_bytes", vec![Label::new("on", "device")], now.memory.device),
        ];
        let stalled = |name| {
            ("feedmill_stage_stalled", vec![Label::new("stage", name)], (now.stalled == Some(name)).into())
        };
        for (name, labels, value) in
            gauges.into_iter().chain(now.stages.iter().map(|stage| stalled(stage.name)))
        {
            gauge!(name, labelled(labels)).set(value as f64);
        }
    }
}
