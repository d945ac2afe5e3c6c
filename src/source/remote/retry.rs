//! Time-outs, and how long to go on trying.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use humantime::format_duration;
use parking_lot::Mutex;

use super::RemoteConfig;
use super::fault::{Cause, Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// What the requests to one server share.
pub struct Patience {
    server: String,
    timeout: Duration,
    retry_for: Duration,
    warned: Mutex<Option<Instant>>,
    /// The reads that queue behind one that gave up fail with it, or each would wait as long again.
    gave_up: Mutex<Option<(Instant, Fault)>>,
}

/// One request's failures since it last made progress.
#[derive(Default)]
pub struct Failures {
    since: Option<Instant>,
    count: u32,
}

impl Patience {
    pub fn new(server: String, &RemoteConfig { timeout, retry_for, .. }: &RemoteConfig) -> Self {
        Self { server, timeout, retry_for, warned: Mutex::default(), gave_up: Mutex::default() }
    }

    /// Waits for one answer, or one piece of it.
    pub async fn wait<T>(&self, step: impl Future<Output = object_store::Result<T>>) -> Result<T, Fault> {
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
        Ok(tokio::time::timeout(self.timeout, step).await.map_err(silent)??)
    }

    /// Pauses before the next try, or gives the fault back.
    pub async fn back_off(&self, failures: &mut Failures, mut fault: Fault) -> Result<(), Fault> {
        let is_shared = self.gave_up.lock().as_ref().is_some_and(|(_, last)| last.text == fault.text);
        if fault.cause != Cause::Outage || is_shared {
            return Err(fault);
        }
        let limit = format_duration(self.retry_for);
        let left = self.retry_for.saturating_sub(failures.since.get_or_insert_with(Instant::now).elapsed());
        if left.is_zero() {
            fault.text = format!("{}; gave up on {} after {limit}", fault.text, self.server);
            *self.gave_up.lock() = Some((Instant::now(), fault.clone()));
            return Err(fault);
        }
        // A connection that was closed while it lay idle is no news.
        if failures.count > 0 && self.may_warn() {
            tracing::warn!("{}: {}; trying again for up to {limit}", self.server, fault.text);
        }
        let pause = (FIRST_PAUSE * (1 << failures.count.min(8))).min(LONGEST_PAUSE);
        failures.count += 1;
        // So that the requests do not all come back at once.
        let share = 0.5 + (RandomState::new().hash_one(0) % 512) as f64 / 1024.0;
        tokio::time::sleep(pause.mul_f64(share).min(left)).await;
        Ok(())
    }

    pub async fn retry<T, F>(&self, request: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let mut failures = Failures::default();
        loop {
            match self.wait(request()).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => self.back_off(&mut failures, fault).await?,
            }
        }
    }

    fn may_warn(&self) -> bool {
        let mut warned = self.warned.lock();
        warned.take_if(|at| at.elapsed() > BETWEEN_WARNINGS);
        warned.is_none().then(|| *warned = Some(Instant::now())).is_some()
    }
}
