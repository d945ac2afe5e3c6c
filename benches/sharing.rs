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
use support::{made_photos, settle, take, training};

const REST: Duration = Duration::from_secs(1);
const WARM_UP: Duration = Duration::from_millis(500);
const ALONE: Duration = Duration::from_secs(1);
const SHARED: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let mut arguments = std::env::args_os().skip(1).filter(|argument| argument != "--bench");
    let mut setting = |variable| arguments.next().or_else(|| std::env::var_os(variable));
    let (input, device) = (setting("FEEDMILL_BENCH_INPUT"), setting("FEEDMILL_BENCH_DEVICE"));
    let choice = device.map_or(Ok(DeviceChoice::Auto), |name| name.to_string_lossy().parse())?;
    let mut made = None;
    let photos = input.map_or_else(|| made.insert(made_photos()).path().to_owned(), PathBuf::from);
    let spec = training(&photos, choice);

    // Held, so that all the pipelines share one context.
    let device = Device::open(choice)?;
    println!("on {}", device.as_ref().map_or("the CPU path", |device| &device.info().name));
    resting(&spec)?;
    if device.is_none() {
        println!("there is no device to share");
        return Ok(());
    }

    let mut small = Pipeline::start_blocking(spec.clone().batch_size(1).prefetch(1).endless())?;
    println!("\nbatches of one, alone (real-time priority: {:?})", small.statistics().realtime);
    observe(&mut small, WARM_UP)?;
    observe(&mut small, ALONE)?.print(None);
    for decode in [Decode::Cpu, Decode::Device] {
        println!("\nbatches of one, beside batches of 256 with decode = {decode}");
        beside(&mut small, spec.clone().batch_size(256).decode(decode).endless())?;
    }
    small.shutdown_blocking()
}

fn resting(spec: &Spec) -> Result<()> {
    let report = |state: &str| {
        let (start, processor) = (Instant::now(), ProcessTime::now());
        sleep(REST);
        println!("{state}: {:.3}% of a core", 100.0 * processor.elapsed().div_duration_f64(start.elapsed()));
    };
    let mut blocked = Pipeline::start_blocking(spec.clone().endless())?;
    take(&mut blocked)?;
    settle(&blocked);
    report("blocked by a stalled consumer");
    blocked.shutdown_blocking()?;

    let mut ended = Pipeline::start_blocking(spec.clone())?;
    ended.iter().try_for_each(|batch| batch.map(drop))?;
    report("at its end");
    ended.shutdown_blocking()
}

fn beside(small: &mut Pipeline, bulk: Spec) -> Result<()> {
    let mut bulk = Pipeline::start_blocking(bulk)?;
    take(&mut bulk)?;
    let (handle, done) = (bulk.handle(), AtomicBool::new(false));
    let (observed, statistics) = std::thread::scope(|scope| {
        let consumer = scope.spawn(|| {
            while !done.load(Relaxed) {
                take(&mut bulk)?;
            }
            Ok(())
        });
        let observed = observe(small, WARM_UP).and_then(|_| {
            handle.clear_statistics();
            observe(small, SHARED)
        });
        let statistics = handle.statistics();
        done.store(true, Relaxed);
        consumer.join().expect("the consumer does not panic").and(observed).map(|seen| (seen, statistics))
    })?;

    let DeviceStatistics { jobs, kernels, transfers, .. } = on_device(&statistics);
    let job = (kernels.values().sum::<f64>() + transfers) / *jobs as f64;
    println!(
        "  bulk: {:.0} images/s ({} decoded on the device, {} on the CPU), {jobs} jobs of {:.3} ms on average",
        statistics.samples_per_second,
        statistics.decoded.device,
        statistics.decoded.cpu,
        1e3 * job
    );
    observed.print(Some(job));
    bulk.shutdown_blocking()
}

fn on_device(statistics: &Statistics) -> &DeviceStatistics {
    statistics.device_times.as_ref().expect("the pipeline runs on a device")
}

/// Seconds, for each batch.
#[derive(Default)]
struct Observed {
    waits: Vec<f64>,
    latencies: Vec<f64>,
}

/// With a prefetch of one, taking a batch admits the next: the time between two is a batch's whole latency.
fn observe(pipeline: &mut Pipeline, length: Duration) -> Result<Observed> {
    let mut next = || -> Result<_> {
        take(pipeline)?;
        Ok((Instant::now(), on_device(&pipeline.statistics()).waited))
    };
    let (mut observed, mut last) = (Observed::default(), next()?);
    let end = last.0 + length;
    while last.0 < end {
        let now = next()?;
        observed.latencies.push((now.0 - last.0).as_secs_f64());
        observed.waits.push(now.1 - last.1);
        last = now;
    }
    Ok(observed)
}

impl Observed {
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
