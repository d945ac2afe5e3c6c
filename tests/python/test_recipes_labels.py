"""Masks and boxes under `transform=`, against the transform's own library."""

import json

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedmill
from pictures import save_all
from recipes import PICTURE, assert_alike, name_of, seed
from test_recipes_albumentations import GEOMETRY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MASK = np.random.default_rng(0).integers(10, 200, (PICTURE.height, PICTURE.width), dtype=np.uint8)
BOXES = [[2, 3, 11, 12], [10, 8, 30, 20], [25, 1, 33, 6], [16, 10, 18, 13]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives the batches of PICTURE, with MASK or else with BOXES, under a transform and an output's keys."""
    folder = tmp_path_factory.mktemp("labels")
    save_all(folder, {"images/0.png": PICTURE, "masks/0.png": Image.fromarray(MASK)})
    objects = [
        {"id": number, "image_id": 0, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}
        for number, (left, top, right, bottom) in enumerate(BOXES)
    ]
    image = {"id": 0, "file_name": "0.png", "width": PICTURE.width, "height": PICTURE.height}
    coco = {"images": [image], "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "coco.json").write_text(json.dumps(coco))

    def batches(transform, epochs=1, **keys):
        if "mask" in keys:
            source = {"kind": "folder", "masks": folder / "masks"}
        else:
            source = {"kind": "coco", "annotations": folder / "coco.json"}
        settings = {"batch_size": 1, "device": "cpu", "epochs": epochs, "outputs": {"image": keys}}
        return feedmill.Pipeline(source=source | {"path": folder / "images"}, transform=transform, **settings)

    return batches


@pytest.mark.parametrize("transform", [transform for transform, _ in GEOMETRY], ids=name_of)
def test_a_mask_is_albumentations(run, transform):
    own = next(run(transform, mask="classes"))["image.mask"].numpy()[0]
    seed(transform)
    results = (transform(image=np.array(PICTURE), mask=MASK)["mask"] for _ in range(500))
    assert any(np.array_equal(own, result) for result in results)


def test_a_mask_gets_torchvisions_fill_and_dtype(run):
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.Pad(2, fill={tv_tensors.Image: 30, tv_tensors.Mask: 7}),
            v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True),
        ]
    )
    batch = next(run(transform, mask="classes"))
    image, mask = transform(PICTURE, tv_tensors.Mask(MASK))
    assert np.allclose(batch["image"].numpy()[0], image)
    assert batch["image.mask"].dtype == "i64"
    assert np.array_equal(batch["image.mask"].numpy()[0], mask)


def test_two_fills_for_masks_are_refused_unless_the_output_has_one(run):
    transform = A.Compose([A.Pad(1, fill_mask=3), A.Rotate(p=0)])
    with pytest.raises(feedmill.SpecError, match=r"`Pad` with 3.*`Rotate` with 0"):
        run(transform, mask="classes")
    assert next(run(transform, mask="classes", mask_fill=9))["image.mask"].numpy()[0, 0, 0] == 9


def test_a_smooth_filter_for_masks_is_refused_only_with_masks(run):
    transform = A.Compose([A.Resize(8, 8)], mask_interpolation=1)
    assert next(run(transform))["image"].shape == (1, 3, 8, 8)
    with pytest.raises(feedmill.SpecError, match=r"`Resize`.*`mask_interpolation=1`"):
        run(transform, mask="classes")


LIMITS = [
    {},
    {"min_visibility": 0.6},
    {"min_visibility": 0.8},
    {"min_width": 3, "min_height": 6},
    {"min_width": 9, "min_height": 6, "check_each_transform": False},
    {"min_area": 45},
    {"max_accept_ratio": 1.55},
]


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_boxes_are_albumentations(run, limits):
    crops = A.Sequential([A.Crop(0, 0, 31, 23), A.Crop(0, 0, 29, 23)], p=1)
    steps = [A.HorizontalFlip(p=1), crops, A.Affine(0.9, rotate=(5, 5), shear=(3, 3), p=1), A.Resize(46, 56)]
    if "check_each_transform" in limits:
        # Albumentations then leaves boxes unclipped between transforms, which a warp would show.
        del steps[2]
    transform = A.Compose(steps, A.BboxParams("pascal_voc", **limits))
    expected = transform(image=np.array(PICTURE), bboxes=np.array(BOXES, float))["bboxes"]
    # The third box keeps over 0.6 in each crop, and under 0.6 in both together.
    assert (len(expected) == len(BOXES)) == (limits in LIMITS[:2])
    assert np.allclose(next(run(transform))["image.boxes"].numpy()[0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (A.Compose([A.HorizontalFlip()], A.BboxParams("coco")), "xywh"),
        (A.Compose([A.HorizontalFlip()], A.BboxParams("yolo")), "cxcywh_normalized"),
        (v2.ConvertBoundingBoxFormat("CXCYWH"), "cxcywh"),
        (v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYWH), "xywh"),
    ],
    ids=name_of,
)
def test_the_format_of_boxes_becomes_the_outputs(transform, name):
    assert feedmill.recipes.translate(transform).output_keys() == {"box_format": name}


def with_boxes(transform):
    boxes = tv_tensors.BoundingBoxes(
        BOXES, format="XYXY", canvas_size=PICTURE.size[::-1], dtype=torch.float32
    )
    return transform(PICTURE, boxes)


def test_small_boxes_are_dropped_as_by_torchvision(run):
    transform = v2.Compose(
        [v2.CenterCrop((18, 22)), v2.SanitizeBoundingBoxes(2, 10, labels_getter=None), v2.Resize(72)]
    )
    _, expected = with_boxes(transform)
    assert 0 < len(expected) < len(BOXES)
    assert np.allclose(next(run(transform))["image.boxes"].numpy()[0], expected)


def test_a_crop_by_overlap_draws_as_torchvision_does(run):
    crop = v2.RandomIoUCrop(min_scale=0.4, sampler_options=[0.0, 0.3, 1.0], trials=10)
    transform = v2.Compose([crop, v2.SanitizeBoundingBoxes(labels_getter=None)])
    own = [[*batch["image"].shape[2:], batch["image.boxes"].shape[1]] for batch in run(transform, 400)]
    seed()
    results = (with_boxes(transform) for _ in range(400))
    assert_alike(own, [[image.height, image.width, len(boxes)] for image, boxes in results])


def test_a_crop_around_the_masks_objects_draws_as_albumentations_does(run):
    # One class is left, which only a few pixels have.
    ignored = [int(value) for value in np.unique(MASK) if value != MASK[3, 20]]
    transform = A.Compose([A.HorizontalFlip(), A.CropNonEmptyMaskIfExists(6, 9, ignored)])
    own = [batch["image"].numpy()[0].mean((1, 2)) * 255 for batch in run(transform, 600, mask="classes")]
    seed(transform)
    results = (transform(image=np.array(PICTURE), mask=MASK)["image"] for _ in range(600))
    assert_alike(own, [result.mean((0, 1)) for result in results], slack=0.01)


def test_a_transform_that_changes_a_masks_shapes_is_refused_with_masks(run):
    with pytest.raises(feedmill.SpecError, match=r"`Morphological`.*changes masks"):
        run(A.Morphological(), mask="classes")


@pytest.mark.parametrize(
    "step",
    [
        A.D4(),
        A.CoarseDropout((1, 1), (20, 20), (22, 22), p=1),
        A.CoarseDropout((2, 2), (23, 23), (9, 9), p=1),
    ],
    ids=name_of,
)
def test_boxes_are_among_those_that_albumentations_draws(run, step):
    transform = A.Compose([step], A.BboxParams("pascal_voc", min_visibility=0.31))
    seed(transform)
    picture = np.array(PICTURE)
    # Albumentations cuts fractions off, after arithmetic that can leave a corner just short of its pixel.
    drawn = [transform(image=picture, bboxes=np.add(BOXES, 0.001))["bboxes"] for _ in range(2000)]
    for batch in run(transform, 10):
        own = batch["image.boxes"].numpy()[0]
        assert any(len(boxes) == len(own) and np.allclose(own, boxes, atol=0.01) for boxes in drawn), own
