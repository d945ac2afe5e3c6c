//! Each stage's time for a batch of the training workload, and the whole pipeline's: on the CPU
//! path, and on the first GPU if there is one.

mod support;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use feedmill::{DeviceChoice, Pipeline, Spec};
use support::{generate_photos, next_batch, training_spec, wait_for_prefetch};

fn consume(pipeline: &mut Pipeline, batches: u64) {
    for _ in 0..batches {
        next_batch(pipeline).expect("the batch is made");
    }
}

/// The time for which a stage works on exactly `batches` batches.
fn working_time(pipeline: &mut Pipeline, stage: usize, batches: u64) -> Duration {
    let so_far = |pipeline: &Pipeline| {
        wait_for_prefetch(pipeline);
        pipeline.statistics().stages[stage].working
    };
    let before = so_far(pipeline);
    consume(pipeline, batches);
    Duration::from_secs_f64(so_far(pipeline) - before)
}

fn measure(criterion: &mut Criterion, name: &str, spec: Spec, batch_size: usize) {
    let spec = spec.batch_size(batch_size).endless();
    let start = |spec: Spec| Pipeline::start_blocking(spec).expect("the pipeline starts");
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(batch_size as u64)).sampling_mode(SamplingMode::Flat);
    group.sample_size(10).warm_up_time(Duration::from_secs(1));

    // With one batch in flight, no stage competes with another.
    let mut serial = start(spec.clone().prefetch(1));
    for (index, stage) in serial.statistics().stages.iter().enumerate() {
        group.bench_function(stage.name, |bencher| {
            bencher.iter_custom(|batches| working_time(&mut serial, index, batches));
        });
    }
    serial.shutdown_blocking().expect("the pipeline stops");

    let mut whole = start(spec);
    let prefetch = whole.summary().prefetch as u64;
    group.bench_function("whole", |bencher| {
        // What was prefetched while the clock stood still must not count.
        consume(&mut whole, prefetch);
        bencher.iter(|| consume(&mut whole, 1));
    });
    whole.shutdown_blocking().expect("the pipeline stops");
    group.finish();
}

fn pipelines(criterion: &mut Criterion) {
    let photos = generate_photos();
    let on_cpu = training_spec(photos.path(), DeviceChoice::Cpu).set("outputs.image.dtype", "f32");
    measure(criterion, "cpu", on_cpu, 64);
    if feedmill::devices().iter().any(|device| device.gpu.is_some()) {
        measure(criterion, "gpu", training_spec(photos.path(), DeviceChoice::Gpu(0)), 256);
    }
}

criterion_group!(benches, pipelines);
criterion_main!(benches);
