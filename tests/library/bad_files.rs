//! Files that are damaged, missing or too large.

use std::fs;
use std::path::Path;

use feedmill::{ErrorKind, OnError, Op, Source};

use crate::support::*;

/// Spoils the last of three files once the folder is listed, and expects just that one to fail.
#[track_caller]
fn assert_fails_alone(spoil: impl FnOnce(&Path), cause: &str) {
    let folder = folder(&["a.png", "b.png", "c.png"]);
    // With one batch in flight, the last file is not opened before the second batch is taken.
    let mut pipeline = start(plain(Source::folder(folder.path()), 1).prefetch(1).on_error(OnError::Skip));
    spoil(&folder.path().join("c.png"));
    let (seen, error) = drain(&mut pipeline);
    assert_eq!((keys(&seen), error), (vec!["a.png", "b.png"], None));
    let [failure] = &seen[2].failures[..] else { panic!("{:?}", seen[2].failures) };
    assert!(failure.key == "c.png" && failure.error.contains(cause), "{failure:?}");
}

#[test]
fn an_empty_file_is_a_named_failure() {
    assert_fails_alone(|path| write(path, []), "empty");
}

#[test]
fn a_file_that_is_no_image_is_a_named_failure() {
    assert_fails_alone(|path| write(path, "<html>Not found</html>"), "the file is");
}

#[test]
fn a_vanished_file_is_a_named_failure() {
    assert_fails_alone(|path| fs::remove_file(path).unwrap(), "cannot read the file");
}

/// Permissions would not stop root, but a link to itself stops everyone.
#[test]
#[cfg(unix)]
fn an_unreadable_file_is_a_named_failure() {
    let spoil =
        |path: &Path| fs::remove_file(path).and_then(|()| std::os::unix::fs::symlink(path, path)).unwrap();
    assert_fails_alone(spoil, "symbolic links");
}

#[test]
#[cfg(unix)]
fn a_named_pipe_fails_without_waiting_for_a_writer() {
    let spoil = |path: &Path| {
        fs::remove_file(path).unwrap();
        let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()).unwrap();
        // SAFETY: the path is a C string.
        assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
    };
    assert_fails_alone(spoil, "not a regular file");
}

#[test]
fn a_jpeg_cut_short_is_a_named_failure() {
    let whole = jpeg(0, [64, 64]);
    assert_fails_alone(|path| write(path, &whole[..whole.len() / 2]), "cut short");
}

#[test]
fn a_header_that_claims_65000_squared_is_refused_by_its_size() {
    let mut file = jpeg(0, [8, 8]);
    let frame = file.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    file[frame + 5..frame + 9].copy_from_slice(&[65_000u16.to_be_bytes(); 2].concat());
    assert_fails_alone(|path| write(path, file), "65000x65000");

    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, 65_000, 65_000).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0; 16]).unwrap();
    drop(writer);
    assert_fails_alone(|path| write(path, file), "max_pixels");
}

#[test]
fn a_file_cut_at_any_length_fails_or_is_whole() {
    for encode in [jpeg, png, bmp] {
        let whole = encode(0, [9, 12]);
        let cuts = (0..=whole.len()).rev().map(|len| whole[..len].to_vec()).collect();
        let batch = &run(plain(files(cuts), whole.len() + 1).on_error(OnError::Skip))[0];
        // Only trailers, which hold no pixels, can go missing unnoticed.
        assert!(batch.labels[0] == 0 && batch.labels.iter().all(|&cut| cut <= 24), "{:?}", batch.labels);
        let mut rows = batch.image().chunks(9 * 12 * 3);
        let intact = rows.next().unwrap();
        assert!(rows.all(|row| row == intact));
    }
}

#[test]
fn allow_truncated_decodes_a_jpeg_as_far_as_it_goes() {
    let whole = jpeg(0, [128, 64]);
    let source = files(vec![whole[..whole.len() * 2 / 3].to_vec(), whole]).allow_truncated(true);
    for device in DEVICES {
        let batch = &run(plain(source.clone(), 2).device(device))[0];
        let (cut, whole) = batch.image().split_at(128 * 64 * 3);
        assert_same(&cut[..cut.len() / 4], &whole[..cut.len() / 4], device);
        assert_ne!(cut, whole);
    }
}

#[test]
fn max_bytes_and_max_pixels_take_a_file_at_the_limit_and_refuse_one_past_it() {
    for (key, limit) in [("limits.max_bytes", tile(0).len()), ("limits.max_pixels", TILE[0] * TILE[1])] {
        let spec = plain(tiles(1), 1);
        assert_eq!(labels(&run(spec.clone().set(key, limit))), [0]);
        assert_error(&failure(spec.set(key, limit - 1)), ErrorKind::Sample, &["sample-0", key]);
    }
}

#[test]
fn an_image_smaller_than_its_random_crop_fails_with_the_fix() {
    let error = failure(plain(tiles(1), 1).op(Op::random_crop(6)));
    assert_error(&error, ErrorKind::Sample, &["sample-0", "5x7", "pad_if_needed"]);
}

#[test]
fn a_folder_that_goes_away_is_an_outage_under_any_policy() {
    let folder = folder(&["a.png", "b.png", "c.png"]);
    let mut pipeline = start(plain(Source::folder(folder.path()), 1).prefetch(1).on_error(OnError::Skip));
    until_finished(&pipeline, 1);
    folder.close().unwrap();
    let (seen, error) = drain(&mut pipeline);
    assert_eq!(keys(&seen), ["a.png"]);
    assert_error(&error.unwrap(), ErrorKind::Source, &["can no longer be read"]);
}
