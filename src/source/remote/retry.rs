//! Time-outs, and how long to go on trying.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use humantime::format_duration;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::RemoteConfig;
use super::fault::{Cause, Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a request waits in all because the server tells it to, unless `retry_for` is longer.
const LONGEST_TOLD_WAIT: Duration = Duration::from_secs(3600);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// When the requests to one server wait, and when they give up.
pub struct Patience {
    server: String,
    timeout: Duration,
    retry_for: Duration,
    stop: CancellationToken,
    warned: Mutex<Option<Instant>>,
    /// The server has asked for no requests before this.
    quiet_until: Mutex<Instant>,
    /// The reads that queue behind one that gave up fail with it, or each would wait as long again.
    gave_up: Mutex<Option<(Instant, Fault)>>,
}

/// One request's failures since it last made progress.
#[derive(Default)]
pub struct Failures {
    /// The first failure since the server last said when to come back.
    since: Option<Instant>,
    told_to_wait: Duration,
    count: u32,
}

impl Patience {
    pub fn new(server: String, config: &RemoteConfig) -> Self {
        Self {
            server,
            timeout: config.timeout,
            retry_for: config.retry_for,
            stop: config.stop.clone(),
            warned: Mutex::default(),
            quiet_until: Mutex::new(Instant::now()),
            gave_up: Mutex::default(),
        }
    }

    /// Holds every request back for as long as the server has asked any of them to wait.
    pub async fn wait_as_told(&self) -> Result<(), Fault> {
        loop {
            let left = self.quiet_until.lock().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            self.unless_stopped(tokio::time::sleep(left)).await?;
        }
    }

    async fn unless_stopped<T>(&self, step: impl Future<Output = T>) -> Result<T, Fault> {
        let outcome = self.stop.run_until_cancelled(step).await;
        outcome.ok_or_else(|| Fault::new(Cause::Answer, "the pipeline has been stopped"))
    }

    /// Waits for one answer, or one piece of it.
    pub async fn wait<T, E: Into<Fault>>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let is_recent = |at: &Instant| at.elapsed() < self.timeout.saturating_add(LONGEST_PAUSE);
        if let Some((_, fault)) = self.gave_up.lock().as_ref().filter(|(at, _)| is_recent(at)) {
            return Err(fault.clone());
        }
        let silent = |_| {
            Fault::new(
                Cause::Outage,
                format_args!("the server sent nothing for {}", format_duration(self.timeout)),
            )
        };
        self.unless_stopped(tokio::time::timeout(self.timeout, step))
            .await?
            .map_err(silent)?
            .map_err(Into::into)
    }

    /// Pauses before the next try, or gives the fault back.
    pub async fn back_off(&self, failures: &mut Failures, fault: Fault) -> Result<(), Fault> {
        let is_shared = self.gave_up.lock().as_ref().is_some_and(|(_, last)| last.text == fault.text);
        if fault.cause != Cause::Outage || is_shared {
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
        let share = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        self.unless_stopped(tokio::time::sleep(pause.mul_f64(share).min(left))).await
    }

    /// The time that the server asks for does not count towards `retry_for`.
    fn hold_requests(&self, wait: Duration, failures: &mut Failures, fault: Fault) -> Result<(), Fault> {
        failures.since = None;
        failures.told_to_wait = failures.told_to_wait.saturating_add(wait);
        let limit = self.retry_for.max(LONGEST_TOLD_WAIT);
        let until = Instant::now().checked_add(wait).filter(|_| failures.told_to_wait <= limit);
        let Some(until) = until else {
            let (total, limit) = (format_duration(failures.told_to_wait), format_duration(limit));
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
        let mut quiet_until = self.quiet_until.lock();
        *quiet_until = until.max(*quiet_until);
        Ok(())
    }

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
        let mut failures = Failures::default();
        loop {
            match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(fault) => self.back_off(&mut failures, fault).await?,
            }
        }
    }

    fn may_warn(&self) -> bool {
        let mut warned = self.warned.lock();
        let is_due = warned.is_none_or(|at| at.elapsed() > BETWEEN_WARNINGS);
        if is_due {
            *warned = Some(Instant::now());
        }
        is_due
    }
}
