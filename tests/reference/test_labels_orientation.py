"""Labels of images that EXIF turns or mirrors. The reference for every turn is Pillow's `exif_transpose`."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from annotated import Coco, run_lengths
from driver import PIXELS, failures, feedmill, pipeline, rows, run
from pictures import encode, noise, save_all

TAGS = range(1, 9)
OUTPUTS = {
    "image": PIXELS | {"mask": "instances", "keypoints": True},
    "classes": PIXELS | {"mask": "classes"},
}


def tagged(picture, tag):
    exif = Image.Exif()
    exif[274] = tag
    return encode(picture, "PNG", exif=exif)


def turned(array, tag):
    picture = Image.fromarray(array)
    picture.getexif()[274] = tag
    return np.array(ImageOps.exif_transpose(picture))


def box_of(mask):
    y, x = np.nonzero(mask)
    return [int(side) for side in (x.min(), y.min(), x.max() + 1, y.max() + 1)]


def stored_masks(size):
    """A rectangle, speckles, and a band whose run covers several whole columns."""
    masks = np.zeros((3, *size), np.uint8)
    masks[0, 1:4, 2:9] = 1
    masks[1, 3:, :7] = np.random.default_rng(1).integers(0, 2, (size[0] - 3, 7))
    masks[2, 5:, 6], masks[2, :, 7:10], masks[2, :2, 10] = 1, 1, 1
    return masks


def stored_points(size):
    """The left eye, the right eye and the nose, as the values 1 to 3 of single pixels."""
    points = np.zeros(size, np.uint8)
    points[1, 2], points[3, 8], points[0, -1] = 1, 2, 3
    return points


def places(points):
    return [[*map(int, np.argwhere(points == value)[0, ::-1]), 2] for value in (1, 2, 3)]


def write_turned_coco(folder, size, labels_on, has_sizes=True, has_outlines=True):
    """One image for each of EXIF's eight orientations, all with the same stored pixels."""
    images, annotations = [], []
    for tag in TAGS:
        drawn = tag if labels_on == "upright" else 1
        masks = [turned(mask, drawn) for mask in stored_masks(size)]
        sizes = dict(zip(("height", "width"), masks[0].shape, strict=True)) if has_sizes else {}
        images.append({"id": tag, "file_name": f"{tag}.png"} | sizes)
        for label, mask in enumerate(masks, 1):
            left, top, right, bottom = box_of(mask)
            entry = {"image_id": tag, "category_id": label, "bbox": [left, top, right - left, bottom - top]}
            entry["keypoints"] = np.ravel(places(turned(stored_points(size), drawn))).tolist()
            corners = [[left, top, right, top, right, bottom, left, bottom]]
            outline = corners if label == 1 else run_lengths(mask)
            annotations.append(entry | ({"segmentation": outline} if has_outlines else {}))
    categories = [{"id": label, "keypoints": ["left_eye", "right_eye", "nose"]} for label in (1, 2, 3)]
    files = {f"{tag}.png": tagged(noise(*size), tag) for tag in TAGS}
    coco = Coco(save_all(folder / "images", files), folder / "annotations.json")
    coco.annotations.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return coco


def assert_on_the_upright_image(batches, size, labels_on, tags):
    assert [key for key, _ in rows(batches)] == [f"{tag}.png" for tag in tags]
    for tag, (_, row) in zip(tags, rows(batches), strict=True):
        masks = [turned(mask, tag) for mask in stored_masks(size)]
        assert np.array_equal(row["image"], turned(np.array(noise(*size)), tag)), tag
        assert np.array_equal(row["image.mask"], masks), tag
        assert np.array_equal(
            row["classes.mask"], np.max([mask * at for at, mask in enumerate(masks, 1)], 0)
        ), tag
        assert row["image.boxes"].tolist() == [box_of(mask) for mask in masks], tag
        left, right, nose = places(turned(stored_points(size), tag))
        is_mirrored = labels_on == "stored" and tag in (2, 4, 5, 7)
        assert row["image.keypoints"][0].tolist() == (
            [right, left, nose] if is_mirrored else [left, right, nose]
        ), tag


def assert_asks_for_labels_on(batches, tags):
    assert sorted(failures(batches)) == [f"{tag}.png" for tag in tags]
    assert all("labels_on" in error for error in failures(batches).values())


@pytest.mark.parametrize("labels_on", ["upright", "stored"])
@pytest.mark.parametrize("size", [(9, 14), (12, 12)])
def test_objects_lie_on_the_pixels_that_labels_on_names(tmp_path, size, labels_on):
    coco = write_turned_coco(tmp_path, size, labels_on)
    batches = run(coco.pipeline(tmp_path, [], OUTPUTS, {"labels_on": labels_on}))
    assert_on_the_upright_image(batches, size, labels_on, TAGS)


@pytest.mark.parametrize("labels_on", ["upright", "stored"])
@pytest.mark.parametrize("has_sizes", [True, False], ids=["of the image", "of an RLE"])
def test_sizes_tell_which_way_objects_lie_after_a_quarter_turn_only(tmp_path, labels_on, has_sizes):
    coco = write_turned_coco(tmp_path, (9, 14), labels_on, has_sizes)
    batches = run(coco.pipeline(tmp_path, [], OUTPUTS, on_error="skip"))
    assert_asks_for_labels_on(batches, [2, 3, 4])
    assert_on_the_upright_image(batches, (9, 14), labels_on, [1, 5, 6, 7, 8])


@pytest.mark.parametrize(("size", "has_sizes"), [((12, 12), True), ((9, 14), False)])
def test_a_square_or_a_file_without_sizes_tells_nothing(tmp_path, size, has_sizes):
    coco = write_turned_coco(tmp_path, size, "stored", has_sizes, has_outlines=False)
    assert_asks_for_labels_on(run(coco.pipeline(tmp_path, on_error="skip")), TAGS[1:])
    error = feedmill("run", coco.pipeline(tmp_path), status=1).stderr
    assert all(part in error for part in ("2.png", '"upright"', '"stored"'))


def test_sizes_that_contradict_labels_on_fail_the_sample(tmp_path):
    coco = write_turned_coco(tmp_path, (9, 14), "stored")
    path = coco.pipeline(tmp_path, source={"labels_on": "upright"}, on_error="skip")
    assert_asks_for_labels_on(run(path), [5, 6, 7, 8])


def test_nothing_is_asked_where_no_labels_are_placed(tmp_path):
    coco = write_turned_coco(tmp_path, (12, 12), "stored")
    assert len(run(coco.pipeline(tmp_path, outputs={"image": PIXELS | {"boxes": False}}))) == 8
    assert len(run(coco.pipeline(tmp_path, source={"exif": False}))) == 8
    coco.annotations.write_text(json.dumps(json.loads(coco.annotations.read_text()) | {"annotations": []}))
    assert len(run(coco.pipeline(tmp_path))) == 8


@pytest.mark.parametrize("labels_on", ["upright", "stored"])
@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("size", [(9, 14), (40, 56)], ids=["kept as runs", "read again"])
def test_a_png_mask_is_turned_with_its_image(tmp_path, labels_on, is_given, size):
    classes = np.random.default_rng(2).integers(0, 3, size, dtype=np.uint8)
    classes[2:5] = 2
    images = save_all(tmp_path / "images", {f"{tag}.png": tagged(noise(*size), tag) for tag in TAGS})
    masks = {
        f"{tag}.png": Image.fromarray(turned(classes, tag if labels_on == "upright" else 1)) for tag in TAGS
    }
    source = {"masks": str(save_all(tmp_path / "masks", masks))} | (
        {"labels_on": labels_on} if is_given else {}
    )
    batches = run(pipeline(tmp_path, images, [], {"image": {"mask": "classes"}}, source, on_error="skip"))
    assert_asks_for_labels_on(batches, [] if is_given else [2, 3, 4])
    assert len(rows(batches)) == (8 if is_given else 5)
    for key, row in rows(batches):
        assert np.array_equal(row["image.mask"], turned(classes, int(key[0]))), key
