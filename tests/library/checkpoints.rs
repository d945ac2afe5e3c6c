//! Checkpoints. The reference is always an unbroken run.

use std::path::Path;
use std::sync::{Arc, Mutex};

use feedmill::{Checkpoint, ErrorKind, LastBatch, OnError, Op, Param, Pipeline, Sample, Source, Spec, When};

use crate::support::*;

const FACTOR: &str = "ops.light.factor";

/// Of 11 samples, three epochs of four batches, the last of each short.
fn base(source: Source) -> Spec {
    let light = Op::new("brightness").with("factor", 1.0).id("light");
    training(source.shuffle(true), 3).op(light).seed(5).epochs(3).prefetch(4)
}

/// As it comes back from storage.
fn stored(pipeline: &Pipeline) -> Checkpoint {
    serde_json::from_str(&serde_json::to_string(&pipeline.checkpoint()).unwrap()).unwrap()
}

fn after(spec: &Spec, batches: usize) -> Checkpoint {
    let mut pipeline = start(spec.clone());
    take(&mut pipeline, batches);
    stored(&pipeline)
}

#[track_caller]
fn assert_resumes_anywhere(spec: &Spec, case: impl std::fmt::Debug) {
    let expected = run(spec.clone());
    let mut chained = spec.clone();
    for taken in 0..=expected.len() {
        let checkpoint = after(spec, taken);
        assert_eq!(checkpoint.batches(), taken as u64);
        assert_same(&run(spec.clone().resume(checkpoint)), &expected[taken..], (&case, taken));
        // A new pipeline for each batch.
        let mut pipeline = start(chained);
        let batch = wait(pipeline.try_next()).unwrap();
        assert!(batch.as_ref().map(Seen::new).as_ref() == expected.get(taken), "{case:?} at {taken}");
        chained = spec.clone().resume(stored(&pipeline));
    }
}

#[test]
fn a_resume_at_any_batch_equals_the_unbroken_run() {
    let mut images = assorted(11);
    images[4].clear();
    let spec = base(files(images)).on_error(OnError::Replace);
    assert_resumes_anywhere(&spec.clone().device(OPENCL).epochs(2), OPENCL);
    for policy in [LastBatch::Keep, LastBatch::Drop, LastBatch::Pad] {
        for (shard, shards) in [(0, 1), (0, 2), (2, 3)] {
            assert_resumes_anywhere(
                &spec.clone().last_batch(policy).shard(shard, shards),
                (policy, shard, shards),
            );
        }
    }
}

#[test]
fn weighted_sources_and_mixed_rows_resume() {
    let pets = folder(&["a/0.png", "a/1.png", "a/2.png", "a/3.png", "a/4.png", "b/5.png", "c/6.png"]);
    let balanced = base(Source::folder(pets.path()).balanced(true));
    assert_resumes_anywhere(&balanced, "balanced");
    assert_resumes_anywhere(&balanced.op(Op::new("mixup")), "mixup");
    let mix = |weight| Source::mix([("few", tiles(2), weight), ("many", files(assorted(9)), 1.0)]);
    assert_resumes_anywhere(&base(mix(3.0)), "mix");
    let error = failure(base(mix(2.0)).resume(after(&base(mix(3.0)), 1)));
    assert_error(&error, ErrorKind::Spec, &["weights"]);
}

#[test]
fn an_endless_epoch_resumes() {
    let spec = base(files(assorted(11))).endless();
    let expected = take(&mut start(spec.clone()), 12);
    assert_same(&take(&mut start(spec.clone().resume(after(&spec, 5))), 7), &expected[5..], "endless");
}

#[test]
fn it_stands_for_what_was_taken_and_a_resume_reads_none_of_that() {
    let reads = Arc::new(Mutex::new(Vec::new()));
    let log = reads.clone();
    let logged = scripted(20, move |index| {
        log.lock().unwrap().push(index as i64);
        Ok(tile(index))
    });
    let mut pipeline = start(base(tiles(20)).epochs(1));
    let taken = labels(&take(&mut pipeline, 2));
    until_finished(&pipeline, 6);
    let handle = pipeline.handle();
    wait(handle.shutdown()).unwrap();
    assert_eq!(pipeline.checkpoint().batches(), 2);
    drop(pipeline);
    let checkpoint = handle.checkpoint().unwrap();
    assert_eq!((checkpoint.position().epoch, checkpoint.position().index), (0, 2));

    let mut resumed = start(base(logged).epochs(1).resume(checkpoint));
    assert_eq!((resumed.remaining(), resumed.remaining_in_epoch()), (Some(14), Some(14)));
    rest(&mut resumed);
    let mut all = [taken, reads.lock().unwrap().clone()].concat();
    all.sort();
    assert_eq!(all, Vec::from_iter(0..20));
}

#[test]
fn after_an_error_it_stands_before_the_batch_that_failed() {
    let mut pipeline = start(plain(tiles_except(9, &[5]), 2));
    assert!(drain(&mut pipeline).1.is_some());
    assert_eq!(labels(&run(plain(tiles(9), 2).resume(stored(&pipeline)))), [4, 5, 6, 7, 8]);
}

#[test]
fn it_follows_a_reset() {
    let spec = base(files(assorted(11)));
    let mut pipeline = start(spec.clone());
    take(&mut pipeline, 10);
    pipeline.reset(1).unwrap();
    assert_same(&run(spec.clone().resume(stored(&pipeline))), &run(spec)[4..], "reset");
}

fn with_changes(spec: Spec) -> Pipeline {
    let pipeline = start(spec);
    let handle = pipeline.handle();
    handle.set(FACTOR, 0.5, When::Batch { epoch: 0, index: 1 }).unwrap();
    handle.set("ops.0.size", [9, 8], When::Epoch(1)).unwrap();
    handle.set("ops.2.factor", Param::uniform(0.2, 1.8), When::Batch { epoch: 1, index: 2 }).unwrap();
    handle.set(FACTOR, 1.3, When::Epoch(2)).unwrap();
    pipeline
}

#[test]
fn changes_that_hold_and_those_still_to_come_are_part_of_it() {
    let spec = base(files(assorted(11)));
    let expected = rest(&mut with_changes(spec.clone()));
    let mut pipeline = with_changes(spec.clone());
    for taken in 0..expected.len() {
        assert_same(&run(spec.clone().resume(stored(&pipeline))), &expected[taken..], taken);
        pipeline = start(spec.clone().resume(stored(&pipeline)));
        next(&mut pipeline);
    }
}

#[test]
fn it_stays_small_however_many_changes_there_were() {
    let mut pipeline = start(base(tiles(1000)).forever());
    for round in 0..200 {
        pipeline.handle().set(FACTOR, f64::from(round) / 100.0, When::Soonest).unwrap();
        next(&mut pipeline);
    }
    assert!(serde_json::to_vec(&pipeline.checkpoint()).unwrap().len() < 1500);
}

#[test]
fn other_shards_and_batch_sizes_give_each_sample_once_with_the_same_pixels() {
    let spec = base(files(assorted(29))).epochs(2);
    let rows = |batches: &[Seen]| {
        let mut rows = Vec::new();
        for batch in batches {
            let images = batch.image().chunks(24 * 20 * 3).zip(&batch.labels).zip(&batch.valid);
            rows.extend(
                images
                    .filter(|row| *row.1)
                    .map(|((image, &label), _)| (batch.place.0, label, image.to_vec())),
            );
        }
        rows.sort();
        rows
    };
    let expected = rows(&run(spec.clone()));
    for policy in [LastBatch::Keep, LastBatch::Pad] {
        for (before, steps, later, size) in
            [(2, 2, 3, 3), (3, 1, 1, 7), (1, 9, 4, 2), (4, 3, 2, 5), (3, 3, 5, 1)]
        {
            let (spec, mut seen) = (spec.clone().last_batch(policy), Vec::new());
            (0..before).for_each(|at| seen.extend(take(&mut start(spec.clone().shard(at, before)), steps)));
            let resumed = spec.clone().resume(after(&spec.clone().shard(0, before), steps)).batch_size(size);
            let runs: Vec<_> = (0..later).map(|at| run(resumed.clone().shard(at, later))).collect();
            assert!(policy == LastBatch::Keep || runs.iter().all(|run| run.len() == runs[0].len()));
            seen.extend(runs.concat());
            assert_same(&rows(&seen), &expected, (policy, before, steps, later, size));
        }
    }
}

#[test]
fn the_device_threads_limits_epochs_and_place_of_the_data_may_change() {
    let names = ["a/0.png", "a/1.png", "a/2.png", "b/3.png", "b/4.png"];
    let (old, new) = (folder(&names), folder(&names));
    let spec = base(Source::folder(old.path()));
    let expected = run(spec.clone().epochs(5));
    let other = spec.clone().input(new.path()).device(OPENCL).threads(1).prefetch(1).memory_limit(64 << 20);
    let other = other.set("outputs.image.memory", "device").set("ops.2.factor", 1).set("name", "other");
    for taken in [3, 6] {
        assert_same(&run(other.clone().epochs(5).resume(after(&spec, taken))), &expected[taken..], taken);
    }
    let mut past = start(other.epochs(1).resume(after(&spec, 5)));
    assert_eq!(past.remaining(), Some(0));
    assert!(rest(&mut past).is_empty());
}

#[test]
fn one_from_another_seed_graph_or_dataset_is_refused_with_the_difference() {
    let spec = base(tiles(3));
    let (checkpoint, renamed) = (after(&spec, 1), folder(&["0.png", "1.png", "2.png"]));
    let others: [(Spec, &[&str]); 8] = [
        (spec.clone().seed(6), &["`seed` was 5, and is now 6"]),
        (spec.clone().set("ops.1.p", 0.25), &["`ops.1.p` was 0.5, and is now 0.25"]),
        (spec.clone().op(Op::new("invert")), &["`ops.3` was not set", "invert"]),
        (spec.clone().set("outputs.image.layout", "nchw"), &["outputs.image.layout"]),
        (spec.clone().set("source.shuffle", false), &["source.shuffle"]),
        (base(tiles(4)), &["`dataset.samples` was 3, and is now 4"]),
        (base(Source::folder(renamed.path())), &["dataset.keys_and_labels"]),
        (spec.clone().source(Source::push()), &["dataset"]),
    ];
    for (other, parts) in others {
        assert_error(&failure(other.resume(checkpoint.clone())), ErrorKind::Spec, parts);
    }
}

#[test]
fn one_from_other_weights_within_a_part_is_refused() {
    let pets = folder(&["cat/0.png", "dog/0.png"]);
    let inner = Source::mix([("a", Source::folder(pets.path()), 1), ("b", Source::folder(pets.path()), 1)]);
    let spec = base(Source::mix([("real", Source::folder(pets.path()), 1), ("made", inner, 1)]));
    let checkpoint = after(&spec, 1);
    for other in [
        spec.clone().set("source.parts.real.class_weights", [1, 0]),
        spec.clone().set("source.parts.made.parts.a.weight", 2),
    ] {
        assert_error(&failure(other.resume(checkpoint.clone())), ErrorKind::Spec, &["`source.parts."]);
    }
}

#[test]
fn a_damaged_file_or_one_of_a_later_version_is_refused() {
    let (folder, spec) = (folder(&[]), base(tiles(11)));
    let (path, mut pipeline) = (folder.path().join("state.json"), with_changes(spec.clone()));
    take(&mut pipeline, 2);
    pipeline.checkpoint().save(&path).unwrap();
    assert_eq!(Checkpoint::load(&path).unwrap().batches(), 2);
    let text = std::fs::read_to_string(&path).unwrap();
    let resumed = |text: &str| {
        write(&path, text);
        Checkpoint::load(&path).and_then(|checkpoint| wait(Pipeline::start(spec.clone().resume(checkpoint))))
    };
    let edits = [
        ("\"version\":1", "\"version\":2", "later release"),
        ("\"batches\":2", "\"batches\":-2", "state.json"),
        ("ops.light.factor", "ops.dark.factor", "in the checkpoint"),
        ("\"behind\":6", "\"behind\":\"6\"", "checkpoint"),
        ("\"behind\"", "\"behinf\"", "checkpoint"),
    ];
    for (old, new, part) in edits {
        assert_error(&resumed(&text.replace(old, new)).unwrap_err(), ErrorKind::Spec, &[part]);
    }
    for len in 0..text.len() {
        assert_error(&resumed(&text[..len]).unwrap_err(), ErrorKind::Spec, &["state.json"]);
    }
    for key in ["batches\":2", "epoch\":0", "index\":2"] {
        let huge = text.replacen(key, &format!("{}{}", &key[..key.len() - 1], u64::MAX), 1);
        assert_error(&resumed(&huge).unwrap_err(), ErrorKind::Spec, &["damaged"]);
    }
    let nowhere = pipeline.checkpoint().save(folder.path().join("missing/state.json"));
    assert_error(&nowhere.unwrap_err(), ErrorKind::Usage, &["missing"]);
}

#[test]
fn a_push_source_goes_on_with_its_draws() {
    let spec = training(Source::push(), 2).set("source.queue", 8).set("max_wait", "1day");
    let feed = |spec: Spec, from: usize| {
        let mut pipeline = start(spec);
        let sender = pipeline.sender().unwrap();
        assorted(8).drain(from..).for_each(|file| sender.try_send(Sample::encoded(file).key("any")).unwrap());
        pipeline
    };
    let mut pipeline = feed(spec.clone(), 0);
    next(&mut pipeline);
    let checkpoint = stored(&pipeline);
    assert_same(&rest(&mut feed(spec.resume(checkpoint), 2)), &rest(&mut pipeline), "push");
}

/// The file is from the first release, and is never to be written anew.
#[test]
fn a_file_of_version_1_resumes() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/version-1.json");
    let spec = base(files(assorted(11)));
    let seen = run(spec.clone().resume(Checkpoint::load(path).unwrap()));
    assert_same(&seen, &rest(&mut with_changes(spec))[5..], "version 1");
    // Another shuffle would repeat some samples of the epoch, and leave others out.
    assert_eq!(labels(&seen[..3]), [8, 3, 10, 7, 2, 6, 5, 9]);
}
