"""Which labels an output keeps, and in what form."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from annotated import branches, op, write_coco
from driver import PIXELS, failures, feedmill, pipeline, rows, run, run_everywhere
from pictures import encode, noise, save_all

POINTS = [[15, 12, 2], [18, 11, 2], [12, 11, 1], [28, 25, 2], [0, 0, 0]]
ALL = PIXELS | {"keypoints": True, "mask": "instances"}


@pytest.fixture
def coco(tmp_path):
    first = [(1, [10, 10, 20, 20], POINTS), (2, [40, 5, 4, 30]), (3, [50, 30, 10.4, 10.3])]
    return write_coco(tmp_path, [((40, 60), first), ((40, 60), []), ((40, 60), [(4, [-0.5, 0, 8.5, 9])])])


def test_a_batch_is_padded_to_its_largest_count(coco, tmp_path):
    [batch] = run_everywhere(coco.pipeline(tmp_path, outputs={"image": ALL}, batch_size=3))
    nothing, tensors = [0] * 4, batch.tensors
    assert tensors["image.boxes"].tolist() == [
        [[10, 10, 30, 30], [40, 5, 44, 35], [50, 30, 60, 40]],
        [nothing] * 3,
        [[0, 0, 8, 9], nothing, nothing],
    ]
    assert tensors["image.box_labels"].tolist() == [[1, 2, 3], [-1, -1, -1], [4, -1, -1]]
    assert tensors["image.box_count"].tolist() == [3, 0, 1]
    assert tensors["image.mask"].sum(axis=(2, 3)).tolist() == [[400, 120, 100], [0, 0, 0], [72, 0, 0]]
    assert tensors["image.keypoints"][0, 0].tolist() == POINTS
    assert not tensors["image.keypoints"].reshape(9, -1)[1:].any()


def test_a_mirror_image_swaps_left_and_right(coco, tmp_path):
    across, down = op("horizontal_flip", p=1), op("vertical_flip", p=1)
    chains = {"across": [across], "down": [down], "both": [across, down]}
    chains["matrix"] = [op("affine", matrix=[[-1, 0, 60], [0, 1, 0]])]
    _, row = rows(run(coco.pipeline(tmp_path, *branches(chains, keypoints=True))))[0]
    assert {name: row[f"{name}.keypoints"][0].tolist() for name in chains} == {
        "across": [[44, 12, 2], [47, 11, 1], [41, 11, 2], [0, 0, 0], [31, 25, 2]],
        "down": [[15, 27, 2], [12, 28, 1], [18, 28, 2], [0, 0, 0], [28, 14, 2]],
        "both": [[44, 27, 2], [41, 28, 2], [47, 28, 1], [31, 14, 2], [0, 0, 0]],
        "matrix": [[45, 12, 2], [48, 11, 1], [42, 11, 2], [0, 0, 0], [32, 25, 2]],
    }


def test_filters_drop_an_object_from_all_its_tensors(coco, tmp_path):
    filters = {
        "all": ({}, [1, 2]),
        "quarter": ({"min_visibility": 0.25}, [1, 2]),
        "more": ({"min_visibility": 0.26}, [2]),
        "four": ({"min_size": 4}, [1, 2]),
        "five": ({"min_size": 5}, [1]),
        "one": ({"max_boxes": 1}, [1]),
        "later": ({"max_boxes": 1, "min_visibility": 0.5}, [2]),
        "roomy": ({"max_boxes": 4}, [1, 2, -1, -1]),
    }
    ops = [op("crop", top=0, left=20, height=40, width=30), op("crop", top=0, left=5, height=40, width=25)]
    outputs = {name: ALL | keys for name, (keys, _) in filters.items()}
    _, row = rows(run(coco.pipeline(tmp_path, ops, outputs)))[0]
    boxes = {1: [0, 10, 5, 30], 2: [15, 5, 19, 35], -1: [0, 0, 0, 0]}
    for name, (_, labels) in filters.items():
        assert row[f"{name}.box_labels"].tolist() == labels, name
        assert row[f"{name}.boxes"].tolist() == [boxes[label] for label in labels]
        assert row[f"{name}.mask"].sum(axis=(1, 2)).tolist() == [{1: 100, 2: 120, -1: 0}[at] for at in labels]
        assert row[f"{name}.keypoints"][..., 2].sum(axis=1).tolist() == [2 * (at == 1) for at in labels]
    assert row["all.keypoints"][0].tolist() == [[0, 0, 0]] * 3 + [[3, 25, 2], [0, 0, 0]]


def test_rounding_neither_drops_a_whole_box_nor_keeps_a_sliver(tmp_path):
    widths = range(20, 120, 2)
    halves = [((9, side), [(1, [0, 0, side / 2, 9]), (2, [side / 2, 0, side / 2, 9])]) for side in widths]
    ops = [op("resize", size=[31, 62], id="whole"), op("crop", top=0, left=31, height=31, width=31)]
    outputs = {"whole": {"from": "whole", "min_visibility": 1, "min_size": 31}, "half": {}}
    [batch] = run(write_coco(tmp_path, halves).pipeline(tmp_path, ops, outputs, batch_size=len(widths)))
    assert batch.tensors["whole.box_labels"].tolist() == [[1, 2]] * len(widths)
    assert batch.tensors["half.box_labels"].tolist() == [[2]] * len(widths)


def test_stacked_pictures_each_have_their_own_labels(coco, tmp_path):
    chains = {side: [op("crop", top=0, left=at, height=40, width=30)] for side, at in [("a", 0), ("b", 30)]}
    ops, outputs = branches(chains, **ALL, max_boxes=2, transform=True)
    outputs["both"] = ALL | {"from": ["a", "b"], "transform": True}
    outputs["classes"] = PIXELS | {"from": ["a", "b"], "mask": "classes", "boxes": False}
    [batch] = run(coco.pipeline(tmp_path, ops, outputs, batch_size=3))
    for suffix in ("", ".boxes", ".box_labels", ".box_count", ".keypoints", ".mask", ".transform"):
        apart = np.stack([batch.tensors[side + suffix] for side in chains], axis=1)
        assert np.array_equal(batch.tensors["both" + suffix], apart), suffix
    assert np.array_equal(batch.tensors["classes.mask"], batch.tensors["classes"][..., 0])
    assert "classes.boxes" not in batch.tensors


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_labels_go_with_their_rows_when_a_sample_fails(coco, tmp_path, on_error):
    outputs = {"image": ALL | {"max_boxes": 3}, "classes": PIXELS | {"mask": "classes", "mask_fill": 9}}
    outputs["classes"]["max_boxes"] = 3
    good = dict(rows(run(coco.pipeline(tmp_path, outputs=outputs))))
    (coco.images / "1.png").write_bytes(b"no image")
    path = coco.pipeline(tmp_path, [], outputs, batch_size=2, on_error=on_error, last_batch="pad")
    delivered = rows(run_everywhere(path))
    expected = [("0.png", True), ("0.png", False), ("2.png", True), ("2.png", False)]
    assert [(key, row["valid"]) for key, row in delivered] == expected[:1] + expected[
        1 + (on_error == "skip") :
    ]
    for key, row in delivered:
        same = row if row["valid"] else ["image", "classes", "label"]
        assert all(np.array_equal(row[name], good[key][name]) for name in same)
        assert row["valid"] or (row["image.box_count"] == 0 and (row["classes.mask"] == 9).all())

    lone = run(coco.pipeline(tmp_path, [op("resize", size=[8, 8])], outputs, on_error=on_error))[1].tensors
    count = int(on_error == "replace")
    assert lone["image.box_labels"].tolist() == [[-1] * 3] * count
    assert np.array_equal(lone["image.mask"], np.zeros((count, 3, 8, 8)))
    assert np.array_equal(lone["classes.mask"], np.full((count, 8, 8), 9))


def test_labels_are_those_of_the_upright_image(tmp_path):
    coco = write_coco(tmp_path, [((40, 60), [(7, [5, 10, 20, 12], POINTS)])] * 8)
    outputs = {"image": ALL | {"transform": True}}
    ops = [op("crop", top=3, left=8, height=30, width=41), op("horizontal_flip", p=1)]
    [expected] = run(coco.pipeline(tmp_path, ops, outputs, batch_size=8))
    for number in range(8):
        picture = Image.open(coco.images / f"{number}.png")
        picture.getexif()[274] = {6: 8, 8: 6}.get(number + 1, number + 1)
        stored, exif = ImageOps.exif_transpose(picture), Image.Exif()
        exif[274] = number + 1
        (coco.images / f"{number}.png").write_bytes(encode(stored, "PNG", exif=exif))
    [turned] = run(coco.pipeline(tmp_path, ops, outputs, {"labels_on": "upright"}, batch_size=8))
    assert all(np.array_equal(tensor, expected.tensors[name]) for name, tensor in turned.tensors.items())
    unturned = run(coco.pipeline(tmp_path, ops, outputs, {"exif": False}, on_error="skip"))
    assert sorted(failures(unturned)) == ["4.png", "5.png", "6.png", "7.png"]


@pytest.fixture
def classes():
    return np.random.default_rng(0).integers(0, 200, (30, 42), dtype=np.uint8)


def with_masks(scratch, masks, outputs, ops=(), **settings):
    images = save_all(scratch / "images", {f"{name}.jpg": noise(30, 42) for name in masks})
    files = {f"{name}.png": mask for name, mask in masks.items() if mask is not None}
    source = {"masks": str(save_all(scratch / "masks", files))}
    return pipeline(scratch, images, ops, outputs, source, **settings)


@pytest.mark.parametrize(("dtype", "fill"), [("i32", -100), ("i64", -1)])
def test_png_masks_keep_their_values_and_resize_as_in_pillow(classes, tmp_path, dtype, fill):
    palette = Image.fromarray(classes).convert("P")
    palette.putpalette(noise(1, 256).tobytes())
    values = {"grey": classes, "palette": classes, "deep": classes.astype(np.uint16) * 300}
    masks = {name: Image.fromarray(mask) for name, mask in values.items()} | {"palette": palette}
    ops = [op("resize", size=[35, 49], interpolation="bicubic"), op("pad", padding=2)]
    outputs = {"image": {"mask": "classes", "mask_dtype": dtype, "mask_fill": fill}}
    delivered = rows(run(with_masks(tmp_path, masks, outputs, ops, batch_size=3)))
    assert len(delivered) == 3
    for key, row in delivered:
        mask = Image.fromarray(values[key[:-4]].astype(np.int32)).resize((49, 35), Image.Resampling.NEAREST)
        assert row["image.mask"].dtype == dtype.replace("i", "int")
        assert np.array_equal(row["image.mask"], np.pad(mask, 2, constant_values=fill)), key
        assert "image.boxes" not in row


def test_a_mask_that_does_not_fit_fails_its_sample(classes, tmp_path):
    masks = {
        "good": Image.fromarray(classes),
        "deep": Image.fromarray(classes.astype(np.uint16) * 300),
        "turned": Image.fromarray(classes.T),
        "coloured": noise(30, 42),
        "cut": encode(Image.fromarray(classes), "PNG")[:300],
        "missing": None,
    }
    [batch] = run(with_masks(tmp_path, masks, {"image": {"mask": "classes"}}, on_error="skip", batch_size=6))
    assert batch.keys == ["good.jpg"]
    assert np.array_equal(batch.tensors["image.mask"], [classes])
    assert "`mask_dtype`" in batch.failures.pop("deep.jpg")
    assert len(batch.failures) == 4
    assert all(key.replace("jpg", "png") in error for key, error in batch.failures.items()), batch.failures


@pytest.mark.parametrize(
    ("ops", "keys", "message"),
    [
        ([], {"keypoints": True}, "asks for keypoints"),
        ([], {"mask": "classes"}, "asks for masks"),
        ([], {"mask": "instances"}, "asks for instance masks"),
        ([], {"mask_fill": 255}, 'needs `mask = "classes"`'),
        ([], {"mask": "classes", "mask_fill": -1}, "mask_fill"),
        ([], {"boxes": False, "keypoints": True}, "belong to boxes"),
        ([op("random_iou_crop")], {}, "needs boxes"),
    ],
)
def test_labels_that_cannot_be_had_are_refused_before_the_run(pets, tmp_path, ops, keys, message):
    assert message in feedmill("check", pipeline(tmp_path, pets, ops, {"image": keys}), status=2).stderr


def test_a_box_with_no_area_in_the_image_is_left_out(coco, tmp_path):
    file = json.loads(coco.annotations.read_text())
    file["annotations"][0]["bbox"], file["annotations"][1]["bbox"] = [10, 10, 0, 5], [60, 0, 5, 5]
    coco.annotations.write_text(json.dumps(file))
    _, row = rows(run(coco.pipeline(tmp_path, outputs={"image": ALL})))[0]
    assert row["image.box_labels"].tolist() == [3]
    assert row["image.mask"].sum() == 100
