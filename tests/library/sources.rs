//! What COCO, masks and sources with parts list, and where their paths start.

use feedmill::{DeviceChoice, ErrorKind, Source, Spec};

use crate::support::*;

fn from_file(folder: &std::path::Path, source: &str) -> Spec {
    let path = folder.join("pipeline.toml");
    write(&path, format!("version = 1\nbatch_size = 8\n[outputs.image]\n[source]\n{source}"));
    Spec::from_file(path).unwrap().device(DeviceChoice::Cpu)
}

#[test]
fn input_moves_the_images_of_coco_but_not_its_annotations() {
    let (images, home) = (folder(&["b.png", "a.png"]), folder(&[]));
    let listed = r#"{"images": [{"id": 2, "file_name": "b.png"}, {"id": 1, "file_name": "a.png"}]}"#;
    write(&home.path().join("all.json"), listed);
    let spec = from_file(home.path(), "kind = 'coco'\nannotations = 'all.json'");
    assert_eq!(keys(&run(spec.input(images.path()))), ["b.png", "a.png"]);
    let built = Source::coco(images.path(), home.path().join("all.json"));
    assert_same(run(plain(built, 2))[0].image(), &tile_pixels([0, 1]), "pixels");
}

#[test]
fn masks_are_not_samples() {
    let data = folder(&["cats/1.png", "cats/1_m.png", "masks/cats/1.png"]);
    let summary = |source: Source| plain(source, 2).check().map(|found| (found.samples, found.classes.len()));
    let source = Source::folder(data.path());
    assert_eq!(summary(source.clone().masks(data.path().join("cats/../masks"))), Ok((Some(2), 1)));
    assert_eq!(summary(source.clone().masks(data.path()).with("mask_suffix", "_m")), Ok((Some(2), 2)));
    let missing = summary(source.masks(data.path().join("gone"))).unwrap_err();
    assert_error(&missing, ErrorKind::Source, &["gone", "source.masks"]);
}

#[test]
fn the_lead_of_a_zip_gives_the_keys_and_parts_start_from_the_outer_path() {
    let (home, other) = (folder(&["l/1.png", "r/x/2.png"]), folder(&["l/3.png", "r/4.png"]));
    let parts = "parts.left = { kind = 'folder', path = 'l' }\nparts.right = { kind = 'folder', path = 'r' }";
    let spec = from_file(home.path(), &format!("kind = 'zip'\n{parts}"));
    assert_eq!(keys(&run(spec.clone())), ["1.png"]);
    assert_eq!(keys(&run(spec.clone().input(other.path()))), ["3.png"]);
    let seen = run(spec.set("source.lead", "right"));
    assert_eq!((keys(&seen), labels(&seen)), (vec!["x/2.png"], vec![0]));
}

#[test]
fn a_zip_of_unequal_parts_is_an_error_unless_the_shortest_is_asked_for() {
    let zip = Source::zip([("a", tiles(5)), ("b", tiles(3))]);
    assert_error(&failure(plain(zip.clone(), 2)), ErrorKind::Source, &["`a` has 5", "`b` has 3", "shortest"]);
    assert_eq!(labels(&run(plain(zip.with("shortest", true), 2))), [0, 1, 2]);
}

#[test]
fn a_mix_joins_the_tensors_of_its_parts() {
    let data = folder(&["1.png"]);
    let list = |name: &str, age: u8| {
        write(&data.path().join(name), format!("path,label,age\n1.png,{age},{age}\n"));
        Source::list(data.path().join(name))
    };
    let (young, old) = (list("young.csv", 3).tensor("age", ["age"]), list("old.csv", 80));
    let mix = |old: Source| plain(Source::mix([("young", young.clone(), 1), ("old", old, 1)]), 2);
    let batch = first(mix(old.clone().tensor("age", ["age"])));
    let ages = Vec::from_iter(values::<f32>(&batch, "age").into_iter().map(|age| age as i64));
    assert_eq!(ages, values::<i64>(&batch, "label"));
    assert_error(&failure(mix(old.clone())), ErrorKind::Spec, &["`young` has [age]", "`old` has []"]);
    assert_error(&failure(mix(old.tensor("age", ["age", "age"]))), ErrorKind::Spec, &["`age`", "column"]);
}

#[test]
fn faults_in_parts_are_named() {
    let zip = |name: &str, part: Source| Source::zip([("first", tiles(1)), (name, part)]);
    let cases: [(Source, &[&str]); 8] = [
        (zip("b", tiles(1).shuffle(true)), &["`shuffle`", "outer source", "`b`"]),
        (zip("b", tiles(1).with("weight", 2)), &["unknown key `weight`"]),
        (zip("input", tiles(1)), &["cannot be called `input`"]),
        (zip("a.b", tiles(1)), &["cannot be called `a.b`"]),
        (zip("first", tiles(1)), &["two parts"]),
        (zip("b", zip("c", tiles(1))), &["`b`", "one image"]),
        (zip("b", tiles(1)).with("lead", "frist"), &["`first`"]),
        (Source::zip(Vec::<(&str, _)>::new()), &["needs `parts`"]),
    ];
    for (source, parts) in cases {
        assert_error(&failure(plain(source, 2)), ErrorKind::Spec, parts);
    }
    assert_error(
        &failure(plain(zip("b", Source::folder("gone")), 2)),
        ErrorKind::Source,
        &["part `b`", "gone"],
    );
}
