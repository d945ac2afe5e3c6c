"""Albumentations' transforms that change colours, blur or add noise."""

from typing import Any

from .. import ops
from .._draws import Op
from ._building import among, between, unless
from ._recipe import Recipe
from ._rules import NoEqualError, require, takes
from ._torchvision_colour import need_three_channels, set_channels

IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0, 1]


@takes("albumentations", "RandomBrightnessContrast", needs_levels=True)
def _brightness_contrast(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, brightness_by_max=True, ensure_safe_range=False)
    multiplier = between(transform.contrast_limit, plus=1)
    return [ops.scale_levels(multiplier=multiplier, offset=between(transform.brightness_limit, times=255))]


@takes("albumentations", "HueSaturationValue", needs_levels=True)
def _hue_saturation_value(transform: Any, recipe: Recipe) -> list[Op]:
    hue = between(transform.hue_shift_limit)
    saturation = between(transform.sat_shift_limit)
    return [ops.shift_hsv(hue=hue, saturation=saturation, value=between(transform.val_shift_limit))]


@takes("albumentations", "ColorJitter", needs_levels=True)
def _color_jitter(transform: Any, recipe: Recipe) -> list[Op]:
    changes = [
        ops.scale_levels(multiplier=between(transform.brightness)),
        ops.contrast(between(transform.contrast)),
        ops.saturation(between(transform.saturation)),
        ops.shift_hsv(hue=between(transform.hue, times=180)),
    ]
    return [ops.sequence(changes, shuffle=True)]


@takes("albumentations", "RGBShift", needs_levels=True)
def _rgb_shift(transform: Any, recipe: Recipe) -> list[Op]:
    offsets = [between(ends, times=255) for ends in transform.noise_params["ranges"]]
    return [ops.color_matrix(IDENTITY, offset=offsets)]


@takes("albumentations", "RandomGamma", needs_levels=True)
def _random_gamma(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.gamma(between(transform.gamma_limit, times=0.01), method="albumentations")]


@takes("albumentations", "ToGray", needs_levels=True)
def _to_gray(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, method="weighted_average")
    if recipe.key("channels") != "gray":
        set_channels(recipe, transform.num_output_channels)
    return [ops.grayscale()]


@takes("albumentations", "ToRGB")
def _to_rgb(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, num_output_channels=3)
    set_channels(recipe, 3)
    return []


@takes("albumentations", "ToSepia", needs_levels=True)
def _to_sepia(transform: Any, recipe: Recipe) -> list[Op]:
    is_grey = recipe.key("channels") == "gray"
    return [] if is_grey else [ops.color_matrix(transform.sepia_transformation_matrix.flatten().tolist())]


@takes("albumentations", "Solarize", needs_levels=True)
def _solarize(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.solarize(between(transform.threshold_range, times=255))]


@takes("albumentations", "Posterize", needs_levels=True)
def _posterize(transform: Any, recipe: Recipe) -> list[Op]:
    if isinstance(transform.num_bits, list):
        raise NoEqualError("its `num_bits` is a list for the channels", "give one number, or one range")
    return [ops.posterize(between(transform.num_bits))]


@takes("albumentations", "InvertImg", needs_levels=True)
def _invert(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.invert()]


@takes("albumentations", "Equalize", needs_levels=True)
def _equalize(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, mode="cv", by_channels=True, mask=None)
    return [ops.equalize(method="opencv")]


@takes("albumentations", "ChannelShuffle", needs_levels=True)
def _channel_shuffle(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.channel_shuffle()]


def blur_lengths(transform: Any) -> Any:
    """An even draw from the odd lengths within `blur_limit`."""
    low, high = (max(3, end | 1) for end in transform.blur_limit)
    return among(range(low, max(low, high) + 1, 2))


@takes("albumentations", "Blur")
def _blur(transform: Any, recipe: Recipe) -> list[Op]:
    return [ops.box_blur(blur_lengths(transform))]


@takes("albumentations", "GaussianBlur")
def _gaussian_blur(transform: Any, recipe: Recipe) -> list[Op]:
    # A length of 0 asks for 3.5 sigmas to each side. Beyond that the weights are as good as 0, so the length
    # for the greatest sigma serves all.
    widest = 2 * int(3.5 * max(transform.sigma_limit)) + 1
    low, high = transform.blur_limit
    lengths = [(length or widest) | 1 for length in range(low, high + 1)]
    return [ops.gaussian_blur(among(lengths), sigma=between(transform.sigma_limit))]


@takes("albumentations", "GaussNoise", needs_levels=True)
def _gauss_noise(transform: Any, recipe: Recipe) -> list[Op]:
    require(transform, per_channel=True, noise_scale_factor=1)
    need_three_channels(recipe)
    mean = unless(between(transform.mean_range), 0)
    return [ops.gaussian_noise(mean=mean, sigma=between(transform.std_range))]
