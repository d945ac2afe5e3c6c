//! Tests of the `coco` source. The pictures and strings here are what pycocotools 2.0.11 gives.

use serde_json::{Value, json};

use super::*;
use crate::base::error::{Error, ErrorKind};
use crate::base::geometry::Size;
use crate::data::annotations::{Mask, Object};

const SIZE: Size = Size { height: 6, width: 8 };

fn upright_image(stored: Size) -> LabelledImage {
    LabelledImage { stored, orientation: Default::default(), labels_on: None, max_mask_bytes: 0 }
}

fn load(text: &str, crowd: bool, drop_empty: bool) -> Result<Coco> {
    let folder = tempfile::tempdir().unwrap();
    let annotations = folder.path().join("objects.json");
    std::fs::write(&annotations, text).unwrap();
    read(folder.path(), &CocoConfig { annotations, crowd, drop_empty, ..CocoConfig::default() }, None)
}

/// Two images, of which the first has one object with these fields.
fn file(fields: Value) -> Value {
    let mut object = json!({ "id": 77, "image_id": 9, "category_id": 3, "bbox": [1, 2, 3, 4] });
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({
        "annotations": [object],
        "images": [{ "id": 9, "file_name": "z.jpg", "height": 6, "width": 8 }, { "id": 1, "file_name": "a.jpg" }],
        "categories": [{ "id": 3, "name": "cat", "keypoints": ["left_ear", "nose", "right_ear"] }, { "id": 1, "name": "dog" }],
    })
}

/// Loads [`file`] with these fields, and gives its object.
fn object(fields: Value) -> Result<Object> {
    let coco = load(&file(fields).to_string(), false, false)?;
    Ok(coco.annotations(0, upright_image(SIZE), true)?.objects.remove(0))
}

/// The mask of a segmentation as text, with `#` for a pixel that is on.
fn picture(segmentation: Value) -> Vec<String> {
    let Mask { runs, .. } = object(json!({ "segmentation": segmentation })).unwrap().mask.unwrap();
    let is_on =
        |index: usize| runs.iter().any(|run| (run.start..run.start + run.len as usize).contains(&index));
    (0..6).map(|y| (0..8).map(|x| if is_on(x * 6 + y) { '#' } else { '.' }).collect()).collect()
}

#[track_caller]
fn assert_error(error: Option<Error>, kind: ErrorKind, parts: &[&str]) {
    let error = error.expect("an error");
    assert!(error.kind() == kind && parts.iter().all(|part| error.to_string().contains(part)), "{error:?}");
}

#[test]
fn every_form_of_an_outline_gives_the_pixels_of_pycocotools() {
    let triangle = [".#......", "..#####.", "..#####.", "...###..", "...##...", "...#...."];
    for form in [
        json!([[1.2, 0.4, 7.6, 1.5, 3.3, 5.8]]),
        json!([1.2, 0.4, 7.6, 1.5, 3.3, 5.8]),
        json!([[1.2, 0.4], [7.6, 1.5], [3.3, 5.8]]),
        json!([[[1.2, 0.4], [7.6, 1.5], [3.3, 5.8]]]),
        json!({ "size": [6, 8], "counts": "6161N3MO1O1O6" }),
        json!({ "size": [6.0, 8.0], "counts": [6, 1, 6, 2, 4, 5, 1, 4, 2, 3, 3, 2, 9] }),
    ] {
        assert_eq!(picture(form.clone()), triangle, "{form}");
    }
}

#[test]
fn a_polygon_may_cross_itself_and_leave_the_image() {
    let expected = ["#......#", "##....##", "########", "##...###", "......##", "........"];
    assert_eq!(picture(json!([[-3, -2.5, 9.5, 7, 10, -1, -1.1, 5]])), expected);
}

#[test]
fn overlapping_polygons_are_united() {
    let expected = ["####....", "####....", "#######.", "...####.", "...####.", "........"];
    assert_eq!(
        picture(json!([[0, 0, 4, 0, 4, 3, 0, 3], [2.5, 1.5, 6.5, 1.5, 6.5, 4.5, 2.5, 4.5]])),
        expected
    );
}

#[test]
fn absurd_corners_cost_no_more_than_others() {
    assert_eq!(
        picture(json!([[-1e300, -1e300, 1e300, -1e300, 1e300, 1e300, -1e300, 1e300]])),
        ["########"; 6]
    );
    let scribble = [-1e9, 2.0, 1e9, 2.0].repeat(20_000);
    assert!(object(json!({ "segmentation": [scribble] })).unwrap().mask.is_none());
}

#[test]
fn counts_are_packed_as_pycocotools_does() {
    let (counts, text) = ([1000, 5, 70000, 900, 3, 2, 48090], b"Xo05`[T2ok0cdkMnSOgn^1");
    assert_eq!(*packed::pack(&counts), *text);
    assert_eq!(packed::unpack(text).unwrap(), counts);
    for damaged in ["Xo", "1 2", "p", "oooooooooooooo0"] {
        assert_eq!(packed::unpack(damaged.as_bytes()), None, "{damaged}");
    }
}

#[test]
fn images_keep_the_files_order_and_objects_their_category_ids() {
    let coco = load(&file(json!({})).to_string(), false, false).unwrap();
    assert_eq!((&*coco.key(0), &*coco.key(1), coco.label(0)), ("z.jpg", "a.jpg", -1));
    assert_eq!(coco.facts().classes, ["", "dog", "", "cat"]);
    let Object { bounds, label, .. } = object(json!({})).unwrap();
    assert_eq!((bounds, label), ([1.0, 2.0, 4.0, 6.0], 3));
}

#[test]
fn class_names_move_with_label_offset() {
    let mut listed = file(json!({}));
    listed["categories"][1]["id"] = 0.into();
    let names = |label_offset: i64| {
        let config = CocoConfig { label_offset, ..CocoConfig::default() };
        parse(&listed.to_string(), &config, |_| false).unwrap().categories.names()
    };
    assert_eq!(names(1), ["", "dog", "", "", "cat"]);
    assert_eq!(names(-2), ["", "cat"]);
}

#[test]
fn crowds_and_empty_images_are_left_out_as_asked() {
    let text = file(json!({ "iscrowd": true })).to_string();
    assert_eq!(load(&text, false, false).unwrap().annotated().most_objects, 0);
    let coco = load(&text, true, true).unwrap();
    assert_eq!((coco.len(), coco.annotated().most_objects), (1, 1));
    assert_error(load(&text, false, true).err(), ErrorKind::Source, &["no image", "keep"]);
}

#[test]
fn files_are_taken_as_tools_write_them() {
    let loose = json!({ "image_id": "9", "category_id": 3.0, "bbox": ["1", 2.0, 3, 4], "keypoints": null });
    assert_eq!(object(loose).unwrap().bounds, [1.0, 2.0, 4.0, 6.0]);
    for empty in [json!(null), json!([]), json!([[]]), json!({}), json!("")] {
        assert!(object(json!({ "segmentation": empty })).unwrap().mask.is_none());
    }
    let text = "\u{feff}{\"images\": [{\"id\": \"x\", \"file_name\": \"a\\\\b.jpg\", \"width\": 0}]}";
    assert_eq!(load(text, false, false).unwrap().key(0), "a/b.jpg");
    let hashed =
        json!({ "images": [{ "id": 1, "file_name": "a.jpg" }], "categories": [{ "id": 1i64 << 40 }] });
    assert!(load(&hashed.to_string(), false, false).unwrap().facts().classes.is_empty());
}

#[test]
fn a_missing_box_is_taken_from_the_outline_or_the_keypoints() {
    for (key, value, bounds) in [
        ("segmentation", json!([[1.2, 0.4, 7.6, 1.6, 3, 5.8]]), [1.2, 0.4, 7.6, 5.8]),
        ("segmentation", json!({ "size": [6, 8], "counts": "6161N3MO1O1O6" }), [1.0, 0.0, 7.0, 6.0]),
        ("keypoints", json!([5, 1, 2, 0, 0, 0, 2, 3, 1]), [2.0, 1.0, 5.0, 3.0]),
    ] {
        assert_eq!(object(json!({ "bbox": [], key: value })).unwrap().bounds, bounds);
    }
}

#[test]
fn what_is_ambiguous_is_refused_and_named() {
    for (fields, cause) in [
        (json!({ "image_id": 2 }), "no image has the id 2"),
        (json!({ "category_id": 2 }), "no category has the id 2"),
        (json!({ "bbox": [1, 2, 3] }), "3 numbers"),
        (json!({ "bbox": [1, 2, -3, 4] }), "negative"),
        (json!({ "bbox": [1, 2, "NaN", 4] }), "a number"),
        (json!({ "bbox": null }), "no `bbox`"),
        (json!({ "keypoints": [1, 2] }), "2 numbers"),
        (json!({ "keypoints": [1, 2, 2] }), "names 3"),
        (json!({ "segmentation": [[1, 2, 3, 4, 5, 6, 7]] }), "7 numbers"),
        (json!({ "segmentation": { "size": [6, 8], "counts": [40, 7] } }), "add up to 47"),
        (json!({ "segmentation": { "size": [6, 8], "counts": [50, -2] } }), "not run lengths"),
    ] {
        assert_error(
            object(fields).err(),
            ErrorKind::Source,
            &["objects.json", "annotations[0] (id 77)", cause],
        );
    }
    let mut twice = file(json!({}));
    twice["images"][1]["id"] = "9".into();
    assert_error(
        load(&twice.to_string(), false, false).err(),
        ErrorKind::Source,
        &["z.jpg", "a.jpg", "same id"],
    );
}

#[test]
fn another_size_fails_the_sample() {
    let text = file(json!({ "segmentation": { "size": [2, 2], "counts": [4] } })).to_string();
    let coco = load(&text, false, false).unwrap();
    assert_error(
        coco.annotations(0, upright_image(Size::new(8, 6)), false).err(),
        ErrorKind::Sample,
        &["is 6x8", "is 8x6"],
    );
    assert_error(coco.annotations(0, upright_image(SIZE), true).err(), ErrorKind::Sample, &["2x2", "6x8"]);
    assert!(coco.annotations(0, upright_image(SIZE), false).is_ok());
}

#[test]
fn damaged_files_cause_no_panic() {
    let outlines =
        [json!([[1.2, 0.4, 7.6, 1.5, 3.3, 5.8]]), json!({ "size": [6, 8], "counts": "6161N3MO1O1O6" })];
    for outline in outlines {
        let fields =
            json!({ "segmentation": outline, "keypoints": [1, 2, 2, 0, 0, 0, 3, 4, 1], "area": "é" });
        let whole = file(fields).to_string().into_bytes();
        for index in 0..whole.len() {
            for insert in ["", "0", "-", "e30", "999999999", "NaN", "\\", "\"", "[]"] {
                fuzz(&[&whole[..index], insert.as_bytes(), &whole[index + 1..]].concat());
            }
        }
    }
}

#[test]
fn keypoints_are_paired_by_their_names() {
    let marked = object(json!({ "keypoints": [1, 2, 2, 0, 0, 0, 3, 4, 1] })).unwrap();
    assert_eq!((marked.keypoints[2], &*marked.mirrored), ([3.0, 4.0, 1.0], &[2, 1, 0][..]));
    assert!(object(json!({})).unwrap().mirrored.is_empty());

    let pairs = |names: &str| mirror::pairs(&Vec::from_iter(names.split(',').map(String::from)));
    for names in [
        "Left_Eye,RIGHT_EYE",
        "r_hip,l_hip",
        "paw left,paw right",
        "ear.L,ear.R",
        "LEye,REye",
        "eyeL2,eyeR2",
        "lefteye,righteye",
        "left_eye_right_end,right_eye_left_end",
    ] {
        assert_eq!(pairs(names), [1, 0], "{names}");
    }
    assert_eq!(pairs("lear,rear,left_only"), [0, 1, 2]);
    assert_eq!(pairs("l_a,l_a,r_a"), [2, 1, 0]);
}
