//! Measures two variants of a pipeline with criterion: `cargo run --release --example own_benchmark -- PHOTOS`.
//!
//! In your own project, this goes in `benches/`, with `harness = false`.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use feedmill::{Benchmark, DType, Format, Source, Spec, op};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let photos = std::env::args_os().nth(1).ok_or("name a folder of photos")?;
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    let mut group = criterion.benchmark_group("crop");
    group.sampling_mode(SamplingMode::Flat);
    for side in [128, 224] {
        let spec = Spec::new(Source::folder(&photos), 32)
            .op(op::random_resized_crop([side, side]))
            .output("image", Format::new(DType::F16));
        let mut benchmark = Benchmark::start(spec)?;
        group.throughput(Throughput::Elements(benchmark.samples()));
        group.bench_function(side.to_string(), |bencher| {
            bencher.iter_custom(|batches| benchmark.time(batches).expect("the pipeline runs"));
        });
    }
    group.finish();
    Ok(())
}
