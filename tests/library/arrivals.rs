//! Whatever is sent to a live pipeline, every sample is accounted for and the others go on.

use std::collections::BTreeMap;
use std::time::Duration;

use feedmill::{
    ErrorKind, LastBatch, OnError, Op, Operand, OperandMut, Pipeline, Sample, Scalars, Sender, Source, Spec,
    When,
};
use futures::future::join_all;

use crate::support::*;

fn pushed(batch_size: usize) -> Spec {
    plain(Source::push(), batch_size).set("max_wait", "1day").set("source.queue", 100)
}

fn open(spec: Spec) -> (Pipeline, Sender) {
    let mut pipeline = start(spec);
    let sender = pipeline.sender().unwrap();
    (pipeline, sender)
}

/// A picture, or for a size of zeros a file that is none.
fn sample(number: usize, size: [usize; 2]) -> Sample {
    let file = if size == [0, 0] { b"no image".to_vec() } else { bmp(number, size) };
    Sample::encoded(file).key(format!("sample-{number}")).label(number as i64)
}

fn send_all(sender: &Sender, sizes: &[[usize; 2]]) {
    for (number, &size) in sizes.iter().enumerate() {
        wait(sender.send(sample(number, size))).unwrap();
    }
}

#[test]
fn rows_of_different_sizes_leave_in_separate_batches_and_in_order() {
    let sizes = [[4, 6], [4, 6], [0, 0], [6, 4], [4, 6], [5, 5], [5, 5], [5, 5], [0, 0], [2, 9]];
    for device in DEVICES {
        let (mut pipeline, sender) = open(pushed(6).device(device).prefetch(2));
        send_all(&sender, &sizes);
        drop(sender);
        let seen = rest(&mut pipeline);
        let expected: [&[i64]; 6] = [&[0, 1], &[3], &[4], &[5], &[6, 7], &[9]];
        assert_eq!(Vec::from_iter(seen.iter().map(|batch| &batch.labels[..])), expected);
        assert_eq!(Vec::from_iter(seen.iter().map(|batch| batch.place.1)), [0, 1, 2, 3, 4, 5]);
        assert_eq!(seen.iter().map(|batch| batch.failures.len()).sum::<usize>(), 2);
        for batch in seen {
            let rows =
                batch.labels.iter().flat_map(|&number| pixels(number as usize, sizes[number as usize]));
            assert_eq!(batch.image(), Vec::from_iter(rows));
        }
        assert_eq!(pipeline.checkpoint().position().index, 6);
    }
}

#[test]
fn separate_batches_are_padded_too() {
    let (mut pipeline, sender) = open(pushed(3).last_batch(LastBatch::Pad));
    send_all(&sender, &[[4, 6], [6, 4], [6, 4]]);
    drop(sender);
    let valid = Vec::from_iter(rest(&mut pipeline).into_iter().map(|batch| batch.valid));
    assert_eq!(valid, [[true, false, false], [true, true, false]]);
}

#[test]
fn pictures_that_do_not_fit_the_memory_together_leave_in_smaller_batches() {
    let (mut pipeline, sender) = open(pushed(12).memory_limit(80 << 20).set("source.queue_bytes", "60MiB"));
    send_all(&sender, &[[700, 700]; 12]);
    drop(sender);
    assert_eq!(labels(&rest(&mut pipeline)), Vec::from_iter(0..12));
}

#[test]
fn a_change_that_lets_sizes_vary_splits_the_prefetched_batches() {
    let (mut pipeline, sender) = open(pushed(2).op(Op::resize([4, 4])).prefetch(3));
    send_all(&sender, &[[4, 6], [6, 4], [4, 6], [4, 6], [4, 8], [4, 4]]);
    until_finished(&pipeline, 3);
    pipeline.handle().set("ops.0.size", 4, When::Batch { epoch: 0, index: 0 }).unwrap();
    drop(sender);
    let batches = Vec::from_iter(rest(&mut pipeline).into_iter().map(|batch| (batch.place.1, batch.labels)));
    assert_eq!(batches, [(0, vec![0]), (1, vec![1]), (2, vec![2, 3]), (3, vec![4]), (4, vec![5])]);
}

#[test]
fn a_refused_change_leaves_requests_sharing_their_batches() {
    let (pipeline, sender) =
        open(pushed(2).op(Op::resize([4, 4])).op(Op::center_crop(4)).memory_limit(100 << 20));
    let handle = pipeline.handle();
    handle.set("ops.0.size", [5000, 5000], When::Batch { epoch: 0, index: 50 }).unwrap();
    // This lets sizes vary, and is refused for what it makes of the later change.
    let refusal =
        handle.set_all([("ops.0.size", 4.into()), ("ops.1.p", 0.0.into())], When::Soonest).unwrap_err();
    assert_error(&refusal, ErrorKind::Spec, &["limits.memory"]);
    let replies = wait(join_all([0, 1].map(|number| sender.request(sample(number, TILE)))));
    assert!(replies.iter().all(|reply| reply.as_ref().unwrap().index() == 0));
}

fn panics_on_wide(inputs: &[Operand], results: &mut [OperandMut], _: &Scalars) -> feedmill::Result<()> {
    assert!(inputs[0].image()?.dim().1 != 13, "too wide");
    results[0].image()?.assign(&inputs[0].image()?);
    Ok(())
}

#[test]
fn a_bad_sample_or_a_panic_fails_one_sample_by_default() {
    for device in DEVICES {
        let spec = pushed(4).operator("picky", panics_on_wide).op(Op::custom("picky")).op(Op::resize([3, 3]));
        let (mut pipeline, sender) = open(spec.device(device));
        send_all(&sender, &[TILE, [0, 0], [5, 13], TILE, TILE]);
        drop(sender);
        let seen = rest(&mut pipeline);
        assert_eq!(labels(&seen), [0, 3, 4]);
        assert!(seen[0].failures[1].error.contains("`picky` panicked: too wide"), "{:?}", seen[0].failures);
    }
}

#[test]
fn a_blocking_send_that_only_its_own_thread_could_unblock_is_refused() {
    let spec = pushed(1).prefetch(1).set("source.queue", 1).stall_timeout(Duration::from_millis(20));
    let (mut pipeline, sender) = open(spec);
    let send = |sender: &Sender, number| sender.send_blocking(sample(number, TILE));
    wait(sender.send(sample(0, TILE))).unwrap();
    wait(sender.send(sample(1, TILE))).unwrap();
    assert_error(send(&sender, 2).unwrap_err().error(), ErrorKind::Overload, &["another thread"]);

    let elsewhere = std::thread::spawn(move || send(&sender, 2));
    let blocked = pipeline.statistics().stages[0].blocked;
    until("the timeout had long passed", || pipeline.statistics().stages[0].blocked > blocked + 0.1);
    assert_eq!(labels(&rest(&mut pipeline)), [0, 1, 2]);
    elsewhere.join().unwrap().unwrap();
}

/// SplitMix64, as numbers below a bound.
struct Draws(u64);

impl Draws {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }
}

/// Sends and requests of good, odd and bad samples, with changes and an end at a random moment.
fn run_schedule(seed: u64) {
    let mut draws = Draws(seed);
    let policy = [OnError::Skip, OnError::Skip, OnError::Replace, OnError::Fail][draws.below(4)];
    let spec = pushed(1 + draws.below(5)).operator("picky", panics_on_wide).op(Op::custom("picky"));
    let spec = spec.op(Op::horizontal_flip(0.0)).max_wait(Duration::from_millis(1)).on_error(policy);
    let (mut pipeline, sender) =
        open(spec.prefetch(1 + draws.below(3)).set("source.queue", 1 + draws.below(8)));
    let handle = pipeline.handle();
    let consumer = std::thread::spawn(move || drain(&mut pipeline));

    let sizes = Vec::from_iter((0..40).map(|_| [TILE, TILE, TILE, [3, 4], [0, 0], [5, 13]][draws.below(6)]));
    let (mut accepted, mut requests, mut ending) = (Vec::new(), Vec::new(), None);
    for (number, &size) in sizes.iter().enumerate() {
        let outcome = match draws.below(3) {
            0 => sender.try_request(sample(number, size)).map(|reply| requests.push((number, reply))),
            _ => wait(sender.send(sample(number, size))).map(|()| accepted.push(number)),
        };
        if let Err(refused) = outcome {
            assert!(matches!(refused.error().kind(), ErrorKind::Closed | ErrorKind::Overload), "{refused:?}");
            assert!(!refused.to_string().contains("sample-"), "{refused:?}");
        }
        match draws.below(60) {
            0 => ending = Some(handle.drain(Duration::from_millis(draws.below(3) as u64))),
            1..6 => {
                _ = handle.set("ops.1.p", 0.0, When::Epoch(0)).or(handle.set("ops.1.p", 0.0, When::Soonest))
            }
            _ => {}
        }
    }
    let abandoned = wait(ending.unwrap_or_else(|| handle.drain(Duration::MAX))).unwrap();
    let (seen, error) = consumer.join().unwrap();
    assert!(error.is_none() || policy == OnError::Fail, "{error:?}");

    let is_good = |number: usize| ![[0, 0], [5, 13]].contains(&sizes[number]);
    let mut fates = BTreeMap::<String, usize>::new();
    for batch in &seen {
        for (row, image) in
            batch.image().chunks((batch.image().len() / batch.keys.len().max(1)).max(1)).enumerate()
        {
            if batch.valid[row] {
                let number = batch.labels[row] as usize;
                assert_eq!(image, pixels(number, sizes[number]));
                *fates.entry(batch.keys[row].clone()).or_default() += 1;
            }
        }
        for failure in &batch.failures {
            assert!(!is_good(failure.key["sample-".len()..].parse().unwrap()), "{failure:?}");
            *fates.entry(failure.key.clone()).or_default() += 1;
        }
    }
    for key in accepted.iter().map(|number| format!("sample-{number}")) {
        let count = fates.remove(&key).unwrap_or(0) + usize::from(abandoned.contains(&key));
        assert_eq!(count, 1, "{key} is not once a row, a failure or abandoned");
    }
    assert!(fates.is_empty(), "{fates:?}");
    for (number, reply) in requests {
        match wait(reply) {
            Ok(row) => assert_eq!(values::<u8>(&row, "image"), pixels(number, sizes[number])),
            Err(closed) if closed.kind() == ErrorKind::Closed => {
                assert!(!closed.message().contains("sample-"))
            }
            Err(error) => {
                assert!(!is_good(number));
                assert_error(&error, ErrorKind::Sample, &[&format!("sample-{number}")]);
            }
        }
    }
}

#[test]
fn every_send_gets_a_row_a_failure_or_closed_in_random_schedules() {
    let count = std::env::var("FEEDMILL_TEST_PUSH_SCHEDULES").map_or(40, |count| count.parse().unwrap());
    for seed in 0..count {
        assert!(std::panic::catch_unwind(|| run_schedule(seed)).is_ok(), "in schedule {seed}");
    }
}
