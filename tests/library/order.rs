//! Which samples come when: epochs, shuffling, shards and the last batch.

use std::collections::BTreeSet;

use feedmill::{ErrorKind, LastBatch, OnError, Spec};

use crate::support::*;

fn shards(spec: &Spec, count: usize) -> Vec<Vec<Seen>> {
    (0..count).map(|index| run(spec.clone().shard(index, count))).collect()
}

fn sorted(mut labels: Vec<i64>) -> Vec<i64> {
    labels.sort_unstable();
    labels
}

#[test]
fn samples_come_in_the_sources_order_with_their_own_pixels() {
    let seen = run(plain(tiles(5), 2).epochs(2));
    assert_eq!(labels(&seen), [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]);
    let places: Vec<_> = seen.iter().map(|batch| batch.place).collect();
    assert_eq!(places, [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]);
    assert_eq!(seen[1].keys, ["sample-2", "sample-3"]);
    assert_same(seen[1].image(), &tile_pixels([2, 3]), "a full batch");
    assert_same(seen[5].image(), &tile_pixels([4]), "a short batch");
}

#[test]
fn bytes_are_the_same_for_any_threads_prefetch_and_device() {
    let mut images = assorted(45);
    images[11].truncate(200);
    let spec = training(files(images).shuffle(true), 8).seed(7).epochs(2).on_error(OnError::Replace);
    let expected = run(spec.clone().threads(1).prefetch(1));
    assert_eq!(labels(&expected).len(), 2 * 44);
    for device in DEVICES {
        for threads in [1, 2, 8] {
            assert_same(&run(spec.clone().device(device).threads(threads)), &expected, (device, threads));
        }
    }
}

#[test]
fn each_sample_comes_exactly_once_an_epoch_over_all_shards() {
    for (len, count) in [(23, 1), (23, 4), (24, 3), (2, 5)] {
        for policy in [LastBatch::Keep, LastBatch::Pad] {
            let spec = plain(tiles(len).shuffle(true), 4).epochs(2).last_batch(policy);
            let (early, late): (Vec<_>, Vec<_>) =
                shards(&spec, count).into_iter().flatten().partition(|batch| batch.place.0 == 0);
            for epoch in [early, late] {
                assert_eq!(sorted(labels(&epoch)), Vec::from_iter(0..len as i64), "{count} shards, {policy}");
            }
        }
    }
}

#[test]
fn drop_and_pad_give_every_shard_the_same_number_of_full_batches() {
    // The shards are dealt 9, 8 and 8 samples, or 8, 8 and 7.
    let (drop, pad) = (LastBatch::Drop, LastBatch::Pad);
    for (len, policy, batches, samples) in
        [(25, drop, 2, 24), (25, pad, 3, 25), (23, drop, 1, 12), (23, pad, 2, 23)]
    {
        let all = shards(&plain(tiles(len).shuffle(true), 4).last_batch(policy), 3);
        for shard in &all {
            let rows: Vec<_> = shard.iter().map(|batch| batch.tensors[0].0[0]).collect();
            assert_eq!(rows, vec![4; batches], "{len} samples, {policy}");
        }
        let labels = labels(&all.concat());
        assert_eq!((labels.len(), BTreeSet::from_iter(&labels).len()), (samples, samples));
    }
}

#[test]
fn a_padded_row_copies_the_last_good_one_or_is_zeros() {
    for device in DEVICES {
        let spec = plain(tiles(2), 3).last_batch(LastBatch::Pad).device(device);
        let batch = &run(spec.clone())[0];
        assert_eq!((&batch.labels[..], &batch.valid[..]), (&[0, 1, 1][..], &[true, true, false][..]));
        assert_same(batch.image(), &tile_pixels([0, 1, 1]), device);

        let batch = &run(spec.op(feedmill::Op::center_crop(2)).shard(2, 3))[0];
        assert_eq!((&batch.labels[..], &batch.valid[..]), (&[-1; 3][..], &[false; 3][..]));
        assert_eq!(batch.image(), [0; 3 * 2 * 2 * 3]);
    }
}

#[test]
fn dropping_every_sample_is_an_error() {
    let error = failure(plain(tiles(7), 4).shard(0, 2).last_batch(LastBatch::Drop));
    assert_error(&error, ErrorKind::Spec, &["7 samples", "batch_size"]);
}

#[test]
fn the_shuffle_comes_before_the_sharding() {
    let spec = plain(tiles(24).shuffle(true), 5).epochs(12);
    let (whole, shard) = (labels(&run(spec.clone())), labels(&run(spec.shard(1, 2))));
    assert_eq!(shard, Vec::from_iter(whole.into_iter().skip(1).step_by(2)));
    assert_eq!(BTreeSet::from_iter(shard).len(), 24, "a sample is pinned to the other shard");
}

#[test]
fn the_shuffle_differs_by_epoch_and_seed_but_not_by_batch_size() {
    let order =
        |seed, batch_size| labels(&run(plain(tiles(30).shuffle(true), batch_size).epochs(2).seed(seed)));
    let (one, other) = (order(1, 4), order(2, 4));
    assert_eq!(one, order(1, 7));
    assert_eq!(BTreeSet::from_iter(one.chunks(30).chain(other.chunks(30))).len(), 4);
}

#[test]
fn an_endless_epoch_has_only_full_batches_and_goes_through_the_whole_source() {
    let mut pipeline = start(plain(tiles(5).shuffle(true), 3).endless());
    assert_eq!((pipeline.remaining(), pipeline.summary().batches_per_epoch), (None, None));
    let seen: Vec<_> = (0..10).map(|_| Seen::new(&next(&mut pipeline))).collect();
    assert!((0..).zip(&seen).all(|(index, batch)| batch.place == (0, index) && batch.valid == [true; 3]));
    labels(&seen).chunks(5).for_each(|pass| assert_eq!(sorted(pass.to_vec()), [0, 1, 2, 3, 4]));
}

#[test]
fn forever_goes_on_from_epoch_to_epoch() {
    let mut pipeline = start(plain(tiles(3), 2).forever());
    assert_eq!((pipeline.remaining(), pipeline.remaining_in_epoch()), (None, Some(3)));
    for taken in 0..40 {
        let batch = next(&mut pipeline);
        assert_eq!((batch.epoch(), batch.len() as u64), (taken / 2, 2 - taken % 2));
    }
}
