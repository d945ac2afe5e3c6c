"""torchvision's containers, conversions, presets and mixing. v1 and v2 share their rules."""

from dataclasses import replace
from typing import Any

from .. import ops
from .._draws import Op
from ._building import as_one, either, with_chance
from ._recipe import Recipe
from ._rules import NoEqualError, takes
from ._scaling import Scaling
from ._torchvision_geometry import center_crop, for_type, resizing

FLOATS = {"torch.float32": None, "torch.float16": "f16", "torch.bfloat16": "bf16"}
MASK_DTYPES = {"torch.uint8": "u8", "torch.int32": "i32", "torch.int64": "i64"}


@takes("torchvision", "Compose")
def _compose(transform: Any, recipe: Recipe) -> list[Op]:
    return recipe.translate_all(transform.transforms)


@takes("torch", "Sequential")
def _sequential(transform: Any, recipe: Recipe) -> list[Op]:
    return recipe.translate_all(transform)


@takes("torch", "Identity")
@takes("torchvision", "Identity", "ToPureTensor", "ClampBoundingBoxes")
def _nothing(transform: Any, recipe: Recipe) -> list[Op]:
    return []


@takes("torchvision", "RandomApply")
def _random_apply(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random(transform.p < 1):
        return with_chance(recipe.translate_all(transform.transforms), transform.p)


@takes("torchvision", "RandomChoice")
def _random_choice(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        return either([recipe.translate(option) for option in transform.transforms], transform.p)


@takes("torchvision", "RandomOrder")
def _random_order(transform: Any, recipe: Recipe) -> list[Op]:
    with recipe.at_random():
        parts = [as_one(steps) for steps in map(recipe.translate, transform.transforms) if steps]
    return [ops.sequence(parts, shuffle=True)] if parts else []


def _leave_pillow(recipe: Recipe) -> None:
    """Notes that the image was Pillow's until here. torchvision always antialiases such an image."""
    for resize in recipe.unsure_resizes:
        del resize["antialias"]
    recipe.unsure_resizes.clear()
    recipe.is_tensor = True


@takes("timm", "MaybePILToTensor", "ToNumpy")
@takes("torchvision", "PILToTensor", "ToImage")
def to_bytes(transform: Any, recipe: Recipe) -> list[Op]:
    if not recipe.scaling.is_float:
        recipe.convert(dtype="u8")
    _leave_pillow(recipe)
    return []


@takes("timm", "MaybeToTensor")
@takes("torchvision", "ToTensor")
def _to_tensor(transform: Any, recipe: Recipe) -> list[Op]:
    # A tensor passes unchanged.
    if not recipe.is_tensor and not recipe.scaling.is_float:
        recipe.convert(Scaling(is_float=True, divisor=255, is_of_white=True), dtype=None)
    _leave_pillow(recipe)
    return []


@takes("torchvision", "ToPILImage")
def _to_pillow(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.mode not in (None, "RGB") or not recipe.scaling.shows_colours:
        raise NoEqualError("it does not make an RGB image of levels", "leave it out")
    recipe.convert(Scaling(), dtype=None)
    recipe.unsure_resizes.clear()
    recipe.is_tensor = False
    return []


def to_dtype(recipe: Recipe, dtype: object, scales: bool) -> None:
    """Converts the image. `scales` maps bytes to floats from 0 to 1, and back."""
    scaling = recipe.scaling
    recipe.is_tensor = True
    if str(dtype) in FLOATS:
        if scales and not scaling.is_float:
            scaling = replace(scaling, divisor=255, is_of_white=True)
        recipe.convert(replace(scaling, is_float=True), dtype=FLOATS[str(dtype)])
    elif str(dtype) == "torch.uint8" and (not scaling.is_float or (scales and scaling.shows_colours)):
        recipe.convert(Scaling(), dtype="u8")
    else:
        raise NoEqualError(
            f"it makes `{dtype}`", "use float32, float16 or bfloat16, or uint8 for plain levels"
        )


@takes("torchvision", "ToDtype")
def _to_dtype(transform: Any, recipe: Recipe) -> list[Op]:
    dtype = transform.dtype
    if isinstance(dtype, dict):
        if (for_masks := for_type(dtype, "Mask")) is not None:
            if str(for_masks) in MASK_DTYPES:
                recipe.mask_keys["mask_dtype"] = MASK_DTYPES[str(for_masks)]
            else:
                recipe.refuse_masks(f"it makes masks of `{for_masks}`", "use uint8, int32 or int64 for them")
        dtype = for_type(dtype, "Image", "Tensor")
    if dtype is not None:
        to_dtype(recipe, dtype, transform.scale)
    return []


@takes("torchvision", "ConvertImageDtype")
def _convert_image_dtype(transform: Any, recipe: Recipe) -> list[Op]:
    to_dtype(recipe, transform.dtype, scales=True)
    return []


@takes("torchvision", "Normalize")
def _normalize(transform: Any, recipe: Recipe) -> list[Op]:
    if not recipe.scaling.is_float:
        raise NoEqualError(
            "no transform before it makes floats", "add `ToTensor()` or `ToDtype(torch.float32, scale=True)`"
        )
    recipe.convert(recipe.scaling.normalised(transform.mean, transform.std))
    return []


@takes("torchvision", "ObjectDetection")
def _detection_preset(transform: Any, recipe: Recipe) -> list[Op]:
    _leave_pillow(recipe)
    to_dtype(recipe, "torch.float32", scales=True)
    return []


@takes("torchvision", "ImageClassification", "SemanticSegmentation")
def _normalising_preset(transform: Any, recipe: Recipe) -> list[Op]:
    steps = []
    if transform.resize_size:
        steps += resizing(ops.resize(transform.resize_size[0]), transform, recipe)
    if hasattr(transform, "crop_size"):
        steps += center_crop(transform.crop_size, recipe)
    return steps + _detection_preset(transform, recipe) + _normalize(transform, recipe)


@takes("torchvision", "SanitizeBoundingBoxes")
def _sanitize_boxes(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.filter_boxes(min_size=transform.min_size, min_area=transform.min_area)]


@takes("torchvision", "ConvertBoundingBoxFormat")
def _box_format(transform: Any, recipe: Recipe) -> list[Op]:
    name = str(getattr(transform.format, "value", transform.format)).lower()
    if name not in ("xyxy", "xywh", "cxcywh"):
        raise NoEqualError(f"it has `format={name.upper()!r}`", "use XYXY, XYWH or CXCYWH")
    recipe.convert(box_format=None if name == "xyxy" else name)
    return []


@takes("torchvision", "MixUp")
def _mixup(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.mixup(alpha=transform.alpha, num_classes=transform.num_classes)]


@takes("torchvision", "CutMix")
def _cutmix(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.cutmix(alpha=transform.alpha, num_classes=transform.num_classes)]
