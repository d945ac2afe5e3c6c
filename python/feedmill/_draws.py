"""Draws, and what the functions of all operators share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Op: TypeAlias = dict[str, Any]
Draw: TypeAlias = dict[str, Any]
Integer: TypeAlias = int | Draw
Number: TypeAlias = float | Draw


class Wiring(TypedDict, total=False):
    """The keys that every operator takes. `from_` is the file's `from`."""

    id: str
    from_: str | Sequence[str]
    per: Literal["sample", "batch", "frame"]
    draws: str


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removesuffix("_"): value for key, value in values.items() if value is not None}


def make(name: str, arguments: Mapping[str, Any]) -> Op:
    """An entry of `ops`, from the arguments of an operator's function."""
    return _given({"op": name, **arguments, "wiring": None, **arguments["wiring"]})


def uniform(low: float, high: float, *, per: Literal["batch"] | None = None) -> Draw:
    """A value in the range. For whole numbers, both ends are included."""
    return _given({"uniform": [low, high], "per": per})


def normal(mean: float, deviation: float, *, per: Literal["batch"] | None = None) -> Draw:
    """A normal draw, clamped to what the parameter allows."""
    return _given({"normal": [mean, deviation], "per": per})


def choice(
    values: Sequence[float], weights: Sequence[float] | None = None, *, per: Literal["batch"] | None = None
) -> Draw:
    """One of the values. Without `weights` they are equally likely."""
    return _given({"choice": values, "weights": weights, "per": per})
