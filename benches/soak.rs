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
const LIMIT: u64 = 256 * MIB;
const QUEUE_BYTES: u64 = 32 * MIB;

/// What the docs allow beyond those two on the CPU path.
const OVERHEAD: u64 = 64 * MIB;

/// The run is looked at this often.
const LOOKS: usize = 600;

fn scatter(number: usize) -> usize {
    (number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33).wrapping_mul(0x2c1b_3c6d) >> 12
}

/// Mostly photos of some hundred pixels, with PNGs, progressive files, tiny ones, and one of 12 megapixels.
fn file(number: usize) -> Vec<u8> {
    let side = |salt: usize| [8, 150, 300, 600][number % 4] + scatter(2 * number + salt) as u32 % 300;
    let (width, height) = if number == 0 { (4000, 3000) } else { (side(0), side(1)) };
    let level = |x: u32, y: u32, channel: u32| {
        ((x * channel + y) / 5 % 200 + scatter((y * width + x) as usize) as u32 % 24) as u8
    };
    let (picture, mut file) = (
        RgbImage::from_fn(width, height, |x, y| [1, 2, 3].map(|channel| level(x, y, channel)).into()),
        Vec::new(),
    );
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

/// Gives the number of good samples that were sent, and of bad ones.
fn produce(sender: Sender, files: &[Vec<u8>], done: &AtomicBool) -> Result<[usize; 2]> {
    let mut counts = [0; 2];
    for number in (0..).take_while(|_| !done.load(Relaxed)) {
        let (file, is_bad) = (&files[scatter(number) % files.len()], number % 20 == 0);
        let part = if is_bad {
            [0..file.len() / 2, 9..file.len(), 0..0][number / 20 % 3].clone()
        } else {
            0..file.len()
        };
        sender.send_blocking(
            Sample::encoded(file[part].to_vec()).key(format!("sample {number}")).value(number),
        )?;
        counts[usize::from(is_bad)] += 1;
    }
    Ok(counts)
}

fn consume(pipeline: &mut Pipeline, stall: Duration) -> Result<[usize; 2]> {
    let (mut counts, mut stalled) = ([0; 2], Instant::now());
    for batch in pipeline {
        let batch = batch?;
        counts = [counts[0] + batch.len(), counts[1] + batch.failures().len()];
        if stalled.elapsed() > 7 * stall {
            sleep(stall);
            stalled = Instant::now();
        }
    }
    Ok(counts)
}

/// Resident bytes, threads and descriptors.
fn look() -> [u64; 3] {
    let count = |folder: &str| std::fs::read_dir(folder).expect("the system has /proc").count() as u64;
    [support::resident_bytes(), count("/proc/self/task"), count("/proc/self/fd")]
}

fn medians(looks: &[[u64; 3]]) -> [u64; 3] {
    [0, 1, 2]
        .map(|at| *Vec::from_iter(looks.iter().map(|look| look[at])).select_nth_unstable(looks.len() / 2).1)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let length = Duration::from_secs(arguments.next().map_or(Ok(1800), |seconds| seconds.parse())?);
    let device = arguments.next().unwrap_or("cpu".into());
    let files: Vec<_> = (0..200).map(file).collect();
    let spec = support::training("".as_ref(), device.parse()?)
        .source(Source::push().with("queue_bytes", QUEUE_BYTES));
    let mut pipeline = Pipeline::start_blocking(
        spec.op(Op::new("rand_augment")).batch_size(32).on_error(OnError::Skip).memory_limit(LIMIT),
    )?;
    let (sender, done, before) = (pipeline.sender()?, AtomicBool::new(false), support::resident_bytes());

    let (sent, taken, looks) = scope(|threads| {
        let producer = threads.spawn(|| produce(sender, &files, &done));
        let consumer = threads.spawn(|| consume(&mut pipeline, length / 360));
        let looks: Vec<_> = (0..LOOKS).map(|_| (sleep(length / LOOKS as u32), look()).1).collect();
        done.store(true, Relaxed);
        (producer.join().expect("it does not panic"), consumer.join().expect("it does not panic"), looks)
    });
    let (sent, taken) = (sent?, taken?);
    for (thirtieth, looks) in (1..).zip(looks.chunks(LOOKS / 30)) {
        let [resident, threads, descriptors] = medians(looks);
        println!(
            "{:>6.0?}: {} MiB resident, {threads} threads, {descriptors} descriptors",
            length * thirtieth / 30,
            resident / MIB
        );
    }
    // The two thirtieths around the first sixth, and the last two.
    let (early, late) = (medians(&looks[LOOKS * 4 / 30..LOOKS * 6 / 30]), medians(&looks[LOOKS * 28 / 30..]));
    let (growth, peak) = (
        late[0] as f64 / early[0] as f64 - 1.0,
        looks.iter().map(|look| look[0].saturating_sub(before)).max().unwrap_or(0),
    );
    println!(
        "{} good and {} bad samples on {device}; memory changed by {:+.1}%",
        taken[0],
        taken[1],
        100.0 * growth
    );
    println!("at most {} MiB more than the {} MiB at the start", peak / MIB, before / MIB);
    assert_eq!(taken, sent, "good and bad samples");
    assert_eq!(late[1..], early[1..], "threads and descriptors");
    assert!(growth < 0.05 && peak <= LIMIT + QUEUE_BYTES + OVERHEAD, "memory");
    Ok(pipeline.shutdown_blocking()?)
}
