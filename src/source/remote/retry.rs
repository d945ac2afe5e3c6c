//! Time-outs, and how long to go on trying.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use humantime::format_duration;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::RemoteConfig;
use super::fault::{Fault, FaultKind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a request waits in all because the server tells it to, unless `retry_for` is longer.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(3600);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// When the requests to one server wait, and when they give up.
pub struct RetryPolicy {
    /// The server's name, for messages.
    server: String,
    timeout: Duration,
    retry_for: Duration,
    stop: CancellationToken,
    /// When the last warning was logged.
    last_warning: Mutex<Option<Instant>>,
    /// The server has asked for no requests before this.
    paused_until: Mutex<Instant>,
    /// When a request last gave up, and why. The reads that queue behind it fail with it, or each would wait as long
    /// again.
    gave_up: Mutex<Option<(Instant, Fault)>>,
}

/// One request's failures since it last made progress.
#[derive(Default)]
pub struct RetryState {
    /// The first failure since the server last said when to come back.
    since: Option<Instant>,
    /// The sum of the pauses that the server has asked for.
    requested_wait: Duration,
    count: u32,
}

impl RetryPolicy {
    pub fn new(server: String, config: &RemoteConfig) -> Self {
        Self {
            server,
            timeout: config.timeout,
            retry_for: config.retry_for,
            stop: config.stop.clone(),
            last_warning: Mutex::default(),
            paused_until: Mutex::new(Instant::now()),
            gave_up: Mutex::default(),
        }
    }

    /// Holds every request back for as long as the server has asked any of them to wait.
    pub async fn wait_for_pause(&self) -> Result<(), Fault> {
        loop {
            let left = self.paused_until.lock().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            self.unless_stopped(tokio::time::sleep(left)).await?;
        }
    }

    async fn unless_stopped<T>(&self, step: impl Future<Output = T>) -> Result<T, Fault> {
        let outcome = self.stop.run_until_cancelled(step).await;
        outcome.ok_or_else(|| Fault::new(FaultKind::BadResponse, "the pipeline has been stopped"))
    }

    /// Waits for one response, or one chunk of it, up to the time-out.
    pub async fn wait<T, E: Into<Fault>>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let is_recent = |time: &Instant| time.elapsed() < self.timeout.saturating_add(LONGEST_PAUSE);
        if let Some((_, fault)) = self.gave_up.lock().as_ref().filter(|(time, _)| is_recent(time)) {
            return Err(fault.clone());
        }
        let timed_out = |_| {
            Fault::new(
                FaultKind::Outage,
                format_args!("the server sent nothing for {}", format_duration(self.timeout)),
            )
        };
        self.unless_stopped(tokio::time::timeout(self.timeout, step))
            .await?
            .map_err(timed_out)?
            .map_err(Into::into)
    }

    /// Pauses before the next try, or gives the fault back.
    pub async fn back_off(&self, failures: &mut RetryState, fault: Fault) -> Result<(), Fault> {
        let is_shared = self.gave_up.lock().as_ref().is_some_and(|(_, last)| last.text == fault.text);
        if fault.kind != FaultKind::Outage || is_shared {
            return Err(fault);
        }
        if let Some(wait) = fault.wait {
            return self.hold_requests(wait, failures, fault);
        }
        let limit = format_duration(self.retry_for);
        let left = self.retry_for.saturating_sub(failures.since.get_or_insert_with(Instant::now).elapsed());
        if left.is_zero() {
            return Err(self.give_up(fault, format_args!("gave up on {} after {limit}", self.server)));
        }
        // A connection that was closed while it lay idle is no news.
        if failures.count > 0 && self.may_warn() {
            tracing::warn!("{}: {}; trying again for up to {limit}", self.server, fault.text);
        }
        let pause = (FIRST_PAUSE * (1 << failures.count.min(8))).min(LONGEST_PAUSE);
        failures.count += 1;
        // So that the requests do not all come back at once.
        let jitter = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        self.unless_stopped(tokio::time::sleep(pause.mul_f64(jitter).min(left))).await
    }

    /// Holds all requests back for the `wait` that the server asks for, which does not count towards `retry_for`.
    fn hold_requests(&self, wait: Duration, failures: &mut RetryState, fault: Fault) -> Result<(), Fault> {
        failures.since = None;
        failures.requested_wait = failures.requested_wait.saturating_add(wait);
        let limit = self.retry_for.max(LONGEST_REQUESTED_WAIT);
        let until = Instant::now().checked_add(wait).filter(|_| failures.requested_wait <= limit);
        let Some(until) = until else {
            let total = format_duration(failures.requested_wait);
            let limit = format_duration(limit);
            let reason =
                format_args!("{} asks to wait for {total} in all, which is over {limit}", self.server);
            return Err(self.give_up(fault, reason));
        };
        if self.may_warn() {
            tracing::warn!(
                "{}: {}; waiting for {}, as it asks",
                self.server,
                fault.text,
                format_duration(wait)
            );
        }
        let mut paused_until = self.paused_until.lock();
        *paused_until = until.max(*paused_until);
        Ok(())
    }

    /// Adds `reason` to the fault, and keeps it for the other requests to fail with.
    fn give_up(&self, mut fault: Fault, reason: std::fmt::Arguments) -> Fault {
        fault.text = format!("{}; {reason}", fault.text);
        *self.gave_up.lock() = Some((Instant::now(), fault.clone()));
        fault
    }

    /// Repeats `attempt` through an outage. Each attempt keeps to the time-outs by itself.
    pub async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut failures = RetryState::default();
        loop {
            match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(fault) => self.back_off(&mut failures, fault).await?,
            }
        }
    }

    /// Whether a warning is due, in which case it counts as given.
    fn may_warn(&self) -> bool {
        let mut last_warning = self.last_warning.lock();
        let is_due = last_warning.is_none_or(|time| time.elapsed() > BETWEEN_WARNINGS);
        if is_due {
            *last_warning = Some(Instant::now());
        }
        is_due
    }
}
