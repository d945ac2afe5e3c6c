"""Turns images and video into batched, augmented tensors, on the CPU or on any OpenCL GPU."""

import atexit
import json
import os
from typing import Any

from . import _model, _native, ops
from ._batch import Batch, Failure, Preview
from ._dataset import Dataset
from ._geometry import Geometry
from ._native import Tensor
from ._pipeline import Pipeline, Position, Summary
from ._sender import Sender
from ._service import Reply, Service
from ._sink import SinkWriter
from .errors import (
    ClosedError,
    DeviceError,
    Error,
    ExpiredError,
    InternalError,
    ModelError,
    OverloadError,
    SampleError,
    SinkError,
    SourceError,
    SpecError,
    UsageError,
)

__all__ = [
    "Batch",
    "ClosedError",
    "Dataset",
    "DeviceError",
    "Error",
    "ExpiredError",
    "Failure",
    "Geometry",
    "InternalError",
    "ModelError",
    "OverloadError",
    "Pipeline",
    "Position",
    "Preview",
    "Reply",
    "SampleError",
    "Sender",
    "Service",
    "SinkError",
    "SinkWriter",
    "SourceError",
    "SpecError",
    "Summary",
    "Tensor",
    "UsageError",
    "devices",
    "ops",
]
__version__ = _native.VERSION


def devices() -> list[dict[str, Any]]:
    """Every OpenCL device, as `feedmill devices --json` lists them."""
    listed: list[dict[str, Any]] = json.loads(_native.devices())
    return listed


# These run in the reverse order.
atexit.register(_model.join_threads)
atexit.register(_native.shut_down)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)
