"""The random crops and flips: their pixels by way of `transform`, and their draws against torchvision's."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from branches import HORIZONTAL_FLIP, VERTICAL_FLIP, crop, resize, torchvision
from compare import LOCATED, assert_close, source_box
from draws import DRAWS, assert_alike, draw
from driver import pipeline, rows, run_everywhere
from pictures import noise, save_all, upright


def is_flipped(row):
    return row["image.transform"].diagonal()[:2] < 0


@pytest.mark.parametrize(("interpolation", "levels"), [("nearest", 0), ("bilinear", 1)])
def test_a_random_resized_crop_and_flips_show_what_the_transform_says(tmp_path, interpolation, levels):
    sizes = [(1, 1), (5, 200), (120, 90), (64, 64), (333, 500)]
    images = save_all(tmp_path / "images", {f"{size}.jpg": noise(*size) for size in sizes})
    ops = [
        {"op": "random_resized_crop", "size": [40, 56], "interpolation": interpolation},
        HORIZONTAL_FLIP | {"p": 0.5},
        VERTICAL_FLIP | {"p": 0.5},
    ]

    def reference(key, row):
        left, top, right, bottom = source_box(row)
        flips = [flip for flip, done in zip(ops[1:], is_flipped(row), strict=True) if done]
        chain = [crop(top, left, bottom - top, right - left), resize([40, 56], interpolation), *flips]
        return torchvision(upright(images / key), chain)

    delivered = rows(run_everywhere(pipeline(tmp_path, images, ops, LOCATED, batch_size=5, epochs=20)))
    assert_close(((key, row["image"], reference(key, row)) for key, row in delivered), levels)


def assert_same_distribution(boxes, references):
    def measures(boxes):
        left, top, right, bottom = np.array(boxes).T
        width, height = right - left, bottom - top
        return np.stack([left, top, right, width * height, width / height], 1)

    assert_alike(measures(boxes), measures(references))


@pytest.mark.parametrize(
    ("size", "parameters"),
    [
        ((75, 100), {}),
        ((90, 40), {"scale": [0.3, 0.9], "ratio": [0.25, 3.0]}),
        # Most tries fail on these two, which end in the central fallback.
        ((10, 121), {}),
        ((121, 10), {"scale": [0.9, 1.0]}),
    ],
)
def test_random_resized_crop_draws_as_torchvision_does(tmp_path, size, parameters):
    image = noise(*size)
    drawn = draw(tmp_path, image, {"op": "random_resized_crop", "size": 4} | parameters)
    torch.manual_seed(0)
    transform = v2.RandomResizedCrop(4, **parameters)
    theirs = (transform.get_params(image, transform.scale, transform.ratio) for _ in range(DRAWS))
    boxes = [(left, top, left + width, top + height) for top, left, height, width in theirs]
    assert_same_distribution([source_box(row) for row in drawn], boxes)


@pytest.mark.parametrize(
    "parameters",
    [
        {"size": [4, 5]},
        {"size": [6, 8], "padding": 2},
        {"size": [6, 8], "padding": [1, 3]},
        {"size": [6, 8], "padding": [1, 2, 3, 0]},
        {"size": [9, 5], "pad_if_needed": True},
        {"size": [10, 12], "padding": 1, "pad_if_needed": True},
    ],
    ids=str,
)
def test_random_crop_gives_the_same_pictures_as_torchvision_as_often(tmp_path, parameters):
    image = noise(6, 8)
    drawn = draw(tmp_path, image, {"op": "random_crop"} | parameters)
    box_of = {row["image"].tobytes(): source_box(row) for row in drawn}
    torch.manual_seed(0)
    transform = v2.RandomCrop(**parameters)
    theirs = [transform(image).tobytes() for _ in range(DRAWS)]
    assert set(theirs) == box_of.keys()
    assert_same_distribution([source_box(row) for row in drawn], [box_of[picture] for picture in theirs])


@pytest.mark.parametrize("p", [0, 0.2, 0.5])
def test_a_flip_happens_with_its_probability(tmp_path, p):
    share = np.mean([is_flipped(row)[0] for row in draw(tmp_path, noise(2, 2), HORIZONTAL_FLIP | {"p": p})])
    assert abs(share - p) <= 5 * (p * (1 - p) / DRAWS) ** 0.5
