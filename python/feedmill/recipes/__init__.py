"""Turns the transforms of torchvision, Albumentations and timm into operators and an output's keys.

The objects are only read, so none of those libraries is imported here.
"""

# Each of these registers its rules.
from . import (  # noqa: F401
    _albumentations,
    _albumentations_colour,
    _albumentations_effects,
    _albumentations_geometry,
    _timm,
    _torchvision,
    _torchvision_colour,
    _torchvision_geometry,
)
from ._recipe import Recipe

__all__ = ["Recipe", "translate"]


def translate(transform: object) -> Recipe:
    """What `transform=` makes of a transform, or of a list of transforms and operators."""
    recipe = Recipe()
    recipe.ops = recipe.translate(transform)
    return recipe
