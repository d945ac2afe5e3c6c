"""What a library's numbers mean at one point of a recipe. feedmill itself keeps levels until the output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ._rules import NoEqualError

# The greatest `std` that an output takes. src/base/format.rs holds a higher one to be meant for levels.
MAX_STD = 4


def as_floats(numbers: Any) -> list[float]:
    """A number, a sequence or a tensor as a list, with no more digits than single precision has."""
    plain = numbers.tolist() if hasattr(numbers, "tolist") else numbers
    return [float(str(number)) for number in np.asarray(plain, np.float32).flat]


@dataclass(frozen=True)
class Scaling:
    """A number is `(level / divisor - mean) / std`. The lists have one entry, or one for each channel."""

    is_float: bool = False
    divisor: float = 1
    # Whether the divisor stands for white at any depth. Otherwise it divides the picture's own numbers.
    is_of_white: bool = False
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)

    @property
    def is_normalised(self) -> bool:
        return any(self.mean) or any(std != 1 for std in self.std)

    @property
    def shows_colours(self) -> bool:
        """Whether the numbers are an image as colour transforms take it: bytes, or floats from 0 to 1."""
        return not self.is_float or (self.divisor == 255 and not self.is_normalised)

    def normalised(self, mean: Any, std: Any, unit: float = 1) -> Self:
        """The scaling after `(number / unit - mean) / std`."""
        mean, std = as_floats(mean), as_floats(std)
        if len({len(mean), len(std), len(self.mean)} - {1}) > 1:
            raise NoEqualError("its lists differ in length", "give one value, or one for each channel")
        return replace(
            self,
            is_float=True,
            divisor=self.divisor * unit,
            mean=as_floats(np.divide(self.mean, unit) + np.multiply(mean, self.std)),
            std=as_floats(np.multiply(self.std, std)),
        )

    def _levels(self, numbers: Any) -> list[float]:
        return as_floats((np.multiply(as_floats(numbers), self.std) + self.mean) * self.divisor)

    def colour(self, numbers: Any, name: str = "fill") -> int | list[int]:
        """The levels of a colour that the argument `name` gives in these numbers."""
        if len(as_floats(numbers)) not in (1, 3):
            raise NoEqualError(f"`{name}={numbers!r}` is no grey or RGB colour", "give one value or three")
        levels = [round(level) for level in self._levels(numbers)]
        if not all(0 <= level <= 255 for level in levels):
            raise NoEqualError(
                f"`{name}={numbers!r}` stands for the levels {levels}", "give a colour that an image can have"
            )
        return levels[0] if len(set(levels)) == 1 else levels

    def standard_normal(self) -> dict[str, Any]:
        """The parameters of `random_erasing` for a standard normal in these numbers."""
        if not self.is_normalised:
            raise NoEqualError("its noise is for normalised images", "put it after `Normalize`")
        sigma = as_floats(np.abs(self.std) * self.divisor)
        return {"value": self.colour(0), "sigma": sigma, "clip": False}

    def output_keys(self) -> dict[str, Any]:
        """The keys with which an output gives these numbers."""
        if not self.is_float or (self.is_of_white and self.shows_colours):
            return {}
        keys: dict[str, Any] = {} if max(len(self.mean), len(self.std)) in (1, 3) else {"channels": "all"}
        if self.is_of_white and self.divisor == 255 and max(self.mean) <= 1 and max(self.std) <= MAX_STD:
            return keys | {"mean": list(self.mean), "std": list(self.std)}
        if not self.is_of_white:
            keys["scaling"] = "none"
        return keys | {
            "multiplier": as_floats(1 / np.multiply(self.std, self.divisor)),
            "offset": as_floats(0 - np.divide(self.mean, self.std)),
        }
