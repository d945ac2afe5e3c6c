"""Albumentations' transforms that move pixels. They resize and warp with OpenCV's filters."""

import itertools
from collections.abc import Sequence
from typing import Any

from .. import ops
from .._draws import Op
from ._building import among, between, either, unless
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes

# OpenCV's filters and borders by their numbers.
WARP_FILTERS = {0: "nearest", 1: "bilinear", 2: "bicubic"}
RESIZE_FILTERS = WARP_FILTERS | {4: "lanczos", 5: "bilinear"}
BORDERS = {1: "edge", 2: "symmetric", 4: "reflect"}
BORDER_CONSTANT = 0
INTER_NEAREST = 0

# A side that no image is held to.
ANY_SIDE = 65_535


def _filter(transform: Any, recipe: Recipe, filters: dict[int, str]) -> Any:
    if transform.interpolation not in filters:
        raise NoEqualError(
            f"it has `interpolation={transform.interpolation}`",
            "use `cv2.INTER_LINEAR`, `cv2.INTER_CUBIC` or `cv2.INTER_NEAREST`",
        )
    if transform.mask_interpolation != INTER_NEAREST:
        recipe.refuse_masks(
            f"it has `mask_interpolation={transform.mask_interpolation}`", "use `cv2.INTER_NEAREST`"
        )
    return unless(filters[transform.interpolation], "bilinear")


def _resizing(transform: Any, recipe: Recipe) -> dict[str, Any]:
    require(transform, area_for_downscale=None)
    return {"interpolation": _filter(transform, recipe, RESIZE_FILTERS), "antialias": False}


def _padding(transform: Any, recipe: Recipe) -> dict[str, Any]:
    mode = transform.border_mode
    if mode == BORDER_CONSTANT:
        recipe.pads_masks(transform.fill_mask or 0)
        return {"fill": unless(recipe.scaling.colour(transform.fill or 0), 0)}
    if mode not in BORDERS:
        raise NoEqualError(f"it has `border_mode={mode}`", "use a constant, replicated or reflected border")
    if recipe.has_objects and BORDERS[mode] != "edge":
        raise NoEqualError(
            f"its `border_mode={mode}` mirrors boxes and keypoints into the border",
            "use `cv2.BORDER_CONSTANT`",
        )
    return {"padding_mode": BORDERS[mode]}


@takes("albumentations", "Resize")
def _resize(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.resize([transform.height, transform.width], **_resizing(transform, recipe))]


def _max_size(transform: Any, free_side: int) -> Any:
    """`max_size`, which may be a list to draw from, or `max_size_hw` with `free_side` for a missing side."""
    size = transform.max_size
    if size is None:
        return [side or free_side for side in transform.max_size_hw]
    return among(size) if isinstance(size, Sequence) else size


@takes("albumentations", "LongestMaxSize")
def _longest_max_size(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.rescale(within=_max_size(transform, ANY_SIDE), **_resizing(transform, recipe))]


@takes("albumentations", "SmallestMaxSize")
def _smallest_max_size(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.rescale(cover=_max_size(transform, 1), **_resizing(transform, recipe))]


@takes("albumentations", "RandomScale")
def _random_scale(transform: Any, recipe: Recipe) -> list[Op]:
    factor = between(transform.scale_limit, plus=1)
    return [ops.rescale(factor=factor, rounding="down", **_resizing(transform, recipe))]


@takes("albumentations", "RandomResizedCrop")
def _random_resized_crop(transform: Any, recipe: Recipe) -> list[Op]:
    resizing = _resizing(transform, recipe)
    return [ops.random_resized_crop(transform.size, scale=transform.scale, ratio=transform.ratio, **resizing)]


def _padded_for_crop(transform: Any, recipe: Recipe, size: list[int]) -> list[Op]:
    if not transform.pad_if_needed:
        return []
    align = unless(transform.pad_position, "center")
    return [ops.pad_if_needed(size=size, align=align, **_padding(transform, recipe))]


@takes("albumentations", "RandomCrop")
def _random_crop(transform: Any, recipe: Recipe) -> list[Op]:
    size = [transform.height, transform.width]
    return [*_padded_for_crop(transform, recipe, size), ops.random_crop(size)]


@takes("albumentations", "CenterCrop")
def _center_crop(transform: Any, recipe: Recipe) -> list[Op]:
    size = [transform.height, transform.width]
    crop = ops.center_crop(size, rounding="down", pad_if_needed=False)
    return [*_padded_for_crop(transform, recipe, size), crop]


@takes("albumentations", "Crop")
def _crop(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.pad_if_needed:
        require(transform, pad_position="top_left")
    top, left, bottom, right = transform.y_min, transform.x_min, transform.y_max, transform.x_max
    crop = ops.crop(top, left, bottom - top, right - left, pad_if_needed=False)
    return [*_padded_for_crop(transform, recipe, [bottom, right]), crop]


@takes("albumentations", "CropNonEmptyMaskIfExists")
def _crop_non_empty_mask(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, ignore_channels=None)
    size = [transform.height, transform.width]
    return [ops.mask_crop(size, ignore=transform.ignore_values or None, centered=False)]


@takes("albumentations", "Pad")
def _pad(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.pad(transform.padding, **_padding(transform, recipe))]


@takes("albumentations", "PadIfNeeded")
def _pad_if_needed(transform: Any, recipe: Recipe) -> list[Op]:
    least = [transform.min_height or 1, transform.min_width or 1]
    steps = [transform.pad_height_divisor or 1, transform.pad_width_divisor or 1]
    sizes = {
        "size": least if steps == [1, 1] else unless(least, [1, 1]),
        "multiple_of": unless(steps, [1, 1]),
    }
    return [
        ops.pad_if_needed(**sizes, align=unless(transform.position, "center"), **_padding(transform, recipe))
    ]


@takes("albumentations", "HorizontalFlip")
def _horizontal_flip(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.horizontal_flip(1)]


@takes("albumentations", "VerticalFlip")
def _vertical_flip(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.vertical_flip(1)]


@takes("albumentations", "RandomRotate90")
def _random_rotate90(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.rotate90()]


@takes("albumentations", "Transpose")
def _transpose(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.rotate90(turns=0, transpose=1)]


@takes("albumentations", "D4", "SquareSymmetry")
def _square_symmetry(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.rotate90(transpose=0.5)]


def _sampling(transform: Any, recipe: Recipe) -> dict[str, Any]:
    return {"interpolation": _filter(transform, recipe, WARP_FILTERS), **_padding(transform, recipe)}


def _distorting(transform: Any, recipe: Recipe) -> dict[str, Any]:
    if recipe.has_objects:
        require(transform, border_mode=BORDER_CONSTANT)
    return _sampling(transform, recipe)


@takes("albumentations", "ElasticTransform")
def _elastic(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, approximate=False)
    op = ops.elastic(
        # Its noise goes as far as `alpha` to each side.
        alpha=2 * transform.alpha,
        sigma=transform.sigma,
        normal=transform.noise_distribution == "gaussian" or None,
        diagonal=transform.same_dxdy or None,
        **_distorting(transform, recipe),
    )
    return [op]


@takes("albumentations", "GridDistortion")
def _grid_distortion(transform: Any, recipe: Recipe) -> list[Op]:
    op = ops.grid_distortion(
        steps=transform.num_steps,
        limit=sorted(transform.distort_limit),
        normalized=unless(transform.normalized, True),
        **_distorting(transform, recipe),
    )
    return [op]


def _warping(transform: Any, recipe: Recipe) -> dict[str, Any]:
    if recipe.has_objects:
        require(transform, rotate_method="largest_box")
    return _sampling(transform, recipe)


@takes("albumentations", "Rotate")
def _rotate(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, crop_border=False)
    return [ops.warp_affine(angle=between(transform.limit), **_warping(transform, recipe))]


def _per_axis(ranges: Any) -> Any:
    """A draw for x and one for y, or `None` if both are 0."""
    return unless([between(ranges[axis]) for axis in "xy"], [0, 0]) if ranges else None


def _scale_ranges(ends: Sequence[float], is_balanced: bool) -> list[Sequence[float]]:
    """The equally likely ranges of one axis's scale. A balanced one shrinks as often as it enlarges."""
    if not is_balanced:
        return [ends]
    low, high = ends
    halves: list[Sequence[float]] = [half for half in ((low, 1), (1, high)) if half[0] < half[1]]
    return halves or [(1, 1)]


@takes("albumentations", "Affine", "ShiftScaleRotate")
def _affine(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, fit_output=False)
    parts = {
        "angle": unless(between(transform.rotate), 0),
        "shear": _per_axis(transform.shear),
        "translate": _per_axis(transform.translate_px),
        "translate_share": None if transform.translate_px else _per_axis(transform.translate_percent),
        **_warping(transform, recipe),
    }
    axes = "x" if transform.keep_ratio else "xy"
    ranges = [_scale_ranges(transform.scale[axis], transform.balanced_scale) for axis in axes]
    scales = [[between(ends) for ends in choice] for choice in itertools.product(*ranges)]
    return either([[ops.warp_affine(scale=unless(scale, [1] * len(axes)), **parts)] for scale in scales])
