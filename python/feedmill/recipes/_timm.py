"""timm's crops, policies, erasing and mixing."""

import math
import re
from typing import Any

from .. import ops
from .._draws import Op
from ._building import as_one, between, either, unless, with_chance
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes
from ._torchvision import to_bytes, to_dtype
from ._torchvision_colour import erasing_noise
from ._torchvision_geometry import center_crop, filter_name, resized_crop, resizing, sides

# The changes that `timm_rand_augment` draws from, and all that `timm_change` has.
DRAWN_CHANGES = (
    *("auto_contrast", "equalize", "invert", "rotate", "posterize", "solarize", "solarize_add", "color"),
    *("contrast", "brightness", "sharpness", "shear_x", "shear_y", "translate_x_rel", "translate_y_rel"),
)
CHANGES = (*DRAWN_CHANGES, "posterize_original", "desaturate")
# The changes that have a second form, whose name ends in `Increasing`.
TWO_FORMS = ("posterize", "solarize", "color", "contrast", "brightness", "sharpness")


def _with_any_filter(op: Op, transform: Any, recipe: Recipe) -> list[Op]:
    """A resize with the transform's filter, or with a draw from its filters."""
    modes = transform.interpolation
    modes = modes if isinstance(modes, list | tuple) else [modes]
    return either([resizing(dict(op), transform, recipe, mode) for mode in modes])


@takes("timm", "RandomResizedCropAndInterpolation")
def _random_resized_crop(transform: Any, recipe: Recipe) -> list[Op]:
    return _with_any_filter(resized_crop(transform), transform, recipe)


@takes("timm", "ResizeKeepRatio")
def _resize_keep_ratio(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, random_scale_prob=0, random_aspect_prob=0)
    if transform.longest not in (0, 1):
        raise NoEqualError(f"it has `longest={transform.longest}`", "use 0 or 1")
    size = sides(transform.size)
    op = ops.rescale(within=size) if transform.longest else ops.rescale(cover=size)
    return _with_any_filter(op, transform, recipe)


@takes("timm", "CenterCropOrPad")
def _center_crop_or_pad(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.padding_mode == "constant":
        return center_crop(transform.size, recipe, transform.fill)
    size = sides(transform.size)
    return [ops.pad_if_needed(size=size, padding_mode=transform.padding_mode), ops.center_crop(size)]


@takes("timm", "ToTensor")
def _to_tensor(transform: Any, recipe: Recipe) -> list[Op]:
    to_bytes(transform, recipe)
    to_dtype(recipe, transform.dtype, scales=False)
    return []


def _change_filter(modes: Any) -> Any:
    """A change's filter, or `None` for timm's draw of one."""
    names = sorted(map(filter_name, modes if isinstance(modes, list | tuple) else [modes]))
    if len(names) > 1 and names != ["bicubic", "bilinear"]:
        raise NoEqualError(f"it draws its `interpolation` from {names}", 'use one filter, or "random"')
    return names[0] if len(names) == 1 else None


@takes("timm", "AugmentOp", needs_levels=True)
def _change(transform: Any, recipe: Recipe) -> list[Op]:
    name = transform.name.removesuffix("Increasing")
    change: Any = re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
    if change not in CHANGES:
        raise NoEqualError(f"it makes the change `{transform.name}`", "choose a policy without it")
    is_uniform = math.isinf(transform.magnitude_std)
    op = ops.timm_change(
        change,
        magnitude=between([0, transform.magnitude]) if is_uniform else transform.magnitude,
        magnitude_std=None if is_uniform else unless(transform.magnitude_std, 0),
        magnitude_max=transform.magnitude_max or None,
        increasing=name != transform.name or None,
        translate=transform.hparams.get("translate_pct"),
        interpolation=_change_filter(transform.kwargs["resample"]),
        fill=recipe.scaling.colour(transform.kwargs["fillcolor"]),
    )
    return with_chance([op], transform.prob)


def _shared_parameters(changes: list[Op]) -> dict[str, Any] | None:
    """The parameters of `timm_rand_augment`, if that draws exactly these changes."""
    if sorted(op.get("change", "") for op in changes) != sorted(DRAWN_CHANGES):
        return None
    forms = {op.get("increasing") for op in changes if op["change"] in TWO_FORMS}
    first, *others = (
        {key: value for key, value in op.items() if key not in ("op", "change", "increasing")}
        for op in changes
    )
    # One draw of the magnitude would serve all of a sample's changes.
    if len(forms) > 1 or any(other != first for other in others) or isinstance(first["magnitude"], dict):
        return None
    chance = first.pop("p", 1)
    return first | {"chance": chance, "increasing": forms.pop()}


@takes("timm", "RandAugment")
def _rand_augment(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        changes = [as_one(recipe.translate(change)) for change in transform.ops]
    count = transform.num_layers
    if transform.choice_weights is not None:
        weights = [float(weight) for weight in transform.choice_weights]
        return [ops.some_of(changes, count, weights=weights, shuffle=True)]
    if parameters := _shared_parameters(changes):
        return [ops.timm_rand_augment(num_ops=count, **parameters)]
    return [ops.some_of(changes, count, replace=True, shuffle=True)]


@takes("timm", "AutoAugment")
def _auto_augment(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        return either([recipe.translate_all(changes) for changes in transform.policy])


@takes("timm", "RandomErasing")
def _random_erasing(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.num_splits > 1:
        raise NoEqualError(f"it has `num_splits={transform.num_splits}`", "use `num_splits=0`")
    if transform.per_pixel or transform.rand_color:
        paint = erasing_noise(recipe) | {"per_pixel": unless(transform.per_pixel, True)}
    else:
        paint = {"value": recipe.scaling.colour(0)}
    op = ops.random_erasing(
        scale=[transform.min_area, transform.max_area],
        ratio=[round(math.exp(end), 12) for end in transform.log_aspect_ratio],
        count=unless(between([transform.min_count, transform.max_count]), 1),
        **paint,
    )
    return with_chance([op], transform.probability)


@takes("timm", "Mixup", "FastCollateMixup")
def _mixup(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, cutmix_minmax=None, correct_lam=True)
    if getattr(transform, "multi_label", False):
        raise NoEqualError("it has `multi_label=True`", 'use `ops.mixup`, and `mix = "blend"` for the labels')
    if transform.mode not in ("batch", "elem"):
        raise NoEqualError(f"it has `mode={transform.mode!r}`", 'use "batch" or "elem"')
    labels = {"num_classes": transform.num_classes, "label_smoothing": transform.label_smoothing}
    mixes = []
    if transform.mixup_alpha > 0:
        mixes.append(ops.mixup(alpha=transform.mixup_alpha, **labels))
    if transform.cutmix_alpha > 0:
        mixes.append(ops.cutmix(alpha=transform.cutmix_alpha, odd_sides=True, **labels))
    if not mixes:
        raise NoEqualError("neither `mixup_alpha` nor `cutmix_alpha` is above 0", "leave it out")
    weights = [1 - transform.switch_prob, transform.switch_prob]
    op = mixes[0] if len(mixes) == 1 else ops.one_of(mixes, weights=weights)
    if transform.mode == "elem":
        op["per"] = "sample"
    return with_chance([op], transform.mix_prob if transform.mixup_enabled else 0)
