"""Draws and nested operators, in their shortest form."""

from collections.abc import Sequence
from typing import Any

from .. import ops
from .._draws import Op


def between(ends: Sequence[float], times: float = 1, plus: float = 0) -> Any:
    """An even draw from a range whose ends are scaled and shifted, or the number if both are the same."""
    low, high = sorted(_tidy(end * times + plus) for end in ends)
    return low if low == high else ops.uniform(low, high)


def _tidy(number: float) -> float:
    """Drops the last digits that arithmetic has left, so that 1 - 0.2 is printed as 0.8."""
    return number if isinstance(number, int) else float(f"{number:.14g}")


def among(values: Sequence[int]) -> Any:
    """An even draw from a list, or its only value."""
    return values[0] if len(set(values)) == 1 else ops.choice(list(values))


def unless(value: Any, default: object) -> Any:
    """The value, or `None` where it is the operator's default, so that it is left out."""
    return None if value == default else value


def as_one(steps: list[Op]) -> Op:
    return steps[0] if len(steps) == 1 else ops.sequence(steps)


def with_chance(steps: list[Op], p: float) -> list[Op]:
    """Operators that all run, or else none, with the probability `p`."""
    if p >= 1 or not steps:
        return steps
    op = as_one(steps)
    if not isinstance(op.get("p", 1), int | float):
        return [ops.sequence([op], p=p)]
    # The operator is changed in place, since the recipe may still hold it.
    op["p"] = _tidy(op.get("p", 1) * p)
    return [op]


def either(options: Sequence[list[Op]], weights: Sequence[float] | None = None) -> list[Op]:
    """Runs one of the options, of which some may be empty."""
    weights = [1.0] * len(options) if weights is None else weights
    kept = [(steps, weight) for steps, weight in zip(options, weights, strict=True) if steps and weight > 0]
    shares = [weight for _, weight in kept]
    if len(kept) < 2:
        steps = kept[0][0] if kept else []
    else:
        choices = [as_one(steps) for steps, _ in kept]
        steps = [ops.one_of(choices, weights=shares if len(set(shares)) > 1 else None)]
    return with_chance(steps, sum(shares) / sum(weights)) if steps else []
