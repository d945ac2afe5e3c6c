//! The training workload, and photos to run it on.

use std::path::Path;
use std::time::{Duration, Instant};

use feedmill::{Batch, DeviceChoice, Pipeline, Spec};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tempfile::TempDir;

/// `pipelines/train.toml`, built in so that a benchmark's binary runs anywhere.
pub fn training_spec(photos: &Path, device: DeviceChoice) -> Spec {
    let spec = Spec::from_toml(include_str!("../../pipelines/train.toml"));
    spec.expect("the training pipeline is valid").input(photos).device(device)
}

/// The next batch of a pipeline that has no end.
pub fn next_batch(pipeline: &mut Pipeline) -> feedmill::Result<Batch> {
    pipeline.iter().next().expect("the pipeline is endless")
}

/// Waits until the prefetch is full of finished batches. Clearing the statistics would break the count.
pub fn wait_for_prefetch(pipeline: &Pipeline) {
    let is_full = || {
        let statistics = pipeline.statistics();
        let expected = statistics.batches + pipeline.summary().prefetch as u64;
        statistics.stages.iter().all(|stage| stage.batches >= expected)
    };
    let start = Instant::now();
    while !is_full() {
        assert!(start.elapsed() < Duration::from_secs(30), "the prefetch does not fill: has a batch failed?");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A folder of JPEGs with the dimensions of ImageNet's, and enough noise for about the same file size.
pub fn generate_photos() -> TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (width, height) = (500, 430);
    let mut noise = 1u32;
    for number in 0..64 {
        let level = |index: usize| {
            let (x, y, channel) = (index / 3 % width, index / 3 / width, index % 3);
            noise = noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            ((x * (channel + 1) + y * (number % 7)) / 4 % 200 + (noise >> 24) as usize % 56) as u8
        };
        let pixels: Vec<_> = (0..width * height * 3).map(level).collect();
        let path = folder.path().join(format!("{number}.jpg"));
        let mut encoder = Encoder::new_file(path, 92).expect("the folder is writable");
        encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
        encoder.encode(&pixels, width as u16, height as u16, ColorType::Rgb).expect("the disk has room");
    }
    folder
}

/// The process's resident memory, on Linux.
#[allow(dead_code, reason = "only the long benchmarks look at it")]
pub fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("the system has /proc");
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kilobytes.expect("the status has the resident memory") << 10
}
