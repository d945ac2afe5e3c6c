//! Damaged JPEGs get the same verdict, and the same pixels, wherever they are decoded.

use feedmill::{Decode, OnError, Op};

use crate::support::*;

fn assert_same_on_the_device(mutants: Vec<Vec<u8>>, crop: Op) {
    let count = mutants.len() as u64;
    let spec = plain(files(mutants), 32).op(crop).epochs(2).on_error(OnError::Skip);
    let expected = run(spec.clone());
    let (found, statistics) = run_with_statistics(spec.device(OPENCL).decode(Decode::Device));
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(found.failures, expected.failures);
        let row = expected.image().len() / expected.keys.len().max(1);
        for (at, key) in expected.keys.iter().enumerate() {
            assert_same(&found.image()[at * row..][..row], &expected.image()[at * row..][..row], key);
        }
    }
    assert_same(&found, &expected, "the batches");
    // Both verdicts are common, so neither side of the comparison is empty.
    assert!(statistics.decoded.device > count / 4 && statistics.failed > count / 4, "{statistics:?}");
}

#[test]
fn small_mutants_fare_the_same_on_the_cpu_and_the_device() {
    assert_same_on_the_device(mutants([61, 83], 585), Op::random_crop([19, 27]).with("pad_if_needed", true));
}

#[test]
fn mutants_that_span_several_work_groups_fare_the_same_on_the_cpu_and_the_device() {
    let mutants = mutants([403, 517], 195);
    assert!(mutants.iter().filter(|file| file.len() > 100_000).count() > 50);
    assert_same_on_the_device(mutants, Op::random_resized_crop([40, 56]));
}
