"""References from OpenCV, Albumentations and other libraries. Each takes a `Sample`, as in references.py."""

import io
import itertools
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
from torchvision.transforms import InterpolationMode, v2

from formulas import AnyOf
from pictures import encode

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


ELEMENTS = {"rectangle": cv2.MORPH_RECT, "ellipse": cv2.MORPH_ELLIPSE, "cross": cv2.MORPH_CROSS}


def clahe(sample):
    image, limit = np.array(sample.image), sample.op.get("clip_limit", 4)
    tiles = np.broadcast_to(sample.op.get("tiles", 8), 2)[::-1].tolist()
    if sample.op.get("per_band"):
        return np.dstack([pixel.clahe(channel, limit, tiles) for channel in cv2.split(image)])
    return pixel.clahe(image, limit, tiles)


def jpeg_compression(sample):
    if sample.op.get("bgr"):
        return pixel.image_compression(np.array(sample.image), sample.op["quality"], ".jpg")
    return Image.open(io.BytesIO(encode(sample.image, "JPEG", quality=sample.op["quality"])))


def median_blur(sample):
    return cv2.medianBlur(np.array(sample.image), sample.op["kernel_size"])


def morphology(sample):
    size = np.broadcast_to(sample.op["kernel_size"], 2).tolist()
    element = cv2.getStructuringElement(ELEMENTS[sample.op.get("element", "rectangle")], size)
    return getattr(cv2, sample.op["op"])(np.array(sample.image), element)


def linear_filter(sample):
    """In floats, and not rounded."""
    image = np.array(sample.image, np.float32)
    filtered = cv2.filter2D(image, -1, np.float32(sample.op["weights"]), delta=sample.op.get("offset", 0))
    return (image + sample.op.get("amount", 1) * (filtered - image)).clip(0, 255)


def channel_shuffle(sample):
    return sample.nearest(np.array(sample.image)[..., order] for order in itertools.permutations(range(3)))


def rotate90(sample):
    image = np.array(sample.image)
    return np.rot90(image.swapaxes(0, 1) if sample.op.get("transpose") else image, sample.op["turns"])


def even_grid(sample):
    """Albumentations' grid in which every cell has the same factor."""
    image, steps = np.array(sample.image), sample.op["steps"]
    factors = [1 + sample.op["limit"][0]] * (steps + 1)
    x, y = geometric.generate_grid(image.shape[:2], factors, factors, steps)
    border = BORDERS[sample.op.get("padding_mode", "constant")]
    return geometric.remap(image, x, y, FILTERS[sample.op["interpolation"]], border, sample.op.get("fill", 0))


def aug_mix(sample):
    """For one copy with one change: the nearest blend of the image with any of torchvision's changes."""
    policy, image = v2.AugMix(), np.array(sample.image, float)
    blends = []
    for name, (magnitudes, is_signed) in policy._AUGMENTATION_SPACE.items():
        strengths = magnitudes(10, sample.image.height, sample.image.width)
        strengths = [0] if strengths is None else strengths[: sample.op["severity"]].tolist()
        for strength in strengths + [-strength for strength in strengths if is_signed]:
            # Pillow refuses to keep no bits.
            given = v2.functional.to_image(sample.image) if name == "Posterize" else sample.image
            changed = policy._apply_image_or_video_transform(
                given, name, strength, InterpolationMode.NEAREST, policy._fill
            )
            step = np.array(changed.permute(1, 2, 0).numpy() if name == "Posterize" else changed) - image
            # The least weight with which no level falls short by more than rounding.
            weights = ((sample.picture - image) * np.sign(step) - 0.5) / np.maximum(np.abs(step), 1)
            blends.append(image + weights.max().clip(0, 1) * step)
    return sample.nearest(blends)
