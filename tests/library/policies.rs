//! What becomes of failed samples, outages and panics.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use feedmill::{Error, ErrorKind, Format, IndexedSource, OnError, Op, Source};

use crate::support::*;

fn failed(batch: &Seen) -> Vec<&str> {
    batch.failures.iter().map(|failure| failure.key.as_str()).collect()
}

#[test]
fn fail_delivers_every_earlier_batch_then_names_the_sample_then_ends() {
    for device in DEVICES {
        let mut pipeline = start(plain(tiles_except(20, &[7, 8, 15]), 3).device(device));
        let (seen, error) = drain(&mut pipeline);
        assert_eq!(labels(&seen), [0, 1, 2, 3, 4, 5]);
        assert_error(&error.unwrap(), ErrorKind::Sample, &["sample-7", "empty", "on_error"]);
        assert!(wait(pipeline.try_next()).unwrap().is_none());
    }
}

#[test]
fn skip_leaves_batches_short_or_empty_and_keeps_their_number() {
    for device in DEVICES {
        let seen = run(plain(tiles_except(9, &[1, 3, 4, 5]), 3).on_error(OnError::Skip).device(device));
        assert_eq!(Vec::from_iter(seen.iter().map(|batch| batch.tensors[0].0[0])), [2, 0, 3]);
        assert_eq!(labels(&seen), [0, 2, 6, 7, 8]);
        assert_same(seen[0].image(), &tile_pixels([0, 2]), device);
        assert_eq!(failed(&seen[0]), ["sample-1"]);
        assert_eq!(failed(&seen[1]), ["sample-3", "sample-4", "sample-5"]);
    }
}

#[test]
fn replace_copies_the_nearest_earlier_good_row_wrapping_round() {
    for device in DEVICES {
        let batch = &run(plain(tiles_except(5, &[0, 2, 4]), 5).on_error(OnError::Replace).device(device))[0];
        assert_eq!(batch.labels, [3, 1, 1, 3, 3]);
        assert_eq!(batch.valid, [false, true, false, true, false]);
        assert_eq!(failed(batch), ["sample-0", "sample-2", "sample-4"]);
        assert_same(batch.image(), &tile_pixels([3, 1, 1, 3, 3]), device);
    }
}

#[test]
fn replace_gives_zeros_where_no_row_is_good_even_in_a_used_buffer() {
    for device in DEVICES {
        let spec = plain(tiles_except(8, &[6, 7]), 2).op(Op::resize([4, 4])).on_error(OnError::Replace);
        let spec = spec.output("image", Format::default().normalize([0.5], [0.25]));
        let batch = &run(spec.prefetch(1).device(device))[3];
        assert_eq!((&batch.labels[..], &batch.valid[..]), (&[-1; 2][..], &[false; 2][..]));
        assert_eq!(batch.tensors[0], (vec![2, 3, 4, 4], vec![0; 2 * 3 * 4 * 4 * 4]));
    }
}

#[test]
fn a_sample_that_fails_only_when_decoded_falls_under_the_policy_too() {
    let mut images = vec![png(0, [40, 40]), png(1, [40, 40]), png(2, [40, 40])];
    images[1].truncate(2000);
    for device in DEVICES {
        let batch = &run(plain(files(images.clone()), 3).on_error(OnError::Skip).device(device))[0];
        assert_eq!(failed(batch), ["sample-1"]);
        assert_same(batch.image(), &[pixels(0, [40, 40]), pixels(2, [40, 40])].concat(), device);
    }
}

#[test]
fn max_failures_is_a_share_of_the_last_thousand_samples() {
    let spec =
        |bad| plain(tiles_except(1100, bad), 100).on_error(OnError::Skip).set("limits.max_failures", 0.002);
    assert_eq!(labels(&run(spec(&[10, 500, 1010]))).len(), 1097);
    let (seen, error) = drain(&mut start(spec(&[10, 500, 1009])));
    assert_eq!(seen.len(), 10);
    assert_error(&error.unwrap(), ErrorKind::Sample, &["3 of the last 1000", "max_failures", "sample-1009"]);
}

#[test]
fn a_sources_own_error_is_a_failure_or_an_outage_by_its_kind() {
    let spec = |kind| {
        let read = move |index| if index == 4 { Err(Error::new(kind, "no answer")) } else { Ok(tile(index)) };
        plain(scripted(6, read), 2).on_error(OnError::Skip)
    };
    assert_eq!(run(spec(ErrorKind::Sample))[2].failures[0].error, "no answer");
    let (seen, error) = drain(&mut start(spec(ErrorKind::Source)));
    assert_eq!(labels(&seen), [0, 1, 2, 3]);
    assert_error(&error.unwrap(), ErrorKind::Source, &["no answer"]);
}

#[test]
fn rows_of_different_sizes_name_two_samples_and_suggest_a_resize() {
    let source = files(vec![png(0, [6, 9]), png(1, [6, 9]), png(2, [8, 9])]);
    let error = failure(plain(source, 3).on_error(OnError::Skip));
    assert_error(&error, ErrorKind::Spec, &["`image`", "sample-0 is 6x9", "sample-2 is 8x9", "resize"]);
}

#[test]
fn a_batch_of_one_may_have_any_size() {
    let sizes = [[1, 1], [300, 2], [33, 400], [5, 7]];
    for device in DEVICES {
        let seen = run(plain(files(sizes.map(|size| png(0, size)).into()), 1).device(device));
        let expected = sizes.map(|size| (vec![1, size[0], size[1], 3], pixels(0, size)));
        assert_same(
            &Vec::from_iter(seen.into_iter().map(|batch| batch.tensors[0].clone())),
            &expected,
            device,
        );
    }
}

/// Panics once in the method that it names, at its third sample.
struct Panicking {
    method: &'static str,
    has_panicked: AtomicBool,
}

impl Panicking {
    fn source(method: &'static str) -> Source {
        Source::indexed(Self { method, has_panicked: false.into() })
    }

    fn enter(&self, method: &str, index: usize) {
        if method == self.method && index == 2 && !self.has_panicked.swap(true, SeqCst) {
            panic!("a bug in {method}");
        }
    }
}

impl IndexedSource for Panicking {
    fn len(&self) -> usize {
        self.enter("len", 2);
        4
    }

    fn read(&self, index: usize) -> feedmill::Result<Cow<'_, [u8]>> {
        self.enter("read", index);
        Ok(tile(index).into())
    }

    fn label(&self, index: usize) -> i64 {
        self.enter("label", index);
        0
    }

    fn key(&self, index: usize) -> Cow<'_, str> {
        self.enter("key", index);
        index.to_string().into()
    }
}

#[test]
fn a_panic_reaches_the_consumer_as_an_error_that_names_the_stage() {
    for (method, stage) in [("read", "loader"), ("label", "loader"), ("key", "output")] {
        // Without a fixed size, a batch's first sample is read once more, on admission.
        let spec = || plain(Panicking::source(method), 2).on_error(OnError::Skip);
        for spec in [spec(), spec().op(Op::center_crop(2))] {
            let mut pipeline = start(spec);
            let (seen, error) = drain(&mut pipeline);
            assert_eq!(keys(&seen), ["0", "1"]);
            assert_error(&error.unwrap(), ErrorKind::Internal, &[stage, "a bug in", method]);
            wait(pipeline.shutdown()).unwrap();
        }
    }
}

#[test]
fn a_panic_while_starting_is_an_error() {
    assert_error(&failure(plain(Panicking::source("len"), 2)), ErrorKind::Internal, &["a bug in len"]);
}

#[test]
fn a_source_without_samples_is_an_error() {
    assert_error(&failure(plain(tiles(0), 2)), ErrorKind::Source, &["no samples"]);
}

#[test]
fn a_sample_that_fails_only_when_its_size_is_measured_is_one_bad_sample() {
    let reads = AtomicUsize::new(0);
    let flaky = scripted(3, move |index| {
        let is_first = reads.fetch_add(1, SeqCst) == 0;
        Ok(if is_first { Vec::new() } else { tile(index) })
    });
    let seen = run(plain(flaky, 1).on_error(OnError::Skip));
    assert_eq!((labels(&seen), &*seen[0].failures[0].key), (vec![1, 2], "sample-0"));
}
