//! Pipeline files in TOML and JSON, and what is said of wrong ones.

use feedmill::{ErrorKind, Op, Param, Source, Spec};

use crate::support::*;

const TOML: &str = r#"version = 1
batch_size = 2
seed = 5
device = "cpu"
last_batch = "keep"

[source]
kind = "folder"
path = "photos"
shuffle = true

[[ops]]
op = "random_resized_crop"
size = [24, 20]

[[ops]]
op = "horizontal_flip"
p = 0.5

[outputs.image]
layout = "nhwc"
dtype = "u8"

[limits]
memory = "2GiB"
"#;

const JSON: &str = r#"{
  "version": 1,
  "batch_size": 2,
  "seed": 5,
  "device": "cpu",
  "last_batch": "keep",
  "source": {
    "kind": "folder", "path": "photos",
    "shuffle": true
  },
  "ops": [
    { "op": "random_resized_crop", "size": [24, 20] },
    { "op": "horizontal_flip", "p": 0.5 }
  ],
  "outputs": { "image": {
    "layout": "nhwc",
    "dtype": "u8"
  } },
  "limits": { "memory": "2GiB" }
}"#;

#[test]
fn toml_json_and_the_builder_describe_the_same_pipeline() {
    let folder = folder(&["photos/a/1.png", "photos/a/2.png", "photos/b/3.png"]);
    let expected = run(training(Source::folder(folder.path().join("photos")).shuffle(true), 2).seed(5));
    for (name, text) in [("pipeline.toml", TOML), ("pipeline.json", JSON)] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            write(&folder.path().join(name), text);
            assert_same(&run(Spec::from_file(folder.path().join(name)).unwrap()), &expected, name);
        }
    }
}

#[test]
fn a_misspelt_name_shows_its_line_and_the_nearest_name() {
    let slips = [
        ("batch_size", "batchsize"),
        ("shuffle", "shufle"),
        ("kind", "knid"),
        ("folder", "floder"),
        ("horizontal_flip", "horizontal_flop"),
        ("random_resized_crop", "RandomResizedCrop"),
        ("layout", "layuot"),
        ("nhwc", "nhcw_"),
        ("keep", "kep"),
        ("memory", "memroy"),
        ("limits", "limit"),
    ];
    for (text, parse) in [(TOML, Spec::from_toml as fn(&str) -> _), (JSON, Spec::from_json)] {
        for (right, wrong) in slips {
            let text = text.replacen(right, wrong, 1);
            let (line, shown) = (1..).zip(text.lines()).find(|line| line.1.contains(wrong)).unwrap();
            let parts =
                [format!("`{wrong}`"), format!("{line} | {shown}"), format!("did you mean `{right}`?")];
            assert_error(&parse(&text).unwrap_err(), ErrorKind::Spec, &parts.each_ref().map(String::as_str));
        }
    }
}

#[test]
fn a_wrong_value_is_refused_with_what_was_expected() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("version = 1", "version = 2\nnew_key = 1", &["`version` must be 1", "later release"]),
        ("version = 1", "version = \"1\"", &["without quotes"]),
        ("version = 1", "", &["needs `version`"]),
        ("batch_size = 2", "batch_size = 0", &["whole number from 1", "2 | batch_size = 0"]),
        ("batch_size = 2", "batch_size = ", &["not valid TOML", "2 | batch_size"]),
        ("seed = 5", "epochs = 0", &["\"forever\""]),
        ("seed = 5", "shard = \"4/4\"", &["counts from 0"]),
        ("\"cpu\"", "\"tpu\"", &["`tpu`", "gpu:N", "4 | device"]),
        ("[24, 20]", "[24, 20, 3]", &["size", "14 | size"]),
        ("[24, 20]", "[24, -1]", &["from 1 to 65535", "-1"]),
        ("size = [24, 20]", "sise = 24", &["did you mean `size`?"]),
        ("p = 0.5", "", &["`horizontal_flip` needs `p`"]),
        ("p = 0.5", "p = nan", &["from 0 to 1"]),
        ("p = 0.5", "p = { uniform = [0.9, 0.1] }", &["the lower first"]),
        ("p = 0.5", "p = { choice = [0, 1], weights = [1] }", &["one for each choice"]),
        ("p = 0.5", "p = 0.5\nfrom = \"inptu\"", &["did you mean `input`?"]),
        ("p = 0.5", "p = 0.5\nfrom = \"input\"", &["no output uses", "random_resized_crop"]),
        ("\"u8\"", "\"u8\"\nmean = 0.5", &["mean", "u8"]),
        ("\"u8\"", "\"f32\"\nmean = 0.5\noffset = 1", &["mixes"]),
        ("\"u8\"", "\"f32\"\nstd = [1, 0, 1]", &["`std`", "not 0"]),
        ("\"u8\"", "\"f32\"\nmean = [1, 2]", &["2 values"]),
        ("\"u8\"", "\"u8\"\nfrom = [\"input\", \"input\"]", &["same fixed size"]),
        ("outputs.image", "outputs.label", &["cannot be called `label`"]),
        ("\"2GiB\"", "\"plenty\"", &["512MiB"]),
    ];
    for (right, wrong, parts) in cases {
        assert_error(&Spec::from_toml(&TOML.replacen(right, wrong, 1)).unwrap_err(), ErrorKind::Spec, parts);
    }
}

#[test]
fn an_error_in_an_override_does_not_blame_the_files_line() {
    let error = Spec::from_toml(TOML).unwrap().batch_size(0).check().unwrap_err();
    assert_eq!(error.to_string(), "`batch_size` must be a whole number from 1 to 1048576, but is 0");
}

#[test]
fn a_missing_pipeline_file_is_named() {
    let error = Spec::from_file(folder(&[]).path().join("train.toml")).unwrap_err();
    assert_error(&error, ErrorKind::Spec, &["train.toml"]);
}

#[test]
fn a_batch_too_large_for_any_machine_is_refused() {
    let spec = plain(tiles(1), 1 << 20).endless().op(Op::resize([65_535, 65_535]));
    for device in DEVICES {
        assert_error(&failure(spec.clone().device(device)), ErrorKind::Spec, &["batch_size"]);
    }
}

#[test]
fn any_value_under_any_key_is_accepted_or_refused_as_a_description() {
    let keys = "version batch_size seed epochs shard threads prefetch max_wait source source.shuffle ops ops.0 \
        ops.0.size ops.0.scale ops.0.id ops.1.p ops.1.from ops.7.op outputs outputs.image outputs.image.from \
        outputs.image.mean limits limits.memory limits.max_pixels limits.max_bytes limits.stall_timeout";
    let values = r#"0 1 -1 0.5 1e300 9223372036854775807 68719476736 inf true "" "é" "999999999999y" "9999PiB"
        [] [[]] [1,1] {} {uniform=[1,65535]} {choice=[]} {normal=[1,1e308]} 1979-05-27"#;
    for key in keys.split_whitespace() {
        for value in values.split_whitespace() {
            if let Err(error) = training(tiles(3), 2).set(key, Param::parse(value)).check() {
                assert_eq!(error.kind(), ErrorKind::Spec, "{key} = {value}: {error}");
            }
        }
    }
}

#[test]
fn operators_within_others_count_against_the_most_that_a_pipeline_may_have() {
    let nested = |width: usize, depth: usize| {
        let within = |op: Op, _| Op::new("sequence").with("ops", vec![op; width]);
        plain(tiles(1), 1).op((0..depth).fold(Op::horizontal_flip(0.5), within))
    };
    for (width, depth) in [(1024, 1), (32, 2), (4, 8)] {
        assert_error(&nested(width, depth).check().unwrap_err(), ErrorKind::Spec, &["1024 operators"]);
    }
    nested(1023, 1).check().unwrap();
}

#[test]
fn a_description_shows_no_secret_when_it_is_debugged() {
    for source in [
        Source::stream(["rtsp://camera/user=admin_key=hunter2/stream"]),
        Source::stream(["x"]).with("url", Param::parse("{ door = 'http://camera/hunter2' }")),
        Source::stream(["x"]).with("path", "http://camera/hunter2"),
        Source::nats("me:hunter2@server", "images", "feedmill"),
        Source::nats("nats://a:1,nats://me:a/b\"hunter2@server", "images", "feedmill"),
        Source::nats("nats://server", "images", "feedmill").with("token", "hunter2"),
        Source::tar("https://me:hunter2@server/a.tar?signature=hunter2"),
    ] {
        let shown = format!("{:?}", plain(source, 7));
        assert!(shown.contains("\"batch_size\":7") && !shown.contains("hunter2"), "{shown}");
    }
    let folder = folder(&[]);
    write(&folder.path().join("secret"), "hunter2");
    let text = "version = 1\nbatch_size = 1\noutputs.image = {}\nsource = { kind = 'folder', path = '${file:secret}' }";
    write(&folder.path().join("a.toml"), text);
    let spec = Spec::from_file(folder.path().join("a.toml")).unwrap();
    assert!(spec.get("source.path") == Some("hunter2".into()) && !format!("{spec:?}").contains("hunter2"));
    assert_eq!(Spec::from_toml(text).unwrap().get("source.path"), Some("${file:secret}".into()));
}
