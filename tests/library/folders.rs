//! The `folder` source.

#[cfg(unix)]
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::path::Path;

use feedmill::{ErrorKind, Source};

use crate::support::*;

fn read(folder: &Path) -> Vec<Seen> {
    run(plain(Source::folder(folder), 16))
}

#[test]
fn keys_are_in_byte_order_and_labels_count_the_top_folders() {
    let folder = folder(&["b/deep/er/1.png", "top.png", "a/2.png", "a-b/1.png", "B/1.png", "a/10.png"]);
    let seen = read(folder.path());
    assert_eq!(keys(&seen), ["B/1.png", "a-b/1.png", "a/10.png", "a/2.png", "b/deep/er/1.png", "top.png"]);
    assert_eq!(labels(&seen), [0, 2, 1, 1, 3, -1]);
    assert_same(seen[0].image(), &tile_pixels([4, 3, 5, 2, 0, 1]), "pixels");
    assert_eq!(plain(Source::folder(folder.path()), 1).check().unwrap().classes, ["B", "a", "a-b", "b"]);
}

#[test]
fn given_classes_decide_the_labels_and_must_cover_the_folders() {
    let folder = folder(&["cat/1.png", "dog/1.png"]);
    let spec = |classes: &[&str]| plain(Source::folder(folder.path()).classes(classes.to_vec()), 2);
    assert_eq!(labels(&run(spec(&["dog", "emu", "cat"]))), [2, 0]);
    assert_error(&failure(spec(&["dog"])), ErrorKind::Spec, &["`cat`", "classes"]);
}

#[test]
fn hidden_files_and_other_extensions_are_ignored() {
    let folder = folder(&[".git/1.png", "a/._1.png", "a/1.png", "a/notes.txt", "a/1.png.bak"]);
    let seen = read(folder.path());
    assert_eq!((keys(&seen), labels(&seen)), (vec!["a/1.png"], vec![0]));
}

#[test]
fn a_png_named_jpeg_is_decoded_by_its_content() {
    assert_same(read(folder(&["1.JPEG"]).path())[0].image(), &tile_pixels([0]), "pixels");
}

#[test]
fn an_empty_or_missing_folder_is_an_error_that_names_it() {
    let folder = folder(&["empty/notes.txt"]);
    for (name, cause) in
        [("empty", "no images"), ("missing", "cannot read"), ("empty/notes.txt", "cannot read")]
    {
        let error = failure(plain(Source::folder(folder.path().join(name)), 1));
        assert_error(&error, ErrorKind::Source, &[name, cause]);
    }
}

#[test]
#[cfg(unix)]
fn symlinks_are_followed_but_not_round_a_loop() {
    let (folder, elsewhere) = (folder(&["a/1.png"]), folder(&["2.png"]));
    let link = |target: &Path, name: &str| symlink(target, folder.path().join(name)).unwrap();
    link(elsewhere.path(), "b");
    link(&elsewhere.path().join("2.png"), "a/3.png");
    link(folder.path(), "a/up");
    link("itself".as_ref(), "a/itself");
    let seen = read(folder.path());
    assert_eq!((keys(&seen), labels(&seen)), (vec!["a/1.png", "a/3.png", "b/2.png"], vec![0, 0, 1]));
}

#[test]
#[cfg(unix)]
fn a_broken_link_to_an_image_is_a_failed_sample() {
    let folder = folder(&["1.png"]);
    symlink("gone.png", folder.path().join("2.png")).unwrap();
    assert_error(&failure(plain(Source::folder(folder.path()), 1)), ErrorKind::Sample, &["2.png"]);
}

#[test]
#[cfg(target_os = "linux")]
fn names_that_are_not_utf8_are_read() {
    let folder = folder(&[]);
    let root = folder.path().join(std::ffi::OsStr::from_bytes(b"r\xf6\xf6t"));
    write(&root.join(std::ffi::OsStr::from_bytes(b"caf\xe9/\xff.png")), tile(3));
    let seen = read(&root);
    assert_eq!((keys(&seen), labels(&seen)), (vec![r"caf\xe9/\xff.png"], vec![0]));
    assert_same(seen[0].image(), &tile_pixels([3]), "pixels");
}
