//! What a pipeline costs its neighbours: processor time while it rests, and waits on a shared device.
//!
//! `cargo bench --bench sharing -- [PHOTOS [DEVICE]]`, or with `FEEDMILL_BENCH_INPUT` and
//! `FEEDMILL_BENCH_DEVICE` set. By default it makes its own photos and takes the device `auto`.

mod support;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use feedmill::{Decode, Device, DeviceChoice, DeviceStatistics, Pipeline, Result, Spec, Statistics};
use support::{generate_photos, next_batch, training_spec, wait_for_prefetch};

const IDLE_TIME: Duration = Duration::from_secs(1);
const WARM_UP: Duration = Duration::from_millis(500);
const ALONE_TIME: Duration = Duration::from_secs(1);
const SHARED_TIME: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let mut arguments = std::env::args_os().skip(1).filter(|argument| argument != "--bench");
    let mut setting = |variable| arguments.next().or_else(|| std::env::var_os(variable));
    let input = setting("FEEDMILL_BENCH_INPUT");
    let device = setting("FEEDMILL_BENCH_DEVICE");
    let choice = device.map_or(Ok(DeviceChoice::Auto), |name| name.to_string_lossy().parse())?;
    let mut generated = None;
    let photos = match input {
        Some(folder) => PathBuf::from(folder),
        None => generated.insert(generate_photos()).path().to_owned(),
    };
    let spec = training_spec(&photos, choice);

    // Held, so that all the pipelines share one context.
    let device = Device::open(choice)?;
    println!("on {}", device.as_ref().map_or("the CPU path", |device| &device.info().name));
    measure_idle(&spec)?;
    if device.is_none() {
        println!("there is no device to share");
        return Ok(());
    }

    let mut small = Pipeline::start_blocking(spec.clone().batch_size(1).prefetch(1).endless())?;
    println!("\nbatches of one, alone (real-time priority: {:?})", small.statistics().realtime);
    time_batches(&mut small, WARM_UP)?;
    time_batches(&mut small, ALONE_TIME)?.print(None);
    for decode in [Decode::Cpu, Decode::Device] {
        println!("\nbatches of one, beside batches of 256 with decode = {decode}");
        measure_shared(&mut small, spec.clone().batch_size(256).decode(decode).endless())?;
    }
    small.shutdown_blocking()
}

/// Prints the processor time of a pipeline whose consumer has stalled, and of one that has ended.
fn measure_idle(spec: &Spec) -> Result<()> {
    let report = |state: &str| {
        let start = Instant::now();
        let processor = ProcessTime::now();
        sleep(IDLE_TIME);
        println!("{state}: {:.3}% of a core", 100.0 * processor.elapsed().div_duration_f64(start.elapsed()));
    };
    let mut blocked = Pipeline::start_blocking(spec.clone().endless())?;
    next_batch(&mut blocked)?;
    wait_for_prefetch(&blocked);
    report("blocked by a stalled consumer");
    blocked.shutdown_blocking()?;

    let mut ended = Pipeline::start_blocking(spec.clone())?;
    for batch in &mut ended {
        batch?;
    }
    report("at its end");
    ended.shutdown_blocking()
}

/// Prints the latencies of the `small` pipeline while a `bulk` pipeline shares its device.
fn measure_shared(small: &mut Pipeline, bulk: Spec) -> Result<()> {
    let mut bulk = Pipeline::start_blocking(bulk)?;
    next_batch(&mut bulk)?;
    let handle = bulk.handle();
    let done = AtomicBool::new(false);
    let (times, statistics) = std::thread::scope(|scope| {
        let consumer = scope.spawn(|| {
            while !done.load(Relaxed) {
                next_batch(&mut bulk)?;
            }
            Ok(())
        });
        let times = time_batches(small, WARM_UP).and_then(|_| {
            handle.clear_statistics();
            time_batches(small, SHARED_TIME)
        });
        let statistics = handle.statistics();
        done.store(true, Relaxed);
        consumer.join().expect("the consumer does not panic").and(times).map(|times| (times, statistics))
    })?;

    let DeviceStatistics { jobs, kernels, transfers, .. } = device_times(&statistics);
    let job = (kernels.values().sum::<f64>() + transfers) / *jobs as f64;
    println!(
        "  bulk: {:.0} images/s ({} decoded on the device, {} on the CPU), {jobs} jobs of {:.3} ms on average",
        statistics.samples_per_second,
        statistics.decoded.device,
        statistics.decoded.cpu,
        1e3 * job
    );
    times.print(Some(job));
    bulk.shutdown_blocking()
}

fn device_times(statistics: &Statistics) -> &DeviceStatistics {
    statistics.device_times.as_ref().expect("the pipeline runs on a device")
}

/// For each batch, the seconds that it waited for the device, and its whole latency.
#[derive(Default)]
struct BatchTimes {
    waits: Vec<f64>,
    latencies: Vec<f64>,
}

/// Times the batches of a pipeline for `duration`. With a prefetch of one, taking a batch admits the next, so the time
/// between two is a batch's whole latency.
fn time_batches(pipeline: &mut Pipeline, duration: Duration) -> Result<BatchTimes> {
    let mut next = || -> Result<_> {
        next_batch(pipeline)?;
        Ok((Instant::now(), device_times(&pipeline.statistics()).waited))
    };
    let mut times = BatchTimes::default();
    let (mut last_time, mut last_waited) = next()?;
    let end = last_time + duration;
    while last_time < end {
        let (time, waited) = next()?;
        times.latencies.push((time - last_time).as_secs_f64());
        times.waits.push(waited - last_waited);
        last_time = time;
        last_waited = waited;
    }
    Ok(times)
}

impl BatchTimes {
    /// Prints percentiles, also as multiples of `bulk_job`, the seconds of one job of the bulk pipeline.
    fn print(self, bulk_job: Option<f64>) {
        println!("  small: {} batches", self.waits.len());
        for (what, mut times) in [("wait for the device", self.waits), ("whole latency", self.latencies)] {
            times.sort_by(f64::total_cmp);
            let [median, tail] = [50, 99].map(|percent| {
                let time = times[(times.len() * percent).div_ceil(100) - 1];
                let jobs = bulk_job.map(|job| format!(" = {:.2} bulk jobs", time / job));
                format!("p{percent} {:.3} ms{}", 1e3 * time, jobs.unwrap_or_default())
            });
            println!("  {what}: {median}, {tail}");
        }
    }
}
