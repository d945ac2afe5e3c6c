"""Draws, and what the functions of all operators share."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from .errors import SpecError

Op: TypeAlias = dict[str, Any]
Draw: TypeAlias = dict[str, Any]
Integer: TypeAlias = int | Draw
Number: TypeAlias = float | Draw


# By operator, the parameter whose pair means x and y. The like-named transform of torchvision or
# Albumentations takes that pair as a range.
PER_AXIS = {
    "gaussian_blur": "sigma",
    "box_blur": "kernel_size",
    "affine": "shear",
    "elastic": "alpha",
    "erode": "kernel_size",
    "dilate": "kernel_size",
}


class PerAxis(NamedTuple):
    """A pair that is known to mean x and y."""

    x: Any
    y: Any


class Wiring(TypedDict, total=False):
    """The keys that every operator takes. `from_` is the file's `from`."""

    id: str
    from_: str | Sequence[str]
    per: Literal["sample", "batch", "frame"]
    draws: str
    levels: Literal["unit", "numbers"]


def _file_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that are not `None`, by their keys in a pipeline file: `from_` becomes `from`."""
    return {key.removesuffix("_"): value for key, value in values.items() if value is not None}


def _refuse_range(name: str, parameter: str, value: Any) -> None:
    """Raises for an ascending plain pair, which the caller may have meant as a range."""
    if isinstance(value, PerAxis):
        return
    match value.tolist() if hasattr(value, "tolist") else value:
        case [Real() as low, Real() as high] if low < high:
            # A blur's length is odd, so it cannot be any number of a range.
            is_length = name == "box_blur"
            draw = f"ops.choice(range({low}, {high} + 1, 2))" if is_length else f"ops.uniform({low}, {high})"
            raise SpecError(
                f"`{parameter}` of `{name}` is ({low}, {high}), which may be a range, or x and y\n"
                f"  help: for a range write `{parameter}={draw}`, "
                f"and for the axes `{parameter}=ops.per_axis(x={low}, y={high})`"
            )


def make(name: str, arguments: Mapping[str, Any]) -> Op:
    """An entry of `ops`, from the arguments of an operator's function."""
    if parameter := PER_AXIS.get(name):
        _refuse_range(name, parameter, arguments[parameter])
    return _file_keys({"op": name, **arguments, "wiring": None, **arguments["wiring"]})


def per_axis(*, x: Number, y: Number) -> Sequence[Any]:
    """One value along x and one along y, for a parameter whose plain pair could be read as a range."""
    return PerAxis(x, y)


def uniform(low: float, high: float, *, per: Literal["batch"] | None = None) -> Draw:
    """A value in the range. For whole numbers, both ends are included."""
    return _file_keys({"uniform": [low, high], "per": per})


def normal(mean: float, deviation: float, *, per: Literal["batch"] | None = None) -> Draw:
    """A normal draw, clamped to what the parameter allows."""
    return _file_keys({"normal": [mean, deviation], "per": per})


def choice(
    values: Sequence[float], weights: Sequence[float] | None = None, *, per: Literal["batch"] | None = None
) -> Draw:
    """One of the values. Without `weights` they are equally likely."""
    return _file_keys({"choice": values, "weights": weights, "per": per})
