"""Boxes, keypoints and masks through every geometric operator."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.ops import box_iou
from torchvision.transforms.v2 import functional

from annotated import Coco, branches, op, random_coco
from driver import PIXELS, ROOT, rows, run, run_everywhere
from pictures import save_all

NEAREST = {"interpolation": "nearest"}
MIRROR, UPSIDE_DOWN = op("horizontal_flip", p=1), op("vertical_flip", p=1)
CORNERS = {
    "startpoints": [[0, 0], [600, 0], [600, 500], [0, 500]],
    "endpoints": [[12, 7], [560, 30], [590, 470], [3, 440]],
}
ALONE = {
    "resize": op("resize", size=[90, 70], **NEAREST),
    "enlarge": op("resize", size=150, **NEAREST),
    "crop": op("crop", top=11, left=23, height=250, width=61),
    "center_crop": op("center_crop", size=[71, 200]),
    "random_crop": op("random_crop", size=[60, 130], padding=5, pad_if_needed=True),
    "random_resized_crop": op("random_resized_crop", size=[66, 81], **NEAREST),
    "horizontal_flip": MIRROR,
    "vertical_flip": UPSIDE_DOWN,
    "pad": op("pad", padding=[3, 5, 7, 11], fill=[0, 0, 9]),
    "letterbox": op("letterbox", size=[100, 90], **NEAREST),
    "random_zoom_out": op("random_zoom_out", side_range=[1, 1.5], fill=[0, 0, 9]),
    "random_iou_crop": op("random_iou_crop"),
    "rotate": op("rotate", angle=33),
    "rotate_about": op("rotate", angle=-12, center=[20, 40]),
    "quarter_turn": op("rotate", angle=90, expand=True),
    "affine": op("affine", angle=10, translate=[7, -4], scale=1.2, shear=[12, -5]),
    "random_affine": op("random_affine", degrees=40, translate=[0.1, 0.1], scale=[0.7, 1.3], shear=10),
    "perspective": op("perspective", **CORNERS, **NEAREST),
    "random_perspective": op("random_perspective", **NEAREST),
    "pixel_jitter": op("pixel_jitter", radius=2),
}
# Each has at most one random operator, which is its first.
CHAINS = {name: [only] for name, only in ALONE.items()} | {
    "train": [ALONE["random_resized_crop"], MIRROR],
    "ssd": [ALONE["random_iou_crop"], ALONE["resize"], MIRROR, ALONE["pad"]],
    "both_flips": [MIRROR, UPSIDE_DOWN],
    "there_and_back": [ALONE["crop"], ALONE["pad"], ALONE["enlarge"], ALONE["resize"]],
    "warps": [ALONE["random_affine"], MIRROR, ALONE["perspective"], ALONE["rotate"], ALONE["center_crop"]],
}
# For these torchvision has no boxes to compare with.
FURTHER = {
    "fisheye": [op("fisheye", **NEAREST)],
    "lens_correction": [op("lens_correction", k1=0.3, k2=0.1, zoom=1.1, **NEAREST)],
    "barrel": [op("lens_correction", k1=-0.2, **NEAREST)],
    "expand": [op("rotate", angle=25, expand=True)],
    "rescale": [op("rescale", cover=[70, 110], **NEAREST)],
    "resize_to_budget": [op("resize_to_budget", max_pixels=6000, multiple_of=14, **NEAREST)],
    "fit_bucket": [op("fit_bucket", size=[64, 112], random_crop=True, **NEAREST)],
    "pad_if_needed": [op("pad_if_needed", size=150, align="random", fill=[0, 0, 9])],
    "warp_affine": [op("warp_affine", angle=20, scale=[0.9, 1.2], **NEAREST)],
    "rotate90": [op("rotate90", transpose=0.5)],
    "mask_crop": [op("mask_crop", size=[70, 80])],
    "elastic": [op("elastic", alpha=300, sigma=12, **NEAREST)],
    "grid_distortion": [op("grid_distortion", **NEAREST)],
    "filter_boxes": [op("filter_boxes")],
    "matrix": [op("affine", matrix=[[-1, 0.2, 90], [0.1, 0.9, 3]])],
}
BORDERS = {mode: [op("pad", padding=20, padding_mode=mode)] for mode in ("edge", "reflect", "symmetric")}
BORDERS["mirrored_elastic"] = [op("elastic", alpha=400, padding_mode="reflect", **NEAREST)]
BORDERS["mirrored_grid"] = [
    op("grid_distortion", limit=[0, 0.5], normalized=False, padding_mode="symmetric", **NEAREST)
]
BENDING = ("fisheye", "lens_correction", "elastic", "grid_distortion")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    sizes = [(97, 131), (120, 100), (84, 140), (100, 100), (132, 108), (75, 90)]
    return random_coco(tmp_path_factory.mktemp("made"), sizes, [5, 3, 8, 0, 1, 4])


@pytest.fixture(params=["made", "instances", "person_keypoints"])
def coco(request):
    if request.param == "made":
        return request.getfixturevalue("made")
    folder = request.getfixturevalue("data") / "coco"
    return Coco(folder / "images", folder / f"{request.param}.json")


def test_every_geometric_operator_has_a_chain():
    [line] = [line for line in (ROOT / "docs/operators.md").read_text().splitlines() if "- Geometry:" in line]
    used = {step["op"] for chain in (CHAINS | FURTHER).values() for step in chain}
    assert set(line.split("`")[1::2]) == used | {"pixelate"}


def calls(step, size, transform, shape):
    """torchvision's functions for an operator. `transform` and `shape` are those of it alone."""
    name, inverse = step["op"], np.linalg.inv(transform)
    left, top, right, bottom = (inverse @ [[0, shape[1]], [0, shape[0]], [1, 1]])[:2].T.ravel().round()
    window = {"top": int(top), "left": int(left), "height": int(bottom - top), "width": int(right - left)}
    if name in ("random_crop", "random_iou_crop", "random_zoom_out"):
        return [("crop", window)]
    if name == "random_resized_crop":
        return [("resized_crop", window | {"size": step["size"]})]
    if name in ("random_affine", "random_perspective"):
        coefficients = (inverse / inverse[2, 2]).ravel()[:8].tolist()
        return [("perspective", {"startpoints": None, "endpoints": None, "coefficients": coefficients})]
    if name == "letterbox":
        inner = [int(side * min(np.divide(shape, size)) + 0.5) for side in size]
        down, across = (int(margin) for margin in np.subtract(shape, inner))
        padding = [across // 2, down // 2, across - across // 2, down - down // 2]
        return [("resize", {"size": inner}), ("pad", {"padding": padding})]
    if name == "center_crop":
        return [(name, {"output_size": step["size"]})]
    given = {key: value for key, value in step.items() if key not in ("op", "p", "interpolation", "fill")}
    return [] if name == "pixel_jitter" else [(name, given)]


def corners(objects):
    boxes = np.reshape([entry["bbox"] for entry in objects], (-1, 4)).astype(float)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def torchvisions(size, objects, chain, transform, shape):
    """The boxes, labels and keypoints that are left. Torchvision itself neither drops nor swaps any."""
    boxes = tv_tensors.BoundingBoxes(corners(objects), format="XYXY", canvas_size=size)
    boxes, kept = functional.clamp_bounding_boxes(boxes), np.ones(len(objects), bool)
    given = np.array([np.reshape(entry.get("keypoints", [0, 0, 0]), (-1, 3)) for entry in objects], float)
    points, marks = tv_tensors.KeyPoints(given[..., :2], canvas_size=size), given[..., 2]
    order = swap = np.arange(marks.shape[1])
    swap = np.where(swap == 0, 0, np.where(swap % 2 == 1, swap + 1, swap - 1))
    for step in chain:
        for name, arguments in calls(step, boxes.canvas_size, transform, shape):
            if step["op"] == "random_iou_crop":
                centres = (boxes.numpy()[:, :2] + boxes.numpy()[:, 2:]) / 2
                centres -= [arguments["left"], arguments["top"]]
                kept &= ((centres > 0) & (centres < shape[::-1])).all(axis=1)
            boxes, points = (getattr(functional, name)(value, **arguments) for value in (boxes, points))
            if name.endswith("flip"):
                # torchvision takes a point in the last pixel to below 0.
                points = tv_tensors.wrap(points.clamp(min=0), like=points)
            kept &= (boxes.numpy()[:, 2:] > boxes.numpy()[:, :2] + 1e-4).all(axis=1)
            # A point on an edge is inside or outside by its last bit, which the two may round apart.
            places = points.numpy().round(6)
            marks = marks * ((places >= 0) & (places < points.canvas_size[::-1])).all(axis=-1)
            order = order[swap] if name.endswith("flip") else order
    keypoints = np.dstack([points.numpy() * (marks > 0)[..., None], marks])[:, order]
    labels = np.array([entry["category_id"] for entry in objects])
    return boxes.numpy()[kept], labels[kept], keypoints[kept]


def test_boxes_and_keypoints_are_torchvisions(coco, tmp_path):
    everything = coco.objects()
    has_points = any("keypoints" in entry for _, objects in everything.values() for entry in objects)
    chains = {name: [chain[0] | {"id": f"{name}-first"}, *chain[1:]] for name, chain in CHAINS.items()}
    ops, outputs = branches(chains, keypoints=has_points, transform=True, channels="gray")
    firsts = {name: f"{name}-first" if len(chain) > 1 else name for name, chain in CHAINS.items()}
    outputs |= {first: outputs[name] | {"from": first} for name, first in firsts.items()}
    worst, count = 0, 0
    for key, row in rows(run(coco.pipeline(tmp_path, ops, outputs))):
        size, objects = everything[key]
        for name, chain in CHAINS.items():
            if not objects:
                assert row[f"{name}.boxes"].shape == (0, 4)
                continue
            first = row[f"{firsts[name]}.transform"].astype(float), row[firsts[name]].shape[:2]
            boxes, labels, keypoints = torchvisions(size, objects, chain, *first)
            assert row[f"{name}.box_labels"].tolist() == labels.tolist(), (key, name)
            assert row[f"{name}.box_count"] == len(labels)
            for suffix, expected in [("boxes", boxes), ("keypoints", keypoints)][: 1 + has_points]:
                error = np.abs(row[f"{name}.{suffix}"] - expected).max(initial=0)
                assert error < 0.01, (key, name, suffix, row[f"{name}.{suffix}"], expected)
                worst = max(worst, error)
            count += len(labels)
    assert count > 300
    print(f"the worst of {count} objects is off by {worst} pixels")


def test_an_expanded_turn_keeps_boxes_on_the_pixels_where_torchvision_shifts_them(made, tmp_path):
    """Pillow centres the image on a canvas of whole pixels, and torchvision's boxes ignore that margin."""
    ops, outputs = branches({"turned": FURTHER["expand"]}, transform=True)
    for key, row in rows(run(made.pipeline(tmp_path, ops, outputs))):
        (height, width), objects = made.objects()[key]
        boxes = tv_tensors.BoundingBoxes(corners(objects), format="XYXY", canvas_size=(height, width))
        margin = (row["turned.transform"] @ [[0, width, 0, width], [0, 0, height, height], [1] * 4]).min(1)[
            :2
        ]
        expected = functional.rotate(boxes, 25, expand=True).numpy() + np.tile(margin, 2)
        assert np.abs(margin).max() < 1
        np.testing.assert_allclose(row["turned.boxes"], expected, atol=0.01)


def reference_masks(coco):
    """By key, pycocotools' mask and label of each object, and the classes that they paint."""
    api = pytest.importorskip("pycocotools.coco").COCO(coco.annotations)
    for key, (size, objects) in coco.objects().items():
        masks, classes = np.zeros((len(objects), *size), np.uint8), np.zeros(size, np.uint8)
        for mask, entry in zip(masks, objects, strict=True):
            mask[:] = api.annToMask(entry)
            classes[mask > 0] = entry["category_id"]
        yield key, (masks, classes)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_masks_are_pycocotools_before_any_operator(coco, tmp_path):
    expected = dict(reference_masks(coco))
    outputs = {kind: PIXELS | {"mask": kind} for kind in ("classes", "instances")}
    delivered = rows(run(coco.pipeline(tmp_path, outputs=outputs)))
    assert [key for key, _ in delivered] == list(expected)
    for key, row in delivered:
        assert np.array_equal(row["instances.mask"], expected[key][0]), key
        assert np.array_equal(row["classes.mask"], expected[key][1]), key


def assert_on_their_objects(row, name, objects):
    """For pixels as `write_coco` paints them, and an output `NAME-each` with the instances."""
    classes, bits, shown = row[name].transpose(2, 0, 1)
    assert np.array_equal(row[f"{name}.mask"], np.where(shown == 255, classes, 255)), name
    unseen = iter(enumerate(objects))
    for label, mask in zip(row[f"{name}-each.box_labels"], row[f"{name}-each.mask"], strict=True):
        fitting = (bit for bit, entry in unseen if entry["category_id"] == label)
        assert any(np.array_equal(mask, bits >> bit & 1) for bit in fitting), (name, label)


def with_masks(chains):
    ops, outputs = branches(chains, mask="classes", mask_fill=255)
    return ops, outputs | {f"{name}-each": PIXELS | {"from": name, "mask": "instances"} for name in chains}


def test_masks_stay_on_their_objects_on_every_route(made, tmp_path):
    chains = CHAINS | FURTHER | BORDERS
    for key, row in rows(run_everywhere(made.pipeline(tmp_path, *with_masks(chains)))):
        for name in chains:
            assert_on_their_objects(row, name, made.objects()[key][1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_masks_stay_on_their_objects(data, tmp_path):
    file = json.loads((data / "coco/instances.json").read_text())
    real, painted = Coco(data / "coco/images", data / "coco/instances.json"), {}
    for key, (masks, classes) in reference_masks(real):
        bits = sum((mask << bit for bit, mask in enumerate(masks[:8])), np.zeros_like(classes))
        painted[f"{key}.png"] = Image.fromarray(np.dstack([classes, bits, np.full_like(classes, 255)]))
    for image in file["images"]:
        image["file_name"] += ".png"
    coco = Coco(save_all(tmp_path / "images", painted), tmp_path / "instances.json")
    coco.annotations.write_text(json.dumps(file))
    ops, outputs = branches(CHAINS | FURTHER | BORDERS, mask="classes", mask_fill=255)
    each = ["horizontal_flip", "rotate_about", "letterbox"]
    outputs |= {f"{name}-each": PIXELS | {"from": name, "mask": "instances", "max_boxes": 3} for name in each}
    everything = coco.objects()
    for key, row in rows(run(coco.pipeline(tmp_path, ops, outputs))):
        for name in CHAINS | FURTHER | BORDERS:
            classes, _, shown = row[name].transpose(2, 0, 1)
            assert np.array_equal(row[f"{name}.mask"], np.where(shown == 255, classes, 255)), (key, name)
        for name in each:
            for suffix in ("box_labels", "mask"):
                row[f"{name}-each.{suffix}"] = row[f"{name}-each.{suffix}"][: row[f"{name}-each.box_count"]]
            assert_on_their_objects(row, name, everything[key][1][:8])


def test_boxes_hug_their_masks_where_torchvision_has_none(made, tmp_path):
    ops, outputs = branches(FURTHER, mask="instances", transform=True, min_visibility=1)
    checked = set()
    for _, row in rows(run(made.pipeline(tmp_path, ops, outputs))):
        for name, [step] in FURTHER.items():
            assert np.isnan(row[f"{name}.transform"]).all() == (step["op"] in BENDING)
            for box, mask in zip(row[f"{name}.boxes"], row[f"{name}.mask"], strict=True):
                y, x = np.nonzero(mask)
                # The mask is rounded to pixels before and after, and the fisheye doubles the first of those.
                np.testing.assert_allclose(box, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=2)
                checked.add(name)
    assert checked == set(FURTHER)


@pytest.mark.parametrize("name", ["fisheye", "lens_correction", "barrel"])
def test_keypoints_land_where_a_lens_shows_them(made, tmp_path, name):
    [step], count = FURTHER[name], 0
    terms = np.divide([1, step.get("k1", 0), step.get("k2", 0)], step.get("zoom", 1))
    terms = [0.5, 0.5, 0] if name == "fisheye" else terms
    for key, row in rows(run(made.pipeline(tmp_path, [step], {"image": {"keypoints": True}}))):
        size, objects = made.objects()[key]
        given = {entry["category_id"]: np.reshape(entry["keypoints"], (-1, 3)) for entry in objects}
        centre = np.array(size[::-1]) / 2
        for label, points in zip(row["image.box_labels"], row["image.keypoints"], strict=True):
            marked = points[:, 2] > 0
            away = points[marked, :2] - centre
            factor = np.polyval(terms[::-1], (away**2).sum(axis=1, keepdims=True) / (centre**2).sum())
            np.testing.assert_allclose(centre + away * factor, given[label][marked, :2], atol=0.01)
            count += marked.sum()
    assert count > 40


def test_pixelate_and_colours_leave_labels_alone(made, tmp_path):
    chain = [op("pixelate"), op("invert"), op("random_erasing"), op("box_blur", kernel_size=5)]
    ops, outputs = branches({"changed": chain}, mask="instances", keypoints=True, transform=True)
    outputs["plain"] = outputs["changed"] | {"from": "input"}
    for _, row in rows(run(made.pipeline(tmp_path, ops, outputs))):
        for suffix in ("boxes", "keypoints", "mask", "transform"):
            assert np.array_equal(row[f"changed.{suffix}"], row[f"plain.{suffix}"])


def test_random_iou_crop_keeps_to_its_constraints(made, tmp_path):
    limits = {"min_scale": 0.4, "max_scale": 0.8, "min_aspect_ratio": 0.8, "max_aspect_ratio": 1.5}
    options = {"loose": [0.1], "tight": [0.3], "whole": [1.0], "hopeless": [0.99]}
    chains = {name: [op("random_iou_crop", sampler_options=at, **limits)] for name, at in options.items()}
    everything, cropped = made.objects(), dict.fromkeys(options, 0)
    for key, row in rows(run(made.pipeline(tmp_path, *branches(chains, transform=True), epochs=15))):
        size, objects = everything[key]
        for name, [least] in options.items():
            shape, corner = np.array(row[name].shape[:2]), -row[f"{name}.transform"][:2, 2]
            if tuple(shape) == size:
                assert row[f"{name}.box_count"] == len(objects)
                continue
            cropped[name] += 1
            assert ((np.floor(np.multiply(size, 0.4)) <= shape) & (shape <= np.multiply(size, 0.8))).all()
            assert 0.8 <= shape[1] / shape[0] <= 1.5
            window, boxes = np.hstack([corner, corner + shape[::-1]]), corners(objects)
            assert (window >= 0).all()
            assert (window[2:] <= size[::-1]).all()
            centres = (boxes[:, :2] + boxes[:, 2:]) / 2
            inside = ((window[:2] < centres) & (centres < window[2:])).all(axis=1)
            assert row[f"{name}.box_count"] == inside.sum()
            assert box_iou(torch.tensor(boxes[inside]), torch.tensor(window[None])).max() >= least
    assert cropped["whole"] == cropped["hopeless"] == 0
    assert min(cropped["loose"], cropped["tight"]) > 40
