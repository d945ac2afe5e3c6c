//! Changes to a running pipeline. The reference is always a pipeline that was started with the value.

use std::sync::Arc;

use feedmill::{DeviceChoice, ErrorKind, OnError, Op, Param, Position, Spec, When};
use futures::FutureExt;

use crate::support::*;

const BATCHES: usize = 4;
const PREFETCH: usize = 5;
const FACTOR: &str = "ops.2.factor";

/// Three epochs of four batches, the last of each short.
fn base(device: DeviceChoice) -> Spec {
    let spec = training(files(assorted(11)).shuffle(true), 3).epochs(3).prefetch(PREFETCH).device(device);
    spec.op(Op::new("brightness").with("factor", 1.0).id("light"))
}

fn batch(number: usize) -> When {
    When::Batch { epoch: (number / BATCHES) as u64, index: (number % BATCHES) as u64 }
}

fn number(position: Position) -> usize {
    position.epoch as usize * BATCHES + position.index as usize
}

/// The batches of `spec`, and from each number on those of the spec beside it.
fn spliced(spec: &Spec, changes: &[(usize, Spec)]) -> Vec<Seen> {
    let mut expected = run(spec.clone());
    for (from, spec) in changes {
        let later = run(spec.clone()).split_off(*from);
        assert!(expected[*from..] != later[..], "the change at {from} would not show");
        expected.splice(from.., later);
    }
    expected
}

#[test]
fn a_change_holds_from_its_batch_whether_that_is_prefetched_or_not() {
    for device in DEVICES {
        let spec = base(device);
        for (taken, from) in [(0, 0), (0, 3), (1, 1), (2, 4), (2, 6), (2, 7), (1, 9), (4, 4), (11, 11)] {
            let mut pipeline = start(spec.clone());
            let mut seen = take(&mut pipeline, taken);
            until_finished(&pipeline, (taken + PREFETCH).min(3 * BATCHES) as u64);
            assert_eq!(number(pipeline.handle().set(FACTOR, 0.5, batch(from)).unwrap()), from);
            seen.extend(rest(&mut pipeline));
            let expected = spliced(&spec, &[(from, spec.clone().set(FACTOR, 0.5))]);
            assert_same(&seen, &expected, (device, taken, from));
            assert_eq!(pipeline.statistics().samples, 33);
        }
    }
}

#[test]
fn a_change_by_epoch_names_its_operator_by_id_or_by_place() {
    for device in DEVICES {
        let (spec, draw) = (base(device), Param::uniform(0.2, 1.8));
        let expected = spliced(&spec, &[(BATCHES, spec.clone().set(FACTOR, draw.clone()))]);
        for key in [FACTOR, "ops.light.factor"] {
            let mut pipeline = start(spec.clone());
            assert_eq!(number(pipeline.handle().set(key, draw.clone(), When::Epoch(1)).unwrap()), BATCHES);
            assert_same(&rest(&mut pipeline), &expected, (device, key));
        }
    }
}

#[test]
fn the_soonest_change_tells_its_batch_and_wastes_no_work() {
    for device in DEVICES {
        let spec = base(device);
        let mut pipeline = start(spec.clone());
        let mut seen = take(&mut pipeline, 2);
        until_finished(&pipeline, 2 + PREFETCH as u64);
        let from = number(pipeline.handle().set(FACTOR, 0.5, When::Soonest).unwrap());
        assert_eq!(from, 2 + PREFETCH);
        seen.extend(rest(&mut pipeline));
        assert_same(&seen, &spliced(&spec, &[(from, spec.clone().set(FACTOR, 0.5))]), device);
        let decoded = pipeline.statistics().decoded;
        assert_eq!(decoded.cpu + decoded.device, 33);
    }
}

#[test]
fn pending_changes_add_up_in_any_order() {
    let changes = [(2, FACTOR, 0.5), (4, "ops.1.p", 1.0), (9, FACTOR, 1.5)];
    for device in DEVICES {
        let spec = base(device);
        let steps = changes.iter().scan(spec.clone(), |spec, &(from, key, value)| {
            *spec = spec.clone().set(key, value);
            Some((from, spec.clone()))
        });
        let expected = spliced(&spec, &Vec::from_iter(steps));
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut pipeline = start(spec.clone());
            until_finished(&pipeline, PREFETCH as u64);
            // Of two changes to one key at one batch, the later call wins.
            pipeline.handle().set(FACTOR, 0.1, batch(2)).unwrap();
            for (from, key, value) in order.map(|at| changes[at]) {
                pipeline.handle().set(key, value, batch(from)).unwrap();
            }
            assert_same(&rest(&mut pipeline), &expected, (device, order));
        }
    }
}

#[test]
fn a_change_before_every_batch_loses_and_repeats_no_sample() {
    for device in DEVICES {
        let (spec, factor) = (base(device), |at: usize| 0.3 + 0.1 * at as f64);
        let mut pipeline = start(spec.clone());
        for at in 0..3 * BATCHES {
            pipeline.handle().set(FACTOR, factor(at), batch(at)).unwrap();
            assert!(take(&mut pipeline, 1)[0] == run(spec.clone().set(FACTOR, factor(at)))[at], "{at}");
        }
        assert!(rest(&mut pipeline).is_empty());
    }
}

#[test]
fn a_parameter_within_another_operator_changes_too() {
    let (key, ops) = ("ops.0.ops.1.p", [Op::resize([9, 9]), Op::new("invert").p(0.0)]);
    for device in DEVICES {
        let spec = plain(tiles(8), 2).op(Op::new("sequence").with("ops", ops.clone())).device(device);
        let mut pipeline = start(spec.clone());
        pipeline.handle().set(key, 1.0, batch(1)).unwrap();
        assert_same(&rest(&mut pipeline), &spliced(&spec, &[(1, spec.clone().set(key, 1.0))]), device);
    }
}

#[test]
fn the_output_grows_and_shrinks_with_and_without_a_limit() {
    let sizes = [(1, [700, 900]), (3, [1, 1]), (5, [300, 41])];
    for device in DEVICES {
        let spec = plain(files(assorted(7)), 2).op(Op::resize([8, 8])).epochs(2).device(device);
        let expected =
            spliced(&spec, &sizes.map(|(from, size)| (from, spec.clone().set("ops.0.size", size))));
        for limit in [None, Some(96 << 20)] {
            let mut pipeline = start(limit.into_iter().fold(spec.clone(), Spec::memory_limit));
            for (from, size) in sizes {
                pipeline.handle().set("ops.0.size", size, batch(from)).unwrap();
            }
            for expected in &expected {
                assert!(take(&mut pipeline, 1)[0] == *expected, "{:?} on {device}", expected.place);
                let memory = pipeline.statistics().memory;
                assert!(memory.host.max(memory.device) <= limit.unwrap_or(u64::MAX), "{memory:?}");
            }
        }
    }
}

#[test]
fn a_limit_that_was_not_set_grows_with_the_output() {
    let spec = plain(tiles(8), 8).op(Op::center_crop(8)).set("outputs.image.memory", "device");
    let mut pipeline = start(spec.prefetch(1).device(OPENCL));
    // Batches have 256 MiB to spare on a device, and this one takes 307.
    let side = 2400;
    pipeline.handle().set("ops.0.size", side, batch(0)).unwrap();
    assert_eq!(next(&mut pipeline).tensor("image").unwrap().shape(), [8, side, side, 3]);
}

#[test]
fn under_a_limit_each_size_is_either_refused_or_delivered() {
    for (device, rows) in DEVICES.into_iter().flat_map(|device| [(device, 1), (device, 4)]) {
        let spec = plain(tiles(rows), rows).op(Op::center_crop(8)).forever().device(device);
        let mut pipeline = start(spec.clone().memory_limit(80 << 20));
        let (mut epoch, mut side) = (0, 400);
        let refusal = loop {
            match pipeline.handle().set("ops.0.size", side, When::Epoch(epoch)) {
                Ok(_) => assert_eq!(next(&mut pipeline).tensor("image").unwrap().shape()[1], side),
                Err(refusal) => break refusal,
            }
            (epoch, side) = (epoch + 1, side * 5 / 4);
        };
        assert_error(&refusal, ErrorKind::Spec, &["limits.memory"]);
        assert!(epoch > 1 && next(&mut pipeline).tensor("image").unwrap().shape()[1] < side);
    }
}

#[test]
fn a_fixed_size_may_become_one_that_varies_and_back() {
    for device in DEVICES {
        let spec = plain(files(assorted(4)), 1).op(Op::resize([8, 8])).device(device);
        let mut pipeline = start(spec.clone());
        pipeline.handle().set("ops.0.size", 30, batch(1)).unwrap();
        pipeline.handle().set("ops.0.size", [8, 8], batch(3)).unwrap();
        let expected = spliced(&spec, &[(1, spec.clone().set("ops.0.size", 30)), (3, spec.clone())]);
        assert_same(&rest(&mut pipeline), &expected, device);
    }
}

#[test]
fn a_value_that_no_sample_fits_fails_as_at_the_start_and_can_be_mended() {
    for device in DEVICES {
        let spec = plain(tiles(8), 2).op(Op::random_crop(50)).on_error(OnError::Fail).device(device);
        let mut pipeline = start(spec.clone().set("ops.0.size", 3));
        pipeline.handle().set("ops.0.size", 50, batch(0)).unwrap();
        assert_eq!(drain(&mut pipeline).1, Some(failure(spec.clone())));
        pipeline.reset(0).unwrap();
        pipeline.handle().set("ops.0.size", 4, batch(0)).unwrap();
        assert_same(&rest(&mut pipeline), &run(spec.set("ops.0.size", 4)), device);
    }
}

#[test]
fn a_reset_keeps_the_changes_that_were_reached_and_leaves_the_others_pending() {
    for device in DEVICES {
        let spec = base(device);
        let (dim, bright) = (spec.clone().set(FACTOR, 0.5), spec.clone().set(FACTOR, 1.5));
        let mut pipeline = start(spec);
        pipeline.handle().set(FACTOR, 0.5, batch(1)).unwrap();
        pipeline.handle().set(FACTOR, 1.5, When::Epoch(2)).unwrap();
        take(&mut pipeline, 3);
        pipeline.reset(0).unwrap();
        assert_same(&rest(&mut pipeline), &spliced(&dim, &[(2 * BATCHES, bright)]), device);

        // After a reset its batches are to come again, and after the end a change waits for one.
        pipeline.handle().set(FACTOR, 0.5, When::Soonest).unwrap();
        pipeline.reset(1).unwrap();
        pipeline.handle().set("ops.1.p", 1.0, batch(6)).unwrap();
        let expected = spliced(&dim, &[(6, dim.clone().set("ops.1.p", 1.0))]);
        assert_same(&rest(&mut pipeline), &expected[BATCHES..], device);
    }
}

#[test]
fn a_reset_past_a_pending_change_brings_it_into_effect() {
    let spec = base(DeviceChoice::Cpu);
    let mut pipeline = start(spec.clone());
    pipeline.handle().set(FACTOR, 0.5, When::Epoch(1)).unwrap();
    pipeline.reset(2).unwrap();
    assert_same(&rest(&mut pipeline), &run(spec.set(FACTOR, 0.5))[2 * BATCHES..], "epoch 2");
}

#[test]
fn another_thread_changes_the_batch_that_the_consumer_waits_for() {
    for device in DEVICES {
        let spec = |source, size: usize| plain(source, 2).op(Op::resize([size, size])).device(device);
        let (gate, source) = Gate::before(0, 8);
        let mut pipeline = start(spec(source, 4));
        assert!(pipeline.try_next().now_or_never().is_none());
        let handle = pipeline.handle();
        let changer = std::thread::spawn(move || {
            gate.until_reached();
            handle.set("ops.0.size", [6, 6], batch(0)).unwrap();
        });
        assert_same(&rest(&mut pipeline), &run(spec(tiles(8), 6)), device);
        changer.join().unwrap();
    }
}

#[test]
fn changes_that_race_with_the_consumer_hold_exactly_where_they_say() {
    for device in DEVICES {
        let mut pipeline = start(plain(tiles(1), 1).op(Op::resize([1, 1])).endless().device(device));
        let handle = pipeline.handle();
        let change = move |width: usize| {
            let ahead = When::Batch { epoch: 0, index: handle.statistics().batches + width as u64 % 3 };
            let when = if width.is_multiple_of(4) { When::Soonest } else { ahead };
            Some((handle.set("ops.0.size", [1, width], when).ok()?.index, width))
        };
        let changer = std::thread::spawn(move || Vec::from_iter((2..200).filter_map(change)));
        let mut widths = Vec::new();
        let mut read = || widths.push(next(&mut pipeline).tensor("image").unwrap().shape()[2]);
        while !changer.is_finished() {
            read();
        }
        (0..50).for_each(|_| read());
        let changes = changer.join().unwrap();
        let at = |index| changes.iter().filter(|change| change.0 <= index).max().map_or(1, |change| change.1);
        assert_same(&widths, &Vec::from_iter((0..widths.len() as u64).map(at)), device);
    }
}

#[test]
fn what_is_refused_does_no_harm() {
    use ErrorKind::{Spec, Usage};
    let refused: [(&str, Param, When, ErrorKind, &str); 15] = [
        (FACTOR, (-1.0).into(), batch(2), Spec, "factor"),
        (FACTOR, f64::NAN.into(), batch(2), Spec, "factor"),
        (FACTOR, "much".into(), When::Soonest, Spec, "much"),
        ("ops.0.size", 0.into(), batch(2), Spec, "size"),
        ("ops.2.facter", 1.into(), batch(2), Spec, "`factor`"),
        ("ops.ligth.factor", 1.into(), batch(2), Spec, "`light`"),
        ("ops.3.p", 1.into(), batch(2), Spec, "names no operator"),
        ("ops.2", Op::new("invert").into(), batch(2), Spec, "not an operator's parameter"),
        ("batch_size", 2.into(), batch(2), Spec, "not an operator's parameter"),
        ("outputs.image.dtype", "f32".into(), batch(2), Spec, "not an operator's parameter"),
        ("ops.2.op", "contrast".into(), batch(2), Spec, "cannot change"),
        (FACTOR, 2.into(), batch(1), Usage, "the next is batch 2 of epoch 0"),
        (FACTOR, 2.into(), When::Epoch(0), Usage, "delivered"),
        (FACTOR, 2.into(), When::Epoch(3), Usage, "no batch 0 of epoch 3"),
        (FACTOR, 2.into(), When::Batch { epoch: 1, index: 4 }, Usage, "no batch 4 of epoch 1"),
    ];
    for device in DEVICES {
        let mut pipeline = start(base(device));
        let (mut seen, handle) = (take(&mut pipeline, 2), pipeline.handle());
        for (key, value, when, kind, part) in refused.clone() {
            assert_error(&handle.set(key, value, when).unwrap_err(), kind, &[part]);
        }
        let half_good = [(FACTOR, 0.5.into()), ("ops.1.p", 2.into())];
        assert_error(&handle.set_all(half_good, batch(2)).unwrap_err(), Spec, &["`ops.1.p`"]);
        seen.extend(rest(&mut pipeline));
        assert_same(&seen, &run(base(device)), device);
        handle.stop();
        assert_error(&handle.set(FACTOR, 2, When::Soonest).unwrap_err(), Usage, &["stopped"]);
    }
}

#[test]
fn branches_change_together_and_keep_their_wiring() {
    let spec = plain(tiles(8), 2).op(Op::resize([4, 4]).id("a")).op(Op::center_crop(4).id("b").from("input"));
    let spec = spec.set("outputs.image.from", ["a", "b"]);
    let mut pipeline = start(spec.clone());
    let handle = pipeline.handle();
    assert_error(&handle.set("ops.b.from", "a", batch(1)).unwrap_err(), ErrorKind::Spec, &["wiring"]);
    assert_error(&handle.set("ops.b.size", 6, batch(1)).unwrap_err(), ErrorKind::Spec, &["same fixed size"]);
    handle.set_all(["ops.a.size", "ops.b.size"].map(|key| (key, [6, 6].into())), batch(1)).unwrap();
    let larger = spec.clone().set("ops.0.size", [6, 6]).set("ops.1.size", 6);
    assert_same(&rest(&mut pipeline), &spliced(&spec, &[(1, larger)]), "both");
}

#[test]
fn a_handle_keeps_neither_the_source_nor_memory_nor_the_device() {
    let (context, token) = (OwnContext::create(), Arc::new(()));
    let references = || -> u32 {
        opencl3::context::context::get_context_info(
            context.raw,
            opencl3::context::context::CL_CONTEXT_REFERENCE_COUNT,
        )
        .unwrap()
        .into()
    };
    let (unused, held) = (references(), token.clone());
    let source = scripted(8, move |index| Ok(tile(index + Arc::weak_count(&held))));
    let mut pipeline = start(plain(source, 2).op(Op::resize([4, 4])).on_device(&context.wrap()));
    let handle = pipeline.handle();
    handle.set("ops.0.size", [9, 9], batch(3)).unwrap();
    next(&mut pipeline);
    wait(pipeline.shutdown()).unwrap();
    until("the source was dropped", || Arc::strong_count(&token) == 1);
    until("the context had no other users", || references() == unused);
    assert_error(&handle.checkpoint().unwrap_err(), ErrorKind::Usage, &["dropped"]);
    let memory = handle.statistics().memory;
    assert_eq!((memory.host, memory.device), (0, 0));
    assert_error(&handle.set("ops.0.size", 5, When::Soonest).unwrap_err(), ErrorKind::Usage, &["stopped"]);
}
