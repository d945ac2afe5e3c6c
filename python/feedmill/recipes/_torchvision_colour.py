"""torchvision's transforms that change colours, blur, compress or erase."""

from typing import Any

from .. import ops
from .._draws import Op
from ._building import between, either, with_chance
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes

WITHOUT_ARGUMENTS = {
    "RandomGrayscale": "grayscale",
    "RandomInvert": "invert",
    "RandomAutocontrast": "autocontrast",
    "RandomEqualize": "equalize",
}


def _take_without_arguments(name: str, operator: str) -> None:
    @takes("torchvision", name, needs_levels=True)
    def translate(transform: Any, recipe: Recipe) -> list[Op]:
        return with_chance([{"op": operator}], transform.p)


for _name, _operator in WITHOUT_ARGUMENTS.items():
    _take_without_arguments(_name, _operator)


def set_channels(recipe: Recipe, count: int) -> None:
    """Gives the output one channel or three."""
    if count not in (1, 3):
        raise NoEqualError(f"it has `num_output_channels={count}`", "use 1 or 3")
    channels = "gray" if count == 1 else None
    if channels != recipe.key("channels"):
        recipe.convert(channels=channels)


def need_three_channels(recipe: Recipe) -> None:
    """Refuses noise in a grey image, where the output would average three draws."""
    if recipe.key("channels") == "gray":
        raise NoEqualError("it adds noise to an image of one channel", "keep three channels")


@takes("torchvision", "Grayscale", needs_levels=True)
def _grayscale(transform: Any, recipe: Recipe) -> list[Op]:
    set_channels(recipe, transform.num_output_channels)
    return [ops.grayscale()]


@takes("torchvision", "RGB")
def _rgb(transform: Any, recipe: Recipe) -> list[Op]:
    set_channels(recipe, 3)
    return []


@takes("torchvision", "ColorJitter", needs_levels=True)
def _color_jitter(transform: Any, recipe: Recipe) -> list[Op]:
    names = ("brightness", "contrast", "saturation", "hue")
    return [ops.color_jitter(**{name: getattr(transform, name) for name in names})]


@takes("torchvision", "RandomChannelPermutation", needs_levels=True)
def _channel_permutation(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.channel_shuffle()]


@takes("torchvision", "JPEG", needs_levels=True)
def _jpeg(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.jpeg_compression(between(transform.quality))]


@takes("torchvision", "RandomPhotometricDistort", needs_levels=True)
def _photometric_distort(transform: Any, recipe: Recipe) -> list[Op]:
    def changes(*names: str) -> list[Op]:
        return [{"op": name, "factor": between(getattr(transform, name)), "p": transform.p} for name in names]

    orders = [changes("contrast", "saturation", "hue"), changes("saturation", "hue", "contrast")]
    return changes("brightness") + either(orders) + with_chance([ops.channel_shuffle()], transform.p)


@takes("torchvision", "RandomPosterize", needs_levels=True)
def _posterize(transform: Any, recipe: Recipe) -> list[Op]:
    return with_chance([ops.posterize(transform.bits)], transform.p)


@takes("torchvision", "RandomSolarize", needs_levels=True)
def _solarize(transform: Any, recipe: Recipe) -> list[Op]:
    threshold = min(transform.threshold * recipe.scaling.divisor, 256)
    return with_chance([ops.solarize(threshold)], transform.p)


@takes("torchvision", "RandomAdjustSharpness", needs_levels=True)
def _sharpness(transform: Any, recipe: Recipe) -> list[Op]:
    return with_chance([ops.sharpness(transform.sharpness_factor)], transform.p)


@takes("torchvision", "GaussianBlur")
def _gaussian_blur(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.gaussian_blur(list(transform.kernel_size), sigma=between(transform.sigma))]


@takes("torchvision", "GaussianNoise", needs_levels=True)
def _gaussian_noise(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, clip=True)
    need_three_channels(recipe)
    return [ops.gaussian_noise(mean=transform.mean, sigma=transform.sigma)]


def erasing_noise(recipe: Recipe) -> dict[str, Any]:
    """The parameters of `random_erasing` for the standard normal noise of torchvision and timm."""
    need_three_channels(recipe)
    return recipe.scaling.standard_normal()


@takes("torchvision", "RandomErasing")
def _random_erasing(transform: Any, recipe: Recipe) -> list[Op]:
    if transform.value is None or isinstance(transform.value, str):
        paint = erasing_noise(recipe)
    else:
        paint = {"value": recipe.scaling.colour(transform.value, "value")}
    op = ops.random_erasing(scale=sorted(transform.scale), ratio=sorted(transform.ratio), **paint)
    return with_chance([op], transform.p)
