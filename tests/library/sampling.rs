//! Drawing by weight: mixes, and shares for classes.

use std::borrow::Cow;
use std::collections::HashMap;

use feedmill::{ErrorKind, IndexedSource, LastBatch, Param, Result, Source};

use crate::support::*;

/// Each sample's label, and the names of the classes.
struct Labelled(Vec<i64>, Vec<String>);

impl IndexedSource for Labelled {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn read(&self, index: usize) -> Result<Cow<'_, [u8]>> {
        Ok(tile(index).into())
    }

    fn label(&self, index: usize) -> i64 {
        self.0[index]
    }

    fn classes(&self) -> Vec<String> {
        self.1.clone()
    }
}

/// Classes with these names and numbers of samples.
fn classes(sizes: &[(&str, usize)]) -> Source {
    let labels = sizes.iter().zip(0..).flat_map(|(class, label)| vec![label; class.1]);
    Source::indexed(Labelled(labels.collect(), sizes.iter().map(|class| class.0.into()).collect()))
}

fn skewed() -> Source {
    classes(&[("ant", 2), ("bee", 7), ("cat", 21)])
}

fn from_part(batches: &[Seen], part: &str) -> usize {
    keys(batches).iter().filter(|key| key.starts_with(part)).count()
}

fn by_label(source: Source) -> [usize; 3] {
    let labels = labels(&run(plain(source, 16)));
    [0, 1, 2].map(|label| labels.iter().filter(|&&found| found == label).count())
}

#[test]
fn parts_get_their_shares_and_no_sample_comes_again_before_the_rest() {
    let mix = Source::mix([("few", tiles(4), 3), ("many", tiles(36), 1), ("none", tiles(8), 0)]);
    for epoch in run(plain(mix, 48).epochs(5)).chunks(1) {
        assert_eq!(["few/", "many/", "none/"].map(|part| from_part(epoch, part)), [36, 12, 0]);
        let mut counts = HashMap::<&str, usize>::new();
        keys(epoch).into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
        assert!(counts.iter().all(|(key, &count)| count == if key.starts_with("few/") { 9 } else { 1 }));
        assert!(!keys(epoch).is_sorted_by_key(|key| &key[..3]), "the parts are not shuffled together");
        assert_same(epoch[0].image(), &tile_pixels(labels(epoch).iter().map(|&at| at as usize)), "pixels");
    }
}

#[test]
fn a_share_that_is_no_whole_number_is_right_on_average() {
    let mix = Source::mix([("rare", tiles(3), 0.03), ("usual", tiles(3), 0.97)]).with("epoch_size", 10);
    let seen = run(plain(mix, 10).epochs(400));
    assert!(seen.chunks(1).all(|epoch| keys(epoch).len() == 10 && from_part(epoch, "rare/") <= 1));
    // Binomial with a mean of 120 and a deviation of 9.2.
    assert!((85..=155).contains(&from_part(&seen, "rare/")));
}

#[test]
fn classes_get_their_shares() {
    assert_eq!(by_label(skewed().balanced(true)), [10, 10, 10]);
    assert_eq!(by_label(skewed().balanced(true).with("epoch_size", 99)), [33, 33, 33]);
    assert_eq!(by_label(skewed().with("class_weights", [4, 0, 1])), [24, 0, 6]);
    assert_eq!(
        by_label(skewed().with("class_weights", Param::parse("{ cat = 1, ant = 2, bee = 3 }"))),
        [10, 15, 5]
    );
    assert_eq!(by_label(classes(&[("ant", 1), ("bee", 0), ("cat", 9)]).balanced(true)), [5, 0, 5]);
}

#[test]
fn balance_and_mix_combine() {
    let inner = Source::mix([("a", skewed().balanced(true), 1), ("b", classes(&[("cat", 30)]), 1)]);
    assert_eq!(by_label(inner), [10, 10, 40]);

    let even = || classes(&[("ant", 2), ("bee", 18)]);
    let outer = Source::mix([("a", even(), 3), ("b", even(), 1)]).balanced(true);
    assert_eq!(by_label(outer.clone()), [20, 20, 0]);
    assert_eq!(from_part(&run(plain(outer, 16)), "a/"), 30);

    assert_eq!(by_label(Source::zip([("a", skewed()), ("b", tiles(30))]).balanced(true)), [10, 10, 10]);
}

#[test]
fn labels_are_unified_by_name_only_where_all_parts_have_names() {
    let (first, second) = (classes(&[("cat", 1), ("dog", 1)]), classes(&[("ant", 1), ("cat", 1)]));
    let labelled = |other: Source| {
        let spec = plain(Source::mix([("a", first.clone(), 1), ("b", other, 1)]), 4);
        let seen = run(spec.clone());
        let mut rows: Vec<_> = keys(&seen).into_iter().zip(labels(&seen)).collect();
        rows.sort_unstable();
        (spec.check().unwrap().classes.join(" "), Vec::from_iter(rows.iter().map(|row| row.1)))
    };
    assert_eq!(labelled(second), ("cat dog ant".into(), vec![0, 1, 2, 0]));
    assert_eq!(labelled(tiles(2)), (String::new(), vec![0, 1, 0, 1]));
}

#[test]
fn shards_deal_out_the_one_epoch() {
    let spec = plain(skewed().balanced(true).with("epoch_size", 50), 4).seed(3);
    let whole = run(spec.clone());
    for shard in 0..3 {
        let dealt: Vec<_> = keys(&whole).into_iter().skip(shard).step_by(3).collect();
        assert_eq!(keys(&run(spec.clone().shard(shard, 3))), dealt);
        assert_eq!(run(spec.clone().shard(shard, 3).last_batch(LastBatch::Drop)).len(), 4);
    }
}

#[test]
fn the_order_follows_from_the_seed_and_the_epoch_alone() {
    let spec = training(Source::mix([("a", tiles(5), 1), ("b", tiles(20), 2)]), 25).epochs(2);
    let seen = run(spec.clone().threads(1));
    assert_same(&run(spec.clone().threads(3).prefetch(7)), &seen, "threads");
    assert_eq!(keys(&run(spec.clone().batch_size(3))), keys(&seen));
    assert_ne!(seen[0].keys, seen[1].keys);
    assert_ne!(keys(&run(spec.seed(1))), keys(&seen));
}

#[test]
fn weights_that_do_not_fit_are_errors() {
    let named = |weights: &str| skewed().with("class_weights", Param::parse(weights));
    let cases: [(Source, &[&str]); 11] = [
        (Source::mix([("a", tiles(1), 0)]), &["above 0"]),
        (Source::mix([("a", tiles(1), -1)]), &["source.parts.a.weight"]),
        (Source::mix([("a", tiles(1), f64::NAN)]), &["source.parts.a.weight"]),
        (tiles(3).with("epoch_size", 2), &["epoch_size", "mix"]),
        (skewed().balanced(true).with("epoch_size", 0), &["source.epoch_size"]),
        (named("[1, 1, 1]").balanced(true), &["balanced", "class_weights"]),
        (named("[0, 0, 0]"), &["above 0"]),
        (named("[1, 1]"), &["no weight", "`cat`"]),
        (named("[1, 1, 1, 1]"), &["`3`", "no samples"]),
        (named("{ ant = 1, bea = 1, cat = 1 }"), &["`bea`", "`bee`"]),
        (Source::indexed(Labelled(vec![0, -1], Vec::new())).balanced(true), &["`1` has no label"]),
    ];
    for (source, parts) in cases {
        assert_error(&failure(plain(source, 2)), ErrorKind::Spec, parts);
    }
}
