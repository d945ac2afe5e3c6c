"""The way from an output's pixels back to those of the image that was sent."""

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native
from .errors import UsageError


def as_coordinates(values: Any, count: int, what: str) -> npt.NDArray[np.float32]:
    """Numbers from a list, an array or a tensor on any device, whose last axis must have `count` of them."""
    array = np.asarray(values.tolist() if hasattr(values, "tolist") else values, np.float32)
    if array.size == 0:
        return array.reshape(0, count)
    if array.shape[-1:] != (count,):
        raise UsageError(f"{what} must have {count} numbers each, and their shape is {list(array.shape)}")
    return array


class Geometry:
    """Maps pixels of an output to those of the upright image that was sent. Coordinates are x and then y."""

    def __init__(self, inner: _native.Geometry) -> None:
        self._inner = inner

    @property
    def source_size(self) -> tuple[int, int]:
        """The height and width of the upright image."""
        return self._inner.source_size()

    def to_source(self, boxes: npt.ArrayLike) -> npt.NDArray[np.float32]:
        """Maps one box or many, each `[left, top, right, bottom]`, and cuts them off at the image's edges."""
        array = as_coordinates(boxes, 4, "boxes")
        mapped = self._inner.boxes_to_source(array.reshape(-1, 4).tolist())
        return np.asarray(mapped, np.float32).reshape(array.shape)

    def points_to_source(self, points: npt.ArrayLike) -> npt.NDArray[np.float32]:
        """Maps one point or many. A point in the padding lies outside the image."""
        array = as_coordinates(points, 2, "points")
        mapped = self._inner.points_to_source(array.reshape(-1, 2).tolist())
        return np.asarray(mapped, np.float32).reshape(array.shape)

    def __repr__(self) -> str:
        return f"Geometry(source_size={self.source_size})"
