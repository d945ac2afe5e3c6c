"""Zips, blends, shared draws, nested operators, and graphs that are refused."""

import re

import numpy as np
import pytest
from PIL import Image

from annotated import branches, op, random_coco, write_coco
from driver import PIXELS, failures, feedmill, pipeline, rows, run, run_everywhere
from pictures import encode, noise, save_all, scene, upright


def on(source, name, /, **parameters):
    return op(name, **parameters) | {"from": source}


def outputs_of(*names):
    return {name: PIXELS | {"from": name} for name in names}


def zipped(scratch, parts, ops, outputs, **settings):
    """Each part is a list of pictures or of JPEG files."""
    for name, files in parts.items():
        suffix = "jpg" if isinstance(files[0], bytes) else "png"
        save_all(scratch / name, {f"{name}{at}.{suffix}": file for at, file in enumerate(files)})
    source = {"kind": "zip", "parts": {name: {"kind": "folder", "path": name} for name in parts}}
    return pipeline(scratch, scratch, ops, outputs, source | {"shuffle": True}, **settings)


def test_a_zip_gives_each_parts_pixels_and_names_a_damaged_one(tmp_path):
    left = [encode(scene(40, 56, at), "JPEG") for at in range(6)]
    right = [encode(scene(160, 120, 9 + at), "JPEG") for at in range(6)]
    at = right[1].rindex(b"\xff\xda") + 40
    right[1], right[4] = right[1][:at] + b"\xff\x00" * 8 + right[1][at + 16 :], b"no image"
    outputs = outputs_of("left", "right", "input")
    path = zipped(tmp_path, {"left": left, "right": right}, [], outputs, batch_size=3, on_error="skip")
    batches = run_everywhere(path)
    assert len(rows(batches)) == 4
    for key, row in rows(batches):
        assert np.array_equal(row["left"], upright(tmp_path / "left" / key))
        assert np.array_equal(row["right"], upright(tmp_path / "right" / key.replace("left", "right")))
        assert np.array_equal(row["input"], row["left"])
    for flags in (["--device", "cpu"], ["--device", "opencl:0", "--set", "decode=device"]):
        failed = failures(run(path, *flags))
        assert sorted(failed) == ["left1.jpg", "left4.jpg"]
        assert all("right" in error for error in failed.values()), failed


def test_a_stereo_pair_shares_its_draws(tmp_path):
    steps = [
        op("random_resized_crop", size=20),
        op("horizontal_flip", p=0.5),
        op("color_jitter", brightness=0.4, hue=0.1, p=0.8),
        op("rand_augment"),
        op("one_of", ops=[op("gaussian_noise"), op("rotate", angle={"uniform": [-30, 30]})]),
    ]
    ops = [on("left", "sequence", ops=steps, id="a"), on("right", "sequence", ops=steps, id="b", draws="a")]
    ops += [on("right", "sequence", ops=steps, id="free")]
    parts = dict.fromkeys(["left", "right"], tuple(noise(40, 50, at) for at in range(8)))
    for _, row in rows(
        run(zipped(tmp_path, parts, ops, outputs_of("a", "b", "free"), batch_size=4, epochs=3))
    ):
        assert np.array_equal(row["a"], row["b"])
        assert not np.array_equal(row["a"], row["free"])


def test_the_crops_of_a_super_resolution_pair_stay_aligned(tmp_path):
    small = [noise(21 + at, 37 - at, at) for at in range(8)]
    parts = {"low": small, "sharp": [Image.fromarray(np.repeat(np.repeat(at, 3, 0), 3, 1)) for at in small]}
    ops = []
    for name, more in [("random_crop", {}), ("random_resized_crop", {"interpolation": "nearest"})]:
        ops += [on("low", name, size=12, id=name, **more)]
        ops += [on("sharp", name, size=36, id=f"{name}3", draws=name, **more)]
    outputs = {step["id"]: PIXELS | {"from": step["id"], "transform": True} for step in ops}
    delivered = rows(run(zipped(tmp_path, parts, ops, outputs, batch_size=8, epochs=4)))
    for _, row in delivered:
        assert np.array_equal(row["random_crop3"], row["random_crop"].repeat(3, 0).repeat(3, 1))
        for name in ("random_crop", "random_resized_crop"):
            expected = row[f"{name}.transform"] * [[1, 1, 3], [1, 1, 3], [1, 1, 1]]
            np.testing.assert_allclose(row[f"{name}3.transform"], expected, atol=1e-4)
    assert len({row["random_crop.transform"].tobytes() for _, row in delivered}) > 20


def test_a_blend_is_the_weighted_mean_of_its_branches(pets, tmp_path):
    ops = [op("horizontal_flip", p=1, id="mirrored")]
    weights = {"none": 0, "some": 0.3, "all": 1}
    ops += [on(["input", "mirrored"], "blend", weight=weight, id=name) for name, weight in weights.items()]
    ops += [on(["input", "mirrored"], "blend", p=0, id="never")]
    for key, row in rows(run_everywhere(pipeline(tmp_path, pets, ops, outputs_of(*weights, "never")))):
        pixels = np.array(upright(pets / key), float)
        for name, weight in (weights | {"never": 0}).items():
            np.testing.assert_allclose(row[name], pixels + (pixels[:, ::-1] - pixels) * weight, atol=0.502)


@pytest.mark.parametrize(("weight", "lefts"), [(0, [2]), (0.3, [2, 22]), (0.7, [2, 22]), (1, [22])])
def test_a_blend_has_the_objects_that_it_shows(tmp_path, weight, lefts):
    coco = write_coco(tmp_path, [((20, 30), [(5, [2, 3, 6, 7])])])
    ops = [op("horizontal_flip", p=1, id="mirrored"), on("input", "invert", id="inverted")]
    ops += [
        on(["input", name], "blend", weight=weight, id=f"with {name}") for name in ("mirrored", "inverted")
    ]
    outputs = {name: {"from": f"with {name}", "mask": "classes"} for name in ("mirrored", "inverted")}
    [(_, row)] = rows(run(coco.pipeline(tmp_path, ops, outputs)))
    classes = np.array(upright(coco.images / "0.png"))[..., 0]
    assert row["mirrored.boxes"].tolist() == [[left, 3, left + 6, 10] for left in lefts]
    assert np.array_equal(row["mirrored.mask"], classes[:, :: -1 if weight > 0.5 else 1])
    assert row["inverted.boxes"].tolist() == [[2, 3, 8, 10]]
    assert np.array_equal(row["inverted.mask"], classes)


def test_a_blend_of_unequal_sizes_fails_its_sample(pets, tmp_path):
    ops = [op("resize", size=8, id="small"), on(["input", "small"], "blend")]
    assert "resize both" in feedmill("run", pipeline(tmp_path, pets, ops), status=1).stderr


def test_draws_can_be_made_once_for_each_batch(pets, tmp_path):
    side, by_batch = {"choice": [8, 12, 16]}, {"per": "batch"}
    chains = {
        "whole": [op("random_resized_crop", size=side, **by_batch)],
        "size": [op("random_resized_crop", size=side | by_batch)],
        "nested": [op("sequence", ops=[op("horizontal_flip", p=0.5)], **by_batch)],
        "own": [op("sequence", ops=[op("horizontal_flip", p=0.5, per="sample")], **by_batch)],
    }
    batches = run_everywhere(
        pipeline(tmp_path, pets, *branches(chains, transform=True), batch_size=5, epochs=12)
    )
    for name in chains:
        matrices = np.array([batch.tensors[f"{name}.transform"] for batch in batches])
        assert (matrices == matrices[:, :1]).all() == (name in ("whole", "nested")), name
        assert (matrices != matrices[:1]).any()
    for name in ("whole", "size"):
        assert {batch.tensors[name].shape for batch in batches} == {(5, at, at, 3) for at in side["choice"]}


def test_nested_operators_come_as_often_as_they_should(tmp_path):
    def shift(by, **more):
        return op("crop", top=0, left=-by, height=1, width=1, **more)

    chains = {
        "weighted": [op("one_of", ops=[shift(1), shift(2), shift(3)], weights=[3, 0, 1])],
        "even": [op("one_of", ops=[shift(1), shift(2, p=0.5)], p=0.8)],
        "all": [op("sequence", ops=[shift(1), shift(2, p=0.25)], p=0.5)],
        "order": [op("sequence", ops=[shift(1), op("horizontal_flip", p=1)], shuffle=True)],
    }
    chances = {"weighted": [0, 0.75, 0, 0.25], "even": [0.4, 0.4, 0.2, 0], "all": [0.5, 0.375, 0, 0.125]}
    images = save_all(tmp_path / "images", {f"{at}.png": noise(1, 1) for at in range(200)})
    batches = run(pipeline(tmp_path, images, *branches(chains, transform=True), batch_size=200, epochs=10))
    for name, expected in (chances | {"order": [0.5, 0, 0.5, 0]}).items():
        shifts = np.concatenate([batch.tensors[f"{name}.transform"][:, 0, 2] for batch in batches])
        shares, expected = np.bincount(shifts.astype(int), minlength=4) / len(shifts), np.array(expected)
        assert (abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / len(shifts))).all(), name


def test_adding_an_operator_moves_no_others_draws(pets, tmp_path):
    crop, flip = op("random_resized_crop", size=16), op("horizontal_flip", p=0.5)
    noisy, idle = op("gaussian_noise"), op("brightness", factor={"uniform": [1, 1]}, p=0.5)

    def pictures(*ops):
        return run(pipeline(tmp_path, pets, ops, batch_size=10))[0].tensors["image"]

    expected = pictures(crop, flip, op("sequence", ops=[noisy]))
    named = op("horizontal_flip", p=0, id="extra")
    assert np.array_equal(pictures(idle, crop, named, flip, op("sequence", ops=[idle, noisy])), expected)


def nested(depth):
    return op("sequence", ops=[nested(depth - 1)]) if depth else op("invert")


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ([on("b", "invert", id="a"), op("invert", id="b")], "cycle"),
        ([on("a", "invert", id="a")], "cycle"),
        ([on("b", "invert", id="a"), on("input", "invert", id="b")], "comes later"),
        ([op("invert", id="first"), on("frist", "invert")], "`first`"),
        ([op("invert", draws="nobody")], "no earlier operator has the id `nobody`"),
        ([op("invert", id="a"), op("invert", draws="a", per="batch")], "set `per` on that one"),
        ([op("invert", id="a"), op("invert", id="a")], "is taken"),
        ([op("equalize"), on("input", "invert")], "no output uses the result of this `equalize`"),
        ([op("blend")], "takes 2 image"),
        ([on(["input", "input"], "invert")], "takes 1 image"),
        ([op("sequence", ops=[op("mixup")])], "mixes rows"),
        ([op("one_of", ops=[op("blend")])], "takes two images"),
        ([op("one_of", ops=[op("invert")], weights=[1, 2])], "`weights`"),
        ([nested(9)], "at most 8 deep"),
        ([op("invert")] * 1025, "1024 operators"),
    ],
)
def test_a_wrong_graph_is_refused_before_the_run(pets, tmp_path, ops, message):
    result = feedmill("run", pipeline(tmp_path, pets, ops), "--out", tmp_path / "out", status=2)
    assert message in result.stderr
    assert not list(tmp_path.glob("out/*"))


def test_the_largest_graph_runs(pets, tmp_path):
    [batch] = run(pipeline(tmp_path, pets, [nested(8)] + [op("invert")] * 1015, batch_size=10))
    assert np.array_equal(batch.tensors["image"], [upright(pets / key) for key in batch.keys])


def test_check_lists_the_tensors_that_run_writes(tmp_path):
    coco = random_coco(tmp_path, [(40, 52), (30, 30), (50, 44)], [3, 0, 2])
    ops = [op("resize", size=[16, 20], id="a"), op("mosaic", num_classes=9, id="b"), op("cutmix", id="c")]
    outputs = {
        "plain": {"from": "a", "dtype": "f16", "mask": "instances", "keypoints": True, "transform": True},
        "both": PIXELS | {"from": ["b", "c"], "mask": "instances", "keypoints": True, "max_boxes": 30},
        "one": {"from": ["c"], "channels": "gray", "mask": "classes", "mask_dtype": "i64", "boxes": False},
    }
    path = coco.pipeline(tmp_path, ops, outputs, batch_size=3)
    listed = re.findall(r"^  (\S+): (\w+) \[(.*)\] on the", feedmill("check", path).stdout, re.MULTILINE)
    [batch] = run(path)
    assert sorted(name for name, _, _ in listed) == sorted(batch.tensors)
    for name, dtype, shape in listed:
        tensor = batch.tensors[name]
        assert dtype == ("bool" if tensor.dtype == bool else f"{tensor.dtype.kind}{8 * tensor.itemsize}"), (
            name
        )
        assert ("?" in shape) == (name.startswith("plain.") and name[6:] not in ("transform", "box_count"))
        assert shape.replace("?", "3") == ", ".join(map(str, tensor.shape)), name
