"""What the augmenting operators draw, and how often, against torchvision. The CPU alone runs these."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import candidates
from branches import op, parameters_of, torchvision
from cases import JITTER, STEPS
from compare import source_box
from draws import DRAWS, assert_alike, draw
from pictures import noise, scene


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "operator",
    [
        op("rand_augment"),
        op("rand_augment", num_ops=1, magnitude=3, num_magnitude_bins=9),
        op("trivial_augment"),
        *(op("auto_augment", policy=policy) for policy in ("imagenet", "cifar10", "svhn")),
        op("one_of", ops=STEPS, weights=[1, 0, 3]),
        op("sequence", ops=STEPS, shuffle=True),
        JITTER,
    ],
    ids=lambda operator: operator.get("policy", operator["op"]),
)
def test_each_outcome_is_torchvisions_and_comes_with_its_chance(tmp_path, operator):
    image = scene(35, 41).point(lambda level: 20 + level * 0.8)
    chances = getattr(candidates, operator["op"])(image, **parameters_of(operator))
    counts = Counter(row["image"].tobytes() for row in draw(tmp_path, image, operator))
    assert sum(count for picture, count in counts.items() if picture not in chances) == 0
    # Pearson's statistic, within five of its standard deviations and a little for its skew.
    statistic = sum((counts[picture] - DRAWS * p) ** 2 / (DRAWS * p) for picture, p in chances.items())
    variance = 2 * len(chances) + sum(1 / (DRAWS * p) for p in chances.values())
    assert statistic < len(chances) + 5 * variance**0.5 + 10


def theirs(transform, *inputs):
    return [transform.make_params(list(inputs)) for _ in range(DRAWS)]


@pytest.mark.parametrize(
    "parameters",
    [
        {"degrees": 40, "translate": [0.3, 0.1]},
        {"degrees": [10, 20], "scale": [0.5, 2], "shear": 15},
        {"degrees": 0, "shear": [-5, 20, 10, 30], "center": [2, 3]},
    ],
    ids=str,
)
def test_random_affine_draws_as_torchvision_does(tmp_path, parameters):
    image, points = noise(20, 30), np.array([[0, 0, 1], [30, 0, 1], [0, 20, 1]])
    drawn = draw(tmp_path, image, op("random_affine", **parameters))
    ours = [(points @ row["image.transform"].T)[:, :2] for row in drawn]
    keypoints = tv_tensors.KeyPoints(points[:, :2].astype(float), canvas_size=(20, 30))
    transform = v2.RandomAffine(**parameters)
    assert_alike(np.round(ours, 3), np.round([transform(keypoints).numpy() for _ in range(DRAWS)], 3))


def test_random_perspective_draws_as_torchvision_does(tmp_path):
    image, corners = noise(21, 30), np.array([[0, 29, 29, 0], [0, 0, 20, 20], [1, 1, 1, 1]])

    def ends(matrices):
        moved = np.array(matrices) @ corners
        return (moved[:, :2] / moved[:, 2:]).round(1)

    drawn = draw(tmp_path, image, op("random_perspective", distortion_scale=0.6))
    backs = [np.reshape([*it["coefficients"], 1], (3, 3)) for it in theirs(v2.RandomPerspective(0.6), image)]
    assert_alike(ends([row["image.transform"] for row in drawn]), ends(np.linalg.inv(backs)))


def test_random_zoom_out_draws_as_torchvision_does(tmp_path):
    image = noise(9, 14)
    boxes = [source_box(row) for row in draw(tmp_path, image, op("random_zoom_out"), batch_size=1)]
    paddings = np.array(boxes) * [-1, -1, 1, 1] - [0, 0, 14, 9]
    assert_alike(paddings, [it["padding"] for it in theirs(v2.RandomZoomOut(), image)])


def test_random_iou_crop_draws_as_torchvision_does(tmp_path):
    image, boxes, options = noise(30, 40), [[5, 4, 25, 22], [28, 15, 9, 12]], [0.0, 0.3, 0.5, 1.0]
    files = [{"id": at, "file_name": f"{at}.bmp", "width": 40, "height": 30} for at in range(30)]
    objects = [{"id": at, "image_id": at // 2, "category_id": 1, "bbox": boxes[at % 2]} for at in range(60)]
    coco = tmp_path / "coco.json"
    coco.write_text(
        json.dumps({"images": files, "annotations": objects, "categories": [{"id": 1, "name": "a"}]})
    )
    source = {"kind": "coco", "annotations": str(coco)}
    drawn = draw(tmp_path, image, op("random_iou_crop", sampler_options=options), batch_size=1, source=source)

    def box(left=0, top=0, width=40, height=30, is_within_crop_area=(True, True)):
        return left, top, left + width, top + height, int(sum(is_within_crop_area))

    labels = tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size=(30, 40))
    transform = v2.RandomIoUCrop(sampler_options=options)
    assert_alike(
        [(*source_box(row), row["image.box_count"]) for row in drawn],
        [box(**transform.make_params([image, labels])) for _ in range(DRAWS // 4)],
    )


@pytest.mark.parametrize("parameters", [{}, {"scale": [0.4, 0.9], "ratio": [0.5, 4.0]}], ids=str)
def test_random_erasing_draws_as_torchvision_does(tmp_path, parameters):
    image, transform = Image.new("RGB", (31, 20), "white"), v2.RandomErasing(p=1, **parameters)

    def erased(picture):
        return Image.fromarray(~np.asarray(picture)).getbbox() or (0, 0, 0, 0)

    ours = [erased(row["image"]) for row in draw(tmp_path, image, op("random_erasing", **parameters))]
    assert_alike(ours, [erased(transform(image)) for _ in range(DRAWS)])


def test_color_jitter_draws_as_torchvision_does(tmp_path):
    image, parameters = (
        noise(1, 3),
        {"brightness": 1.2, "contrast": [0.5, 0.9], "saturation": 0.4, "hue": 0.1},
    )
    drawn, transform = draw(tmp_path, image, op("color_jitter", **parameters)), v2.ColorJitter(**parameters)
    assert_alike([row["image"] for row in drawn], [np.asarray(transform(image)) for _ in range(DRAWS)])


def test_an_operator_within_another_keeps_its_own_probability(tmp_path):
    image, inner = noise(2, 2), op("invert", p=0.5)
    drawn = draw(tmp_path, image, op("sequence", ops=[inner], p=0.4))
    share = np.mean([(row["image"] == torchvision(image, [inner])).all() for row in drawn])
    assert abs(share - 0.2) < 5 * (0.2 * 0.8 / DRAWS) ** 0.5
