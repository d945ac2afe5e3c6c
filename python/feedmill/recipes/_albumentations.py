"""Albumentations' containers and conversions. The recipe applies each transform's own `p`."""

from dataclasses import replace
from typing import Any

from .. import ops
from .._draws import Op
from ._building import as_one, either, unless
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes

BOX_FORMATS = {"pascal_voc": None, "coco": "xywh", "yolo": "cxcywh_normalized"}

# The operators of this library's rules that can change the size of a box.
CHANGES_BOXES = (
    "resize",
    "rescale",
    "random_resized_crop",
    "crop",
    "center_crop",
    "random_crop",
    "warp_affine",
    "mask_crop",
    "rotate90",
    "elastic",
    "grid_distortion",
    "coarse_dropout",
)


def _box_format(params: Any) -> str | None:
    name = getattr(params.format, "value", params.format)
    if name not in BOX_FORMATS:
        raise NoEqualError(f"its `bbox_params` have `format={name!r}`", f"use one of {list(BOX_FORMATS)}")
    return BOX_FORMATS[name]


def _box_filter(params: Any) -> list[Op]:
    """The operator for the limits of a `BboxParams`, if it has any."""
    op = ops.filter_boxes(
        min_size=unless([params.min_height, params.min_width], [0, 0]),
        min_area=unless(params.min_area, 0),
        min_visibility=unless(params.min_visibility, 0),
        max_aspect_ratio=params.max_accept_ratio,
    )
    return [op] if len(op) > 1 else []


def _changes_boxes(steps: list[Op]) -> bool:
    return any(op["op"] in CHANGES_BOXES or _changes_boxes(op.get("ops", [])) for op in steps)


def _checked_children(transform: Any, recipe: Recipe) -> list[list[Op]]:
    """The operators of each transform in a container, with the check of the boxes that follows it.

    A check is left out where it would find the boxes as the check before it left them.
    """
    children = [recipe.translate(child) for child in transform.transforms]
    boxes = transform.processors.get("bboxes")
    if boxes and boxes.params.check_each_transform:
        is_ordered = not hasattr(transform, "replace")
        for index, steps in enumerate(children):
            if index == 0 or not is_ordered or _changes_boxes(steps):
                steps += _box_filter(boxes.params)
    return children


@takes("albumentations", "Compose")
def _compose(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.additional_targets:
        raise NoEqualError(
            "it has `additional_targets`",
            "give each image a branch of `ops`, and join their draws with `draws`",
        )
    if boxes := transform.processors.get("bboxes"):
        recipe.set_box_format(_box_format(boxes.params))
        recipe.has_boxes = True
        recipe.min_box_area = boxes.params.min_area
        recipe.box_label_keys = list(boxes.params.label_fields or ())
    if keypoints := transform.processors.get("keypoints"):
        require(keypoints.params, format="xy")
    recipe.has_objects |= bool(transform.processors)
    steps = _sequential(transform, recipe)
    # Only the outermost `Compose` checks the boxes at its end.
    if boxes and transform.main_compose and not boxes.params.check_each_transform:
        steps += _box_filter(boxes.params)
    return steps


@takes("albumentations", "Sequential")
def _sequential(transform: Any, recipe: Recipe) -> list[Op]:
    return [op for steps in _checked_children(transform, recipe) for op in steps]


@takes("albumentations", "OneOf")
def _one_of(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        options = [recipe.translate(option, is_forced=True) for option in transform.transforms]
    return either(options, transform.transforms_ps)


@takes("albumentations", "OneOrOther")
def _one_or_other(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        options = [recipe.translate(transform.transforms[end], is_forced=True) for end in (0, -1)]
    return either(options, [transform.p, 1 - transform.p])


def _some(transform: Any, recipe: Recipe, shuffle: bool | None) -> list[Op]:
    with recipe.at_random():
        options = _checked_children(transform, recipe)
    # An option that does nothing still takes a turn.
    parts = [as_one(steps or [ops.invert(p=0)]) for steps in options]
    return (
        [ops.some_of(parts, transform.n, replace=transform.replace or None, shuffle=shuffle)] if parts else []
    )


@takes("albumentations", "SomeOf")
def _some_of(transform: Any, recipe: Recipe) -> list[Op]:
    return _some(transform, recipe, shuffle=None)


@takes("albumentations", "RandomOrder")
def _random_order(transform: Any, recipe: Recipe) -> list[Op]:
    return _some(transform, recipe, shuffle=True)


@takes("albumentations", "NoOp")
def _no_op(transform: Any, recipe: Recipe) -> list[Op]:
    return []


@takes("albumentations", "Normalize")
def _normalize(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, normalization="standard")
    scaling = recipe.scaling.normalised(transform.mean, transform.std, transform.max_pixel_value)
    recipe.convert(scaling, dtype=None)
    return []


@takes("albumentations", "ToFloat")
def _to_float(transform: Any, recipe: Recipe) -> list[Op]:
    if not recipe.scaling.is_float:
        scaling = recipe.scaling.normalised(0, 1, transform.max_value or 255)
        recipe.convert(replace(scaling, is_of_white=transform.max_value is None), dtype=None)
    return []


@takes("albumentations", "ToTensorV2")
def _to_tensor(transform: Any, recipe: Recipe) -> list[Op]:
    recipe.convert(dtype=recipe.key("dtype") if recipe.scaling.is_float else "u8")
    recipe.is_tensor = True
    return []
