//! The watchdog, dead letters, and draining an indexed source.

use std::time::Duration;

use feedmill::{ErrorKind, OnError, Op, Sample, Source};

use crate::support::*;

#[test]
fn the_watchdog_names_a_stuck_stage_until_it_goes_on() {
    let (gate, source) = Gate::before(3, 6);
    let mut pipeline = start(plain(source, 1).set("limits.watchdog", "20ms"));
    take(&mut pipeline, 3);
    gate.until_reached();
    until("the loader was named", || pipeline.statistics().stalled == Some("loader"));
    drop(gate);
    assert_eq!(labels(&rest(&mut pipeline)), [3, 4, 5]);
    until("no stage was named", || pipeline.statistics().stalled.is_none());
}

#[test]
fn neither_a_slow_consumer_nor_an_idle_live_source_is_a_stall() {
    for source in [tiles(100), Source::push()] {
        let pipeline = start(plain(source, 1).prefetch(2).set("limits.watchdog", "1ms"));
        until("the loader had long waited, and no stage was named", || {
            let statistics = pipeline.statistics();
            let loader = &statistics.stages[0];
            loader.blocked + loader.starved > 0.05 && statistics.stalled.is_none()
        });
    }
}

#[test]
fn a_key_never_decides_where_a_dead_letter_goes() {
    let root = folder(&[]);
    let (letters, outside) = (root.path().join("a/b/letters"), root.path().join("outside"));
    let keys = ["../../x", outside.to_str().unwrap(), "..", "", "nul\0\n", &"long".repeat(500)];
    let spec = plain(Source::push(), 1).op(Op::center_crop(2)).set("dead_letter", letters.to_str().unwrap());
    let mut pipeline = start(spec);
    let sender = pipeline.sender().unwrap();
    for key in keys.iter().chain(&keys) {
        wait(sender.request(Sample::encoded(format!("from {key}")).key(*key))).unwrap_err();
    }
    let files = walkdir::WalkDir::new(root.path()).into_iter().map(Result::unwrap);
    let files: Vec<_> =
        files.filter(|file| file.file_type().is_file()).map(|file| file.into_path()).collect();
    assert_eq!(files.len(), 2 * keys.len());
    assert!(files.iter().all(|file| file.parent() == Some(&letters)));
    for note in files.iter().filter(|file| file.extension().unwrap() == "json") {
        let note: serde_json::Value = serde_json::from_slice(&std::fs::read(note).unwrap()).unwrap();
        let [key, file] = ["key", "file"].map(|name| note[name].as_str().unwrap());
        assert_eq!(std::fs::read_to_string(letters.join(file)).unwrap(), format!("from {key}"));
    }
}

#[test]
fn a_dead_letter_that_cannot_be_written_ends_the_run() {
    let root = folder(&["file"]);
    let spec = plain(tiles_except(3, &[1]), 1).on_error(OnError::Skip);
    let error = failure(spec.set("dead_letter", root.path().join("file").to_str().unwrap()));
    assert_error(&error, ErrorKind::Source, &["sample-1", "dead_letter"]);
}

#[test]
fn a_drain_of_an_indexed_source_delivers_what_was_prefetched() {
    let mut pipeline = start(plain(tiles(100), 2).prefetch(3));
    until_finished(&pipeline, 3);
    let drained = pipeline.handle().drain(Duration::MAX);
    assert_eq!(labels(&rest(&mut pipeline)), Vec::from_iter(0..6));
    assert_eq!((wait(drained), pipeline.checkpoint().batches()), (Ok(vec![]), 3));
}

#[test]
fn a_drain_does_not_wait_for_a_stream_that_has_failed() {
    let mut pipeline = start(plain(tiles_except(4, &[2]), 2));
    assert!(drain(&mut pipeline).1.is_some());
    assert_eq!(wait(pipeline.handle().drain(Duration::MAX)).unwrap(), ["sample-2", "sample-3"]);
}

#[test]
fn a_drain_names_the_samples_of_a_stuck_read() {
    let (gate, source) = Gate::before(2, 4);
    let mut pipeline = start(plain(source, 2));
    next(&mut pipeline);
    gate.until_reached();
    assert_eq!(wait(pipeline.handle().drain(Duration::ZERO)).unwrap(), ["sample-2", "sample-3"]);
}
