//! The helper for users' own benchmarks.

use feedmill::{Benchmark, ErrorKind, OnError, Source};

use crate::support::*;

#[test]
fn a_benchmark_repeats_its_source_and_leaves_start_up_out_of_its_statistics() {
    let mut benchmark = Benchmark::start(plain(tiles(6), 4)).unwrap();
    assert_eq!((benchmark.samples(), benchmark.pipeline().statistics().batches), (4, 0));
    benchmark.time(50).unwrap();
    assert!(benchmark.pipeline().statistics().batches >= 50);
}

#[test]
fn a_benchmark_refuses_what_it_cannot_measure() {
    assert_error(&Benchmark::start(plain(Source::push(), 4)).unwrap_err(), ErrorKind::Usage, &["live"]);
    let bad = plain(tiles_except(2, &[0, 1]), 2).on_error(OnError::Skip);
    assert_eq!(Benchmark::start(bad).unwrap_err().kind(), ErrorKind::Sample);
}
