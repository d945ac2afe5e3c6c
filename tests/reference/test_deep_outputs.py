"""How pictures of any depth and bands become an output's elements."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from deep import DEVICES, NUMBERS, assert_within, deep_picture, runs, save, shares
from driver import failures, feedmill, pipeline, rows, run

MEAN, STD = np.float32([0.4, 0.5, 0.6]), np.float32([0.2, 0.25, 0.3])
LUMA = np.float32([0.299, 0.587, 0.114])


@pytest.fixture
def mixed(tmp_path):
    """A folder whose first deep picture comes after some batches, and its pictures as RGB."""
    kinds = [(np.uint8, 3)] * 5 + [
        (np.uint16, 3),
        (np.uint8, 3),
        (np.uint16, 1),
        (np.uint8, 1),
        (np.uint16, 3),
    ]
    pictures = [save(tmp_path / f"in/{n}.png", deep_picture(*kind, seed=n)) for n, kind in enumerate(kinds)]
    return np.stack([np.broadcast_to(shares(picture), (37, 53, 3)) for picture in pictures])


def gathered(batches, name):
    return np.concatenate([batch.tensors[name] for batch in batches])


@pytest.mark.parametrize("ops", [[], [{"op": "center_crop", "size": [37, 53]}]], ids=["any size", "fixed"])
def test_depth_is_kept_by_default_beside_8_bit_pictures(tmp_path, mixed, ops):
    outputs = {
        "plain": {},
        "normal": {"layout": "nhwc", "mean": MEAN.tolist(), "std": STD.tolist()},
        "half": {"layout": "nhwc", "dtype": "f16", "channels": "bgr"},
        "words": {"layout": "nhwc", "dtype": "u16"},
        "bytes": {"layout": "nhwc", "dtype": "u8"},
        "affine": {"layout": "nhwc", "multiplier": [2 / 255], "offset": [-1]},
        "grey": {"channels": "gray"},
    }
    for device, batches in runs(pipeline(tmp_path, tmp_path / "in", ops, outputs, batch_size=2)):
        assert [key for key, _ in rows(batches)] == [f"{n}.png" for n in range(10)]
        assert_within(gathered(batches, "plain"), mixed.transpose(0, 3, 1, 2), 0, device)
        assert_within(gathered(batches, "normal"), (mixed - MEAN) / STD, 0, device)
        assert_within(gathered(batches, "half"), np.float16(mixed[..., ::-1]), 0, device)
        assert_within(gathered(batches, "words"), np.rint(np.float64(mixed) * 65_535), 0, device)
        assert_within(gathered(batches, "bytes"), np.rint(np.float64(mixed) * 255), 0, device)
        assert_within(gathered(batches, "affine"), 2 * mixed - 1, 1e-6, device)
        grey = gathered(batches, "grey")[:, 0]
        assert_within(grey[[5, 9]], mixed[[5, 9]] @ LUMA, 1e-6, device)
        assert_within(grey[7], mixed[7, ..., 0], 0, device)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_rounded_as_by_pytorch(tmp_path, mixed, device):
    flags, env = DEVICES[device]
    path = pipeline(
        tmp_path, tmp_path / "in", [], {"image": {"dtype": "bf16", "layout": "nhwc"}}, batch_size=10
    )
    feedmill("run", path, "--out", tmp_path / "out", *flags, env=env)
    actual = load_file(tmp_path / "out/batch-000000.safetensors")["image"]
    assert torch.equal(actual, torch.from_numpy(mixed).bfloat16())


def test_8_bit_pictures_keep_their_bytes_beside_a_deep_one(tmp_path, mixed):
    ops = [
        {"op": "random_resized_crop", "size": 24},
        {"op": "rand_augment"},
        {"op": "gaussian_blur", "kernel_size": 3},
    ]
    path = pipeline(tmp_path, tmp_path / "in", ops, {"image": {"mean": [0.5], "std": [0.3]}}, batch_size=5)
    beside_deep = [gathered(batches, "image") for _, batches in runs(path)]
    for number in (5, 7, 9):
        save(tmp_path / f"in/{number}.png", deep_picture(np.uint8, 3))
    plain = [0, 1, 2, 3, 4, 6, 8]
    alone = gathered(run(path), "image")[plain]
    assert all(images[plain].tobytes() == alone.tobytes() for images in beside_deep)


def test_each_band_has_its_own_mean_and_rows_are_padded(tmp_path):
    pictures = [
        save(tmp_path / f"in/{n}.tif", deep_picture(np.uint16, 13, (20 + n, 30 - n))) for n in range(3)
    ]
    mean, std = np.float32(np.arange(13) * 1000 + 5), np.float32(np.arange(13) * 10 + 500)
    output = {
        "channels": "all",
        "scaling": "none",
        "mean": mean.tolist(),
        "std": std.tolist(),
        "pad_to": "batch",
    }
    expected = np.zeros((3, 22, 30, 13), np.float32)
    for into, picture in zip(expected, pictures, strict=True):
        into[: len(picture), : picture.shape[1]] = (picture - mean) / std
    for device, [batch] in runs(pipeline(tmp_path, tmp_path / "in", [], {"image": output}, batch_size=3)):
        assert_within(batch.tensors["image"], expected.transpose(0, 3, 1, 2), 0, device)


def test_rgba_keeps_alpha_and_is_opaque_without_it(tmp_path):
    save(tmp_path / "in/a.png", deep_picture(np.uint8, 4))
    Image.fromarray(deep_picture(np.uint8, 3)).save(tmp_path / "in/b.jpg")
    Image.fromarray(deep_picture(np.uint8, 2), "LA").save(tmp_path / "in/c.png")
    expected = np.stack([Image.open(path).convert("RGBA") for path in sorted((tmp_path / "in").iterdir())])
    output = {"channels": "rgba", "dtype": "u8", "layout": "nhwc"}
    for device, [batch] in runs(pipeline(tmp_path, tmp_path / "in", [], {"image": output}, batch_size=3)):
        assert_within(batch.tensors["image"], expected, 0, device)


def test_a_picture_with_bands_that_would_be_dropped_fails_and_names_the_key(tmp_path):
    save(tmp_path / "in/a.tif", deep_picture(np.uint16, 13))
    assert 'channels = "all"' in feedmill("run", pipeline(tmp_path, tmp_path / "in"), status=1).stderr


def test_pictures_with_other_bands_than_their_batch_are_named(tmp_path):
    save(tmp_path / "in/a.tif", deep_picture(np.uint16, 13))
    save(tmp_path / "in/b.tif", deep_picture(np.uint16, 12))
    path = pipeline(tmp_path, tmp_path / "in", [], {"image": NUMBERS}, batch_size=2, on_error="skip")
    assert "a.tif has 13, but b.tif has 12 bands" in feedmill("run", path, status=1).stderr
    path = pipeline(
        tmp_path, tmp_path / "in", [], {"image": NUMBERS | {"mean": [0] * 12}}, batch_size=2, on_error="skip"
    )
    assert "13 bands of 16 bits, but its output has values for 12" in failures(run(path))["a.tif"]


@pytest.mark.parametrize(
    ("dtype", "number", "output"),
    [
        (np.float32, 1.5, {"dtype": "u8"}),
        (np.float32, np.nan, {"dtype": "u16"}),
        (np.float32, -0.25, {"dtype": "u8", "channels": "gray"}),
        (np.int16, -3, {"dtype": "u16", "scaling": "none"}),
        (np.uint16, 65_535, {"dtype": "f16", "scaling": "none"}),
        (np.uint16, 256, {"dtype": "u8", "scaling": "none"}),
    ],
)
def test_a_number_that_the_output_cannot_hold_fails_its_sample(tmp_path, dtype, number, output):
    picture = save(tmp_path / "in/good.tif", np.ones((8, 8, 1), dtype))
    picture[7, 7] = number
    save(tmp_path / "in/bad.tif", picture)
    for _, batches in runs(pipeline(tmp_path, tmp_path / "in", [], {"image": output}, on_error="skip")):
        [(key, error)] = failures(batches).items()
        assert key == "bad.tif"
        assert f"the number {number}".lower() in error.lower()


def test_autocontrast_brings_any_floats_into_8_bits(tmp_path):
    picture = save(tmp_path / "in/a.tif", deep_picture(np.float32, 1) * 80 - 7)
    stretched = (picture - picture.min()) / (picture.max() - picture.min()) * 255
    for device, [batch] in runs(pipeline(tmp_path, tmp_path / "in", [{"op": "autocontrast"}])):
        assert_within(batch.tensors["image"][0], stretched.repeat(3, 2), 0.501, device)


@pytest.mark.parametrize("ops", [[{"op": "mixup"}, {"op": "autocontrast"}], [{"op": "clahe"}]], ids=str)
def test_an_operator_that_maps_the_range_lets_any_numbers_become_8_bits(tmp_path, ops):
    for number in range(2):
        save(tmp_path / f"in/{number}/a.tif", deep_picture(np.int16, 1, seed=number))
    [batch] = run(pipeline(tmp_path, tmp_path / "in", ops, batch_size=2))
    assert np.ptp(batch.tensors["image"]) > 250


def test_room_for_noise_that_is_not_clipped_is_asked_for_at_the_start(tmp_path):
    for number in range(16):
        save(tmp_path / f"in/{number}.png", deep_picture(np.uint8, 3))
    for clip, status in [(True, 0), (False, 2)]:
        ops = [{"op": "resize", "size": [1000, 1000]}, {"op": "random_erasing", "sigma": 9, "clip": clip}]
        settings = {"batch_size": 16, "limits": {"memory": "256MiB"}}
        path = pipeline(tmp_path, tmp_path / "in", ops, {"image": {"dtype": "f16"}}, **settings)
        assert ("too small for one batch" in feedmill("check", path, status=status).stderr) != clip


def test_a_deep_batch_beyond_the_memory_limit_says_so(tmp_path):
    for number in range(16):
        save(tmp_path / f"in/{number}.png", deep_picture(np.uint16, 3))
    ops = [{"op": "resize", "size": [1000, 1000]}]
    path = pipeline(
        tmp_path,
        tmp_path / "in",
        ops,
        {"image": {"dtype": "f16"}},
        batch_size=16,
        limits={"memory": "256MiB"},
    )
    assert "pictures of more than 8 bits needs" in feedmill("run", path, status=1).stderr


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        ({"a": {}, "b": {"channels": "rgba"}}, "output `b` takes other bands"),
        ({"a": {"channels": "all", "encode": "png"}}, "RGB or grey of 8 bits"),
        ({"a": {"dtype": "u16", "mean": [0.5]}}, "cannot apply to u16"),
        ({"a": {"channels": "all", "mean": [0, 0], "std": [1, 1, 1]}}, "`mean` has 2 values"),
    ],
)
def test_outputs_that_cannot_be_are_refused_at_the_start(tmp_path, mixed, outputs, words):
    assert words in feedmill("check", pipeline(tmp_path, tmp_path / "in", [], outputs), status=2).stderr
