//! The memory limit and the pools.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use feedmill::{ErrorKind, Format, OnError, Op, Operand, OperandMut, Scalars, Spec};
use parking_lot::RwLock;

use crate::support::*;

fn at_smallest_limit(spec: Spec) -> (Spec, u64) {
    let limit = spec.check().unwrap().minimum_memory;
    (spec.memory_limit(limit), limit)
}

/// Batches of 12 MB, so that the limit is mostly theirs.
fn large_batches() -> Spec {
    plain(tiles(4), 4).op(Op::center_crop(500)).output("image", Format::default())
}

#[test]
fn a_limit_below_the_minimum_is_refused_with_the_size_that_would_do() {
    for device in DEVICES {
        let (spec, limit) = at_smallest_limit(large_batches().device(device));
        let summary = spec.check().unwrap();
        assert!(summary.host_memory_limit <= limit && summary.device_memory_limit <= limit);
        let error = failure(spec.memory_limit(limit - 1));
        assert_error(&error, ErrorKind::Spec, &["limits.memory", &format!("{}MiB", limit >> 20)]);
    }
}

#[test]
fn mixed_sizes_give_the_same_bytes_at_the_smallest_limit() {
    // Files that overflow a batch's room together, files that do so alone, and regions too large to upload.
    let mut images = assorted(12);
    images.extend((0..8).map(|seed| bmp(seed, [400, 420])));
    images.extend([bmp(1, [700, 800]), png(2, [900, 600]), jpeg(3, [1500, 1800]), bmp(4, [1400, 1300])]);
    let spec = plain(files(images).shuffle(true), 12).op(Op::resize([40, 48])).epochs(2).threads(4);
    let expected = run(spec.clone());
    assert_eq!(labels(&expected).len(), 48);
    for device in DEVICES {
        let (spec, limit) = at_smallest_limit(spec.clone().device(device));
        let mut pipeline = start(spec);
        for expected in &expected {
            assert!(Seen::new(&next(&mut pipeline)) == *expected, "{:?} on {device}", expected.place);
            let memory = pipeline.statistics().memory;
            assert!(memory.host <= limit && memory.device <= limit, "{memory:?} under {limit}");
        }
    }
}

#[test]
fn a_batch_of_256_twelve_megapixel_photos_runs_within_the_default_limit() {
    // Flat, to be quick to make, and padded to a photo's weight. Only its top is used, for the same reason.
    let mut photo = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut photo, 90);
    encoder.encode(&vec![128; 4000 * 3000 * 3], 4000, 3000, jpeg_encoder::ColorType::Rgb).unwrap();
    photo.resize(4 << 20, 0);
    let spec = plain(scripted(256, move |_| Ok(photo.clone())), 256).op(Op::crop(0, 0, 64, 4000));
    for device in DEVICES {
        let batch = &run(spec.clone().op(Op::resize([8, 224])).device(device))[0];
        assert_same(batch.image(), &vec![128; 256 * 8 * 224 * 3], device);
    }
}

#[test]
fn batches_of_varying_size_finish_at_the_smallest_limit() {
    let sizes = [[256, 256], [9, 9], [200, 300], [1, 999]];
    for device in DEVICES {
        let spec = plain(files(sizes.map(|size| bmp(0, size)).into()), 1).epochs(3).device(device);
        let seen = run(at_smallest_limit(spec).0);
        let images: Vec<_> = seen.iter().map(|batch| batch.image().to_vec()).collect();
        assert_same(
            &images,
            &Vec::from_iter(sizes.repeat(3).into_iter().map(|size| pixels(0, size))),
            device,
        );
    }
}

#[test]
fn a_sample_too_large_for_the_limit_even_alone_fails_under_on_error() {
    let mut heavy = tile(1);
    heavy.resize(40 << 20, 0);
    let source = files(vec![tile(0), heavy, png(2, [2000, 2000]), tile(3)]);
    for device in DEVICES {
        let seen = run(at_smallest_limit(plain(source.clone(), 1).on_error(OnError::Skip).device(device)).0);
        assert_eq!(labels(&seen), [0, 3]);
        assert!(seen[1..3].iter().all(|batch| batch.failures[0].error.contains("limits.memory")));
    }
}

#[test]
fn a_consumer_that_keeps_every_batch_gets_an_error() {
    for device in DEVICES {
        let spec = large_batches().forever().memory_limit(120 << 20).device(device);
        let mut pipeline = start(spec.stall_timeout(Duration::from_millis(100)));
        let mut kept = Vec::new();
        let error = loop {
            match wait(pipeline.try_next()) {
                Ok(batch) => kept.push(batch.unwrap()),
                Err(error) => break error,
            }
            assert!(kept.len() <= 10, "the batches exceed the limit");
        };
        assert_error(&error, ErrorKind::Overload, &["consumer holds", "limits.memory"]);
        assert!(kept.len() >= 2);
    }
}

#[test]
fn a_consumer_that_is_only_slow_gets_no_error() {
    let (spec, _) = at_smallest_limit(large_batches().epochs(2).stall_timeout(Duration::ZERO));
    let mut pipeline = start(spec);
    let held = next(&mut pipeline);
    until("the timeout had long passed", || pipeline.statistics().stages[0].blocked > 0.5);
    drop(held);
    assert_eq!(next(&mut pipeline).epoch(), 1);
}

#[test]
fn memory_stays_level_and_nothing_is_allocated_over_a_hundred_epochs() {
    for device in DEVICES {
        // One batch and one thread at a time, so that the pools' peak does not depend on timing.
        let spec = plain(files(assorted(12)), 4).op(Op::resize([24, 24])).epochs(110);
        let mut pipeline = start(spec.threads(1).prefetch(1).device(device));
        let mut taken = 0;
        let mut after_epochs = |epochs: u64| {
            for _ in 0..3 * epochs {
                let _held = next(&mut pipeline);
                taken += 1;
                until_finished(&pipeline, taken + 1);
            }
            let memory = pipeline.statistics().memory;
            (memory.host, memory.device, memory.allocations)
        };
        let steady = after_epochs(9);
        assert!(steady.0 > 0 && steady.2 > 0);
        assert_eq!(after_epochs(100), steady, "{device}");
    }
}

#[test]
fn a_rare_huge_image_does_not_leave_the_pools_large() {
    let huge = bmp(0, [1500, 1500]);
    let source = scripted(1500, move |index| Ok(if index == 0 { huge.clone() } else { tile(index) }));
    for device in DEVICES {
        let held_at_the_end = |spec: Spec| {
            let mut pipeline = start(spec.op(Op::resize([4, 4])).threads(1).prefetch(1).device(device));
            assert_eq!(pipeline.iter().map(Result::unwrap).count(), 750);
            let memory = pipeline.statistics().memory;
            memory.host + memory.device
        };
        let (with, without) =
            (held_at_the_end(plain(source.clone(), 2)), held_at_the_end(plain(tiles(1500), 2)));
        assert!(with <= without + (1 << 20), "{with} against {without} on {device}");
    }
}

#[test]
fn whether_a_file_is_too_large_depends_on_neither_threads_nor_device() {
    // Bytes after the picture only make the file longer.
    let padded = |mebibytes: usize| [tile(0), vec![0; mebibytes << 20]].concat();
    let spec = training(files([8, 24, 36, 60].map(padded).into()), 1)
        .memory_limit(200 << 20)
        .on_error(OnError::Skip);
    for (device, threads) in [(DEVICES[0], 1), (DEVICES[0], 64), (DEVICES[1], 2)] {
        assert_eq!(
            keys(&run(spec.clone().device(device).threads(threads))),
            ["sample-0", "sample-1", "sample-2"],
            "{device}, {threads} threads"
        );
    }
}

#[test]
fn a_batch_too_large_for_the_limit_is_an_error_and_no_run_of_bad_samples() {
    let spec =
        plain(files(vec![jpeg(0, [1200, 1600]); 16]), 16).memory_limit(100 << 20).on_error(OnError::Skip);
    assert_error(
        &failure(spec),
        ErrorKind::Overload,
        &["16 images of 1200x1600", "limits.memory", "batch_size"],
    );
}

#[test]
fn shutting_down_from_a_handle_frees_the_prefetched_batches() {
    let device = OwnContext::create().wrap();
    let pipeline =
        start(plain(tiles(8), 2).prefetch(2).on_device(&device).set("outputs.image.memory", "device"));
    drop(device);
    until_finished(&pipeline, 2);
    wait(pipeline.handle().shutdown()).unwrap();
    assert!(pipeline.device().is_none());
}

#[test]
fn batches_that_are_kept_do_not_count_without_a_limit() {
    for device in DEVICES {
        let spec = plain(tiles(1), 1).op(Op::center_crop(2500)).output("image", Format::default());
        let spec = spec.prefetch(1).device(device).set("limits.max_pixels", 1000);
        let count = spec.check().unwrap().host_memory_limit / (2500 * 2500 * 12) + 1;
        let mut pipeline = start(spec.epochs(count).stall_timeout(Duration::ZERO));
        let kept = Vec::from_iter(pipeline.iter().map(Result::unwrap));
        assert_eq!(kept.len() as u64, count);
    }
}

#[test]
fn a_pipeline_that_waits_for_scratch_memory_leaves_the_shared_threads_to_its_neighbours() {
    if std::thread::available_parallelism().unwrap().get() == 1 {
        return eprintln!("skipped: the operator would hold the only thread");
    }
    // Each decode takes more than half of the scratch memory, and the first keeps it until the gate opens.
    let (reached, gate) = (Arc::new(AtomicBool::new(false)), Arc::new(RwLock::new(())));
    let closed = gate.write();
    let (flag, passage) = (reached.clone(), gate.clone());
    let wait_at_gate = move |_: &[Operand], _: &mut [OperandMut], _: &Scalars| {
        flag.store(true, SeqCst);
        drop(passage.read());
        Ok(())
    };
    let file = bmp(0, [1, 1]);
    let spec = plain(scripted(64, move |_| Ok(file.clone())), 64).operator("gate", wait_at_gate);
    let spec = spec.op(Op::center_crop(1500)).op(Op::custom("gate")).op(Op::center_crop(1));
    let mut tight = start(at_smallest_limit(spec).0);
    until("the gate was reached", || reached.load(SeqCst));
    assert_eq!(labels(&run(plain(tiles(20), 2))).len(), 20);
    drop(closed);
    assert_eq!(next(&mut tight).len(), 64);
}
