//! What pipelines leave behind. This counts the whole process, so it is the only test in it.
#![cfg(target_os = "linux")]

mod heap;
#[allow(dead_code, unused_imports, reason = "the library's tests use the rest")]
#[path = "library/support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill::{Device, OnError, Op, Pipeline, Sample, Source, Spec};
use futures::FutureExt;
use support::*;

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path())
}

fn references(context: &OwnContext) -> u32 {
    opencl3::context::context::get_context_info(
        context.raw,
        opencl3::context::context::CL_CONTEXT_REFERENCE_COUNT,
    )
    .unwrap()
    .into()
}

/// The folders of the threads whose names start so. A driver's threads may inherit the name of the one that called it.
fn threads(prefix: &str) -> Vec<PathBuf> {
    let is_named = |task: &PathBuf| {
        std::fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with(prefix))
    };
    // Linux leaves live threads out of a listing during which another one ends.
    loop {
        let count = thread_count();
        let tasks: Vec<_> = entries("/proc/self/task").collect();
        if tasks.len() == count && tasks.iter().all(|task| task.exists()) {
            return tasks.into_iter().filter(is_named).collect();
        }
    }
}

fn thread_count() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("Threads:")).unwrap().trim().parse().unwrap()
}

/// Starts a pipeline, and abandons it at a moment and in a way that follow from `round`.
fn abandon(spec: &Spec, device: &Device, round: usize) {
    let draw = |salt: usize, options: usize| noise(16 * round + salt) % options;
    let mut spec = spec.clone().batch_size(1 + draw(0, 6)).prefetch(1 + draw(1, 4));
    if draw(2, 2) == 0 {
        spec = spec.threads(2).on_error(OnError::Replace);
    }
    if draw(3, 5) == 0 {
        spec = spec.on_device(device).set("outputs.image.memory", ["host", "device"][draw(4, 2)]);
    }
    if draw(5, 10) == 0 {
        return drop(Pipeline::start(spec).now_or_never());
    }
    if draw(9, 3) == 0 {
        return abandon_push(spec, draw);
    }
    let mut pipeline = start(spec);
    let _kept: Vec<_> = (0..draw(6, 4)).map(|_| wait(pipeline.try_next())).collect();
    std::thread::sleep(Duration::from_micros(draw(7, 1500) as u64));
    match draw(8, 4) {
        0 => wait(pipeline.shutdown()).unwrap(),
        1 => pipeline.reset(1).unwrap(),
        2 => drop(pipeline.try_next().now_or_never()),
        _ => {}
    }
}

/// The same with samples and requests under way, some of them bad, and callers that leave or stay.
fn abandon_push(spec: Spec, draw: impl Fn(usize, usize) -> usize) {
    let mut pipeline = start(spec.source(Source::push()).max_wait(Duration::from_micros(200)));
    let (sender, mut requests) = (pipeline.sender().unwrap(), Vec::new());
    for at in 0..draw(10, 20) {
        let sample = Sample::encoded(if at % 7 == 6 { Vec::new() } else { tile(at) }).value(vec![at]);
        match (at / 2 + draw(11, 3)) % 3 {
            0 => drop(sender.try_send(sample)),
            1 => drop(sender.try_request(sample)),
            _ => requests.extend(sender.try_request(sample)),
        }
    }
    std::thread::sleep(Duration::from_micros(draw(7, 1500) as u64));
    let _kept = pipeline.try_next().now_or_never();
    match draw(8, 3) {
        0 => wait(pipeline.shutdown()).unwrap(),
        1 => drop(wait(pipeline.handle().drain(Duration::from_millis(1))).unwrap()),
        _ => drop(pipeline),
    }
    wait(futures::future::join_all(requests));
}

fn a_shared_device_is_released_with_its_last_user() {
    // An earlier device's scheduler may still be ending.
    let others = threads("feedmill-gpu");
    let is_open = || threads("feedmill-gpu").iter().any(|thread| !others.contains(thread));
    let spec = plain(tiles(9), 2).op(Op::center_crop(2)).device(OPENCL).set("outputs.image.memory", "device");
    let mut pipelines = [start(spec.clone()), start(spec)];
    let (batch, handle) = (next(&mut pipelines[0]), pipelines[0].handle());
    pipelines.into_iter().for_each(|pipeline| wait(pipeline.shutdown()).unwrap());
    assert!(is_open(), "the batch keeps the device open");
    drop(batch);
    until("the scheduler had ended", || !is_open());
    assert_eq!(handle.statistics().memory.device, 0);
}

#[test]
fn pipelines_dropped_at_random_moments_leave_no_thread_descriptor_or_buffer() {
    let context = OwnContext::create();
    let folder = folder(&[]);
    for (at, file) in assorted(12).into_iter().chain([Vec::new()]).enumerate() {
        write(&folder.path().join(format!("{at}.jpg")), file);
    }
    let spec = training(Source::folder(folder.path()).shuffle(true), 1).forever();
    let unused = references(&context);
    let abandon_all = |rounds: std::ops::Range<usize>| {
        let device = context.wrap();
        rounds.for_each(|round| abandon(&spec, &device, round));
        drop(device);
        until("the pools had ended", || {
            threads("feedmill-px").is_empty() && threads("feedmill-io").is_empty()
        });
        until("the context had no other users", || references(&context) == unused);
    };
    // Every pooled buffer, on the host or a device, owns some blocks of the heap.
    let (descriptors, blocks) = (|| entries("/proc/self/fd").count(), || heap::LIVE.load(Relaxed));

    // Drivers and libraries set some things up once.
    abandon_all(0..100);
    let before = (thread_count(), descriptors(), blocks());
    abandon_all(100..1100);
    until("no thread was left", || thread_count() <= before.0);
    until("no descriptor was left", || descriptors() <= before.1);
    // Rayon's deques free their blocks lazily, so a few may be outstanding at any time.
    assert!(blocks() < before.2 + 100, "{} blocks against {}", blocks(), before.2);

    a_shared_device_is_released_with_its_last_user();
}
