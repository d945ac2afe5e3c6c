//! Whole pipelines on a scripted device, whose jobs stall, fail and get lost.

use std::borrow::Cow;

use pollster::block_on;

use super::{Pipeline, launch};
use crate::base::error::{ErrorKind, Result};
use crate::base::format::{DType, Format};
use crate::control::When;
use crate::device::scripted::{CommandKind, InjectedFault, Script};
use crate::source::IndexedSource;
use crate::source::live::Sample;
use crate::spec::{Config, Source, Spec, op};

const SAMPLES: usize = 24;
const BATCH_SIZE: usize = 3;

/// The commands that a pipeline waits for. Each has the numbers of jobs that succeed before the one that goes wrong.
const FAULT_POINTS: [(CommandKind, &[usize]); 4] = [
    (CommandKind::Map, &[0, 1]),
    (CommandKind::Upload, &[0, 2, 7]),
    (CommandKind::Launch, &[0, 2, 7]),
    (CommandKind::Download, &[0, 2, 7]),
];

fn fault_points() -> impl Iterator<Item = (CommandKind, usize)> {
    FAULT_POINTS.into_iter().flat_map(|(kind, counts)| counts.iter().map(move |&spared| (kind, spared)))
}

fn jpeg() -> Vec<u8> {
    let mut file = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut file, 90);
    encoder.encode(&[128; 16 * 16 * 3], 16, 16, jpeg_encoder::ColorType::Rgb).unwrap();
    file
}

/// A source in which each sample is this file, and its label is its index.
struct NumberedSource(Vec<u8>);

impl IndexedSource for NumberedSource {
    fn len(&self) -> usize {
        SAMPLES
    }

    fn read(&self, _: usize) -> Result<Cow<'_, [u8]>> {
        Ok(Cow::Borrowed(&self.0))
    }

    fn label(&self, index: usize) -> i64 {
        index as i64
    }
}

fn start(source: Source, script: &Script) -> Pipeline {
    let spec = Spec::new(source, BATCH_SIZE).op(op::resize([8, 8])).output("image", Format::new(DType::U8));
    let device = script.device();
    block_on(launch::launch(Config::new(&spec.prefetch(8)).unwrap(), |_: &Config| Ok(Some(device)))).unwrap()
}

fn indexed() -> Source {
    Source::indexed(NumberedSource(jpeg()))
}

#[track_caller]
fn assert_gives_each_sample_once(pipeline: &mut Pipeline, case: impl std::fmt::Debug) {
    let mut labels = Vec::new();
    for batch in pipeline {
        labels.extend_from_slice(batch.unwrap().tensor("label").unwrap().as_slice::<i64>().unwrap());
    }
    assert_eq!(labels, Vec::from_iter(0..SAMPLES as i64), "{case:?}");
}

/// Shuts the pipeline down, and checks that it has freed all buffers but those of a lost job, and none too early.
#[track_caller]
fn assert_ends_cleanly(pipeline: Pipeline, script: &Script, injected: InjectedFault) {
    pipeline.shutdown_blocking().unwrap();
    if injected == InjectedFault::Lose {
        assert!(script.ledger().buffers_in_use() > 0);
    } else {
        script.wait_until(|ledger| ledger.buffers() == 0);
    }
    let ledger = script.ledger();
    assert!(ledger.has_happened && ledger.violations.is_empty(), "{:?}", ledger.violations);
}

#[test]
fn a_failed_or_lost_job_loses_and_repeats_no_sample() {
    for injected in [InjectedFault::Fail, InjectedFault::Lose] {
        for (kind, spared) in fault_points() {
            let script = Script::with(injected, kind, spared);
            let mut pipeline = start(indexed(), &script);
            assert_gives_each_sample_once(&mut pipeline, (injected, kind, spared));
            assert_eq!((pipeline.statistics().device_faults, script.ledger().contexts), (1, 2));
            assert_ends_cleanly(pipeline, &script, injected);
        }
    }
}

#[test]
fn samples_that_cannot_be_read_again_survive_a_failed_or_lost_job() {
    for injected in [InjectedFault::Fail, InjectedFault::Lose] {
        for (kind, spared) in fault_points() {
            let script = Script::with(injected, kind, spared);
            let mut pipeline = start(Source::push().queue(SAMPLES), &script);
            let sender = pipeline.sender().unwrap();
            for label in 0..SAMPLES as i64 {
                block_on(sender.send(Sample::encoded(jpeg()).label(label))).unwrap();
            }
            drop(sender);
            assert_gives_each_sample_once(&mut pipeline, (injected, kind, spared));
            assert_ends_cleanly(pipeline, &script, injected);
        }
    }
}

#[test]
fn a_stalled_job_only_delays_its_batch() {
    for (kind, spared) in fault_points() {
        let script = Script::with(InjectedFault::Stall, kind, spared);
        let mut pipeline = start(indexed(), &script);
        script.wait_until(|ledger| ledger.has_happened);
        script.resume();
        assert_gives_each_sample_once(&mut pipeline, (kind, spared));
        assert_eq!(pipeline.statistics().device_faults, 0);
        assert_ends_cleanly(pipeline, &script, InjectedFault::Stall);
    }
}

#[test]
fn batches_that_are_made_again_do_not_get_the_buffers_of_a_stalled_job() {
    for (kind, spared) in fault_points() {
        let script = Script::with(InjectedFault::Stall, kind, spared);
        let mut pipeline = start(indexed(), &script);
        script.wait_until(|ledger| ledger.has_happened);
        pipeline.handle().set("ops.0.interpolation", "nearest", When::Epoch(0)).unwrap();
        assert_gives_each_sample_once(&mut pipeline, (kind, spared));
        assert!(script.ledger().buffers_in_use() > 0);
        script.resume();
        assert_ends_cleanly(pipeline, &script, InjectedFault::Stall);
    }
}

#[test]
fn a_stop_frees_no_buffer_of_a_stalled_job() {
    for (kind, spared) in fault_points() {
        let script = Script::with(InjectedFault::Stall, kind, spared);
        let mut pipeline = start(indexed(), &script);
        script.wait_until(|ledger| ledger.has_happened);
        pipeline.handle().stop();
        assert!(pipeline.iter().next().is_none());
        assert!(script.ledger().buffers_in_use() > 0);
        script.resume();
        assert_ends_cleanly(pipeline, &script, InjectedFault::Stall);
    }
}

#[test]
fn a_full_device_is_an_overload_and_gets_no_fresh_context() {
    for (kind, spared) in fault_points() {
        let script = Script::with(InjectedFault::RunOutOfMemory, kind, spared);
        let mut pipeline = start(indexed(), &script);
        let error = pipeline.iter().find_map(Result::err).unwrap();
        assert_eq!((error.kind(), script.ledger().contexts), (ErrorKind::Overload, 1), "{kind:?}");
        assert_ends_cleanly(pipeline, &script, InjectedFault::RunOutOfMemory);
    }
}

#[test]
fn no_buffer_is_allocated_on_the_actors_thread() {
    let script = Script::default();
    assert_gives_each_sample_once(&mut start(indexed(), &script), ());
    let mut threads = script.ledger().allocating_threads.clone();
    threads.dedup();
    assert_eq!(threads, ["feedmill-alloc"]);
}
