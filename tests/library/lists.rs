//! The `list` source, however its file was saved or typed.

use feedmill::{ErrorKind, Source, Spec};

use crate::support::*;

const IMAGES: [&str; 5] = ["a/1.png", "b/2.png", "my cat, 2 of 3.png", "0001", "#1.png"];

/// Lends a pipeline over a list with this text, beside the images.
fn with_list<T>(text: &str, adjust: impl Fn(Source) -> Source, use_it: impl FnOnce(Spec) -> T) -> T {
    let folder = folder(&IMAGES);
    write(&folder.path().join("list.txt"), text);
    use_it(plain(adjust(Source::list(folder.path().join("list.txt"))), 8))
}

/// Expects these of the `IMAGES`, with these labels.
#[track_caller]
fn assert_reads(text: &str, images: &[usize], expected: &[i64]) {
    let (seen, error) = with_list(
        text,
        |source| source,
        |spec| match wait(feedmill::Pipeline::start(spec)) {
            Ok(mut pipeline) => drain(&mut pipeline),
            Err(error) => (Vec::new(), Some(error)),
        },
    );
    let names = Vec::from_iter(images.iter().map(|&at| IMAGES[at]));
    assert_eq!((error, keys(&seen), &labels(&seen)[..]), (None, names, expected), "{text:?}");
    assert_same(seen[0].image(), &tile_pixels(images.iter().copied()), text);
}

#[test]
fn separators_headers_titles_and_line_endings_do_not_change_the_samples() {
    for text in [
        "b/2.png 7\na/1.png 3\n",
        "  b/2.png \t 7\n\na/1.png\t3",
        "b/2.png,7\r\na/1.png,3\r\n",
        "b/2.png,7\ra/1.png,3\r",
        "b/2.png;7\na/1.png;3\n",
        "b/2.png | 7\na/1.png | 3\n",
        "b\\2.png,7.0\na\\1.png,+3\n",
        "\u{feff}path,label\nb/2.png,7\na/1.png,3\n",
        "path label\nb/2.png 7\na/1.png 3\n",
        "Label\tFile Name\n7\tb/2.png\n3\ta/1.png\n",
        "7,b/2.png\n3,a/1.png\n",
        "7 b/2.png\n3 a/1.png\n",
        "label path\n7 b/2.png\n3 a/1.png\n",
        "\"path\", \"label\"\n\"b/2.png\", \"7\"\n\"a/1.png\", \"3\"\n",
        "Training set, second draft\n\npath,label\nb/2.png,7\n,\n\na/1.png,3\n,\n",
        "sep=;\nBild;Class\nb/2.png;7\na/1.png;3\n",
        "0,1\nb/2.png,7\na/1.png,3\n",
        ",path,label\n0,b/2.png,7\n1,a/1.png,3\n",
        "id,path,width,class\n0,b/2.png,640,7\n1,a/1.png,480,3\n",
        "path,label,,\nb/2.png,7,,\na/1.png,3,,\n",
        "path,label\nb/2.png,7\npath,label\na/1.png,3\n",
        "# made by hand\nb/2.png 7\n# c/9.png 1\na/1.png 3\n",
    ] {
        assert_reads(text, &[1, 0], &[7, 3]);
    }
}

#[test]
fn paths_may_hold_spaces_and_commas_or_have_no_extension() {
    assert_reads("my cat, 2 of 3.png 4\na/1.png 5\n", &[2, 0], &[4, 5]);
    assert_reads("\"my cat, 2 of 3.png\",4\na/1.png,5\n", &[2, 0], &[4, 5]);
    assert_reads("0001,4\n#1.png,5\n", &[3, 4], &[4, 5]);
    assert_reads("4,0001\n5,0001\n", &[3, 3], &[4, 5]);
}

#[test]
fn a_list_of_paths_alone_has_no_labels() {
    assert_reads("a/1.png\nmy cat, 2 of 3.png\n", &[0, 2], &[-1, -1]);
    assert_reads("path\na/1.png\n", &[0], &[-1]);
}

#[test]
fn class_names_count_in_byte_order_or_in_the_given_one() {
    let text = "a/1.png,sea lion\nb/2.png,cat\n";
    let classes = |spec: Spec| (spec.check().unwrap().classes.join("/"), labels(&run(spec)));
    assert_eq!(with_list(text, |source| source, classes), ("cat/sea lion".into(), vec![1, 0]));
    let given = with_list(text, |source| source.classes(["sea lion", "emu", "cat"]), classes);
    assert_eq!(given, ("sea lion/emu/cat".into(), vec![0, 2]));
    let error = with_list(text, |source| source.classes(["cat"]), failure);
    assert_error(&error, ErrorKind::Source, &["list.txt:1", "`sea lion`", "classes"]);
}

#[test]
fn a_class_name_is_the_same_in_every_unicode_form() {
    // A combining accent, as in file names from macOS, and full-width letters.
    let text = "a/1.png,cafe\u{301}\nb/2.png,\u{ff43}\u{ff41}\u{ff54}\n";
    assert_eq!(labels(&with_list(text, |source| source.classes(["cat", "caf\u{e9}"]), run)), [1, 0]);
    let error = with_list("a/1.png,caf\u{e9}\nb/2.png,cafe\u{301}\n", |source| source, failure);
    assert_error(&error, ErrorKind::Source, &["list.txt:1", "Unicode form"]);
}

#[test]
fn paths_are_relative_to_the_root_where_one_is_given() {
    let elsewhere = folder(&["other.png", "a/1.png"]);
    let seen = with_list("a/1.png 0", |source| source.root(elsewhere.path()), run);
    assert_same(seen[0].image(), &tile_pixels([1]), "pixels");
}

#[test]
fn columns_become_tensors_by_name_or_number() {
    let tensors = |source: Source| source.tensor("point", ["Y", "x"]).tensor("weight", ["5"]);
    for text in [
        "path,label,x,y,w\na/1.png,0,1.5,-2,1e3\nb/2.png,1,0.25,4,0\n",
        "path;label;x;y;w\na/1.png;0;1,5;-2;1000\nb/2.png;1;0,250;4;0\n",
    ] {
        let batch = with_list(text, tensors, first);
        assert_eq!(["point", "weight"].map(|name| batch.tensor(name).unwrap().shape()), [&[2, 2][..], &[2]]);
        assert_eq!(values::<f32>(&batch, "point"), [-2.0, 1.5, 4.0, 0.25]);
        assert_eq!(values::<f32>(&batch, "weight"), [1000.0, 0.0]);
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_an_error_that_names_its_line() {
    let cases: &[(&str, &[&str])] = &[
        ("", &["names no images"]),
        ("path,label\n", &["names no images"]),
        ("path,width,height\na/1.png,640,480\n", &["which column", "`width`, `height`", "label = false"]),
        ("a/1.png,0\n\nb/2.png\n", &["list.txt:3", "no label"]),
        ("a/1.png,0\n,1\n", &["list.txt:2", "no path"]),
        ("a/1.png,0\nb/2.png,1.5\n", &["list.txt:2", "`1.5`"]),
        ("a/1.png,0\nb/2.png,1\nb/2.png,N/A\n", &["list.txt:3", "`N/A`"]),
        ("a/1.png,0\nb/2.png,O\n", &["list.txt:2", "`O`"]),
        ("a/1.png,cat\nb/2.png,Cat\n", &["`cat`", "`Cat`"]),
        ("a/1.png,sea lion\nb/2.png,sea  lion.\n", &["list.txt:1", "`sea  lion.`"]),
        ("path,label\na/1.png,1,5\n", &["list.txt:2", "2 column(s)"]),
        ("a/1.png sea lion\nb/2.png sea otter\n", &["list.txt:1", "`sea lion`"]),
    ];
    for (text, parts) in cases {
        assert_error(&with_list(text, |source| source, failure), ErrorKind::Source, parts);
    }
    let error = |text, column| with_list(text, |source| source.tensor("price", [column]), failure);
    assert_error(
        &error("path;price\na/1.png;1,250\n", "price"),
        ErrorKind::Source,
        &["list.txt:2", "`1,250`"],
    );
    assert_error(&error("path;price\na/1.png;1e99\n", "price"), ErrorKind::Source, &["list.txt:2", "`1e99`"]);
    assert_error(&error("path;price\na/1.png;1\n", "cost"), ErrorKind::Spec, &["`cost`", "price"]);
}

#[test]
fn a_missing_first_image_is_a_failure_and_not_taken_for_a_title() {
    for (text, name) in [
        ("gone.png,0\na/1.png,1\n", "gone.png"),
        ("a/1.pgn,0\na/1.png,1\n", "a/1.pgn"),
        ("0000,0\n0001,1\n", "0000"),
    ] {
        assert_error(&with_list(text, |source| source, failure), ErrorKind::Sample, &[name]);
    }
}
