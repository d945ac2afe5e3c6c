//! `decode = "auto"`: whether the device or the cores decode JPEGs.
//!
//! Device time is taken from a model that trains on the same card, and idle cores cost nothing. So the cores decode
//! when they can decode every file with time to spare. Splitting the files gains little: the kernels take nearly as
//! long for a few files as for all, and busy cores slow the thread that feeds the model. The files are split only
//! when the device is slower than the cores.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::base::mean::update_mean;
use crate::device::{DeviceInfo, DeviceKind};
use crate::spec::Decode;

/// The device decodes `share` of every `WHOLE` files. While the files are split, the share moves by `STEP`.
const WHOLE: u32 = 32;
const STEP: u32 = 4;

/// The weight of the latest file in the running means.
const LATEST: f64 = 1.0 / 256.0;

/// The seconds that one core is assumed to take for a byte of JPEG, until that has been measured.
const ASSUMED_COST: f64 = 10e-9;

/// The cores take over if decoding would fill less than `TAKE_OVER_LOAD` of their time, and give the work back above
/// `GIVE_BACK_LOAD`.
const TAKE_OVER_LOAD: f64 = 0.6;
const GIVE_BACK_LOAD: f64 = 0.8;

/// The consumer's pace is the median of this many intervals, so that a pause does not count.
const INTERVALS: usize = 7;

/// For this many batches after a slow job, the device gets its work back by steps.
const RAMP_BATCHES: u32 = 64;

/// Decides which of a pipeline's JPEGs the device decodes, from the pace of the consumer and the cost of decoding.
pub struct DecodeBalance {
    /// Whether `decode` is `auto`. Otherwise the share never moves.
    adapts: bool,
    prefetch: usize,
    threads: usize,
    rows: usize,
    state: Mutex<BalanceState>,
}

/// The current split, and the measurements that move it.
#[derive(Default)]
struct BalanceState {
    /// How many of every `WHOLE` files the device decodes.
    share: u32,
    /// The running mean size of the JPEGs that the device could decode.
    sample_bytes: f64,
    /// The running means of the seconds and the bytes of a JPEG that a core decoded.
    decoded: [f64; 2],
    last_delivery: Option<Instant>,
    /// The times between the last deliveries, newest first.
    intervals: [Duration; INTERVALS],
    /// The last job suggested that the cores alone would be faster.
    device_is_slow: bool,
    /// How many of the `RAMP_BATCHES` batches after a slow job are left.
    ramp_left: u32,
}

impl DecodeBalance {
    /// Whether the device may be given any JPEG. `auto` gives none to a device that runs on the same cores.
    pub fn may_use(decode: Decode, device: &DeviceInfo) -> bool {
        decode == Decode::Device || (decode == Decode::Auto && device.kind != DeviceKind::Cpu)
    }

    /// Begins on the device, because the consumer waits for its first batch.
    pub fn new(decode: Decode, prefetch: usize, threads: usize, rows: usize) -> Self {
        let state = Mutex::new(BalanceState { share: WHOLE, ..BalanceState::default() });
        Self { adapts: decode == Decode::Auto, prefetch, threads, rows, state }
    }

    /// Whether the device decodes the sample of this `number`. The device's samples are spread evenly.
    pub fn is_for_device(&self, number: u64, bytes: usize) -> bool {
        let BalanceState { share, sample_bytes, .. } = &mut *self.state.lock();
        if *sample_bytes == 0.0 {
            *sample_bytes = bytes as f64;
        }
        update_mean(sample_bytes, bytes as f64, LATEST);
        (number % u64::from(WHOLE)) as u32 * *share % WHOLE < *share
    }

    /// Records how long a core took for a JPEG that the device could have decoded.
    pub fn record_decode(&self, took: Duration, bytes: usize) {
        let [mean_seconds, mean_bytes] = &mut self.state.lock().decoded;
        update_mean(mean_seconds, took.as_secs_f64(), LATEST);
        update_mean(mean_bytes, bytes as f64, LATEST);
    }

    /// The share of the cores' time that decoding everything would take, at the consumer's pace.
    fn load(&self, state: &BalanceState) -> f64 {
        let mut intervals = state.intervals;
        let [seconds, bytes] = state.decoded;
        let pace = intervals.select_nth_unstable(INTERVALS / 2).1.as_secs_f64();
        let cost = if bytes > 0.0 { seconds / bytes } else { ASSUMED_COST };
        cost * state.sample_bytes * self.rows as f64 / (pace * self.threads as f64)
    }

    /// Records that the consumer took a batch and left `ready` others, and moves the share.
    pub fn record_delivery(&self, now: Instant, ready: usize) {
        if !self.adapts {
            return;
        }
        let state = &mut *self.state.lock();
        state.intervals.rotate_right(1);
        state.intervals[0] = state.last_delivery.replace(now).map_or(Duration::ZERO, |last| now - last);
        state.ramp_left = state.ramp_left.saturating_sub(1);
        // The newest few batches are still being made, however fast the pipeline is.
        let is_ahead = 2 * ready >= self.prefetch.saturating_sub(2).max(1);
        let load = self.load(state);
        let max_load = if state.share == 0 { GIVE_BACK_LOAD } else { TAKE_OVER_LOAD };
        state.share = match state.share {
            _ if is_ahead && load < max_load => 0,
            share if std::mem::take(&mut state.device_is_slow) && !is_ahead => {
                state.ramp_left = RAMP_BATCHES;
                share.saturating_sub(STEP)
            }
            share if state.ramp_left > 0 => (share + if ready == 0 { STEP } else { 1 }).min(WHOLE),
            _ => WHOLE,
        };
    }

    /// Records how long a job took from its submission, for a slice with this many bytes of files. The job
    /// may have queued behind all the other prefetched batches.
    pub fn record_job(&self, took: Duration, file_bytes: usize) {
        let on_cpu = ASSUMED_COST * (file_bytes * self.prefetch) as f64 / self.threads as f64;
        self.state.lock().device_is_slow = took.as_secs_f64() > on_cpu.max(0.02);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: usize = 100_000;

    /// A balance with a clock of its own. At first, its 16 cores are taken to need 16 ms for one batch.
    struct Simulation {
        balance: DecodeBalance,
        now: Instant,
    }

    impl Simulation {
        fn new(decode: Decode) -> Self {
            Self { balance: DecodeBalance::new(decode, 12, 16, 256), now: Instant::now() }
        }

        /// Takes batches at a pace in milliseconds, and gives how many samples of the next the device decodes.
        fn take(&mut self, batches: usize, pace: u64, ready: usize) -> usize {
            let on_device = |balance: &DecodeBalance| {
                (0..256).filter(|&number| balance.is_for_device(number, BYTES)).count()
            };
            for _ in 0..batches {
                on_device(&self.balance);
                self.now += Duration::from_millis(pace);
                self.balance.record_delivery(self.now, ready);
            }
            on_device(&self.balance)
        }
    }

    #[test]
    fn the_cores_take_over_from_a_slow_consumer_and_give_up_when_it_catches_up() {
        let mut run = Simulation::new(Decode::Auto);
        assert_eq!([run.take(8, 50, 11), run.take(1, 50, 6), run.take(1, 50, 4)], [0, 0, 256]);
    }

    #[test]
    fn cores_that_would_be_busy_are_left_alone_even_after_a_pause() {
        let mut run = Simulation::new(Decode::Auto);
        assert_eq!([run.take(50, 20, 11), run.take(1, 60_000, 11), run.take(3, 20, 11)], [256; 3]);
    }

    #[test]
    fn cores_that_turn_out_slow_give_up_and_are_not_tried_again_at_that_pace() {
        let mut run = Simulation::new(Decode::Auto);
        assert_eq!(run.take(8, 50, 11), 0);
        run.balance.record_decode(Duration::from_millis(2), BYTES);
        assert_eq!(run.take(8, 50, 11), 0);
        for _ in 0..256 {
            run.balance.record_decode(Duration::from_millis(3), BYTES);
        }
        assert_eq!([run.take(1, 50, 11), run.take(100, 50, 11), run.take(8, 200, 11)], [256, 256, 0]);
    }

    #[test]
    fn a_device_slower_than_the_cores_is_relieved_although_the_consumer_waits() {
        let mut run = Simulation::new(Decode::Auto);
        let mut after_slow_job = || {
            run.balance.record_job(Duration::from_secs(1), 256 * BYTES);
            run.take(1, 50, 0)
        };
        assert_eq!([after_slow_job(), after_slow_job()], [224, 192]);
        assert_eq!(run.take(1, 50, 0), 224);
    }

    #[test]
    fn a_fixed_setting_does_not_move() {
        assert_eq!(Simulation::new(Decode::Device).take(64, 50, 11), 256);
    }
}
