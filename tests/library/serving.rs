//! A function that is served on the batch.

use std::error::Error as _;
use std::future::Future;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use feedmill::{
    Batch, CallBatch, Calls, ErrorKind, Op, Pipeline, PixelFormat, Reply, Result, Sample, Service, Source,
    Spec, op,
};
use futures::FutureExt;
use futures::future::join_all;

use crate::support::*;

type Row = Vec<u8>;

/// A model whose result for a row is that row's pixels.
fn rows(batch: &Batch) -> Result<Vec<Row>> {
    let bytes = values::<u8>(batch, "image");
    Ok(bytes.chunks(bytes.len() / batch.len()).map(Vec::from).collect())
}

fn echo(spec: Spec) -> Service<Row> {
    start(spec).serve(rows).unwrap()
}

fn upload(seed: usize) -> Sample {
    Sample::encoded(tile(seed)).key(seed.to_string())
}

/// A service whose batches the test answers.
fn by_hand(spec: Spec) -> (Pipeline, Service<Row>, Calls<Row>) {
    let mut pipeline = start(spec);
    let (service, calls) = pipeline.calls().unwrap();
    (pipeline, service, calls)
}

type PendingCall<'a> = Pin<Box<dyn Future<Output = Result<Reply<Row>>> + 'a>>;

/// Sends a sample, without waiting for its reply.
fn begin(service: &Service<Row>, sample: Sample) -> PendingCall<'_> {
    let mut call: PendingCall = Box::pin(service.call(sample));
    assert!(call.as_mut().now_or_never().is_none());
    call
}

fn answer(call: CallBatch<Row>) {
    let results = rows(call.batch()).unwrap();
    call.answer(results);
}

/// The pixels of `png(seed, _)` in a box.
fn cut(seed: usize, [left, top, right, bottom]: [usize; 4]) -> Row {
    (top..bottom).flat_map(|y| (left..right).flat_map(move |x| pixel(seed, y, x))).collect()
}

#[test]
fn each_of_many_callers_gets_its_own_result_or_its_own_error() {
    for device in DEVICES {
        let service = echo(plain(Source::push(), 8).device(device).op(op::center_crop(TILE)));
        let caller = |first: usize| {
            let service = service.clone();
            move || {
                let is_bad = |seed: usize| seed.is_multiple_of(7);
                let sample = |seed| {
                    if is_bad(seed) { Sample::encoded([]).key(seed.to_string()) } else { upload(seed) }
                };
                let replies = wait(join_all((first..first + 100).map(|seed| service.call(sample(seed)))));
                for (seed, reply) in (first..).zip(replies) {
                    match reply {
                        Ok(reply) => {
                            assert_eq!((is_bad(seed), reply.into_value()), (false, tile_pixels([seed])))
                        }
                        Err(error) => {
                            assert!(is_bad(seed), "{error}");
                            assert_error(&error, ErrorKind::Sample, &[&seed.to_string()]);
                        }
                    }
                }
            }
        };
        std::thread::scope(|threads| (0..4).for_each(|number| _ = threads.spawn(caller(1000 * number))));
        assert!(service.handle().statistics().batches < 300, "the callers share batches");
    }
}

#[test]
fn a_failing_function_fails_only_its_batch() {
    let model = |batch: &Batch| match batch.keys()[0] {
        "1" => Err(std::io::Error::other("out of memory")),
        "2" => panic!("a bug"),
        "3" => Ok(vec![0; 5]),
        _ => Ok(vec![7]),
    };
    let service = start(plain(Source::push(), 4)).serve(model).unwrap();
    let failure = |seed| wait(service.call(upload(seed))).unwrap_err();
    assert_error(&failure(1), ErrorKind::Model, &["out of memory"]);
    assert!(failure(1).source().unwrap().is::<std::io::Error>());
    assert_error(&failure(2), ErrorKind::Model, &["panicked", "a bug"]);
    assert_error(&failure(3), ErrorKind::Model, &["each of 1 rows", "gave 5"]);
    assert_eq!(service.call_blocking(upload(4)).unwrap().into_value(), 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_async_function_can_use_the_runtime() {
    let model = async |batch: &Batch| {
        tokio::time::sleep(Duration::from_millis(1)).await;
        tokio::spawn(async {}).await.unwrap();
        rows(batch)
    };
    let service = Pipeline::start(plain(Source::push(), 4)).await.unwrap().serve_async(model).unwrap();
    let reply = tokio::spawn(async move { service.call(upload(3)).await });
    assert_eq!(reply.await.unwrap().unwrap().into_value(), tile_pixels([3]));
}

#[test]
fn the_next_batch_is_prepared_while_the_function_works() {
    let (pipeline, service, mut calls) = by_hand(plain(Source::push(), 4));
    let first = begin(&service, upload(0));
    let at_work = wait(calls.next()).unwrap();
    let second = begin(&service, upload(1));
    until_finished(&pipeline, 2);
    answer(at_work);
    answer(wait(calls.next()).unwrap());
    assert_eq!(
        [first, second].map(|call| wait(call).unwrap().into_value()),
        [0, 1].map(|n| tile_pixels([n]))
    );
}

#[test]
fn expired_and_dropped_calls_are_never_decoded() {
    let (pipeline, service, mut calls) = by_hand(plain(Source::push(), 8).op(op::center_crop(TILE)));
    // With two batches under way, further calls wait in the queue.
    let _first = begin(&service, upload(0));
    let at_work = wait(calls.next()).unwrap();
    let _second = begin(&service, upload(1));
    until_finished(&pipeline, 2);

    let late = wait(service.call(upload(2).timeout(Duration::from_millis(20)))).unwrap_err();
    assert_error(&late, ErrorKind::Expired, &["deadline"]);
    assert_eq!(
        wait(service.call(upload(3).deadline(Instant::now()))).unwrap_err().kind(),
        ErrorKind::Expired
    );
    drop(begin(&service, upload(4)));
    let _last = begin(&service, upload(5));
    answer(at_work);
    let keys = [(); 2].map(|()| wait(calls.next()).unwrap().batch().keys().concat());
    assert_eq!(keys, ["1", "5"]);
    let statistics = pipeline.statistics();
    assert_eq!((statistics.decoded.cpu, statistics.expired, statistics.failed), (3, 2, 0));
}

#[test]
fn a_prepared_batch_that_nobody_waits_for_never_reaches_the_function() {
    let (pipeline, service, mut calls) = by_hand(plain(Source::push(), 4));
    let dropped = begin(&service, upload(0));
    until_finished(&pipeline, 1);
    drop(dropped);
    let _kept = begin(&service, upload(1));
    assert_eq!(wait(calls.next()).unwrap().batch().keys(), ["1"]);
}

#[test]
fn batches_are_padded_to_the_listed_sizes() {
    for device in DEVICES {
        let sizes = Arc::new(Mutex::new(Vec::new()));
        let seen = sizes.clone();
        let model = move |batch: &Batch| {
            let valid = values::<bool>(batch, "valid");
            assert!(valid.iter().enumerate().all(|(row, &is_valid)| is_valid == (row < batch.valid_rows())));
            seen.lock().unwrap().push(batch.tensor("image")?.shape()[0]);
            rows(batch)
        };
        let spec = plain(Source::push(), 8).device(device).op(op::center_crop(TILE)).batch_sizes([2, 8]);
        let service = start(spec).serve(model).unwrap();
        for callers in [1, 3, 20] {
            let replies = wait(join_all((0..callers).map(|seed| service.call(upload(seed)))));
            let found = Vec::from_iter(replies.into_iter().flat_map(|reply| reply.unwrap().into_value()));
            assert_eq!(found, tile_pixels(0..callers));
        }
        let sizes = sizes.lock().unwrap();
        assert!(sizes[0] == 2 && sizes.iter().all(|size| [2, 8].contains(size)), "{sizes:?}");
    }
}

#[test]
fn small_calls_pass_a_large_one() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    // Holds up the one picture that is black.
    let slow =
        move |inputs: &[feedmill::Operand], results: &mut [feedmill::OperandMut], _: &feedmill::Scalars| {
            if inputs[0].image()?.iter().take(3).all(|&level| level == 0) {
                _ = released.lock().unwrap().recv();
            }
            results[0].image()?.assign(&inputs[0].image()?);
            Ok(())
        };
    let spec = plain(Source::push(), 8)
        .threads(2)
        .op(op::center_crop(TILE))
        .op(Op::custom("slow"))
        .operator("slow", slow);
    let service = echo(spec);
    let large = begin(&service, Sample::frame(vec![0; 3000 * 3000], [3000, 3000], PixelFormat::Gray));
    for seed in 1..30 {
        assert_eq!(wait(service.call(upload(seed))).unwrap().into_value(), tile_pixels([seed]));
    }
    drop(release);
    assert!(wait(large).unwrap().value().iter().all(|&level| level == 0));
}

#[test]
fn regions_give_a_row_each_from_one_decode() {
    for device in DEVICES {
        let service = echo(plain(Source::push(), 4).device(device).op(op::resize([6, 10])));
        let boxes = Vec::from_iter((0..9).map(|n| [3 * n, 40 - 4 * n, 3 * n + 10, 46 - 4 * n]));
        let call = |boxes: &[[usize; 4]]| {
            let sample = Sample::encoded(png(5, [50, 60]));
            wait(service.call(sample.regions(boxes.iter().map(|area| area.map(|side| side as f32))))).unwrap()
        };
        assert_eq!((call(&boxes[..4]).len(), call(&[]).len()), (4, 0));
        assert_eq!(service.handle().statistics().decoded.cpu, 1);
        // There are more than a batch holds.
        let replies = call(&boxes);
        assert_eq!(replies.len(), boxes.len());
        for (reply, area) in replies.iter().zip(&boxes) {
            assert_eq!(*reply.value(), cut(5, *area));
            assert_eq!(reply.geometry().to_source([0.0, 0.0, 10.0, 6.0]), area.map(|side| side as f32));
        }
    }
}

#[test]
fn a_sample_brings_its_own_crop_and_parameters() {
    let service = echo(plain(Source::push(), 4).op(op::resize([6, 10])).op(op::vertical_flip(0.0)));
    let cropped = || Sample::encoded(png(5, [50, 60])).crop([20.5, 7.0, 29.5, 13.0]);
    let samples = [
        cropped(),
        cropped().set("ops.1.p", 1.0),
        cropped().set("ops.1.p", 7.0),
        cropped().set("ops.0.size", [7, 10]),
        cropped().crop([70.0, 0.0, 80.0, 10.0]),
        cropped().crop([f32::NAN; 4]),
    ];
    let replies = wait(join_all(samples.map(|sample| service.call(sample))));
    let upright = cut(5, [20, 7, 30, 13]);
    assert_eq!(*replies[0].as_ref().unwrap().value(), upright);
    assert_eq!(*replies[1].as_ref().unwrap().value(), Vec::from_iter(upright.rchunks(30).flatten().copied()));
    for refused in &replies[2..] {
        assert_eq!(refused.as_ref().unwrap_err().kind(), ErrorKind::Sample, "{refused:?}");
    }
}

#[test]
fn a_reply_maps_boxes_back_through_a_letterbox() {
    let service = echo(plain(Source::push(), 4).op(op::letterbox(64)).op(op::horizontal_flip(1.0)));
    let reply = wait(service.call(Sample::encoded(png(1, [64, 256])))).unwrap();
    // The picture is a quarter of its size, and lies from row 24 to row 40.
    let geometry = reply.geometry();
    assert_eq!(geometry.source_size(), [64, 256]);
    assert_eq!(geometry.point_to_source([4.0, 26.0]), [240.0, 8.0]);
    assert_eq!(geometry.to_source([4.0, 26.0, 10.0, 60.0]), [216.0, 8.0, 240.0, 64.0]);
}

#[test]
fn a_full_service_refuses_at_once_and_a_drained_one_answers_those_under_way() {
    let (_pipeline, service, mut calls) = by_hand(plain(Source::push().with("queue", 2), 1).prefetch(1));
    let mut accepted = Vec::new();
    let refusal = loop {
        let mut call = Box::pin(service.try_call(upload(accepted.len())));
        match call.as_mut().now_or_never() {
            Some(outcome) => break outcome.unwrap_err(),
            None => accepted.push(call),
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::Overload);
    let model = async {
        while let Some(call) = calls.next().await {
            answer(call);
        }
    };
    wait(futures::future::join(service.drain(Duration::from_secs(600)), model)).0.unwrap();
    for (seed, call) in accepted.into_iter().enumerate() {
        assert_eq!(wait(call).unwrap().into_value(), tile_pixels([seed]));
    }
    assert_eq!(wait(service.call(upload(0))).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn dropping_the_service_drops_the_function() {
    let weights = Arc::new(());
    let held = weights.clone();
    let service = start(plain(Source::push(), 4)).serve(move |batch: &Batch| {
        let _weights = &held;
        rows(batch)
    });
    drop(service.unwrap());
    until("the function was dropped", || Arc::strong_count(&weights) == 1);
}

#[test]
fn only_a_push_source_without_mixing_is_served() {
    assert_error(&start(plain(tiles(4), 4)).serve(rows).unwrap_err(), ErrorKind::Usage, &["push"]);
    let mixing = plain(Source::push(), 4).op(op::resize([8, 8])).op(Op::new("mixup").with("num_classes", 2));
    assert_error(&start(mixing).serve(rows).unwrap_err(), ErrorKind::Usage, &["each other's images"]);
}

#[test]
fn a_call_with_many_regions_lets_others_take_turns_and_outlasts_a_drain() {
    let (_pipeline, service, mut calls) = by_hand(plain(Source::push(), 2).op(op::resize(TILE)));
    let mut many = Box::pin(service.call(upload(0).regions([[0.0, 0.0, 3.0, 3.0]; 100])));
    assert!(many.as_mut().now_or_never().is_none());
    let small = begin(&service, upload(1));
    let mut keys = Vec::new();
    let model = async {
        while let Some(call) = calls.next().await {
            keys.push(call.batch().keys().concat());
            answer(call);
        }
    };
    let (many, small, drained, ()) =
        wait(futures::future::join4(many, small, service.drain(Duration::MAX), model));
    assert_eq!((many.unwrap().len(), small.unwrap().into_value(), drained), (100, tile_pixels([1]), Ok(())));
    assert!(keys.iter().position(|keys| keys == "1").unwrap() < 49, "{keys:?}");
}

#[test]
fn calls_that_nobody_waits_for_leave_their_places_to_others() {
    let (pipeline, service, _calls) = by_hand(plain(Source::push().with("queue", 2), 1).prefetch(1));
    let _prepared = begin(&service, upload(0));
    until_finished(&pipeline, 1);
    for _ in 0..10 {
        assert!(service.try_call(upload(1)).now_or_never().is_none(), "it is queued, and then dropped");
    }
}

#[test]
fn kept_batches_that_fill_the_memory_fail_calls_and_not_the_service() {
    let spec = plain(Source::push(), 16).op(op::resize([1024, 1024])).memory_limit(400 << 20);
    let service = start(spec.set("limits.stall_timeout", "50ms"))
        .serve(|batch: &Batch| Ok::<_, feedmill::Error>([batch.clone()]));
    let service = service.unwrap();
    let mut kept = Vec::new();
    let refusal = (0..200).find_map(|_| wait(service.call(upload(0))).map(|reply| kept.push(reply)).err());
    assert_error(&refusal.unwrap(), ErrorKind::Overload, &["limits.memory"]);
    kept.clear();
    wait(service.call(upload(0))).unwrap();
}
