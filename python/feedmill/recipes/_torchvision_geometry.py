"""torchvision's transforms that move pixels, and its policies."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import ops
from .._draws import Op
from ._building import among, between, unless, with_chance
from ._recipe import Recipe
from ._rules import NoEqualError, takes

# Pillow's filters by their numbers, which torchvision and timm take too.
PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}

# A factor that keeps a side which is whole from falling just short of that.
JUST_ONE = 1 + 1e-12


def is_v2(transform: object) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms.v2") for kind in type(transform).__mro__)


def for_type(values: Mapping[Any, Any], *names: str) -> Any:
    """The entry for the first of these classes, in a dict that v2 looks its inputs up in."""
    by_name = {getattr(key, "__name__", key): value for key, value in values.items()}
    return next((by_name[name] for name in (*names, "others") if name in by_name), None)


def filter_name(mode: Any, *allowed: str) -> Any:
    """The name of a filter, which is nearest, bilinear, bicubic or one of `allowed`."""
    value = getattr(mode, "value", mode)
    name = PILLOW_FILTERS.get(value, value)
    if name not in ("nearest", "bilinear", "bicubic", *allowed):
        raise NoEqualError(f"it has `interpolation={name!r}`", "use nearest, bilinear or bicubic")
    return name


def resizing(op: Op, transform: Any, recipe: Recipe, mode: Any = None) -> list[Op]:
    """Gives a resize the transform's filter, or `mode`."""
    name = filter_name(transform.interpolation if mode is None else mode, "lanczos", "nearest-exact")
    if name != "bilinear":
        op["interpolation"] = name.removesuffix("-exact")
    # On tensors, `nearest` is OpenCV's, and `nearest-exact` is Pillow's.
    if name == "nearest" and recipe.is_tensor:
        op["antialias"] = False
    elif name in ("bilinear", "bicubic") and not getattr(transform, "antialias", True):
        op["antialias"] = False
        if not recipe.is_tensor:
            recipe.unsure_resizes.append(op)
    return [op]


def _fill(transform: Any, recipe: Recipe, *, pads_masks: bool = True) -> Any:
    """The operator's `fill`. A v2 transform pads masks too."""
    fill = transform.fill
    if pads_masks and is_v2(transform):
        recipe.pads_masks((for_type(fill, "Mask") if isinstance(fill, dict) else fill) or 0)
    if isinstance(fill, dict):
        fill = for_type(fill, "Image", "Tensor")
    return unless(recipe.scaling.colour(0 if fill is None else fill), 0)


def _padding(transform: Any, recipe: Recipe) -> dict[str, Any]:
    if transform.padding_mode == "constant":
        return {"fill": _fill(transform, recipe)}
    return {"padding_mode": transform.padding_mode}


def _warping(transform: Any, recipe: Recipe, *, pads_masks: bool = True) -> dict[str, Any]:
    fill = _fill(transform, recipe, pads_masks=pads_masks)
    return {"interpolation": filter_name(transform.interpolation), "fill": fill}


def sides(size: int | Sequence[int]) -> int | list[int]:
    """A size as one number if it has one entry."""
    if isinstance(size, Sequence):
        return size[0] if len(size) == 1 else list(size)
    return size


@takes("torchvision", "Resize")
def _resize(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.size is None:
        op = ops.rescale(within=transform.max_size, factor=JUST_ONE, rounding="down")
    else:
        op = ops.resize(sides(transform.size), max_size=transform.max_size)
    return resizing(op, transform, recipe)


@takes("torchvision", "RandomResize")
def _random_resize(transform: Any, recipe: Recipe) -> list[Op]:
    return resizing(ops.resize(between([transform.min_size, transform.max_size - 1])), transform, recipe)


@takes("torchvision", "RandomShortestSize")
def _random_shortest_size(transform: Any, recipe: Recipe) -> list[Op]:
    op = ops.rescale(cover=among(transform.min_size), within=transform.max_size, rounding="down")
    return resizing(op, transform, recipe)


@takes("torchvision", "ScaleJitter")
def _scale_jitter(transform: Any, recipe: Recipe) -> list[Op]:
    # torchvision compares the first entry with the image's width.
    width, height = transform.target_size
    op = ops.rescale(within=[height, width], factor=between(transform.scale_range), rounding="down")
    return resizing(op, transform, recipe)


def resized_crop(transform: Any) -> Op:
    return ops.random_resized_crop(
        sides(transform.size), scale=sorted(transform.scale), ratio=sorted(transform.ratio)
    )


@takes("torchvision", "RandomResizedCrop")
def _random_resized_crop(transform: Any, recipe: Recipe) -> list[Op]:
    return resizing(resized_crop(transform), transform, recipe)


def center_crop(size: Sequence[int], recipe: Recipe, fill: Any = 0) -> list[Op]:
    """A central crop that pads a smaller image with `fill`, which after `Normalize` is not black."""
    colour = recipe.scaling.colour(fill)
    padding = [ops.pad_if_needed(size=sides(size), fill=colour)] if colour else []
    return [*padding, ops.center_crop(sides(size))]


@takes("torchvision", "CenterCrop")
def _center_crop(transform: Any, recipe: Recipe) -> list[Op]:
    # It seldom pads, so any other transform's fill comes first.
    if is_v2(transform):
        recipe.mask_keys["mask_fill"] = 0
    return center_crop(transform.size, recipe)


@takes("torchvision", "RandomCrop")
def _random_crop(transform: Any, recipe: Recipe) -> list[Op]:
    padding = transform.padding
    if padding and is_v2(transform):
        left, right, top, bottom = padding
        padding = [left, top, right, bottom]
    border = _padding(transform, recipe) if padding or transform.pad_if_needed else {}
    pad_if_needed = transform.pad_if_needed or None
    return [ops.random_crop(sides(transform.size), padding=padding, pad_if_needed=pad_if_needed, **border)]


@takes("torchvision", "Pad")
def _pad(transform: Any, recipe: Recipe) -> list[Op]:
    padding = transform.padding
    if min(padding if isinstance(padding, Sequence) else [padding]) < 0:
        raise NoEqualError(f"it has `padding={padding}`", "crop the image instead")
    return [ops.pad(padding, **_padding(transform, recipe))]


@takes("torchvision", "RandomZoomOut")
def _random_zoom_out(transform: Any, recipe: Recipe) -> list[Op]:
    op = ops.random_zoom_out(side_range=transform.side_range, fill=_fill(transform, recipe))
    return with_chance([op], transform.p)


@takes("torchvision", "RandomIoUCrop")
def _random_iou_crop(transform: Any, recipe: Recipe) -> list[Op]:
    names = ("min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio", "trials")
    options = [min(option, 1.0) for option in transform.options]
    return [
        ops.random_iou_crop(sampler_options=options, **{name: getattr(transform, name) for name in names})
    ]


@takes("torchvision", "RandomHorizontalFlip")
def _horizontal_flip(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.horizontal_flip(transform.p)]


@takes("torchvision", "RandomVerticalFlip")
def _vertical_flip(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.vertical_flip(transform.p)]


@takes("torchvision", "RandomRotation")
def _random_rotation(transform: Any, recipe: Recipe) -> list[Op]:
    angle = between(transform.degrees)
    expand = transform.expand or None
    return [ops.rotate(angle, expand=expand, center=transform.center, **_warping(transform, recipe))]


@takes("torchvision", "RandomAffine")
def _random_affine(transform: Any, recipe: Recipe) -> list[Op]:
    parts = {name: getattr(transform, name) for name in ("translate", "scale", "shear", "center")}
    return [ops.random_affine(transform.degrees, **parts, **_warping(transform, recipe))]


@takes("torchvision", "RandomPerspective")
def _random_perspective(transform: Any, recipe: Recipe) -> list[Op]:
    op = ops.random_perspective(distortion_scale=transform.distortion_scale, **_warping(transform, recipe))
    return with_chance([op], transform.p)


@takes("torchvision", "ElasticTransform")
def _elastic(transform: Any, recipe: Recipe) -> list[Op]:
    sigma, other = transform.sigma
    if sigma != other or sigma < 1:
        raise NoEqualError(f"it has `sigma={transform.sigma}`", "give one `sigma`, of 1 or more")
    # The noise is as likely to have either sign.
    along_x, along_y = map(abs, transform.alpha)
    return [ops.elastic(alpha=ops.per_axis(x=along_x, y=along_y), sigma=sigma, **_warping(transform, recipe))]


@takes("torchvision", "AugMix", needs_levels=True)
def _aug_mix(transform: Any, recipe: Recipe) -> list[Op]:
    given = {name: getattr(transform, name) for name in ("severity", "mixture_width", "alpha", "all_ops")}
    depth = transform.chain_depth if transform.chain_depth > 0 else None
    return [ops.aug_mix(chain_depth=depth, **given, **_warping(transform, recipe, pads_masks=False))]


@takes("torchvision", "RandAugment", needs_levels=True)
def _rand_augment(transform: Any, recipe: Recipe) -> list[Op]:
    strength = {name: getattr(transform, name) for name in ("num_ops", "magnitude", "num_magnitude_bins")}
    return [ops.rand_augment(**strength, **_warping(transform, recipe, pads_masks=False))]


@takes("torchvision", "TrivialAugmentWide", needs_levels=True)
def _trivial_augment(transform: Any, recipe: Recipe) -> list[Op]:
    warping = _warping(transform, recipe, pads_masks=False)
    return [ops.trivial_augment(num_magnitude_bins=transform.num_magnitude_bins, **warping)]


@takes("torchvision", "AutoAugment", needs_levels=True)
def _auto_augment(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.auto_augment(policy=transform.policy.value, **_warping(transform, recipe, pads_masks=False))]
