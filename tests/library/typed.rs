//! Typed operators and setters, the causes of errors, and `Debug`.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use feedmill::{
    Checkpoint, DType, Error, ErrorKind, Interpolation, Masks, Mixing, Op, Output, Param, Source, Spec, op,
};

use crate::support::*;

#[test]
fn typed_operators_equal_their_examples_from_pipeline_files() {
    let swap = feedmill::operators().into_iter().find(|info| info.name == "kernel").unwrap().example;
    let swap = swap.split('"').nth(3).unwrap();
    macro_rules! ops {
        ($($op:expr,)+) => { [$(Into::<Op>::into($op)),+] };
    }
    let typed = ops![
        op::resize([90, 200]),
        op::crop(10, 20, 90, 120),
        op::center_crop(100),
        op::random_crop(100),
        op::random_resized_crop(150),
        op::horizontal_flip(1),
        op::vertical_flip(1),
        op::pad([30, 15]).padding_mode(op::PaddingMode::Reflect),
        op::letterbox(160).fill(114),
        op::random_zoom_out().side_range([1.4, 1.6]).fill([123, 117, 104]),
        op::random_iou_crop().sampler_options([0.1]),
        op::rotate(20).interpolation(Interpolation::Bilinear),
        op::affine().angle(10).translate([10, 0]).scale(0.8).shear(20).interpolation(Interpolation::Bilinear),
        op::random_affine(30).translate([0.1, 0.1]).scale([0.7, 0.9]).shear(10),
        op::lens_correction(0.3),
        op::color_jitter().brightness(0.4).contrast(0.4).saturation(0.4).hue(0.1),
        op::grayscale(),
        op::gaussian_blur(13).sigma(2.0),
        op::random_erasing().scale([0.1, 0.2]).value(op::Random),
        op::blend().from(["input", "mirrored"]).weight(0.5),
        op::rearrange([3, 0, 0, 2]),
        op::one_of([op::invert().into(), op::grayscale().into()]),
        op::sequence([op::grayscale().into(), op::solarize(160).into()]),
        op::rand_augment().num_ops(2).magnitude(15),
        op::kernel("swap").source(swap),
        op::custom("negative"),
    ];
    let operators = feedmill::operators();
    for typed in typed.map(Param::from) {
        let name = serde_json::to_value(&typed).unwrap()["op"].take();
        let info = operators.iter().find(|info| name == info.name).unwrap();
        let comma = if info.example.is_empty() { "" } else { ", " };
        assert_eq!(typed, Param::parse(&format!("{{ op = {name}{comma}{} }}", info.example)));
    }
}

#[test]
fn typed_operators_give_the_pixels_of_untyped_ones() {
    let angle = || Param::uniform(-30, 30);
    let typed = op::rotate(angle()).fill([1, 2, 3]).p(0.5).per(op::Per::Batch).id("turned").from("input");
    let untyped = Op::new("rotate").with("angle", angle()).with("fill", [1, 2, 3]).p(0.5);
    let untyped = untyped.with("per", "batch").id("turned").from("input");
    assert_same(&run(plain(tiles(8), 2).op(typed)), &run(plain(tiles(8), 2).op(untyped)), "rotate");
}

#[test]
fn setters_write_the_keys_of_a_pipeline_file() {
    let source = Source::list("a.csv")
        .label("kind")
        .class_weights_by_name([("cat", 2.0)])
        .tensor("size", ["w", "h"])
        .tensor_dtype("size", DType::F64)
        .tensor_mix("size", Mixing::Own)
        .remote_timeout(Duration::from_secs(5));
    let output = Output::new(raw()).mask(Masks::Classes).mask_dtype(DType::I64).max_boxes(7);
    let spec = Spec::new(source, 1).output("image", output);
    for (key, written) in [
        ("source.label", "kind"),
        ("source.class_weights", "{ cat = 2.0 }"),
        ("source.tensors.size", r#"{ from = ["w", "h"], dtype = "f64", mix = "own" }"#),
        ("source.remote.timeout", "5s"),
        ("outputs.image.mask", "classes"),
        ("outputs.image.mask_dtype", "i64"),
        ("outputs.image.max_boxes", "7"),
    ] {
        assert_eq!(spec.get(key), Some(Param::parse(written)), "{key}");
    }
}

fn io_kind(error: &Error) -> Option<io::ErrorKind> {
    Some(error.source()?.downcast_ref::<io::Error>()?.kind())
}

#[test]
fn an_error_from_a_missing_file_has_the_io_error_as_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let (missing, file) = (folder.path().join("missing"), folder.path().join("pipeline.toml"));
    write(&file, "version = 1\nseed = \"${file:missing}\"\n");
    for error in [
        Spec::from_file(&missing).unwrap_err(),
        Spec::from_file(&file).unwrap_err(),
        Checkpoint::load(&missing).unwrap_err(),
        failure(plain(Source::folder(&missing), 1)),
        failure(plain(Source::list(&missing), 1)),
    ] {
        assert_eq!(io_kind(&error), Some(io::ErrorKind::NotFound), "{error}");
    }
}

#[test]
fn the_cause_from_an_own_source_reaches_the_consumer() {
    for kind in [ErrorKind::Sample, ErrorKind::Source] {
        let cause = || io::Error::from(io::ErrorKind::TimedOut);
        let source = scripted(2, move |_| Err(Error::new(kind, "no answer").with_source(cause())));
        assert_eq!(io_kind(&failure(plain(source, 1))), Some(io::ErrorKind::TimedOut), "{kind:?}");
    }
}

#[test]
fn a_source_changes_neither_the_text_nor_the_equality_of_an_error() {
    let bare = Error::new(ErrorKind::Source, "no answer");
    let caused = bare.clone().with_source(io::Error::other("the cable"));
    assert_eq!(caused, bare);
    assert_eq!(format!("{caused} {caused:?}"), format!("{bare} {bare:?}"));
}

#[test]
fn debug_of_a_source_shows_no_secret() {
    let cameras = Source::stream(["rtsp://camera.invalid/hunter2"]);
    for source in [cameras, Source::tar("https://me:hunter2@shards.invalid/a.tar")] {
        let shown = format!("{source:?}");
        assert!(shown.contains("kind") && !shown.contains("hunter2"), "{shown}");
    }
}
