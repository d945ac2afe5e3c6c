//! Stopping at awkward moments.

use std::sync::Arc;

use feedmill::{Memory, Output};
use futures::FutureExt;

use crate::support::*;

#[test]
fn stopping_with_full_queues_returns_and_discards_them() {
    for device in DEVICES {
        let mut pipeline = start(training(tiles(9), 2).forever().prefetch(4).device(device));
        until_finished(&pipeline, 4);
        assert_eq!(wait(pipeline.handle().shutdown()), Ok(()));
        assert_eq!(pipeline.remaining(), Some(0));
        assert!(wait(pipeline.try_next()).unwrap().is_none());
    }
}

#[test]
fn shutdown_does_not_wait_for_a_stuck_read() {
    for device in DEVICES {
        let (gate, source) = Gate::before(1, 9);
        let pipeline = start(training(source, 2).device(device));
        gate.until_reached();
        assert_eq!(wait(pipeline.shutdown()), Ok(()));
    }
}

#[test]
fn dropping_does_not_wait_for_a_stuck_read_and_stops_the_pipeline() {
    let (gate, source) = Gate::before(0, 9);
    let pipeline = start(plain(source, 2));
    let handle = pipeline.handle();
    gate.until_reached();
    drop(pipeline);
    until("the pools were gone", || handle.statistics().memory.host == 0);
}

#[test]
fn a_handle_ends_a_consumers_wait_from_another_thread() {
    let (gate, source) = Gate::before(0, 9);
    let mut pipeline = start(training(source, 2));
    let handle = pipeline.handle();
    let stopper = std::thread::spawn(move || {
        until("the consumer waited", || handle.statistics().consumer_waited > 0.0);
        handle.stop();
    });
    assert!(wait(pipeline.try_next()).unwrap().is_none());
    stopper.join().unwrap();
    drop(gate);
}

#[test]
fn giving_up_on_the_start_lets_go_of_the_source() {
    let file = Arc::new(tile(0));
    let watched = Arc::downgrade(&file);
    let spec = plain(scripted(9, move |_| Ok(file.to_vec())), 2).forever();
    drop(feedmill::Pipeline::start(spec).now_or_never());
    until("the source was dropped", || watched.strong_count() == 0);
}

#[test]
fn a_batch_outlives_its_pipeline_and_is_not_written_again() {
    for (device, memory) in [(DEVICES[0], Memory::Host), (OPENCL, Memory::Host), (OPENCL, Memory::Device)] {
        let spec = plain(tiles(40), 2).output("image", Output::new(raw()).memory(memory));
        let mut pipeline = start(spec.prefetch(2).device(device));
        let kept = next(&mut pipeline);
        assert_eq!(drain(&mut pipeline).0.len(), 19);
        wait(pipeline.shutdown()).unwrap();
        assert_same(&values(&kept, "image"), &tile_pixels([0, 1]), (device, memory));
    }
}
