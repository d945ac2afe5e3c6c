"""References from OpenCV, Albumentations and timm. Each takes a `Sample`, as those of references.py do."""

import math
import random
from unittest import mock

import albumentations
import cv2
import numpy as np
from albucore import multiply_add
from albumentations.augmentations.geometric import functional as geometric
from albumentations.augmentations.pixel import functional as pixel
from PIL import Image
from timm.data import auto_augment

from formulas import AnyOf

FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}


def resize(sample):
    """OpenCV's resize. A filter that overshoots runs in floats, clipped after each axis as in feedmill."""
    (height, width), name = sample.op["size"], sample.op["interpolation"]
    image = np.array(sample.image)
    if name in ("bicubic", "lanczos"):
        image = cv2.resize(np.float32(image), (width, len(image)), interpolation=FILTERS[name]).clip(0, 255)
    return cv2.resize(image, (width, height), interpolation=FILTERS[name]).clip(0, 255)


def rescale(sample):
    sides = np.array(sample.image.size[::-1])
    factor = min(max(sample.op["cover"] / sides), min(sample.op.get("within", math.inf) / sides))
    whole = np.floor if sample.op.get("rounding") == "down" else np.round
    height, width = whole(sides * (factor * sample.op.get("factor", 1))).clip(1).astype(int)
    return sample.image.resize((width, height), Image.Resampling.BILINEAR)


def resize_to_budget(sample):
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    budget = (sample.op[name] for name in ("multiple_of", "min_pixels", "max_pixels"))
    height, width = smart_resize(sample.image.height, sample.image.width, *budget)
    return sample.image.resize((width, height), Image.Resampling.BILINEAR)


def pad_if_needed(sample):
    transform = albumentations.PadIfNeeded(
        *sample.op.get("size", [None, None]),
        *sample.op.get("multiple_of", [None, None]),
        position=sample.op.get("align", "center"),
        border_mode=BORDERS[sample.op.get("padding_mode", "constant")],
    )
    return transform(image=np.array(sample.image))["image"]


def warp_affine(sample):
    """Albumentations' matrix under OpenCV's warp, also with the result moved by a tie's width."""
    op, image = sample.op, np.array(sample.image)
    translate, shear, scale = (
        dict(zip("xy", pair, strict=True))
        for pair in (op["translate"], np.negative(op.get("shear", [0, 0])), op.get("scale", [1, 1]))
    )
    centre = geometric.center(image.shape)
    matrix = geometric.create_affine_transformation_matrix(
        translate, shear, scale, op.get("angle", 0), centre
    )
    how = {"flags": FILTERS[op.get("interpolation", "bilinear")], "borderMode": BORDERS[op["padding_mode"]]}
    if op["padding_mode"] in ("reflect", "symmetric"):
        # OpenCV's cubic goes wrong beyond the first mirror image, so NumPy pads.
        margin = max(sample.image.size) + 10
        image = np.pad(image, [(margin, margin), (margin, margin), (0, 0)], op["padding_mode"])
        matrix = matrix @ [[1, 0, -margin], [0, 1, -margin], [0, 0, 1]]
    nudges = [[[0, 0, x], [0, 0, y]] for x in (0, -1 / 4096, 1 / 4096) for y in (0, -1 / 4096, 1 / 4096)]
    return AnyOf(
        cv2.warpAffine(image, matrix[:2] + nudge, sample.image.size, borderValue=op.get("fill", 0), **how)
        for nudge in nudges
    )


def shift_hsv(sample):
    """OpenCV takes a picture of very few pixels for a scalar, so this works on a tiled one."""
    image = np.array(sample.image)
    shifts = (sample.op[name] for name in ("hue", "saturation", "value"))
    return pixel.shift_hsv(np.tile(image, (5, 5, 1)), *shifts)[: image.shape[0], : image.shape[1]]


def scale_levels(sample):
    return multiply_add(np.array(sample.image), float(sample.op["multiplier"]), sample.op["offset"])


def equalize(sample):
    return np.dstack([cv2.equalizeHist(np.array(band)) for band in sample.image.split()])


def _both_directions(changes, image):
    for change in changes:
        for draw in (0.25, 0.75):
            with mock.patch.object(random, "random", return_value=draw):
                yield change(image)


def timm_change(sample):
    name = sample.op["change"].title().replace("_", "")
    change = auto_augment.AugmentOp(name, prob=1, magnitude=sample.op["magnitude"])
    return sample.nearest(_both_directions([change], sample.image))


def timm_rand_augment(sample):
    """For one change that is always made, with `bilinear`."""
    settings = {"interpolation": Image.Resampling.BILINEAR}
    changes = auto_augment.rand_augment_ops(sample.op["magnitude"], prob=1, hparams=settings)
    return sample.nearest(_both_directions(changes, sample.image))
