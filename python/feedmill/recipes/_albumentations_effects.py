"""Albumentations' transforms that filter, compress, equalize by tiles or paint over the image."""

from typing import Any

from .. import ops
from .._draws import Op
from ._albumentations_colour import blur_lengths
from ._building import between, unless
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes
from ._torchvision_colour import need_three_channels


@takes("albumentations", "CLAHE", needs_levels=True)
def _clahe(transform: Any, recipe: Recipe) -> list[Op]:
    columns, rows = transform.tile_grid_size
    per_band = recipe.key("channels") == "gray" or None
    return [ops.clahe(clip_limit=between(transform.clip_limit), tiles=[rows, columns], per_band=per_band)]


@takes("albumentations", "ImageCompression", needs_levels=True)
def _image_compression(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, compression_type="jpeg")
    return [ops.jpeg_compression(between(transform.quality_range), bgr=True)]


@takes("albumentations", "MedianBlur", needs_levels=True)
def _median_blur(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.median_blur(blur_lengths(transform))]


@takes("albumentations", "Morphological", needs_levels=True)
def _morphological(transform: Any, recipe: Recipe) -> list[Op]:
    advice = "use `ops.erode` or `ops.dilate`, which change only the image"
    if recipe.has_boxes:
        raise NoEqualError("it changes boxes too", advice)
    recipe.refuse_masks("it changes masks too", advice)
    operator = ops.dilate if transform.operation == "dilation" else ops.erode
    width, height = transform.scale
    return [operator(ops.per_axis(x=width, y=height), element="ellipse")]


@takes("albumentations", "Sharpen", needs_levels=True)
def _sharpen(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, method="kernel")
    weights = [-1, -1, -1, -1, between(transform.lightness, plus=8), -1, -1, -1, -1]
    return [ops.filter(weights, amount=between(transform.alpha))]


@takes("albumentations", "Emboss", needs_levels=True)
def _emboss(transform: Any, recipe: Recipe) -> list[Op]:
    op = ops.filter(
        [-1, 0, 0, 0, 1, 0, 0, 0, 1],
        amount=between(transform.alpha),
        varied_weights=[-1, -1, 0, -1, 0, 1, 0, 1, 1],
        variation=between(transform.strength),
    )
    return [op]


@takes("albumentations", "ShotNoise", needs_levels=True)
def _shot_noise(transform: Any, recipe: Recipe) -> list[Op]:
    need_three_channels(recipe)
    return [ops.shot_noise(between(transform.scale_range))]


def _dropout_paint(transform: Any, recipe: Recipe) -> dict[str, Any]:
    if not isinstance(transform.fill, str):
        return {"value": unless(recipe.scaling.colour(transform.fill), 0)}
    if transform.fill not in ("random", "random_uniform"):
        raise NoEqualError(f"it has `fill={transform.fill!r}`", 'use a colour, "random" or "random_uniform"')
    if not recipe.scaling.shows_colours:
        raise NoEqualError(f"it has `fill={transform.fill!r}` after `Normalize`", "move it before that")
    need_three_channels(recipe)
    return {"value": "random", "per_pixel": unless(transform.fill == "random", True)}


@takes("albumentations", "CoarseDropout")
def _coarse_dropout(transform: Any, recipe: Recipe) -> list[Op]:
    if recipe.min_box_area:
        raise NoEqualError(
            "it compares what it leaves of a box with the `min_area` of `bbox_params`", "use `min_visibility`"
        )
    if transform.fill_mask is not None:
        recipe.pads_masks(transform.fill_mask)
    op = ops.coarse_dropout(
        holes=transform.num_holes_range,
        height=transform.hole_height_range,
        width=transform.hole_width_range,
        # The height decides for both.
        in_pixels=transform.hole_height_range[1] >= 1 or None,
        hide_masks=transform.fill_mask is not None or None,
        hide_objects=recipe.has_objects or None,
        **_dropout_paint(transform, recipe),
    )
    return [op]
