"""The augmented workloads as DALI graphs. An `if` on a draw splits the batch.

Each has three variants, since which is fastest depends on the machine:

documented  DALI's own RandAugment, and one conditional for each optional step
merged      fewer and cheaper operators for the same job, under conditionals
neutral     as merged, but a sample that skips an optional step gets parameters that change nothing
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import nvidia.dali
from nvidia.dali.auto_aug import core, rand_augment

import workload as recipe
from workload import AREA, MAGNITUDE, MAGNITUDE_BINS, SIZE

# DALI has type stubs for only a part of what is used here.
dali: Any = nvidia.dali
auto_aug: Any = core
policy: Any = rand_augment
fn, types = dali.fn, dali.types

WARP = {"fill_value": 0, "interp_type": types.INTERP_LINEAR}

# torchvision's ranges, which are also DALI's but for the translation.
MAX_SHIFT = SIZE * 150 / 331
STRENGTH = MAGNITUDE / (MAGNITUDE_BINS - 1)


@dataclass(frozen=True)
class GraphOptions:
    """Where the work is done, and the keyword arguments of every decoder and every resize."""

    gpu: bool
    decoder: dict[str, object]
    resize: dict[str, object]

    def to_device(self, decoded: Any) -> Any:
        """Moves decoded images to the GPU, if the work is done there."""
        return decoded.gpu() if self.gpu else decoded


def chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def uniform(low: float, high: float) -> Any:
    return fn.random.uniform(range=[low, high])


def pick(table: list[Any], dtype: type = np.float32) -> Any:
    """A random row for each sample."""
    return fn.random.choice(types.Constant(np.array(table, dtype), device="cpu"))


def warp(images: Any) -> Any:
    """Any of RandAugment's five geometric operations."""
    matrices: list[list[list[float]]] = []
    for strength in (STRENGTH, -STRENGTH):
        shear, shift, angle = 0.3 * strength, int(MAX_SHIFT * strength), math.radians(30 * strength)
        cos, sin, centre = math.cos(angle), math.sin(angle), SIZE / 2
        matrices += [
            [[1, shear, 0], [0, 1, 0]],
            [[1, 0, 0], [shear, 1, 0]],
            [[1, 0, shift], [0, 1, 0]],
            [[1, 0, 0], [0, 1, shift]],
            [[cos, -sin, centre * (1 - cos + sin)], [sin, cos, centre * (1 - cos - sin)]],
        ]
    return fn.warp_affine(images, matrix=pick(matrices), **WARP)


def twist(images: Any) -> Any:
    """Brightness or saturation."""
    low, high = 1 - 0.9 * STRENGTH, 1 + 0.9 * STRENGTH
    factors = pick([[low, 1], [high, 1], [1, low], [1, high]])
    return fn.color_twist(images, brightness=factors[0], saturation=factors[1])


def solarize(images: Any) -> Any:
    """One look-up, where DALI's own is six arithmetic operators."""
    values = [value if value < 255 * (1 - STRENGTH) else 255 - value for value in range(256)]
    return fn.lookup_table(images, keys=list(range(256)), values=values, dtype=types.UINT8)


def merged_operation(images: Any) -> Any:
    """One of RandAugment's 14 operations, in 9 branches."""
    magnitude = {"magnitude_bin": auto_aug.signed_bin(MAGNITUDE), "num_magnitude_bins": MAGNITUDE_BINS}
    suite = {operation.name: partial(operation, **magnitude) for operation in policy.get_rand_augment_suite()}
    kept = ["contrast", "sharpness", "posterize", "equalize", "auto_contrast", "identity"]
    branches = [warp, twist, solarize, *(suite[name] for name in kept)]
    weights = [5, 2, 1, *(1 for _ in kept)]
    branch = fn.random.choice(len(branches), p=[weight / sum(weights) for weight in weights])
    return auto_aug.select(branches, branch, images)


def erase(images: Any, variant: str) -> Any:
    anchor, shape = fn.random_crop_generator(
        types.Constant(np.array([SIZE, SIZE], np.int64), device="cpu"),
        random_area=list(recipe.ERASE_AREA),
        random_aspect_ratio=list(recipe.ERASE_RATIO),
    )
    anchor, shape = fn.cast(anchor, dtype=types.FLOAT), fn.cast(shape, dtype=types.FLOAT)
    drawn = chance(recipe.ERASE_P)
    if variant == "neutral":
        images = fn.erase(images, anchor=anchor, shape=shape * drawn, axis_names="HW")
    elif drawn:
        images = fn.erase(images, anchor=anchor, shape=shape, axis_names="HW")
    return images


def randaugment(crops: Any, options: GraphOptions, variant: str) -> Any:
    mirror = fn.random.coin_flip(probability=0.5)
    if variant == "documented":
        images = fn.flip(fn.resize(crops, **options.resize), horizontal=mirror)
        images = policy.rand_augment(
            images, recipe.NUM_OPS, MAGNITUDE, MAGNITUDE_BINS, max_translate_abs=MAX_SHIFT, **WARP
        )
    else:
        images = fn.resize_crop_mirror(crops, mirror=mirror, **options.resize)
        for _ in range(recipe.NUM_OPS):
            images = merged_operation(images)
    return erase(images, variant)


def crops_of_union(encoded: Any, options: GraphOptions) -> list[Any]:
    """Decodes only the box around both crops."""
    shape = fn.peek_image_shape(encoded)
    crops = [fn.random_crop_generator(shape, random_area=list(AREA)) for _ in range(recipe.VIEWS)]
    boxes = [(anchor, anchor + size) for anchor, size in crops]
    corner = dali.math.min(*[start for start, _ in boxes])
    decoded = fn.decoders.image_slice(
        encoded,
        start=fn.cast(corner, dtype=types.INT32),
        end=fn.cast(dali.math.max(*[end for _, end in boxes]), dtype=types.INT32),
        axis_names="HW",
        **options.decoder,
    )
    images = options.to_device(decoded)
    origin = fn.cast(corner, dtype=types.FLOAT)
    return [
        fn.resize(images, roi_start=start - origin, roi_end=end - origin, **options.resize)
        for start, end in boxes
    ]


def recolour(images: Any, variant: str) -> Any:
    jitter, gray = chance(recipe.JITTER_P), chance(recipe.GRAYSCALE_P)
    hue = uniform(-360 * recipe.JITTER_HUE, 360 * recipe.JITTER_HUE)
    names = ("brightness", "contrast", "saturation")
    factors = {name: uniform(1 - recipe.JITTER, 1 + recipe.JITTER) for name in names}
    if variant == "documented":
        if jitter:
            images = fn.color_twist(images, hue=hue, **factors)
        if gray:
            images = fn.hsv(images, saturation=0.0)
        return images
    # Grey is a saturation of 0, so that one matrix does both steps.
    factors = {name: 1 + (factor - 1) * jitter for name, factor in factors.items()}
    factors["saturation"] = factors["saturation"] * (1 - gray)
    wanted = True if variant == "neutral" else jitter | gray
    if wanted:
        images = fn.color_twist(images, hue=hue * jitter, **factors)
    return images


def blur(images: Any, variant: str) -> Any:
    drawn, sigma = chance(recipe.BLUR_P), uniform(*recipe.BLUR_SIGMA)
    # Given no window, DALI ends it at three sigmas: at most 13 taps, with 99.7% of the weight.
    window = recipe.BLUR_KERNEL if variant == "documented" else None
    if variant == "neutral":
        # The smallest sigma changes no byte.
        images = fn.gaussian_blur(images, sigma=dali.math.max(sigma * drawn, recipe.BLUR_SIGMA[0]))
    elif drawn:
        images = fn.gaussian_blur(images, sigma=sigma, window_size=window)
    return images


def simclr(encoded: Any, options: GraphOptions, variant: str, region: str) -> list[Any]:
    """The views before their flip, from one decode of the `whole` picture or of the `union` of the crops."""
    if region == "union":
        crops = crops_of_union(encoded, options)
    else:
        images = options.to_device(fn.decoders.image(encoded, **options.decoder))
        crop = partial(fn.random_resized_crop, random_area=list(AREA), **options.resize)
        crops = [crop(images) for _ in range(recipe.VIEWS)]
    return [blur(recolour(crop, variant), variant) for crop in crops]
