//! What a batch allocates. This counts the whole process, so it is the only test in it.

mod heap;
#[allow(dead_code, unused_imports, reason = "the library's tests use the rest")]
#[path = "library/support/mod.rs"]
mod support;

use std::sync::atomic::Ordering::Relaxed;

use feedmill::{Decode, Source};
use support::*;

const PREFETCH: usize = 2;

/// The allocations for a batch, once the pools are filled. It is the least of several batches, because publishing
/// the metrics allocates once a second.
fn allocations(source: Source, batch_size: usize) -> usize {
    let spec = training(source, batch_size).endless().prefetch(PREFETCH).threads(2).set("read_threads", 2);
    let mut pipeline = start(spec.device(OPENCL).decode(Decode::Device));
    let mut taken = 0;
    let mut count_after = |batches: usize| {
        (0..batches).for_each(|_| drop(next(&mut pipeline)));
        taken += batches;
        // With the prefetch full, no batch is half counted.
        until_finished(&pipeline, (taken + PREFETCH) as u64);
        // That wait allocates for as long as it lasts.
        heap::ALLOCATED.load(Relaxed) - heap::ALLOCATED_HERE.get()
    };
    count_after(8);
    let counts: Vec<_> = (0..10).map(|_| count_after(1)).collect();
    assert_eq!(pipeline.statistics().decoded.cpu, 0);
    wait(pipeline.shutdown()).unwrap();
    counts.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap()
}

#[test]
fn decoding_on_the_device_allocates_nothing_for_each_sample() {
    let folder = folder(&[]);
    for (seed, sampling) in SAMPLINGS.into_iter().enumerate() {
        let jpeg = Jpeg { sampling, restart_interval: seed as u16 % 2, ..Jpeg::new([33, 47]) };
        write(&folder.path().join(format!("{seed}.jpg")), jpeg.of_slopes(seed));
    }
    let [few, many] = [16, 1024].map(|size| allocations(Source::folder(folder.path()).shuffle(true), size));
    // Lists double as they grow, which costs some blocks. One for each sample would cost more than
    // this allows, and so would one for each run of eight that a reading thread takes.
    assert!(many < few + (1024 - 16) / 8, "{many} allocations for 1024 samples, and {few} for 16");
}
