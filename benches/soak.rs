//! Runs a `push` pipeline for long on mixed sizes with 5% bad files, and a consumer that stalls now and then.
//! It fails if memory, threads or descriptors do not stay level, or if a sample is lost.
//!
//! `cargo bench --bench soak -- [SECONDS [DEVICE]]`. By default it takes 30 minutes on the CPU path.

#[allow(dead_code, reason = "other benchmarks use the rest")]
mod support;

use std::io::Cursor;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use feedmill::{OnError, Op, Pipeline, Result, Sample, Sender, Source};
use image::{ImageFormat, RgbImage};

const MIB: u64 = 1 << 20;
const MEMORY_LIMIT: u64 = 256 * MIB;
const QUEUE_BYTES: u64 = 32 * MIB;

/// What the docs allow beyond `limits.memory` and `queue_bytes` on the CPU path.
const OVERHEAD: u64 = 64 * MIB;

/// How many times in a run the process's resources are measured.
const SNAPSHOTS: usize = 600;

/// A pseudo-random number that depends only on `number`.
fn hash(number: usize) -> usize {
    (number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33).wrapping_mul(0x2c1b_3c6d) >> 12
}

/// An image file: mostly photos of some hundred pixels, with PNGs, progressive files, tiny ones, and one of 12
/// megapixels.
fn generate_file(number: usize) -> Vec<u8> {
    let side = |salt: usize| [8, 150, 300, 600][number % 4] + hash(2 * number + salt) as u32 % 300;
    let (width, height) = if number == 0 { (4000, 3000) } else { (side(0), side(1)) };
    let level = |x: u32, y: u32, channel: u32| {
        ((x * channel + y) / 5 % 200 + hash((y * width + x) as usize) as u32 % 24) as u8
    };
    let picture =
        RgbImage::from_fn(width, height, |x, y| [1, 2, 3].map(|channel| level(x, y, channel)).into());
    let mut file = Vec::new();
    if number % 10 == 5 {
        picture.write_to(&mut Cursor::new(&mut file), ImageFormat::Png).expect("memory takes it");
        return file;
    }
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, 88);
    encoder.set_progressive(number % 10 == 7);
    encoder
        .encode(&picture, width as u16, height as u16, jpeg_encoder::ColorType::Rgb)
        .expect("memory takes it");
    file
}

/// Sends samples until `done`. Returns the number of good samples that were sent, and of bad ones.
fn produce(sender: Sender, files: &[Vec<u8>], done: &AtomicBool) -> Result<[usize; 2]> {
    let mut counts = [0; 2];
    for number in (0..).take_while(|_| !done.load(Relaxed)) {
        let file = &files[hash(number) % files.len()];
        let is_bad = number % 20 == 0;
        let range = if is_bad {
            [0..file.len() / 2, 9..file.len(), 0..0][number / 20 % 3].clone()
        } else {
            0..file.len()
        };
        sender.send_blocking(
            Sample::encoded(file[range].to_vec()).key(format!("sample {number}")).value(number),
        )?;
        counts[usize::from(is_bad)] += 1;
    }
    Ok(counts)
}

/// Takes all batches, with a pause of `stall` now and then. Returns the number of good samples, and of bad ones.
fn consume(pipeline: &mut Pipeline, stall: Duration) -> Result<[usize; 2]> {
    let mut counts = [0; 2];
    let mut last_stall = Instant::now();
    for batch in pipeline {
        let batch = batch?;
        counts = [counts[0] + batch.len(), counts[1] + batch.failures().len()];
        if last_stall.elapsed() > 7 * stall {
            sleep(stall);
            last_stall = Instant::now();
        }
    }
    Ok(counts)
}

/// What the process holds at one moment.
struct ResourceUse {
    resident_bytes: u64,
    threads: u64,
    descriptors: u64,
}

fn resource_use() -> ResourceUse {
    let count = |folder: &str| std::fs::read_dir(folder).expect("the system has /proc").count() as u64;
    ResourceUse {
        resident_bytes: support::resident_bytes(),
        threads: count("/proc/self/task"),
        descriptors: count("/proc/self/fd"),
    }
}

fn medians(snapshots: &[ResourceUse]) -> ResourceUse {
    let median = |field: fn(&ResourceUse) -> u64| {
        let mut values = Vec::from_iter(snapshots.iter().map(field));
        let (_, median, _) = values.select_nth_unstable(snapshots.len() / 2);
        *median
    };
    ResourceUse {
        resident_bytes: median(|usage| usage.resident_bytes),
        threads: median(|usage| usage.threads),
        descriptors: median(|usage| usage.descriptors),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let duration = Duration::from_secs(arguments.next().map_or(Ok(1800), |seconds| seconds.parse())?);
    let device = arguments.next().unwrap_or("cpu".into());
    let files: Vec<_> = (0..200).map(generate_file).collect();
    let spec = support::training_spec("".as_ref(), device.parse()?)
        .source(Source::push().with("queue_bytes", QUEUE_BYTES));
    let mut pipeline = Pipeline::start_blocking(
        spec.op(Op::new("rand_augment")).batch_size(32).on_error(OnError::Skip).memory_limit(MEMORY_LIMIT),
    )?;
    let sender = pipeline.sender()?;
    let done = AtomicBool::new(false);
    let before = support::resident_bytes();

    let (sent, taken, snapshots) = scope(|threads| {
        let producer = threads.spawn(|| produce(sender, &files, &done));
        let consumer = threads.spawn(|| consume(&mut pipeline, duration / 360));
        let mut snapshots = Vec::with_capacity(SNAPSHOTS);
        for _ in 0..SNAPSHOTS {
            sleep(duration / SNAPSHOTS as u32);
            snapshots.push(resource_use());
        }
        done.store(true, Relaxed);
        (producer.join().expect("it does not panic"), consumer.join().expect("it does not panic"), snapshots)
    });
    let sent = sent?;
    let taken = taken?;
    for (thirtieth, snapshots) in (1..).zip(snapshots.chunks(SNAPSHOTS / 30)) {
        let ResourceUse { resident_bytes, threads, descriptors } = medians(snapshots);
        println!(
            "{:>6.0?}: {} MiB resident, {threads} threads, {descriptors} descriptors",
            duration * thirtieth / 30,
            resident_bytes / MIB
        );
    }
    // The two thirtieths around the first sixth, and the last two.
    let early = medians(&snapshots[SNAPSHOTS * 4 / 30..SNAPSHOTS * 6 / 30]);
    let late = medians(&snapshots[SNAPSHOTS * 28 / 30..]);
    let growth = late.resident_bytes as f64 / early.resident_bytes as f64 - 1.0;
    let peak = snapshots.iter().map(|usage| usage.resident_bytes.saturating_sub(before)).max().unwrap_or(0);
    println!(
        "{} good and {} bad samples on {device}; memory changed by {:+.1}%",
        taken[0],
        taken[1],
        100.0 * growth
    );
    println!("at most {} MiB more than the {} MiB at the start", peak / MIB, before / MIB);
    assert_eq!(taken, sent, "good and bad samples");
    assert_eq!(
        [late.threads, late.descriptors],
        [early.threads, early.descriptors],
        "threads and descriptors"
    );
    assert!(growth < 0.05 && peak <= MEMORY_LIMIT + QUEUE_BYTES + OVERHEAD, "memory");
    Ok(pipeline.shutdown_blocking()?)
}
