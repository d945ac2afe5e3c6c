"""What labels hold where no image shows, and at an image's edges."""

import json

import numpy as np
import pytest
from PIL import Image

from annotated import branches, op, write_coco
from driver import PIXELS, failures, feedmill, pipeline, rows, run
from pictures import save_all

NEAREST = {"interpolation": "nearest"}
PADDING = {
    "pad": [op("pad", padding=[0, 0, 0, 1])],
    "letterbox": [op("letterbox", size=16, **NEAREST)],
    "crop": [op("center_crop", size=[8, 14])],
    "rotate": [op("rotate", angle=20)],
    "mosaic": [op("mosaic", size=40, num_classes=1)],
}
NO_PADDING = {
    "resize": [op("resize", size=[9, 7], **NEAREST), op("horizontal_flip", p=1)],
    "undone": [op("pad", padding=3), op("center_crop", size=6)],
    "reflect": [op("pad", padding=3, padding_mode="reflect")],
    "inside": [op("rotate", angle=20), op("center_crop", size=4)],
    "cutmix": [op("cutmix", alpha=20, num_classes=1)],
}


def masked(scratch, values, ops, keys, **settings):
    """A mask of 0 and one other value for each of `values`. In its image red is the mask, and blue 255."""
    shape = np.indices((8, 12)).sum(axis=0) % 3 == 0
    masks = {f"{at}.png": (shape * value).astype(np.uint8) for at, value in enumerate(values)}
    images = {
        name: Image.fromarray(np.dstack([mask, mask, np.full_like(mask, 255)]))
        for name, mask in masks.items()
    }
    folder = save_all(scratch / "masks", {name: Image.fromarray(mask) for name, mask in masks.items()})
    outputs = {"image": PIXELS | {"mask": "classes"} | keys}
    return pipeline(
        scratch, save_all(scratch / "images", images), ops, outputs, {"masks": str(folder)}, **settings
    )


def assert_filled_with(batches, fill, count):
    assert len(rows(batches)) == count
    for _, row in rows(batches):
        classes, _, shown = row["image"].astype(int).transpose(2, 0, 1)
        assert np.array_equal(row["image.mask"], np.where(shown == 255, classes, fill))


@pytest.mark.parametrize(
    ("name", "dtype", "fill"),
    [("pad", "u8", 255), ("letterbox", "i32", -100), ("crop", "i64", -100), ("mosaic", "u8", 255)],
)
def test_padding_gets_the_value_that_losses_ignore(tmp_path, name, dtype, fill):
    batches = run(masked(tmp_path, [7, 254], PADDING[name], {"mask_dtype": dtype}, batch_size=2))
    assert_filled_with(batches, fill, 2)
    assert (batches[0].tensors["image.mask"] == fill).any()


@pytest.mark.parametrize("name", PADDING)
def test_a_padded_mask_that_holds_the_default_fill_asks_for_mask_fill(tmp_path, name):
    batches = run(masked(tmp_path, [7, 255], PADDING[name], {}, on_error="skip"))
    assert_filled_with(batches, 255, 1)
    assert "mask_fill" in failures(batches)["1.png"]


@pytest.mark.parametrize(
    ("keys", "fill"), [({"mask_fill": 255}, 255), ({"mask_fill": 0}, 0), ({"mask_dtype": "i64"}, -100)]
)
def test_a_mask_may_hold_255_once_the_fill_is_settled(tmp_path, keys, fill):
    assert_filled_with(run(masked(tmp_path, [255], PADDING["pad"], keys)), fill, 1)


@pytest.mark.parametrize("name", NO_PADDING)
def test_a_mask_may_hold_255_where_no_padding_shows(tmp_path, name):
    assert_filled_with(run(masked(tmp_path, [255, 255], NO_PADDING[name], {}, batch_size=2)), -1, 2)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_row_that_is_not_valid_has_no_targets(tmp_path, on_error):
    points = [[3, 4, 2]] * 5
    coco = write_coco(tmp_path, [((10, 12), [(label, [2, 3, 5, 4], points)]) for label in (1, 2, 3)])
    (coco.images / "1.png").write_bytes(b"no image")
    stacked = PIXELS | {"from": ["a", "b"]}
    ops = [op("resize", size=[10, 12], id="a"), op("invert", id="b")]
    outputs = {"image": stacked | {"mask": "instances", "keypoints": True}}
    outputs |= {dtype: stacked | {"mask": "classes", "mask_dtype": dtype} for dtype in ("u8", "i64")}
    delivered = rows(
        run(coco.pipeline(tmp_path, ops, outputs, batch_size=4, on_error=on_error, last_batch="pad"))
    )
    assert [row["valid"] for _, row in delivered] == [True, *[False] * (on_error == "replace"), True, False]
    shown = {key: row for key, row in delivered if row["valid"]}
    for key, row in delivered:
        assert np.array_equal(row["image"], shown[key]["image"])
        assert row["image.box_count"].tolist() == [row["valid"]] * 2
        assert (row["image.box_labels"] > 0).tolist() == [[row["valid"]]] * 2
        for name in ("image.boxes", "image.keypoints", "image.mask"):
            assert row[name].any() == row["valid"], name
        assert (row["u8.mask"] == 255).all() == (row["i64.mask"] == -100).all() == (not row["valid"])


def test_a_padded_row_keeps_the_label_of_its_picture_but_not_its_mask(tmp_path):
    images = save_all(tmp_path / "images", {f"{name}/0.png": Image.new("RGB", (4, 4)) for name in "ab"})
    masks = save_all(tmp_path / "masks", {f"{name}/0.png": Image.new("L", (4, 4), 5) for name in "ab"})
    outputs, source = {"image": {"mask": "classes"}}, {"masks": str(masks)}
    [batch] = run(pipeline(tmp_path, images, [], outputs, source, batch_size=3, last_batch="pad"))
    assert batch.tensors["label"].tolist() == [0, 1, 1]
    assert [np.unique(mask).tolist() for mask in batch.tensors["image.mask"]] == [[5], [5], [255]]


@pytest.fixture
def from_zero(tmp_path):
    return write_coco(
        tmp_path, [((10, 12), [(2, [1, 1, 3, 3])]), ((10, 12), [(0, [2, 3, 5, 4]), (2, [8, 0, 2, 2])])]
    )


def test_category_0_is_refused_in_a_mask_of_classes_only(from_zero, tmp_path):
    path = from_zero.pipeline(tmp_path, outputs={"image": {"mask": "classes"}}, on_error="skip")
    assert "label_offset = 1" in feedmill("check", path, status=2).stderr
    batches = run(from_zero.pipeline(tmp_path, outputs={"image": {"mask": "instances"}}))
    assert [row["image.box_labels"].tolist() for _, row in rows(batches)] == [[2], [0, 2]]


@pytest.mark.parametrize("offset", [1, 10])
def test_label_offset_moves_boxes_masks_and_names(from_zero, tmp_path, offset):
    path = from_zero.pipeline(tmp_path, [], {"image": {"mask": "classes"}}, {"label_offset": offset})
    _, row = rows(run(path))[1]
    expected = np.zeros((10, 12))
    expected[3:7, 2:7], expected[:2, 8:10] = offset, offset + 2
    assert np.array_equal(row["image.mask"], expected)
    assert row["image.box_labels"].tolist() == [offset, offset + 2]
    assert f" {offset + 3} classes" in feedmill("check", path).stdout


def test_an_unused_category_0_is_no_fault_and_an_offset_may_drop_it(from_zero, tmp_path):
    path = from_zero.pipeline(tmp_path, source={"label_offset": -1})
    assert "label_offset" in feedmill("check", path, status=1).stderr
    file = json.loads(from_zero.annotations.read_text())
    del file["annotations"][1]
    from_zero.annotations.write_text(json.dumps(file))
    assert " 2 classes" in feedmill("check", path).stdout
    assert len(run(from_zero.pipeline(tmp_path, outputs={"image": {"mask": "classes"}}))) == 2


def test_category_0_that_a_mix_makes_by_name_fails_its_sample(tmp_path):
    coco = write_coco(tmp_path, [((10, 12), [(2, [1, 1, 3, 3])])])
    first = save_all(tmp_path / "first", {"thing 2/a.png": Image.new("RGB", (12, 10))})
    parts = {"first": {"kind": "folder", "path": str(first)}}
    parts["second"] = {"kind": "coco", "path": str(coco.images), "annotations": str(coco.annotations)}
    source, outputs = {"kind": "mix", "parts": parts}, {"image": {"mask": "classes"}}
    batches = run(pipeline(tmp_path, tmp_path, [], outputs, source, on_error="skip"))
    assert "label 0" in failures(batches)["second/0.png"]
    [(_, unmasked)] = rows(batches)
    assert (unmasked["image.mask"] == 255).all()


def test_a_keypoint_stays_visible_while_its_pixel_shows(tmp_path):
    width, height = 32, 20
    points = np.array([[31.5, 7, 2], [0, 0, 1], [31.99, 19.5, 2], [width, height, 2], [5, 19.25, 1]])
    coco = write_coco(tmp_path, [((height, width), [(1, [0, 0, width, height], points)])])
    across, down = op("horizontal_flip", p=1), op("vertical_flip", p=1)
    chains = {
        "across": [across],
        "down": [down],
        "enlarged": [across, op("resize", size=[60, 96])],
        "shrunk": [op("resize", size=[5, 8]), across, down],
        "mirror": [op("affine", matrix=[[-1, 0, width], [0, 1, 0]])],
        "half_turn": [op("rotate", angle=180)],
        "quarter_turn": [op("rotate", angle=90, expand=True)],
    }
    [(_, row)] = rows(run(coco.pipeline(tmp_path, *branches(chains, keypoints=True))))
    x, y, marks = points.T
    flipped = np.maximum(width - 1 - x, 0)
    expected = {
        "across": (flipped, y),
        "down": (x, np.maximum(height - 1 - y, 0)),
        "enlarged": (3 * flipped, 3 * y),
        "shrunk": (np.maximum(7 - x / 4, 0), np.maximum(4 - y / 4, 0)),
        "mirror": (width - x, y),
        "half_turn": (width - x, height - y),
        "quarter_turn": (y, width - x),
    }
    for name, places in expected.items():
        order = [0, 2, 1, 4, 3] if name in ("across", "down", "enlarged", "mirror") else range(5)
        [found] = row[f"{name}.keypoints"]
        np.testing.assert_allclose(found, np.column_stack([*places, marks])[order], atol=0.02, err_msg=name)
        assert ((found[:, :2] >= 0) & (found[:, :2] < row[name].shape[1::-1])).all(), name
