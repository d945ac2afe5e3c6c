//! Where time goes: the state of a stage, and sums of work done on other threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What a stage is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// At least one batch is being processed.
    Working,
    /// The stage has nothing to do and waits for the stage before it.
    Starved,
    /// The stage has nothing to do and waits for room after it.
    Blocked,
}

/// A stage's times so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct StageTimes {
    pub working: Duration,
    pub starved: Duration,
    pub blocked: Duration,
    /// The time that batches spent in the stage, summed. Batches pile up where work is slowest.
    pub residence: Duration,
    pub batches: u64,
    /// For how long the stage has been working without finishing a batch.
    pub stuck: Duration,
}

/// Splits the time since its creation among a stage's activities.
pub struct StageClock(Mutex<ClockState>);

/// A stage's times, and what it is doing now.
struct ClockState {
    times: StageTimes,
    activity: Activity,
    /// The moment up to which `times` is counted.
    since: Instant,
    /// When the stage last finished a batch, or began to work.
    last_progress: Instant,
}

impl ClockState {
    /// Adds the time from `since` until now to the total of the current activity.
    fn accrue(&mut self) {
        let now = Instant::now();
        let total = match self.activity {
            Activity::Working => &mut self.times.working,
            Activity::Starved => &mut self.times.starved,
            Activity::Blocked => &mut self.times.blocked,
        };
        *total += now - self.since;
        self.since = now;
    }
}

impl Default for StageClock {
    fn default() -> Self {
        let times = StageTimes::default();
        Self(Mutex::new(ClockState {
            times,
            activity: Activity::Starved,
            since: Instant::now(),
            last_progress: Instant::now(),
        }))
    }
}

impl StageClock {
    pub fn switch(&self, activity: Activity) {
        let mut state = self.0.lock();
        if state.activity != activity {
            state.accrue();
            state.activity = activity;
            state.last_progress = state.since;
        }
    }

    /// Counts a finished batch, which spent `residence` in the stage.
    pub fn count_batch(&self, residence: Duration) {
        let ClockState { times, last_progress, .. } = &mut *self.0.lock();
        *last_progress = Instant::now();
        times.residence += residence;
        times.batches += 1;
    }

    pub fn clear(&self) {
        let mut state = self.0.lock();
        state.times = StageTimes::default();
        state.since = Instant::now();
    }

    pub fn read(&self) -> StageTimes {
        let mut state = self.0.lock();
        state.accrue();
        let stuck =
            if state.activity == Activity::Working { state.last_progress.elapsed() } else { Duration::ZERO };
        StageTimes { stuck, ..state.times }
    }
}

/// A sum of durations that many threads add to. It counts tenths of a microsecond, in which it
/// lasts for 58,000 years of thread time.
#[derive(Default)]
pub struct TimeSum(AtomicU64);

impl TimeSum {
    pub fn add(&self, time: Duration) {
        self.0.fetch_add((time.as_nanos() / 100) as u64, Relaxed);
    }

    /// Runs `work`, and adds the time that it takes.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add(start.elapsed());
        result
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn read(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed)) * 100
    }
}
