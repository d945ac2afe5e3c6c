//! Which samples a device decodes, and how the others join them.

use std::collections::BTreeMap;

use feedmill::{Decode, OnError, Op, Source, Spec, Statistics};
use jpeg_encoder::{ColorType, SamplingFactor};

use crate::support::*;

/// Checks that the batches are those of the CPU path.
#[track_caller]
fn run_on_device(spec: Spec, decode: Decode) -> (Vec<Seen>, Statistics) {
    let (seen, statistics) = run_with_statistics(spec.clone().device(OPENCL).decode(decode));
    assert_same(&seen, &run(spec), "the batches");
    (seen, statistics)
}

const REASONS: [(&str, u64); 6] = [
    ("CMYK", 1),
    ("unusual sampling", 2),
    ("not a JPEG", 1),
    ("no end marker", 1),
    ("did not converge", 1),
    ("damaged", 1),
];

/// Six files for the device, those that `REASONS` counts, and one that fails.
fn mixture() -> Vec<Vec<u8>> {
    let usual = Jpeg::new([64, 96]);
    let sampled = |sampling| Jpeg { sampling, ..usual }.of_slopes(1);
    // As 4:1:1 this picture has as many MCUs, of as many blocks.
    let mut relabelled = usual.of_slopes(2);
    let frame = marker(&relabelled, 0xc0);
    relabelled[frame + 11] = 0x41;
    let (mut endless, mut emptied) = (usual.of_noise(3), usual.of_noise(4));
    endless.truncate(endless.len() - 2);
    emptied.drain(marker(&emptied, 0xda) + 20..emptied.len() - 2);
    // The device reads every restart interval before the crop, and the CPU jumps over them.
    let mut scratched = Jpeg { restart_interval: 1, ..usual }.of_noise(5);
    scratched.drain(marker(&scratched, 0xda) + 20..marker(&scratched, 0xd0));
    let others = [
        Jpeg { progressive: true, ..usual }.of_slopes(6),
        // The encoder gives each component its own scan where a factor is 4.
        sampled((ColorType::Rgb, SamplingFactor::F_4_1)),
        sampled((ColorType::Cmyk, SamplingFactor::F_1_1)),
        relabelled,
        png(7, usual.size),
        endless,
        // Its stream repeats one short pattern, in which a reader that starts out of step stays so.
        Jpeg::new([2400, 2400]).of(|_, _| [200, 30, 90]),
        scratched,
        emptied,
    ];
    SAMPLINGS.map(sampled).into_iter().chain(others).collect()
}

fn marker(file: &[u8], code: u8) -> usize {
    markers(file, |found| found == code)[0]
}

fn centres(source: Source, batch_size: usize) -> Spec {
    plain(source, batch_size).op(Op::center_crop([12, 20])).on_error(OnError::Skip)
}

#[test]
fn each_route_and_reason_is_counted_in_a_mixed_batch() {
    let (seen, statistics) = run_on_device(centres(files(mixture()), 14), Decode::Device);
    assert_eq!(statistics.cpu_reasons, BTreeMap::from(REASONS));
    // A sample that fails was decoded nowhere.
    assert_eq!((statistics.decoded.device, statistics.decoded.cpu, statistics.failed), (6, 7, 1));
    assert_eq!(labels(&seen), Vec::from_iter(0..13));
}

#[test]
fn the_setting_is_the_reason_when_it_keeps_jpegs_on_the_cpu() {
    let spec = training(files((0..3).map(|seed| jpeg(seed, [30, 30])).collect()), 3);
    for (statistics, reason) in [
        (run_with_statistics(spec.clone()).1, "no device"),
        (run_on_device(spec, Decode::Cpu).1, "decode = cpu"),
    ] {
        assert_eq!((statistics.decoded.device, statistics.cpu_reasons), (0, BTreeMap::from([(reason, 3)])));
    }
}

#[test]
fn batches_stay_in_order_when_some_go_back_to_the_cpu() {
    let mixture = mixture();
    let source = scripted(70, move |index| Ok(mixture[index % 14].clone()));
    let (seen, statistics) = run_on_device(centres(source, 3).prefetch(8), Decode::Device);
    assert_eq!(labels(&seen), Vec::from_iter((0..70).filter(|index| index % 14 != 13)));
    assert_eq!((statistics.decoded.device, statistics.decoded.cpu), (30, 35));
}

#[test]
fn fifty_megapixels_and_one_pixel_share_a_batch_on_the_device() {
    let (large, tiny) = (Jpeg::new([6124, 8165]).of_slopes(0), Jpeg::new([1, 1]).of_noise(1));
    // One output depends on every pixel, and the other shows the last blocks exactly.
    let spec = plain(files(vec![tiny.clone(), large, tiny]), 3)
        .op(Op::crop(6100, 8100, 24, 65).id("corner"))
        .op(Op::resize([200, 200]).from("input"))
        .output("corner", feedmill::Output::new(raw()).from("corner"));
    let (_, statistics) = run_on_device(spec, Decode::Device);
    assert_eq!((statistics.decoded.device, statistics.cpu_reasons), (3, BTreeMap::new()));
}
