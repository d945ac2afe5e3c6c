//! Users' operators in Rust, on the CPU path and within a device's pipeline.

use std::sync::{Arc, Mutex};

use feedmill::{
    Decode, Element, Error, ErrorKind, Memory, OnError, Op, Operand, OperandMut, Output, Param, Result,
    Scalars, Spec, When,
};

use crate::support::*;

/// Lets a closure's argument types be inferred.
fn closure<F: Fn(&[Operand], &mut [OperandMut], &Scalars) -> Result<()>>(operator: F) -> F {
    operator
}

/// The batches, which must be the same on every device.
#[track_caller]
fn everywhere(spec: &Spec) -> Vec<Seen> {
    let [on_cpu, on_device] = DEVICES.map(|device| run(spec.clone().device(device)));
    assert_same(&on_device, &on_cpu, "the device against the CPU");
    on_cpu
}

#[test]
fn it_gives_what_the_built_in_gives_wherever_it_stands() {
    let (crop, flip) = (|| Op::random_crop([9, 11]), || Op::horizontal_flip(0.5));
    let places: [&dyn Fn(Op) -> Vec<Op>; 8] = [
        &|op| vec![op, crop()],
        &|op| vec![crop(), flip(), op],
        &|op| vec![crop(), op.p(0.5).id("sometimes"), flip()],
        &|op| vec![op.clone(), flip(), op.clone(), crop(), op],
        &|op| vec![Op::one_of([op, Op::new("grayscale")]), crop()],
        &|op| vec![Op::new("sequence").with("ops", [flip(), op]).p(0.5), crop()],
        &|op| vec![crop(), Op::new("cutmix"), op],
        &|op| vec![op, crop(), Op::new("cutmix")],
    ];
    let spec = plain(files(assorted(14)), 5).operator("negative", negative);
    for (at, place) in places.iter().enumerate() {
        let with = |op| place(op).into_iter().fold(spec.clone(), Spec::op);
        assert_same(&everywhere(&with(Op::custom("negative"))), &run(with(Op::new("invert"))), at);
    }
}

#[test]
fn it_runs_on_rows_that_mixup_has_made() {
    let spec = plain(tiles(6), 3).operator("negative", negative).op(Op::center_crop(5)).op(Op::new("mixup"));
    let (mixed, negated) = (run(spec.clone()), everywhere(&spec.op(Op::custom("negative"))));
    for (mixed, negated) in mixed.iter().zip(&negated) {
        assert_same(negated.image(), &Vec::from_iter(mixed.image().iter().map(|level| !level)), "pixels");
        assert!(mixed.tensors[1..] == negated.tensors[1..]);
    }
}

#[test]
fn it_sees_each_whole_image_although_a_crop_follows() {
    let sizes = [[40, 50], [1, 1], [3, 200], [64, 9]];
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let operator = closure(move |inputs, results, scalars| {
        log.lock().unwrap().push(Vec::from_iter(inputs[0].image()?.iter().copied()));
        assert!(results[0].image()?.iter().all(|&level| level == 0));
        negative(inputs, results, scalars)
    });
    let spec = plain(files(sizes.map(|size| jpeg(1, size)).into()), 4).operator("own", operator);
    let whole = run(spec.clone().batch_size(1));
    let spec = spec.op(Op::custom("own")).op(Op::center_crop(1)).decode(Decode::Device);
    for device in DEVICES {
        run(spec.clone().device(device));
        let seen = std::mem::take(&mut *seen.lock().unwrap());
        assert!(seen.len() == 4 && whole.iter().all(|batch| seen.contains(&batch.image().to_vec())));
    }
}

/// One operator makes a tensor of each rank, and another reverses it.
fn passes_tensors<T: Element + PartialEq + std::fmt::Debug>(element: fn(usize) -> T) {
    let make = closure(move |inputs, results, _| {
        let first = usize::from(inputs[0].image()?[[0, 0, 0]]);
        results[0].tensor()?.iter_mut().zip(first..).for_each(|(own, at)| *own = element(at));
        Ok(())
    });
    let reverse = closure(|inputs, results, _| {
        let elements = Vec::from_iter(inputs[0].tensor::<T>()?.iter().copied());
        results[0].tensor()?.iter_mut().zip(elements.into_iter().rev()).for_each(|(own, new)| *own = new);
        Ok(())
    });
    let spec = Spec::new(tiles(3), 3).operator("make", make).operator("reverse", reverse);
    for shape in [&[][..], &[1], &[7], &[3, 5], &[2, 1, 3, 1, 3]] {
        let op = Op::custom("make")
            .with("results.made", table(&format!("dtype = '{}', shape = {shape:?}", T::DTYPE)));
        let spec = spec.clone().op(op).op(Op::custom("reverse")).output("own", Output::raw());
        let row =
            |row| (0..shape.iter().product()).rev().map(move |at: usize| at + pixel(row, 0, 0)[0] as usize);
        for device in DEVICES {
            let batch = first(spec.clone().device(device));
            assert_eq!(batch.tensor("own").unwrap().shape(), [&[3], shape].concat());
            assert_eq!(values::<T>(&batch, "own"), Vec::from_iter((0..3).flat_map(row).map(element)));
        }
    }
}

#[test]
fn tensors_of_every_dtype_and_rank_pass_through() {
    passes_tensors(|at| at as f32 - 0.5);
    passes_tensors(|at| u32::MAX - at as u32);
    passes_tensors(|at| -(at as i32));
    passes_tensors(|at| at as u8);
    passes_tensors(|at| at as i8);
    passes_tensors(|at| at % 3 == 0);
}

#[test]
fn it_takes_a_lists_tensors_and_gives_several_results() {
    let (_folder, source) = tiles_with_tensors();
    let operator = closure(|inputs, results, _| {
        let sum = inputs[1].tensor::<f32>()?.sum() + inputs[2].tensor::<f32>()?.sum();
        results[0].tensor()?.fill(sum);
        results[1].image()?.assign(&inputs[0].image()?.permuted_axes([1, 0, 2]));
        Ok(())
    });
    let results = "sum = { dtype = 'f32', shape = [] }, turned = { size = ['in0.width', 'in0.height'] }";
    let op = Op::custom("own").id("own").from(["input", "gain", "pair"]).with("results", table(results));
    let spec = plain(source, 6).operator("own", operator).op(op).set("outputs.image.from", "own.turned");
    let spec = spec.output("sum", Output::raw().from("own.sum"));
    let turned = |row| (0..7).flat_map(move |x| (0..5).flat_map(move |y| pixel(row, y, x)));
    assert!(everywhere(&spec)[0].tensors[0] == (vec![6, 7, 5, 3], (0..6).flat_map(turned).collect()));
    assert_eq!(values::<f32>(&first(spec), "sum"), [30.0, 33.0, 36.0, 39.0, 42.0, 45.0]);
}

#[test]
fn scalars_and_the_seed_are_drawn_for_each_sample_and_can_be_changed() {
    let operator = closure(|_, results, scalars| {
        let drawn =
            [scalars.get("gain")?, scalars.get("area")?, scalars.get("on")?, (scalars.seed() >> 40) as f64];
        results[0].tensor()?.iter_mut().zip(drawn).for_each(|(own, value)| *own = value as f32);
        Ok(())
    });
    let op = Op::custom("own").with("results.drawn", table("dtype = 'f32', shape = [4]"));
    let op = op.with("scalars.gain.float", Param::uniform(2, 3)).with("scalars.area.int", "in0.len");
    let spec = Spec::new(tiles(8), 8).operator("own", operator).op(op.with("scalars.on.bool", true));
    let spec = spec.output("own", Output::raw()).epochs(2);
    everywhere(&spec);
    let mut pipeline = start(spec);
    pipeline.handle().set("ops.0.scalars.gain.float", Param::uniform(4, 5), When::Epoch(1)).unwrap();
    let mut distinct = std::collections::BTreeSet::new();
    for gains in [2.0..3.0, 4.0..5.0] {
        for &[gain, area, on, seed] in values::<f32>(&next(&mut pipeline), "own").as_chunks().0 {
            assert!(gains.contains(&gain) && (area, on) == (35.0, 1.0));
            distinct.extend([gain.to_bits(), seed.to_bits()]);
        }
    }
    assert_eq!(distinct.len(), 32);
}

/// Gives the first three levels of each tile, and ends as `outcome` does at the third.
fn failing(outcome: fn() -> Result<()>) -> Spec {
    let operator = closure(move |inputs, results, _| {
        let corner = [0, 1, 2].map(|channel| inputs[0].image().unwrap()[[0, 0, channel]]);
        results[0].tensor()?.iter_mut().zip(corner).for_each(|(own, level)| *own = level);
        if corner == pixel(2, 0, 0) { outcome() } else { Ok(()) }
    });
    let op = Op::custom("fussy").with("results.corner", table("dtype = 'u8', shape = [3]"));
    Spec::new(tiles(4), 4).operator("fussy", operator).op(op).output("corner", Output::raw())
}

#[test]
fn a_sample_error_follows_on_error() {
    let spec = failing(|| Err(Error::new(ErrorKind::Sample, "too dull")));
    for (policy, rows) in [(OnError::Skip, &[0, 1, 3][..]), (OnError::Replace, &[0, 1, 1, 3])] {
        for memory in [Memory::Host, Memory::Device] {
            let spec = spec.clone().on_error(policy).output("corner", Output::raw().memory(memory));
            let batch = &everywhere(&spec)[0];
            assert_eq!(batch.image(), Vec::from_iter(rows.iter().flat_map(|&row| pixel(row, 0, 0))));
            assert_eq!(batch.failures[0].error, "the operator `fussy`: too dull");
        }
    }
    for device in DEVICES {
        let error = failure(spec.clone().device(device));
        assert_error(&error, ErrorKind::Sample, &["sample-2", "`fussy`", "too dull"]);
    }
}

#[test]
fn a_panic_fails_its_sample_and_another_error_ends_the_stream() {
    for device in DEVICES {
        let error = |outcome| failure(failing(outcome).on_error(OnError::Skip).device(device));
        let panics = failing(|| panic!("a bug")).device(device);
        assert_error(&failure(panics.clone()), ErrorKind::Sample, &["sample-2", "`fussy` panicked", "a bug"]);
        assert_eq!(run(panics.on_error(OnError::Skip))[0].failures[0].key, "sample-2");
        let outage = || Err(Error::new(ErrorKind::Source, "no model"));
        assert_error(&error(outage), ErrorKind::Source, &["`fussy`", "no model"]);
    }
}

#[test]
fn asking_for_what_is_not_there_is_an_error() {
    let spec = plain(tiles(1), 1).op(Op::custom("own"));
    let error = spec.check().unwrap_err();
    assert_error(&error, ErrorKind::Spec, &["`own`", "Spec::operator"]);
    let tensor = closure(|inputs, _, _| inputs[0].tensor::<f32>().map(drop));
    let error = failure(spec.clone().operator("own", tensor));
    assert_error(&error, ErrorKind::Usage, &["`own`", "a tensor of f32", "an image"]);
    let scalar = closure(|_, _, scalars| scalars.get("gain").map(drop));
    assert_error(&failure(spec.operator("own", scalar)), ErrorKind::Usage, &["`own`", "`gain`"]);
}

#[test]
fn it_sees_each_sound_sample_once_and_no_damaged_one() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let operator = closure(move |inputs, results, scalars| {
        log.lock().unwrap().push(Vec::from_iter(inputs[0].image()?.iter().copied()));
        negative(inputs, results, scalars)
    });
    let spec = plain(files(mutants([56, 72], 52)), 26).op(Op::resize([9, 9])).on_error(OnError::Skip);
    let spec = spec.decode(Decode::Device).operator("own", operator);
    for device in DEVICES {
        let sound = run(spec.clone().device(device));
        let mut sound = Vec::from_iter(sound.iter().flat_map(|batch| batch.image().chunks(9 * 9 * 3)));
        assert!((5..45).contains(&sound.len()));
        run(spec.clone().op(Op::custom("own")).device(device));
        let mut seen = std::mem::take(&mut *seen.lock().unwrap());
        sound.sort();
        seen.sort();
        assert_same(&Vec::from_iter(seen.iter().map(Vec::as_slice)), &sound, device);
    }
}

#[test]
fn check_shows_the_transfers_on_a_device() {
    let spec = plain(tiles(8), 8).operator("negative", negative);
    let fixed = spec.clone().op(Op::resize([32, 32])).op(Op::custom("negative"));
    assert!(fixed.check().unwrap().transfers.is_empty());
    let transfers = |spec: Spec| spec.device(OPENCL).check().unwrap().transfers.join("\n");
    let text = transfers(fixed);
    assert!(
        text.contains("`negative`") && text.contains("downloads 32.0 KiB and uploads 32.0 KiB"),
        "{text}"
    );
    assert!(transfers(spec.op(Op::one_of([Op::custom("negative")]))).contains("depends on the samples"));
}
