//! Taking batches: backpressure, cancelling, counting and resetting.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use feedmill::{Batch, Device, Error, ErrorKind, Handle, LastBatch, Op, Pipeline, Spec, Tensor};
use futures::{FutureExt, TryStreamExt};

use crate::support::*;

#[test]
fn a_stalled_consumer_has_exactly_prefetch_batches_in_flight() {
    for (device, prefetch) in DEVICES.into_iter().flat_map(|device| [(device, 1), (device, 3)]) {
        let reads = Arc::new(AtomicUsize::new(0));
        let counter = reads.clone();
        let source = scripted(400, move |index| {
            counter.fetch_add(1, SeqCst);
            Ok(tile(index))
        });
        let mut pipeline = start(training(source, 4).prefetch(prefetch).device(device));
        for taken in 0..3 {
            until_finished(&pipeline, (prefetch + taken) as u64);
            // The loader counts as blocked only with nothing in hand and nothing to admit.
            let blocked = pipeline.statistics().stages[0].blocked;
            until("the loader was blocked", || pipeline.statistics().stages[0].blocked > blocked);
            assert_eq!(
                (reads.load(SeqCst), pipeline.statistics().in_flight),
                (4 * (prefetch + taken), prefetch)
            );
            next(&mut pipeline);
        }
    }
}

#[test]
fn a_slow_batch_is_not_overtaken_and_giving_up_on_it_loses_nothing() {
    let (gate, source) = Gate::before(0, 12);
    let mut pipeline = start(training(source, 1).prefetch(4));
    until("the later batches were loaded", || pipeline.statistics().stages[0].batches == 3);
    assert!((0..10).all(|_| pipeline.try_next().now_or_never().is_none()));
    drop(gate);
    let mut seen = Vec::new();
    until("the stream ended", || {
        let Some(batch) = pipeline.try_next().now_or_never() else { return false };
        batch.unwrap().map(|batch| seen.push(Seen::new(&batch))).is_none()
    });
    assert_eq!(labels(&seen), Vec::from_iter(0..12));
}

#[test]
fn the_stream_moves_between_the_threads_of_an_executor() {
    let task = async {
        let pipeline = Pipeline::start(plain(tiles(5), 2)).await?;
        pipeline.map_ok(|batch| batch.len()).try_collect::<Vec<_>>().await
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    assert_eq!(wait(runtime.spawn(task)).unwrap().unwrap(), [2, 2, 1]);
}

#[test]
fn the_blocking_iterator_goes_on_where_it_was_left() {
    let mut pipeline = Pipeline::start_blocking(plain(tiles(5), 1)).unwrap();
    let mut take = |count| Vec::from_iter(pipeline.iter().take(count).map(|batch| batch.unwrap().index()));
    assert_eq!([take(2), take(9), take(1)], [vec![0, 1], vec![2, 3, 4], vec![]]);
    pipeline.shutdown_blocking().unwrap();
}

const _: () = {
    const fn shared_between_threads<T: Send + Sync + 'static>() {}
    shared_between_threads::<(Pipeline, Handle, Spec, Batch, Tensor, Device, Error)>();
};

#[test]
fn remaining_counts_down_this_shards_samples() {
    // The shard is dealt five samples.
    for (policy, in_epoch) in
        [(LastBatch::Keep, &[5, 3, 1][..]), (LastBatch::Pad, &[5, 3, 1]), (LastBatch::Drop, &[4, 2])]
    {
        let mut pipeline = start(plain(tiles(11), 2).shard(1, 2).epochs(2).last_batch(policy));
        for later in [in_epoch[0], 0] {
            for &left in in_epoch {
                assert_eq!(
                    (pipeline.remaining_in_epoch(), pipeline.remaining()),
                    (Some(left), Some(left + later))
                );
                next(&mut pipeline);
            }
        }
        assert_eq!((pipeline.remaining_in_epoch(), pipeline.remaining()), (Some(0), Some(0)));
    }
}

#[test]
fn reset_at_any_moment_gives_what_an_unbroken_run_would() {
    let spec = training(files(assorted(10)).shuffle(true), 3).epochs(3);
    let expected = run(spec.clone());
    for device in DEVICES {
        let mut pipeline = start(spec.clone().device(device));
        for round in 0..60 {
            let epoch = noise(round) % 3;
            pipeline.reset(epoch as u64).unwrap();
            assert_eq!(pipeline.remaining(), Some(30 - 10 * epoch as u64));
            for expected in expected[4 * epoch..].iter().take(noise(round + 100) % 6) {
                assert!(Seen::new(&next(&mut pipeline)) == *expected, "round {round} on {device}");
            }
        }
    }
}

#[test]
fn reset_restarts_a_stream_that_has_ended_or_failed() {
    for (bad, count) in [(&[][..], 9), (&[4], 4)] {
        let mut pipeline = start(plain(tiles_except(9, bad), 1).op(Op::center_crop(2)));
        for _ in 0..3 {
            let (seen, error) = drain(&mut pipeline);
            assert_eq!((labels(&seen), error.is_some()), (Vec::from_iter(0..count), !bad.is_empty()));
            pipeline.reset(0).unwrap();
        }
    }
}

#[test]
fn reset_past_the_last_epoch_or_after_a_stop_is_refused() {
    let mut pipeline = start(plain(tiles(2), 1).epochs(2));
    assert_error(&pipeline.reset(2).unwrap_err(), ErrorKind::Usage, &["epoch 2"]);
    pipeline.handle().stop();
    assert_error(&pipeline.reset(0).unwrap_err(), ErrorKind::Usage, &["stopped"]);
}
