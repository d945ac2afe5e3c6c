//! Device faults. A fault retires the context of the whole process, so these tests have their own, and take turns.
//!
//! The fault is a launch that the driver refuses, so no faulty code ever runs on the device.

#[allow(dead_code, unused_imports, reason = "the library's tests use the rest")]
#[path = "library/support/mod.rs"]
mod support;

use feedmill::{ErrorKind, Op, Sample, Source, Spec, When};
use futures::future::join_all;
use parking_lot::Mutex;
use support::*;

static TURN: Mutex<()> = Mutex::new(());

/// Its kernel can only be launched in groups of 4.
fn in_groups_of(items: usize) -> Spec {
    let source = "kernel __attribute__((reqd_work_group_size(4, 1, 1)))
        void own(global const uchar4 *image, global uchar4 *result) {
            if (get_global_id(0) == 0) result[0] = image[0];
        }";
    let op = Op::kernel("own").with("source", source).with("global", [4, 1, 1]).with("local", [items, 1, 1]);
    plain(tiles(12), 2).device(OPENCL).op(Op::center_crop(1)).op(op)
}

/// Retires the context once.
fn provoke() {
    let error = failure(in_groups_of(2).set("on_device_fault", "fail"));
    assert_error(&error, ErrorKind::Device, &["CL_INVALID_WORK_GROUP_SIZE"]);
}

fn neighbour() -> (tempfile::TempDir, Spec) {
    let folder = folder(&[]);
    for (at, file) in assorted(20).into_iter().enumerate() {
        write(&folder.path().join(format!("{at}.jpg")), file);
    }
    let spec = training(Source::folder(folder.path()).shuffle(true), 3).epochs(3).prefetch(2).device(OPENCL);
    (folder, spec)
}

#[test]
fn a_neighbour_recovers_with_the_same_bytes_from_any_number_of_separate_faults() {
    let (_turn, (_folder, spec)) = (TURN.lock(), neighbour());
    for decode in ["cpu", "device"] {
        let spec = spec.clone().set("decode", decode).set("limits.device_retries", 1);
        let (mut pipeline, mut seen) = (start(spec.clone()), Vec::new());
        for _ in 0..3 {
            seen.extend(take(&mut pipeline, 5));
            provoke();
        }
        seen.extend(rest(&mut pipeline));
        assert_same(&seen, &run(spec), decode);
        let statistics = pipeline.statistics();
        assert_eq!((statistics.device_faults, statistics.samples), (3, 60));
        assert!(statistics.device.starts_with("opencl:0") && pipeline.device().is_some());
    }
}

#[test]
fn no_sent_sample_or_request_is_lost_or_repeated() {
    let _turn = TURN.lock();
    for (policy, retries) in [("retry", 1), ("cpu", 0)] {
        let spec = plain(Source::push(), 2).op(Op::center_crop(TILE)).device(OPENCL).prefetch(3);
        let spec = spec.set("on_device_fault", policy).set("limits.device_retries", retries);
        let mut pipeline = start(spec.set("source.queue", 100).set("max_wait", "1day"));
        let sender = pipeline.sender().unwrap();
        let sample = |number: usize| Sample::encoded(tile(number)).label(number as i64);
        (0..4).for_each(|number| sender.try_send(sample(number)).unwrap());
        until_finished(&pipeline, 2);
        provoke();
        let both = |number| {
            sender.try_send(sample(number)).unwrap();
            sender.try_request(sample(100 + number)).unwrap()
        };
        let replies = join_all((4..15).map(both));
        drop(sender);
        let seen = rest(&mut pipeline);
        assert_eq!(labels(&seen), Vec::from_iter(0..15));
        assert_eq!(seen.iter().flat_map(Seen::image).copied().collect::<Vec<_>>(), tile_pixels(0..15));
        for (number, reply) in (104..).zip(wait(replies)) {
            assert_eq!(values::<u8>(&reply.unwrap(), "image"), tile_pixels([number]));
        }
        let statistics = pipeline.statistics();
        assert_eq!((statistics.device_faults, statistics.samples), (1, 26));
    }
}

#[test]
fn a_pipeline_goes_on_with_the_cpu_where_it_may_and_keeps_its_changes() {
    let (_turn, (_folder, spec)) = (TURN.lock(), neighbour());
    let spec = spec.set("on_device_fault", "cpu").set("limits.device_retries", 0).set("decode", "device");
    let changed = || {
        let pipeline = start(spec.clone());
        pipeline.handle().set("ops.0.size", [40, 30], When::Epoch(1)).unwrap();
        pipeline
    };
    let (expected, mut pipeline) = (rest(&mut changed()), changed());
    let mut seen = take(&mut pipeline, 2);
    provoke();
    seen.extend(rest(&mut pipeline));
    assert_same(&seen, &expected, "cpu");
    assert!(pipeline.statistics().device == "cpu" && pipeline.device().is_none());
}

#[test]
fn a_pipeline_that_may_not_recover_ends_and_its_checkpoint_resumes() {
    let (_turn, (_folder, spec)) = (TURN.lock(), neighbour());
    for case in 0..3 {
        let mut pipeline = start(match case {
            0 => spec.clone().set("on_device_fault", "fail"),
            1 => spec.clone().set("limits.device_retries", 0),
            _ => spec.clone().on_device(&open_device()),
        });
        let before = take(&mut pipeline, 2);
        provoke();
        let (more, error) = drain(&mut pipeline);
        assert_error(&error.unwrap(), ErrorKind::Device, &["CL_INVALID_WORK_GROUP_SIZE"]);
        let resumed = run(spec.clone().resume(pipeline.checkpoint()));
        assert_same(&[before, more, resumed].concat(), &run(spec.clone()), case);
    }
}

#[test]
fn the_faulty_pipeline_ends_after_its_retries_while_a_neighbour_runs() {
    let (_turn, (_folder, spec)) = (TURN.lock(), neighbour());
    assert_eq!(run(in_groups_of(4)).len(), 6);
    let mut bystander = start(spec.clone().forever());
    let mut faulty = start(in_groups_of(2).set("limits.device_retries", 2));
    let (ending, mut seen) =
        (std::thread::spawn(move || (drain(&mut faulty), faulty.statistics())), Vec::new());
    while !ending.is_finished() {
        seen.extend(take(&mut bystander, 1));
    }
    seen.extend(take(&mut bystander, 4));
    let ((delivered, error), statistics) = ending.join().unwrap();
    assert_error(&error.unwrap(), ErrorKind::Device, &["did not recover", "CL_INVALID_WORK_GROUP_SIZE"]);
    assert_eq!((delivered.len(), statistics.device_faults), (0, 3));
    assert_same(&seen, &take(&mut start(spec.forever()), seen.len()), "the neighbour");
    assert_error(&failure(in_groups_of(4).set("on_device_fault", "cpu")), ErrorKind::Spec, &["own", "CPU"]);
}

#[test]
fn a_stop_during_a_recovery_answers_the_requests() {
    let _turn = TURN.lock();
    let spec = in_groups_of(2).source(Source::push()).batch_size(1).set("limits.device_retries", 100);
    let mut pipeline = start(spec);
    let sender = pipeline.sender().unwrap();
    let (request, handle) = (sender.try_request(Sample::encoded(tile(0))).unwrap(), pipeline.handle());
    until("the device had failed twice", || handle.statistics().device_faults >= 2);
    wait(pipeline.shutdown()).unwrap();
    assert_error(&wait(request).unwrap_err(), ErrorKind::Closed, &[]);
}
