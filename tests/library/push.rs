//! The `push` source: sending, requests, and how a stream of them ends.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use feedmill::{
    Batch, ErrorKind, OnError, Op, Operand, OperandMut, Pipeline, PixelFormat, Sample, Scalars, Sender,
    Source, Spec, When,
};
use futures::FutureExt;
use futures::future::join_all;

use crate::support::*;

/// No batch leaves by time.
const NEVER: Duration = Duration::from_secs(1 << 20);

fn pushed(batch_size: usize) -> Spec {
    plain(Source::push(), batch_size).max_wait(NEVER)
}

/// Tiles stay as they are, and every row has their size, so requests share batches.
fn fixed(batch_size: usize) -> Spec {
    pushed(batch_size).op(Op::center_crop(TILE))
}

#[track_caller]
fn open(spec: Spec) -> (Pipeline, Sender) {
    let mut pipeline = start(spec);
    let sender = pipeline.sender().unwrap();
    (pipeline, sender)
}

fn numbered(number: usize) -> Sample {
    Sample::encoded(tile(number)).key(format!("tile-{number}")).label(number as i64).value(number)
}

fn bad(number: usize) -> Sample {
    Sample::encoded(b"no image").key(format!("bad-{number}")).value(number)
}

#[track_caller]
fn send_all(sender: &Sender, samples: impl IntoIterator<Item = Sample>) {
    samples.into_iter().for_each(|sample| wait(sender.send(sample)).unwrap());
}

/// The whole stream that these samples make.
#[track_caller]
fn stream_of(spec: Spec, samples: impl IntoIterator<Item = Sample>) -> Vec<Seen> {
    let (mut pipeline, sender) = open(spec.set("source.queue", 1000));
    send_all(&sender, samples);
    drop(sender);
    rest(&mut pipeline)
}

#[track_caller]
fn assert_own_row(reply: &Batch, number: usize) {
    assert_eq!(reply.keys(), [format!("tile-{number}")]);
    assert_eq!((values::<i64>(reply, "label"), reply.value(0)), (vec![number as i64], Some(&number)));
    assert_eq!(reply.tensor("image").unwrap().as_slice::<u8>().unwrap(), tile_pixels([number]));
    assert_eq!((values::<bool>(reply, "valid"), reply.failures()), (vec![true], &[][..]));
}

#[test]
fn sent_files_give_the_batches_of_an_indexed_source() {
    for (device, decode) in [(DEVICES[0], "cpu"), (OPENCL, "cpu"), (OPENCL, "device")] {
        let spec = |source| training(source, 4).max_wait(NEVER).seed(3).device(device).set("decode", decode);
        let samples = assorted(14).into_iter().enumerate();
        let samples =
            samples.map(|(at, file)| Sample::encoded(file).key(format!("sample-{at}")).label(at as i64));
        assert_same(
            &stream_of(spec(Source::push()), samples),
            &run(spec(files(assorted(14)))),
            (device, decode),
        );
    }
}

#[test]
fn frames_of_every_format_and_stride_give_the_pixels_of_a_file() {
    const SIZE: [usize; 2] = [37, 45];
    type Pack = fn([u8; 3]) -> Vec<u8>;
    let formats: [(_, Pack); 5] = [
        (PixelFormat::Rgb, |rgb| rgb.into()),
        (PixelFormat::Bgr, |[r, g, b]| vec![b, g, r]),
        (PixelFormat::Rgba, |[r, g, b]| vec![r, g, b, 7]),
        (PixelFormat::Bgra, |[r, g, b]| vec![b, g, r, 7]),
        (PixelFormat::Gray, |[r, ..]| vec![r]),
    ];
    for (device, (format, pack)) in DEVICES.into_iter().flat_map(|device| formats.map(|at| (device, at))) {
        let row = |y| (0..SIZE[1]).flat_map(|x| pack(pixel(1, y, x))).collect::<Vec<u8>>();
        let rows: Vec<_> = (0..SIZE[0]).map(row).collect();
        let (stride, padded) = (rows[0].len() + 5, rows.join(&[9; 5][..]));
        let frames = [
            Sample::frame(rows.concat(), SIZE, format),
            Sample::frame([&padded[..], &[9; 5]].concat(), SIZE, format).stride(stride),
            Sample::frame(padded, SIZE, format).stride(stride),
        ];
        let mut file = png(1, SIZE);
        if format == PixelFormat::Gray {
            let mut into = std::io::Cursor::new(Vec::new());
            let grey = image::GrayImage::from_vec(SIZE[1] as u32, SIZE[0] as u32, rows.concat()).unwrap();
            grey.write_to(&mut into, image::ImageFormat::Png).unwrap();
            file = into.into_inner();
        }
        let spec = training(Source::push(), 3).max_wait(NEVER).device(device);
        let expected = stream_of(spec.clone(), [(); 3].map(|()| Sample::encoded(file.clone())));
        assert_same(&stream_of(spec, frames), &expected, (device, format));
    }
}

#[test]
fn a_frame_that_does_not_fit_its_size_is_a_bad_sample() {
    let frame = |len: usize, size| Sample::frame(vec![0; len], size, PixelFormat::Rgb);
    let frames = [
        frame(104, TILE),
        frame(106, TILE),
        frame(0, [0, 0]),
        frame(3, [0, 1]),
        frame(105, TILE).stride(20),
        frame(105, TILE).stride(0),
        frame(121, TILE).stride(24),
        frame(105, TILE).stride(usize::MAX),
        frame(3, [usize::MAX; 2]),
        frame(21, [2, 7]).stride(usize::MAX),
    ];
    let count = frames.len();
    let seen = stream_of(fixed(count + 1).on_error(OnError::Skip), frames.into_iter().chain([numbered(4)]));
    assert_eq!((labels(&seen), seen[0].failures.len()), (vec![4], count));
    assert!(seen[0].failures[0].error.contains("104 bytes"), "{:?}", seen[0].failures);
}

#[test]
fn keys_labels_and_values_come_back_with_their_rows_and_failures() {
    for (device, policy) in DEVICES.into_iter().flat_map(|at| [(at, OnError::Skip), (at, OnError::Replace)]) {
        let (mut pipeline, sender) =
            open(pushed(5).device(device).on_error(policy).last_batch(feedmill::LastBatch::Pad));
        send_all(&sender, [bad(0), numbered(1), bad(2), Sample::encoded(tile(3))]);
        drop(sender);
        let batch = next(&mut pipeline);
        let found: Vec<_> = (0..batch.len()).map(|row| batch.value::<usize>(row).copied()).collect();
        if policy == OnError::Skip {
            assert_eq!((batch.keys(), found), (vec!["tile-1", "3", "3"], vec![Some(1), None, None]));
            assert_eq!(values::<i64>(&batch, "label"), [1, -1, -1]);
        } else {
            assert_eq!(found, [None, Some(1), None, None, None]);
        }
        let failed: Vec<_> = batch.failures().iter().map(|failure| &*failure.key).collect();
        assert_eq!(failed, ["bad-0", "bad-2"]);
        assert_eq!([0, 1, 2].map(|at| batch.failure_value::<usize>(at)), [Some(&0), Some(&2), None]);
        assert_eq!((batch.value::<String>(1), batch.value::<usize>(9)), (None, None));
    }
}

#[test]
fn a_batch_leaves_when_it_is_full_or_has_waited_or_the_last_sender_is_gone() {
    let (mut pipeline, sender) = open(pushed(3));
    let other = pipeline.sender().unwrap();
    send_all(&sender, (0..4).map(numbered));
    assert_eq!(values::<i64>(&next(&mut pipeline), "label"), [0, 1, 2]);
    drop(sender);
    send_all(&other, [numbered(4)]);
    assert_eq!(pipeline.statistics().queued, 2);
    drop(other);
    assert_eq!(labels(&rest(&mut pipeline)), [3, 4]);
    assert_error(&pipeline.sender().unwrap_err(), ErrorKind::Closed, &["last sender"]);

    let (mut pipeline, sender) = open(pushed(100).max_wait(Duration::from_millis(2)));
    for number in 0..3 {
        send_all(&sender, [numbered(number)]);
        assert_eq!(Seen::new(&next(&mut pipeline)).image(), tile_pixels([number]));
    }
    assert_error(&pipeline.reset(0).unwrap_err(), ErrorKind::Usage, &["live"]);
    assert_error(&start(plain(tiles(1), 1)).sender().unwrap_err(), ErrorKind::Usage, &["push"]);
}

#[test]
fn a_full_pipeline_makes_send_wait_and_try_send_hand_the_sample_back() {
    let (mut pipeline, sender) = open(pushed(2).prefetch(1).set("source.queue", 3));
    send_all(&sender, (0..5).map(numbered));
    let refused = sender.try_send(numbered(5)).unwrap_err();
    assert_error(refused.error(), ErrorKind::Overload, &["full"]);
    assert_eq!(sender.try_request(numbered(9)).err().unwrap().error().kind(), ErrorKind::Overload);
    assert!(sender.send(numbered(9)).now_or_never().is_none());
    let sample = refused.into_sample();
    assert_eq!(sample.bytes(), tile(5));
    {
        let mut waiting = pin!(sender.send(sample));
        assert!((&mut waiting).now_or_never().is_none());
        assert_eq!(values::<i64>(&next(&mut pipeline), "label"), [0, 1]);
        wait(waiting).unwrap();
    }
    drop(sender);
    assert_eq!(labels(&rest(&mut pipeline)), [2, 3, 4, 5]);
}

#[test]
fn admission_is_bounded_in_bytes_until_the_batch_is_taken() {
    let frame = |rows: usize| Sample::frame(vec![0; rows * 1024], [rows, 1024], PixelFormat::Gray);
    let spec = pushed(1).set("source.queue", 100).set("source.queue_bytes", "30KiB");
    let (mut pipeline, sender) = open(spec.set("limits.max_bytes", "50KiB"));
    (0..3).for_each(|_| sender.try_send(frame(10)).unwrap());
    until_finished(&pipeline, 1);
    assert_eq!(sender.try_send(frame(1)).unwrap_err().error().kind(), ErrorKind::Overload);
    assert_error(wait(sender.send(frame(51))).unwrap_err().error(), ErrorKind::Sample, &["max_bytes"]);
    // One above the whole bound gets in alone. Batches that the consumer keeps do not count.
    let _kept: Vec<_> = (0..3).map(|_| next(&mut pipeline)).collect();
    send_all(&sender, [frame(50)]);
    assert_eq!(sender.try_send(frame(1)).unwrap_err().error().kind(), ErrorKind::Overload);
    assert_eq!(next(&mut pipeline).tensor("image").unwrap().shape(), [1, 50, 1024, 3]);
}

#[test]
fn each_request_gets_its_own_row_or_error_and_the_stream_need_not_be_polled() {
    for (device, memory) in [(DEVICES[0], "host"), (OPENCL, "host"), (OPENCL, "device")] {
        for policy in [OnError::Fail, OnError::Skip, OnError::Replace] {
            let spec = fixed(4).device(device).on_error(policy).set("outputs.image.memory", memory);
            let (mut pipeline, sender) = open(spec.prefetch(2).set("limits.max_failures", 0.0));
            let is_bad = |number: usize| number.is_multiple_of(5) || (8..12).contains(&number);
            let ask = |number| sender.request(if is_bad(number) { bad(number) } else { numbered(number) });
            for (number, reply) in wait(join_all((0..40).map(ask))).into_iter().enumerate() {
                match is_bad(number) {
                    true => assert_error(&reply.unwrap_err(), ErrorKind::Sample, &[&format!("bad-{number}")]),
                    false => assert_own_row(&reply.unwrap(), number),
                }
            }
            drop(sender);
            assert!(rest(&mut pipeline).is_empty());
            let statistics = pipeline.statistics();
            assert_eq!((statistics.batches, statistics.samples, statistics.failed), (10, 29, 11));
        }
    }
}

#[test]
fn replies_that_are_kept_hold_none_of_the_pipelines_memory() {
    let spec = pushed(2).op(Op::resize([300, 300])).prefetch(1).memory_limit(64 << 20);
    let (_pipeline, sender) = open(spec);
    let replies = wait(join_all((0..300).map(|number| sender.request(numbered(number)))));
    assert!(replies.iter().all(Result::is_ok));
}

#[test]
fn requests_of_any_size_do_not_fail_one_another() {
    for device in DEVICES {
        let (_pipeline, sender) = open(pushed(4).device(device));
        let size = |number: usize| [3 + number, 20 - number];
        let sample = |number| if number == 3 { bad(3) } else { Sample::encoded(png(number, size(number))) };
        let replies = wait(join_all((0..9).map(|number| sender.request(sample(number)))));
        for (number, reply) in replies.into_iter().enumerate() {
            match number {
                3 => assert_error(&reply.unwrap_err(), ErrorKind::Sample, &["bad-3"]),
                _ => assert_eq!(values::<u8>(&reply.unwrap(), "image"), pixels(number, size(number))),
            }
        }
    }
}

#[test]
fn requests_and_sends_in_turn_each_fill_their_own_batches() {
    for device in DEVICES {
        let (mut pipeline, sender) = open(fixed(3).device(device).prefetch(4).set("source.queue", 20));
        send_all(&sender, [numbered(100)]);
        let both = |number| {
            send_all(&sender, [numbered(101 + number)]);
            sender.try_request(numbered(number)).unwrap()
        };
        // The last sent sample waits for its batch, and holds up no request.
        let replies = wait(join_all((0..6).map(both)));
        replies.into_iter().enumerate().for_each(|(number, reply)| assert_own_row(&reply.unwrap(), number));
        drop(sender);
        let batches: Vec<_> = rest(&mut pipeline).into_iter().map(|batch| batch.labels).collect();
        assert_eq!(batches, [vec![100, 101, 102], vec![103, 104, 105], vec![106]]);
    }
}

#[test]
fn cancelled_callers_leak_nothing() {
    let spec = fixed(4).max_wait(Duration::from_millis(1)).set("source.queue_bytes", "8KiB");
    let ((pipeline, sender), token) = (open(spec), Arc::new(()));
    for round in 0..300 {
        // Before there is room, in the queue, or on the way through the stages.
        let mut request = pin!(sender.request(numbered(round).value(token.clone())));
        if (&mut request).now_or_never().is_none() && round % 3 == 0 {
            assert_own_row(&wait(sender.request(numbered(round))).unwrap(), round);
        }
    }
    until("every value was dropped", || Arc::strong_count(&token) == 1);
    until("the pipeline was empty", || pipeline.statistics().in_flight + pipeline.statistics().queued == 0);
    // This takes all the room.
    let whole = || Sample::frame(vec![0; 8 << 10], [8, 1024], PixelFormat::Gray);
    wait(sender.request(whole())).unwrap();
}

#[test]
fn a_cancelled_request_is_not_worked_on_and_its_value_may_hold_the_last_sender() {
    let (mut pipeline, sender) = open(fixed(1).prefetch(1).set("source.queue", 4));
    send_all(&sender, [numbered(0)]);
    until_finished(&pipeline, 1);
    drop(sender.try_request(numbered(1).value(sender.clone())).unwrap());
    drop(sender);
    assert_eq!(labels(&rest(&mut pipeline)), [0]);
    assert_eq!(pipeline.statistics().decoded.cpu, 1);
}

#[test]
fn a_stop_answers_every_pending_request_and_sender() {
    for drops in [false, true] {
        let (pipeline, sender) = open(fixed(2).prefetch(1).set("source.queue", 3));
        // No one takes this batch, so nothing else is admitted.
        send_all(&sender, (0..2).map(numbered));
        until_finished(&pipeline, 1);
        let mut requests = join_all((2..9).map(|number| sender.request(numbered(number))));
        let mut send = pin!(sender.send(numbered(9)));
        assert!((&mut requests).now_or_never().is_none() && (&mut send).now_or_never().is_none());
        if drops {
            drop(pipeline)
        } else {
            pipeline.handle().stop()
        }
        for reply in wait(requests) {
            assert_error(&reply.unwrap_err(), ErrorKind::Closed, &[]);
        }
        assert_eq!(wait(send).unwrap_err().into_sample().bytes(), tile(9));
        assert_eq!(sender.try_send(numbered(0)).unwrap_err().error().kind(), ErrorKind::Closed);
    }
}

#[test]
fn a_failure_answers_every_pending_request_though_no_one_polls_the_stream() {
    let (mut pipeline, sender) = open(fixed(2).prefetch(3).set("source.queue", 10).on_error(OnError::Fail));
    let assert_closed = |error: feedmill::Error| {
        assert_error(&error, ErrorKind::Closed, &["failed"]);
        assert!(!error.to_string().contains("bad-3"), "{error}");
    };
    let request = sender.try_request(numbered(9)).unwrap();
    send_all(&sender, [numbered(0), numbered(1), numbered(2), bad(3)]);
    assert_closed(wait(request).unwrap_err());
    until("senders were refused", || sender.try_send(numbered(0)).is_err());
    let (seen, error) = drain(&mut pipeline);
    assert_eq!(labels(&seen), [0, 1]);
    assert_error(&error.unwrap(), ErrorKind::Sample, &["bad-3"]);
    assert_closed(wait(sender.request(numbered(0))).unwrap_err());
    assert_closed(sender.try_send(numbered(0)).unwrap_err().into());
}

#[test]
fn senders_work_on_any_runtime_and_on_none() {
    let spec = fixed(4).max_wait(Duration::from_millis(1));
    let builders = [tokio::runtime::Builder::new_multi_thread, tokio::runtime::Builder::new_current_thread];
    for mut builder in builders.map(|new| new()) {
        // Neither timers nor I/O.
        let (runtime, spec) = (builder.worker_threads(3).build().unwrap(), spec.clone());
        runtime.block_on(async {
            let mut pipeline = Pipeline::start(spec).await.unwrap();
            let sender = pipeline.sender().unwrap();
            let task = move |number| {
                let sender = sender.clone();
                tokio::spawn(async move {
                    sender.send(numbered(number)).await.unwrap();
                    assert_own_row(&sender.request(numbered(number)).await.unwrap(), number);
                })
            };
            let (tasks, mut found): (Vec<_>, _) = ((0..50).map(task).collect(), Vec::new());
            while let Some(batch) = pipeline.try_next().await.unwrap() {
                found.extend(values::<i64>(&batch, "label"));
            }
            join_all(tasks).await.into_iter().for_each(Result::unwrap);
            found.sort();
            assert_eq!(found, Vec::from_iter(0..50));
            pipeline.shutdown().await.unwrap();
        });
    }
    let mut pipeline = Pipeline::start_blocking(spec).unwrap();
    let sender = pipeline.sender().unwrap();
    let thread = std::thread::spawn(move || {
        (0..50).for_each(|number| sender.send_blocking(numbered(number)).unwrap());
        assert_own_row(&pollster::block_on(sender.request(numbered(7))).unwrap(), 7);
    });
    let found: Vec<_> = pipeline.iter().flat_map(|batch| values::<i64>(&batch.unwrap(), "label")).collect();
    assert_eq!(found, Vec::from_iter(0..50));
    thread.join().unwrap();
}

#[test]
fn a_change_makes_prefetched_batches_of_a_live_source_again() {
    for device in DEVICES {
        let spec = training(Source::push(), 2).max_wait(NEVER).prefetch(3).device(device);
        let samples = || assorted(10).into_iter().map(Sample::encoded);
        let mut expected = stream_of(spec.clone(), samples());
        expected.splice(2.., stream_of(spec.clone().set("ops.0.size", [9, 8]), samples()).split_off(2));

        let (mut pipeline, sender) = open(spec.set("source.queue", 10));
        send_all(&sender, samples());
        let mut seen = take(&mut pipeline, 1);
        until_finished(&pipeline, 4);
        pipeline.handle().set("ops.0.size", [9, 8], When::Batch { epoch: 0, index: 2 }).unwrap();
        seen.extend(take(&mut pipeline, 4));
        assert_same(&seen, &expected, device);

        assert_eq!(pipeline.handle().set("ops.0.size", [3, 4], When::Soonest).unwrap().index, 5);
        for reply in wait(join_all([0, 1].map(|number| sender.request(numbered(number))))) {
            assert_eq!(reply.unwrap().tensor("image").unwrap().shape(), [1, 3, 4, 3]);
        }
    }
}

#[test]
fn a_change_that_lets_sizes_vary_does_not_make_requests_fail_one_another() {
    let (pipeline, sender) = open(pushed(2).op(Op::resize([4, 4])));
    pipeline.handle().set("ops.0.size", 4, When::Soonest).unwrap();
    let replies = [[4, 8], [12, 4]].map(|size| sender.request(Sample::encoded(png(0, size))));
    let shape = |reply: feedmill::Result<Batch>| reply.unwrap().tensor("image").unwrap().shape().to_vec();
    assert_eq!(Vec::from_iter(wait(join_all(replies)).into_iter().map(shape)), [[1, 4, 8, 3], [1, 12, 4, 3]]);
}

#[test]
fn a_drain_delivers_all_that_was_accepted() {
    for device in DEVICES {
        let (mut pipeline, sender) = open(fixed(2).device(device).prefetch(1).set("source.queue", 9));
        send_all(&sender, (0..7).map(numbered));
        let request = sender.try_request(numbered(7)).unwrap();
        let drained = pipeline.handle().drain(Duration::MAX);
        assert_eq!(sender.try_send(numbered(8)).unwrap_err().error().kind(), ErrorKind::Closed);
        assert_eq!(labels(&rest(&mut pipeline)), Vec::from_iter(0..7));
        assert_own_row(&wait(request).unwrap(), 7);
        assert_eq!(wait(drained), Ok(vec![]));
    }
}

#[test]
fn a_drain_names_what_it_abandons_at_the_deadline() {
    let (mut pipeline, sender) = open(fixed(2).prefetch(1).set("source.queue", 9));
    send_all(&sender, (0..5).map(numbered));
    let request = sender.try_request(numbered(5)).unwrap();
    next(&mut pipeline);
    until_finished(&pipeline, 2);
    let abandoned = wait(pipeline.handle().drain(Duration::from_millis(5))).unwrap();
    assert_eq!(abandoned, ["tile-2", "tile-3", "tile-4", "tile-5"]);
    assert_error(&wait(request).unwrap_err(), ErrorKind::Closed, &[]);
    assert!(rest(&mut pipeline).is_empty());
}

#[test]
fn an_operator_that_panics_on_one_request_fails_only_that_one() {
    let picky = |inputs: &[Operand], results: &mut [OperandMut], _: &Scalars| {
        let image = inputs[0].image()?;
        assert!(image.iter().ne(&tile_pixels([1])), "not this one");
        results[0].image()?.assign(&image);
        Ok(())
    };
    let (_pipeline, sender) = open(fixed(3).operator("picky", picky).op(Op::custom("picky")));
    for _ in 0..2 {
        let replies = wait(join_all((0..3).map(|number| sender.request(numbered(number)))));
        [0, 2].into_iter().for_each(|number| assert_own_row(replies[number].as_ref().unwrap(), number));
        assert!(replies[1].as_ref().unwrap_err().message().contains("`picky` panicked: not this one"));
    }
}

#[test]
fn a_batch_leaves_once_it_has_half_the_bytes() {
    let (mut pipeline, sender) = open(pushed(100).set("source.queue_bytes", "5KiB"));
    send_all(&sender, (0..3).map(numbered));
    assert_eq!(next(&mut pipeline).len(), 3);
}
