//! Random parameters, read back from where a crop was taken.

use std::collections::BTreeSet;

use feedmill::{Op, Output, Param, Spec};

use crate::support::*;

/// One image, many times.
fn copies(count: usize) -> Spec {
    plain(files(vec![bmp(0, [100, 100]); count]), 16).output("image", Output::new(raw()).transform(true))
}

/// Each sample's top and left, for a pipeline that only crops.
fn corners(spec: Spec) -> Vec<[i64; 2]> {
    let matrices =
        start(spec).iter().flat_map(|batch| values(&batch.unwrap(), "image.transform")).collect::<Vec<f32>>();
    matrices.chunks(9).map(|matrix| [-matrix[5] as i64, -matrix[2] as i64]).collect()
}

fn tops(top: Param) -> Vec<i64> {
    corners(copies(600).op(Op::crop(top, 0, 1, 1))).into_iter().map(|corner| corner[0]).collect()
}

#[test]
fn draws_differ_by_sample_epoch_shard_and_seed() {
    let spec = copies(8).op(Op::random_crop(4)).epochs(2);
    let shards = [0, 1].map(|index| corners(spec.clone().shard(index, 2))).concat();
    let all = [shards, corners(spec.seed(1))].concat();
    assert_eq!(BTreeSet::from_iter(all).len(), 32);
}

#[test]
fn draws_repeat_by_seed_whatever_the_batch_size() {
    let spec = copies(20).op(Op::random_crop(4)).seed(9);
    assert_eq!(corners(spec.clone()), corners(spec.batch_size(3)));
}

#[test]
fn another_operator_leaves_the_draws_as_they_were() {
    let alone = corners(copies(20).op(Op::random_crop(4)));
    // Both additions draw, and neither moves a pixel.
    let (before, after) = (Op::random_crop(100).id("whole"), Op::center_crop(4).p(0.5));
    assert_eq!(corners(copies(20).op(before).op(Op::random_crop(4)).op(after)), alone);
}

#[test]
fn two_uses_of_an_operator_draw_apart() {
    let twice = corners(copies(64).op(Op::random_crop(99)).op(Op::random_crop(98)));
    assert_eq!(BTreeSet::from_iter(twice.iter().map(|corner| corner[0])), BTreeSet::from([0, 1, 2]));
}

/// Stored pipelines rely on these. They were computed from the generator's definition, in Python.
#[test]
fn the_draws_and_the_shuffle_of_a_seed_are_pinned() {
    assert_eq!(corners(copies(4).op(Op::random_crop(4)).seed(42)), [[37, 25], [93, 5], [79, 44], [19, 49]]);
    assert_eq!(labels(&run(plain(tiles(8).shuffle(true), 8).seed(42))), [1, 3, 7, 5, 0, 4, 2, 6]);
}

#[test]
fn a_whole_numbered_uniform_includes_both_ends() {
    assert_eq!(BTreeSet::from_iter(tops(Param::uniform(3, 6))), BTreeSet::from([3, 4, 5, 6]));
}

// The bounds below are four standard errors of 600 draws.

#[test]
fn a_choice_follows_its_weights() {
    let tops = tops(Param::weighted([(1, 3), (2, 1), (3, 0)]));
    let count = |value| tops.iter().filter(|&&top| top == value).count();
    assert_eq!(count(1) + count(2), 600);
    assert!(count(1).abs_diff(450) < 43, "{}", count(1));
}

#[test]
fn a_normal_draw_has_its_mean_and_deviation() {
    let tops = tops(Param::normal(50, 10));
    let moment = |power| tops.iter().map(|top| (top - 50).pow(power) as f64).sum::<f64>() / 600.0;
    assert!(moment(1).abs() < 1.64 && (moment(2).sqrt() - 10.0).abs() < 1.16, "{} {}", moment(1), moment(2));
}

#[test]
fn an_operator_applies_with_its_probability() {
    let corners = corners(copies(600).op(Op::crop(0, 0, 2, 2)).op(Op::vertical_flip(0.25)));
    let flipped = corners.iter().filter(|corner| corner[0] != 0).count();
    assert!(flipped.abs_diff(150) < 43, "{flipped}");
}
