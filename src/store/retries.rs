//! Tries a sink's work again until it succeeds, and tells the pipeline's statistics of the outage.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::base::error::{ErrorKind, Result};
use crate::runtime::blocking::block_for;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

/// What a pipeline's sink has done, and whether it is down.
#[derive(Default)]
pub struct SinkHealth {
    /// Why the last try failed, until one succeeds.
    pub outage: Mutex<Option<String>>,
    pub retries: AtomicU64,
    /// The samples that are durable.
    pub samples: AtomicU64,
    /// The samples that the sink has taken, and that are not durable yet.
    pub pending: AtomicU64,
    pub commits: AtomicU64,
}

/// How long errors of the kind `Sink` are retried.
#[derive(Clone)]
pub struct Retries {
    /// `None` for no limit.
    pub retry_for: Option<Duration>,
    /// Ends the retries.
    pub stop: CancellationToken,
    pub health: Arc<SinkHealth>,
}

impl Retries {
    /// Blocks until `attempt` succeeds, fails with an error of another kind, or is given up.
    pub fn run<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut pause = FIRST_PAUSE;
        let mut down_since = None;
        let mut warned = None::<Instant>;
        loop {
            let cause = match attempt() {
                Err(cause) if cause.kind() == ErrorKind::Sink && self.retry_for != Some(Duration::ZERO) => {
                    cause
                }
                outcome => {
                    if down_since.is_some() && outcome.is_ok() {
                        *self.health.outage.lock() = None;
                        tracing::info!("the sink is back");
                    }
                    return outcome;
                }
            };
            *self.health.outage.lock() = Some(cause.message().into());
            let waited = down_since.get_or_insert_with(Instant::now).elapsed();
            if let Some(limit) = self.retry_for.filter(|&limit| waited >= limit) {
                let limit = humantime::format_duration(limit);
                return Err(
                    cause.context(format_args!("gave up on the sink after {limit} (`sink.retry_for`)"))
                );
            }
            if warned.is_none_or(|time| time.elapsed() >= BETWEEN_WARNINGS) {
                warned = Some(Instant::now());
                tracing::warn!("waiting for the sink: {}", cause.message());
            }
            if block_for(pause, &mut pin!(self.stop.cancelled())).is_some() {
                return Err(cause);
            }
            pause = LONGEST_PAUSE.min(2 * pause);
            self.health.retries.fetch_add(1, Relaxed);
        }
    }
}
