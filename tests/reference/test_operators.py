"""Crops, flips and resizes, alone and fused, against torchvision on Pillow images."""

import numpy as np
import pytest
from PIL import Image

from branches import (
    HORIZONTAL_FLIP,
    VERTICAL_FLIP,
    beside_torchvision,
    center_crop,
    crop,
    resize,
    run_chains,
    torchvision,
)
from compare import assert_close
from pictures import flat, noise, save_all, scene, upright

SOURCES = [(1, 1), (1, 9), (7, 2), (33, 47), (64, 64), (101, 58), (240, 427)]
TARGETS = [[1, 1], [2, 3], [33, 20], [64, 47], [37, 53], [128, 128], [3, 301], [250, 5], 1, 24, 75]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    files = {f"{draw.__name__}{size}.png": draw(*size) for draw in (noise, scene) for size in SOURCES}
    return save_all(tmp_path_factory.mktemp("images"), files)


def resizes(interpolation):
    """One resampling each, alone and with crops, padding and flips on either side of it."""
    return [
        *([resize(size, interpolation)] for size in TARGETS),
        [resize(40, interpolation, max_size=50)],
        [crop(0, 1, 21, 30), resize([45, 13], interpolation)],
        [crop(-5, -3, 50, 70), resize([23, 90], interpolation)],
        [resize([60, 41], interpolation), crop(7, 9, 30, 20)],
        [resize([30, 41], interpolation), crop(-4, 20, 50, 40)],
        [resize([30, 41], interpolation), crop(100, 100, 5, 6)],
        [HORIZONTAL_FLIP, VERTICAL_FLIP, resize([29, 80], interpolation)],
        [resize(48, interpolation), center_crop(40), HORIZONTAL_FLIP],
        [
            HORIZONTAL_FLIP,
            crop(2, -3, 40, 30),
            resize([19, 64], interpolation),
            VERTICAL_FLIP,
            center_crop(25),
        ],
    ]


def test_crops_and_flips_equal_torchvisions(images, tmp_path):
    chains = [
        *([center_crop(size)] for size in (1, 8, [5, 30], [32, 45], [34, 50], [36, 48], [300, 3])),
        *([crop(*box)] for box in [(0, 0, 1, 1), (3, 4, 20, 11), (-6, -2, 70, 61), (30, 40, 9, 99)]),
        [crop(500, 0, 4, 4)],
        [crop(-9, -9, 4, 4)],
        [HORIZONTAL_FLIP],
        [VERTICAL_FLIP],
        [HORIZONTAL_FLIP, crop(-2, 3, 30, 50), VERTICAL_FLIP, crop(4, -5, 40, 30), HORIZONTAL_FLIP],
        # What the first crop removed must not come back in the second.
        [crop(5, 5, 10, 10), crop(-5, -5, 20, 20)],
    ]
    assert_close(beside_torchvision(tmp_path, images, chains), 0)


@pytest.mark.parametrize(("interpolation", "levels"), [("nearest", 0), ("bilinear", 1)])
def test_a_resize_is_within_its_bound_on_every_pixel(images, tmp_path, interpolation, levels):
    assert_close(beside_torchvision(tmp_path, images, resizes(interpolation)), levels)


def assert_close_on_average(pairs):
    # One rounding in a picture of three pixels is already 0.33 on average, so a smaller one counts as four.
    means = {
        name: np.abs(picture - np.asarray(reference, dtype=float)).sum() / max(picture.size, 4 * 3)
        for name, picture, reference in pairs
    }
    print(f"the worst mean of {len(means)} pictures is {max(means.values())}")
    assert {name: mean for name, mean in means.items() if mean > 0.3} == {}


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_a_resize_that_overshoots_is_within_its_bound_on_average(tmp_path, interpolation):
    images = save_all(tmp_path / "images", {f"{size}.png": scene(*size) for size in SOURCES})
    assert_close_on_average(beside_torchvision(tmp_path, images, resizes(interpolation)))


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_a_resize_that_overshoots_filters_rows_and_then_columns(images, tmp_path, interpolation):
    # On noise the clipping between the passes makes their order show, and Pillow's varies with the size
    # and the release. So the reference is asked for one axis at a time.
    def reference(key, size):
        image = upright(images / key)
        return torchvision(
            image, [resize([image.height, size[1]], interpolation), resize(size, interpolation)]
        )

    sizes = [size for size in TARGETS if isinstance(size, list)]
    pairs = [
        (f"{key} {size}", picture, reference(key, size))
        for key, pictures in run_chains(tmp_path, images, [[resize(size, interpolation)] for size in sizes])
        for size, picture in zip(sizes, pictures, strict=True)
    ]
    assert_close_on_average(pairs)
    # A level from the first pass can grow by the overshoot of the second.
    assert_close(pairs, 2)


@pytest.mark.parametrize(("interpolation", "levels"), [("nearest", 0), ("bilinear", 1)])
def test_extreme_ratios_keep_the_bound(tmp_path, interpolation, levels):
    files = {f"{size}.png": scene(*size) for size in [(3, 6000), (6000, 3), (1100, 1300), (2, 2)]}
    chains = [[resize(size, interpolation)] for size in ([1, 1], [2, 7], [5, 2500], [2500, 5])]
    assert_close(beside_torchvision(tmp_path, save_all(tmp_path / "images", files), chains), levels)


def test_two_resizes_are_done_one_after_the_other(images, tmp_path):
    first = [resize([9, 11])]
    second = [crop(1, 2, 7, 12), HORIZONTAL_FLIP, resize([40, 50]), crop(10, 5, 12, 40)]
    # The bound is for one operator given the same input, so the reference starts from the first result.
    pairs = (
        (key, both, torchvision(Image.fromarray(between), second))
        for key, (between, both) in run_chains(tmp_path, images, [first, first + second])
    )
    assert_close(pairs, 1)


def test_a_flat_picture_stays_flat_under_every_filter(tmp_path):
    images = save_all(tmp_path / "images", {f"{seed}.png": flat(90, 700, seed) for seed in range(3)})
    filters = ["bilinear", "bicubic", "lanczos"]
    chains = [[resize(size, name)] for name in filters for size in ([1, 1], [13, 29], [200, 901])]
    assert_close(beside_torchvision(tmp_path, images, chains), 0)
