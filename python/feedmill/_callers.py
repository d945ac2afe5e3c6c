"""Tells which library is calling. Trainers have no hooks for a loader that is not PyTorch's own."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def frames_of(*packages: str) -> Iterator[FrameType]:
    """The calls under way that belong to one of these packages, the innermost first."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()) if package_of(frame) in packages)


def is_within(package: str, function: str) -> bool:
    """Whether a call of this function of the package is under way."""
    return any(frame.f_code.co_name == function for frame in frames_of(package))
