//! Each operator with its `example`: on the CPU path, and on the first GPU or else any OpenCL device.
//!
//! The time is that of the operators alone, summed over threads or kernels: reading, decoding and conversion
//! do not count. `none` only copies each image into its batch.

use std::path::Path;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use feedmill::{
    DType, DeviceChoice, Format, Op, Operand, OperandMut, OperatorInfo, Param, Pipeline, Scalars, Source,
    Spec,
};
use serde_json::json;

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod support;

const IMAGES: usize = 32;

/// The size that the examples are meant for.
const SIZE: [u32; 2] = [150, 200];

/// The Rust operator that the example of `custom` calls.
fn negative(inputs: &[Operand], results: &mut [OperandMut], _: &Scalars) -> feedmill::Result<()> {
    results[0].image()?.zip_mut_with(&inputs[0].image()?, |result, level| *result = 255 - level);
    Ok(())
}

/// Images that cost little to decode, each with a box and a mask.
fn image_source(folder: &Path) -> Source {
    let image = image::RgbImage::from_fn(SIZE[1], SIZE[0], |x, y| [x, y + 40, x ^ y].map(|n| n as u8).into());
    image.save(folder.join("image.bmp")).expect("the folder is writable");
    let images = Vec::from_iter((0..IMAGES).map(|id| json!({ "id": id, "file_name": "image.bmp" })));
    let outline = [[50, 40, 140, 40, 140, 110, 50, 110]];
    let object = |id| json!({ "id": id, "image_id": id, "category_id": 1, "bbox": [50, 40, 90, 70], "segmentation": outline });
    let annotations = json!({ "images": images, "annotations": Vec::from_iter((0..IMAGES).map(object)) });
    std::fs::write(folder.join("boxes.json"), annotations.to_string()).expect("the folder is writable");
    Source::coco(folder, folder.join("boxes.json"))
}

/// Adds an operator to `spec`, with the parameters of its example.
fn with_example(mut spec: Spec, &OperatorInfo { name, example, .. }: &OperatorInfo) -> Spec {
    let mut key = "ops.0";
    if name == "blend" {
        spec = spec.op(Op::horizontal_flip(1.0).id("mirrored"));
        key = "ops.1";
    }
    let spec = spec.op(Op::new(name));
    let spec = spec.set(key, Param::parse(&format!("{{ {example} }}"))).set(&format!("{key}.op"), name);
    // These give each sample its own size, and a batch has only one.
    match name {
        "random_iou_crop" | "random_zoom_out" => spec.op(Op::center_crop(SIZE)),
        _ => spec,
    }
}

/// The time that the operators take for exactly `batches` batches.
fn processing_time(pipeline: &mut Pipeline, batches: u64) -> Duration {
    let so_far = |pipeline: &Pipeline| {
        support::wait_for_prefetch(pipeline);
        pipeline.statistics().times.process
    };
    let before = so_far(pipeline);
    for _ in 0..batches {
        support::next_batch(pipeline).expect("the batch is made");
    }
    Duration::from_secs_f64(so_far(pipeline) - before)
}

/// Clips of the same image, as long as the examples need.
fn clip_source(folder: &Path) -> Source {
    let frames = folder.join("frames");
    std::fs::create_dir(&frames).expect("the folder is writable");
    for frame in 0..4 {
        std::fs::copy(folder.join("image.bmp"), frames.join(format!("{frame}.bmp")))
            .expect("the folder is writable");
    }
    Source::frames(frames, 4)
}

fn measure(criterion: &mut Criterion, [source, clips]: &[Source; 2], device: DeviceChoice) {
    let spec = Spec::new(source.clone(), IMAGES).output("image", Format::new(DType::U8));
    let spec = spec.operator("negative", negative).device(device).prefetch(1).endless();
    let mut group = criterion.benchmark_group(device.to_string());
    group.throughput(Throughput::Elements(IMAGES as u64)).sampling_mode(SamplingMode::Flat).sample_size(10);
    group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let operators = feedmill::operators();
    let operators = operators.iter().filter(|op| op.name != "kernel" || device != DeviceChoice::Cpu);
    let of_clips = spec.clone().source(clips.clone()).batch_size(IMAGES / 4);
    let cases = operators
        .map(|op| (op.name, with_example(if op.group == "Clips" { &of_clips } else { &spec }.clone(), op)));
    for (name, spec) in [("none", spec.clone())].into_iter().chain(cases) {
        // The pipeline starts only if criterion's filter selects this case.
        let mut pipeline = None;
        group.bench_function(name, |bencher| {
            let start = || Pipeline::start_blocking(spec.clone()).expect("the pipeline starts");
            let pipeline = pipeline.get_or_insert_with(start);
            bencher.iter_custom(|batches| processing_time(pipeline, batches));
        });
    }
    group.finish();
}

fn operators(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let sources = [image_source(folder.path()), clip_source(folder.path())];
    measure(criterion, &sources, DeviceChoice::Cpu);
    for choice in [DeviceChoice::Gpu(0), DeviceChoice::OpenCl(0)] {
        if let Ok(_stays_open) = feedmill::Device::open(choice) {
            return measure(criterion, &sources, choice);
        }
    }
}

criterion_group!(benches, operators);
criterion_main!(benches);
